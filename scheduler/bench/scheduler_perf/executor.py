"""Carries out a workload's ops in turn, on a cluster whose scheduler is running."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from scheduler.bench.scheduler_perf import ops
from scheduler.bench.scheduler_perf.collector import Collector
from scheduler.bench.scheduler_perf.history import NEVER, History, Life
from scheduler.bench.scheduler_perf.objects import Objects
from scheduler.bench.scheduler_perf.templates import Object, Template, named, prepared_nodes
from scheduler.bench.scheduler_perf.waiting import STAGES, StuckError, Waiter
from scheduler.bench.scheduler_perf.workloads import Step, blamed
from scheduler.errors import InputError

logger = logging.getLogger(__name__)

_POD = {"apiVersion": "v1", "kind": "Pod"}
_LONG_OP_SECONDS = 5


class Executor:
    def __init__(
        self, objects: Objects, history: History, collector: Collector, check: Callable[[], None]
    ) -> None:
        self._objects, self._history, self._collector = objects, history, collector
        self._check_scheduler = check
        self._waiter = Waiter(history, self._check)
        self._background: list[asyncio.Task[None]] = []
        self._not_waited_for: dict[str, list[Life]] = defaultdict(list)
        self._nodes = 0

    async def run(self, steps: Iterable[Step]) -> None:
        """Ends with the last op, as upstream does, whatever still goes on in the background."""
        try:
            for step in steps:
                try:
                    began = time.perf_counter()
                    with blamed(step.where):
                        await self._run(step)
                    if (seconds := time.perf_counter() - began) > _LONG_OP_SECONDS:
                        logger.info("%s took %.0f s", step.where, seconds)
                except StuckError as error:
                    await self._collector.stop()
                    raise StuckError(f"{step.where}: {error}") from None
                self._check()
        finally:
            for task in self._background:
                task.cancel()
            await asyncio.gather(*self._background, return_exceptions=True)

    async def _run(self, step: Step) -> None:
        match op := step.op:
            case ops.CreateNodes():
                await self._objects.create_all(prepared_nodes(op, step.templates[0], self._nodes))
                self._nodes += op.count
            case ops.CreateNamespaces():
                items = enumerate(step.templates[0].objects(op.count))
                await self._objects.create_all(named(each, f"{op.prefix}-{i}") for i, each in items)
            case ops.CreatePods():
                await self._create_pods(op, step.templates[0])
            case ops.CreateAny():
                await self._create_any(op, step.templates[0])
            case ops.DeletePods():
                pods = self._history.selected(op.namespace, op.label_selector)
                deleting = self._delete_pods(op, [pod for pod in pods if pod.removed == NEVER])
                if op.skip_wait_to_completion:
                    self._in_background(deleting)
                else:
                    await deleting
            case ops.Churn():
                await self._objects.ensure_namespace(op.namespace)
                self._in_background(self._churn(op, step.templates))
            case ops.Barrier():
                await self._barrier(op)
            case ops.Sleep():
                await asyncio.sleep(op.seconds)
            case ops.StartCollectingMetrics():
                await self._collector.start(op.namespaces, op.label_selector)
            case ops.StopCollectingMetrics():
                await self._stop_collecting()

    async def _create_pods(self, op: ops.CreatePods, template: Template) -> None:
        await self._objects.ensure_namespace(op.namespace)
        items = list(template.objects(op.count))  # now, so that rendering is not measured
        if op.collect_metrics:
            await self._collector.start([op.namespace], {})
        if op.steady_state:
            await self._create_steadily(op, items)
        elif op.skip_wait_to_completion:
            self._not_waited_for[op.namespace] += await self._create(items, op.namespace)
        else:
            await self._wait("Scheduled", await self._create(items, op.namespace), op.namespace, {})
        if op.collect_metrics:
            await self._stop_collecting()

    async def _create(self, items: Iterable[Object], namespace: str) -> list[Life]:
        return await self._waiter.until_seen(await self._objects.create_all(items, namespace))

    async def _create_steadily(self, op: ops.CreatePods, items: Sequence[Object]) -> None:
        """Replaces the namespace's pods each time they are all scheduled, until the time is up."""
        deadline = time.perf_counter() + op.seconds
        pods: list[Life] = []
        while True:
            pods += (batch := await self._create(items, op.namespace))
            await self._waiter.until("Scheduled", batch, deadline)
            if time.perf_counter() >= deadline:
                break
            await self._objects.delete(_POD, op.namespace, gracePeriodSeconds="0")
        if not any(map(STAGES["Scheduled"], pods)):
            raise StuckError(f"no pod was scheduled in {op.duration}")
        await self._waiter.until_events(pods)

    async def _create_any(self, op: ops.CreateAny, template: Template) -> None:
        first = template.render(0, max(op.count, 1))
        if await self._objects.is_namespaced(first) != bool(op.namespace):
            raise InputError(
                f"a {first['kind']} {'has no' if op.namespace else 'needs a'} namespace"
            )
        if op.namespace:
            await self._objects.ensure_namespace(op.namespace)
        await self._create(template.objects(op.count), op.namespace)

    async def _delete_pods(self, op: ops.DeletePods, pods: Sequence[Life]) -> None:
        if not op.delete_pods_per_second:
            selector = ",".join(map("=".join, op.label_selector.items()))
            await self._objects.delete(_POD, op.namespace, labelSelector=selector)
            return
        async for i in _ticks(1 / op.delete_pods_per_second, range(len(pods))):
            await self._objects.delete(_POD, op.namespace, pods[i].metadata.name)
            self._history.last_progress = time.perf_counter()  # it may make room for a waiting pod

    async def _churn(self, op: ops.Churn, templates: Sequence[Template]) -> None:
        """`recreate` makes `number` objects of each template, deletes them, and starts again."""
        recreates = op.mode == "recreate"
        names: dict[tuple[Template, int], str] = {}
        ticks = count() if recreates or not op.number else range(op.number)
        async for tick in _ticks(op.interval_seconds, ticks):
            index = tick % op.number if recreates else tick
            for template in templates:
                item = template.render(index, op.number)
                if name := names.pop((template, index), ""):
                    await self._objects.delete(item, op.namespace, name)
                else:
                    names[template, index] = (await self._objects.create(item, op.namespace)).name

    async def _barrier(self, op: ops.Barrier) -> None:
        for namespace in op.namespaces or list(self._not_waited_for):
            selected = set(self._history.selected(namespace, op.label_selector))
            pods = [pod for pod in self._not_waited_for[namespace] if pod in selected]
            await self._wait(op.stage_requirement, pods, namespace, op.label_selector)
            if op.stage_requirement == "Scheduled":
                del self._not_waited_for[namespace]

    async def _wait(
        self, stage: str, pods: Sequence[Life], namespace: str, labels: Mapping[str, str]
    ) -> None:
        try:
            await self._waiter.until(stage, pods)
        except StuckError as error:
            # Upstream only counts, so the namespace's other pods stand in for those that are stuck.
            others = (p for p in self._history.selected(namespace, labels) if p.removed == NEVER)
            if sum(map(STAGES[stage], others)) < len(pods):
                raise
            logger.warning("%s; going on, as upstream would", error)
        # Or the next op would pay for the Events that a scheduler has put off.
        await self._waiter.until_events(pods)

    async def _stop_collecting(self) -> None:
        while owed := self._waiter.owed_events(self._collector.bound_since_start()):
            await self._waiter.until_events(owed)
        await self._collector.stop()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.append(asyncio.create_task(work))

    def _check(self) -> None:
        self._check_scheduler()
        for task in filter(asyncio.Task.done, self._background):
            with blamed("an earlier op, in the background"):
                task.result()


async def _ticks(interval: float, numbers: Iterable[int]) -> AsyncIterator[int]:
    """Yields a number after each interval. Like Go's Ticker, it does not make up for lost time."""
    due = time.perf_counter()
    for number in numbers:
        due = max(due + interval, time.perf_counter())
        await asyncio.sleep(due - time.perf_counter())
        yield number
