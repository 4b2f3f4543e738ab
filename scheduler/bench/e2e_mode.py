"""One scheduler on a real API server: a backlog first, and then pods at a steady rate."""

import asyncio
import time
from collections.abc import Sequence

import aiohttp

from scheduler.bench.binding_watch import BindingWatch
from scheduler.bench.plan import Case
from scheduler.bench.results import CEILING, Run, Samples, Spread
from scheduler.bench.scrape import read_metrics
from scheduler.bench.stages import Stage, Started
from scheduler.bench.verify import violations
from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.errors import ClusterError
from scheduler.kube.bulk import collection_of, create_all, for_each
from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.tasks import until_first_ends
from scheduler.live.loop import BINDS_IN_FLIGHT
from scheduler.report.machine import cpu_seconds, peak_memory

_EVENT_WAIT_SECONDS = 30


class Trial:
    def __init__(
        self,
        stage: Stage,
        client: Client,
        workload: BenchWorkload,
        case: Case,
        scheduler: str,
        repeat: int,
    ) -> None:
        self._stage, self._client, self._workload = stage, client, workload
        self._bindings = BindingWatch(client, stage.scope)
        self._pending, self._arrivals = workload.pending(), workload.arrivals()
        if scheduler == CEILING:
            self._arrivals = []
        for pod in self._pending + self._arrivals:
            pod["spec"]["schedulerName"] = stage.scheduler_name(scheduler)
        self.run = Run(
            mode="e2e", workload=case.workload, size=case.size, scheduler=scheduler, repeat=repeat
        )
        self.samples: Samples = []

    async def perform(self) -> None:
        """Leaves the cluster ready for the next trial."""
        changes = self._workload.churn(f"{self.run.scheduler}-{self.run.repeat}")
        await until_first_ends(self._measure(changes), self._bindings.watch.run())
        if self.run.scheduler != CEILING:
            placed = self._bindings.bound_at
            measured, has_room = self._pending + self._arrivals, self._stage.own_cluster
            self.run.violations += violations(await self._stage.objects(self._client), placed)
            self.run.violations += self._workload.left_out(measured, placed, has_room=has_room)
        await self._stage.clear(self._client, self._workload, measured_only=True)
        await create_all(self._client, (each for each in changes if each["kind"] == "Pod"))

    async def _measure(self, changes: Sequence[Object]) -> None:
        await self._bindings.ready()
        await create_all(self._client, self._pending)
        await asyncio.sleep(1)  # for the API server to finish with those
        began = time.perf_counter()
        with self._stage.started(self.run.scheduler) as started:
            cpu_at_first = await self._backlog(started, changes)
            times = sorted(self._bindings.bound_at.values())
            self.run.bound, self.run.unbound = len(times), len(self._pending) - len(times)
            # A scheduler that was already running has had no backlog, only our pace of creation.
            if len(times) > 1 and times[0] > began:
                self.run.pods_per_second = (len(times) - 1) / (times[-1] - times[0])
                bindings = self._bindings.bound_at.items()
                self.samples += ((name, "start_to_binding", at - began) for name, at in bindings)
            if self.run.scheduler == CEILING:
                return
            self.run.scheduled_events = await self._count_events(len(times))
            if started:
                cpu = cpu_seconds(started.process.pid)
                read_metrics(self.run, await _scrape(started))
                if times and cpu is not None and cpu_at_first is not None:
                    self.run.cpu_seconds_per_pod = (cpu - cpu_at_first) / len(times)
                self.run.seconds_to_first_binding = times[0] - began if times else None
            await self._steady_arrivals(started)
            self.run.peak_memory_bytes = peak_memory(started.process.pid) if started else None

    async def _backlog(self, started: Started | None, changes: Sequence[Object]) -> float | None:
        """Returns the scheduler's CPU time at its first binding."""
        cpu_at_first = None
        bindings, interval = asyncio.Semaphore(0), len(self._pending) // (len(changes) + 1) + 1

        def on_binding(count: int) -> None:
            nonlocal cpu_at_first
            if count == 1 and started:
                cpu_at_first = cpu_seconds(started.process.pid)
            if count % interval == 0:
                bindings.release()

        async def change(item: Object) -> None:
            await bindings.acquire()
            path = f"{collection_of(item)}/{item['metadata']['name']}"
            if item["kind"] == "Pod":
                await self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
            else:
                patch = {"metadata": {"labels": item["metadata"]["labels"]}}
                await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH)

        self._bindings.on_binding = on_binding
        churn = asyncio.create_task(for_each(changes, change, 2))
        try:
            if self.run.scheduler == CEILING:
                await for_each(enumerate(self._pending), self._bind_anywhere, BINDS_IN_FLIGHT)
            await self._settled(self._pending, started)
            for _ in changes:
                bindings.release()
            await churn
        finally:
            churn.cancel()
        return cpu_at_first

    async def _bind_anywhere(self, numbered: tuple[int, Object]) -> None:
        i, pod = numbered
        name = pod["metadata"]["name"]
        body = {
            "metadata": {"name": name},
            "target": {"name": f"node-{i % self._workload.size.nodes + 1}"},
        }
        await self._client.request("POST", f"{collection_of(pod)}/{name}/binding", body)

    async def _steady_arrivals(self, started: Started | None) -> None:
        """Each pod is sent on time, whether or not the last has been answered."""
        sent_at: dict[str, float] = {}

        async def create(i: int, pod: Object) -> None:
            await asyncio.sleep(i / self._stage.plan.rate)
            sent_at[pod["metadata"]["name"]] = time.perf_counter()
            await self._client.request("POST", collection_of(pod), pod)

        await asyncio.gather(*(create(i, pod) for i, pod in enumerate(self._arrivals)))
        await self._settled(self._arrivals, started)
        bound_at = self._bindings.bound_at
        latencies = {name: bound_at[name] - at for name, at in sent_at.items() if name in bound_at}
        self.samples += ((name, "creation_to_binding", each) for name, each in latencies.items())
        self.run.creation_to_binding = Spread.of(list(latencies.values()))

    async def _settled(self, pods: Sequence[Object], started: Started | None) -> None:
        def check() -> None:
            if started and started.process.poll() is not None:
                words = self._stage.processes.log_tail(self.run.scheduler)
                raise ClusterError(f"{self.run.scheduler} stopped: {words}")

        await self._bindings.settled([pod["metadata"]["name"] for pod in pods], check)

    async def _count_events(self, expected: int) -> int:
        deadline = time.monotonic() + _EVENT_WAIT_SECONDS
        while True:
            await asyncio.sleep(1)
            events = await self._client.get("/api/v1/events", {"fieldSelector": "reason=Scheduled"})
            count = sum(
                e["metadata"]["namespace"].startswith(self._stage.scope) for e in events["items"]
            )
            if count >= expected or time.monotonic() > deadline:
                return count


async def _scrape(started: Started) -> str:
    async with (
        aiohttp.ClientSession() as session,
        session.get(started.metrics_url, ssl=started.tls or True) as reply,
    ):
        return await reply.text()
