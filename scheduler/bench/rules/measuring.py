"""Measures each workload with its rules and without them, in alternating batches."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from scheduler.bench.plan import Plan
from scheduler.bench.rules.apps import App
from scheduler.bench.rules.cluster import Layout
from scheduler.bench.rules.results import (
    ClusterSize,
    Difference,
    Measurement,
    RuleCost,
    RuleResults,
)
from scheduler.bench.rules.rigs import EngineRig, Rig, SandboxRig, sandbox_rig
from scheduler.bench.rules.scene import (
    MOST_REPLICAS,
    DoesNotFitError,
    Scene,
    arrange,
    wanted_replicas,
)
from scheduler.bench.rules.study import Study
from scheduler.bench.verify import violations
from scheduler.bench.workloads import Object, on_node
from scheduler.errors import ClusterError
from scheduler.kube.errors import ApiError
from scheduler.live.process import tune_runtime
from scheduler.report.machine import OtherLoad
from scheduler.sandbox.control_plane import ControlPlane

logger = logging.getLogger(__name__)


class SizeTrial:
    """All the workloads on a cluster of one size. It adds what it finds to the results."""

    def __init__(
        self,
        plan: Plan,
        study: Study,
        layout: Layout,
        size: ClusterSize,
        results: RuleResults,
        load: OtherLoad,
    ) -> None:
        self._plan, self._study, self._layout = plan, study, layout
        self._size, self._results = size, results
        self._fixtures, self._others = layout.fixtures(size), list(layout.other_pods(size))
        self._numbers, self._load = count(), load

    async def perform(self, plane: ControlPlane | None) -> None:
        logger.info("creating %d nodes and %d running pods", self._size.nodes, self._size.running)
        engine = EngineRig(self._plan, self._fixtures + self._others)
        scenes = list(self._scenes(engine))
        if plane is None or not scenes:
            await self._measure_all(engine, scenes)
            return
        async with sandbox_rig(self._plan, plane, self._fixtures, self._others) as rig:
            await self._measure_all(rig, scenes)

    def _scenes(self, engine: EngineRig) -> Iterator[Scene]:
        for app in self._study.subjects:
            try:
                scene = arrange(self._study, app, engine.simulation)
            except DoesNotFitError as error:
                self._skip(app, error)
                continue
            placed, wanted = len(scene.replicas) + 1, wanted_replicas(app, self._size.nodes)
            if placed < wanted:
                why = (
                    "is the most that this tries" if placed == MOST_REPLICAS else "is all that fit"
                )
                self._results.warnings.append(
                    f"On {self._size.nodes:,} nodes, {app.title} is measured with {placed} of its "
                    f"{wanted:,} replicas, which {why}."
                )
            yield scene

    async def _measure_all(self, rig: Rig, scenes: Sequence[Scene]) -> None:
        tune_runtime()
        for scene in scenes:
            logger.info("measuring %s", scene.subject.title)
            try:
                await self._measure(rig, scene)
            except (DoesNotFitError, ApiError) as error:
                if isinstance(error, ApiError) and error.status != 422:
                    raise
                self._skip(scene.subject, error)
        if scenes:
            self._results.violations += await rig.plugin_failures()

    async def _measure(self, rig: Rig, scene: Scene) -> None:
        decisions, cpu = defaultdict(list), defaultdict(list)
        chosen: dict[bool, set[str]] = {True: set(), False: set()}
        others, order = OtherLoad(), [True, False]
        for _ in range(self._results.rounds):
            for with_rules in order:
                await rig.set_running(scene.running(with_rules=with_rules))
                for scheduler in rig.schedulers:
                    times = await self._batch(rig, scheduler, scene, with_rules, chosen[with_rules])
                    decisions[scheduler, with_rules].append(times[0])
                    cpu[scheduler, with_rules].append(times[1])
            order.reverse()
        # On the engine a workload can be too quick to tell the load from.
        load = self._load.share() if (own := others.share()) is None else own
        app = scene.subject
        cost = next((each for each in self._results.workloads if each.workload == app.title), None)
        if cost is None:
            self._results.workloads.append(cost := RuleCost(app.title, app.descriptions))
        for each in rig.schedulers:
            wall, used = (Difference.of(t[each, True], t[each, False]) for t in (decisions, cpu))
            cost.measurements.append(
                Measurement(each, self._size, len(scene.replicas) + 1, wall, used, load)
            )
        for with_rules, nodes in chosen.items():
            self._results.violations += self._faults(scene, with_rules, nodes)

    async def _batch(
        self, rig: Rig, scheduler: str, scene: Scene, with_rules: bool, chosen: set[str]
    ) -> tuple[float, float]:
        """The mean decision and CPU time of a few pods. Adds their nodes to `chosen`."""

        async def schedule() -> None:
            pod = scene.incoming(next(self._numbers), with_rules=with_rules)
            chosen.add(await rig.schedule(scheduler, pod))

        await schedule()  # once this one is bound, the scheduler has seen the running pods too
        (before, seconds_before), cpu = await rig.decisions(scheduler), rig.cpu_seconds(scheduler)
        for _ in range(pods := self._results.pods_per_batch):
            await schedule()
        cpu = rig.cpu_seconds(scheduler) - cpu
        after, seconds = await rig.decisions(scheduler)
        if after == before:
            raise ClusterError(f"the metrics of {scheduler} show none of its decisions")
        return (seconds - seconds_before) / (after - before), cpu / pods

    def _faults(self, scene: Scene, with_rules: bool, nodes: set[str]) -> Iterator[str]:
        """Checks the incoming pod on each node that it was given."""
        app, pod = scene.subject, scene.incoming(0, with_rules=with_rules)
        objects: list[Object] = self._fixtures + scene.running(with_rules=with_rules)
        everywhere = self._layout.counts_other_pods(app)
        objects += (p for p in self._others if everywhere or p["spec"]["nodeName"] in nodes)
        for node in sorted(nodes):
            faults = violations([*objects, on_node(pod, node)], {pod["metadata"]["name"]})
            yield from (f"{app.title} on {node}: {fault}" for fault in faults)

    def _skip(self, app: App, reason: Exception) -> None:
        where = f"on {self._size.nodes:,} generated nodes"
        self._results.not_measured.setdefault(app.title, f"{where}: {reason}")


def measure(
    plan: Plan, study: Study, layout: Layout, results: RuleResults, plane: ControlPlane | None
) -> None:
    """Without a control plane, Tessera's engine is measured alone."""
    results.mode = "e2e" if plane else "engine"
    results.schedulers = (SandboxRig if plane else EngineRig).schedulers
    load = OtherLoad()
    for i, size in enumerate(results.sizes):
        if plane and i:
            plane.start_afresh()
        asyncio.run(SizeTrial(plan, study, layout, size, results, load).perform(plane))
