"""The engine alone: no API server, and every decision's time as a raw sample."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import fmean
from typing import Any

import msgspec
from msgspec import structs

from scheduler.bench.hard_cases import bound_pair, workload_class
from scheduler.bench.plan import TEMPLATE, Case, Plan
from scheduler.bench.results import TESSERA, Run, Samples, Spread
from scheduler.bench.settling import settled_pods
from scheduler.bench.verify import violations, volume_faults
from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind, Evict
from scheduler.engine.observer import Observer
from scheduler.framework.cycle import Decision
from scheduler.live.process import tune_runtime
from scheduler.loader.configuration import load_config
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.report.machine import peak_memory
from scheduler.sim.objects import ObjectSet


class _Recorder(Observer):
    now = staticmethod(time.perf_counter)

    def __init__(self) -> None:
        self.samples: Samples = []
        self.by_plugin: dict[str, float] = defaultdict(float)
        self.upkeep = 0.0
        self.failures: dict[str, str] = {}
        self.builds: list[float] = []
        self.failed: list[float] = []

    def kept(self, seconds: float) -> None:
        self.upkeep += seconds

    def built(self, seconds: float) -> None:
        self.builds.append(seconds)

    def decided(self, decision: Decision) -> None:
        self.samples.append((decision.pod.name, "decision", decision.seconds))
        if decision.node is None:
            self.failed.append(decision.seconds)
        for step, status, seconds in decision.timings:
            if status == "Error":
                name = step.hook.name
                why = decision.scores.failures[name] if decision.scores else decision.message
                self.failures[name] = f"plugin {name} failed: {why}"
            self.by_plugin[step.hook.name] += seconds


def run_engine(plan: Plan, case: Case, repeat: int) -> tuple[Run, Samples]:
    """Call it in a fresh process, so that the peak memory is this run's."""
    tune_runtime()
    workload = workload_class(case.workload)(case.workload, case.size, plan.seed, plan.template)
    recorder = _Recorder()
    engine = Engine(
        load_config(plan.config, plan.plugins, workload.scope), plan.seed + repeat, recorder
    )
    settled = None
    if case.workload == TEMPLATE:
        settled = settled_pods(workload, [*workload.nodes(), *workload.namespaces()])

    def cluster() -> Iterator[Object]:
        running = workload.running() if settled is None else settled
        return chain(workload.namespaces(), workload.nodes(), workload.owners(), running)

    pending = workload.pending()
    everything = chain(cluster(), pending)
    for kind, record in _read(everything) if settled is None else ObjectSet(everything).records:
        engine.apply(kind, record.key, record, 0)
    recorder.upkeep, plane = 0.0, _ControlPlane(engine, workload, len(pending))
    started, cpu = time.perf_counter(), time.process_time()
    plane.run()
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    placed = plane.placed
    decisions = [sample[2] for sample in recorder.samples]
    run = Run(
        mode="engine",
        workload=case.workload,
        size=case.size,
        scheduler=TESSERA,
        repeat=repeat,
        bound=len(placed),
        unbound=len(pending) - len(placed),
        pods_per_second=len(placed) / seconds,
        decision=Spread.of(decisions),
        failed_attempts=len(recorder.failed),
        failed_decision=Spread.of(recorder.failed),
        seconds_to_first_binding=plane.first_binding_at and plane.first_binding_at - started,
        plugin_seconds_per_pod={name: s / len(decisions) for name, s in recorder.by_plugin.items()},
        upkeep_seconds_per_pod=recorder.upkeep / max(len(placed), 1),
        first_uses=len(recorder.builds),
        first_use_seconds=fmean(recorder.builds) if recorder.builds else None,
        cpu_seconds_per_pod=cpu / len(pending),
        peak_memory_bytes=peak_memory(os.getpid()),
    )
    for pod in pending:
        if pod["metadata"]["name"] in placed:
            pod["spec"]["nodeName"] = placed[pod["metadata"]["name"]]
    remaining = (each for each in cluster() if each["metadata"]["name"] not in plane.gone)
    run.violations = violations(chain(remaining, pending), placed) + workload.left_out(
        pending, placed, has_room=True
    )
    run.violations += volume_faults(plane.volumes)
    run.violations += recorder.failures.values()
    return run, recorder.samples


class _ControlPlane:
    """Confirms each bind at once. Victims and departing pods end one at a time."""

    def __init__(self, engine: Engine, workload: BenchWorkload, pods: int) -> None:
        self._engine, self._now = engine, 0.0
        self._changes = list(_read(workload.churn()))
        self._change_every = pods // (len(self._changes) + 1) + 1
        self._ending = deque(workload.departures())
        self._storage: dict[str, Object] = {}
        if workload.engine_only:
            self._storage = {each["metadata"]["name"]: each for each in workload.owners()}
        self.placed: dict[str, str] = {}
        self.gone: set[str] = set()
        self.volumes: list[tuple[Object, str]] = []
        """Each that was bound, with its pod's node."""
        self.first_binding_at: float | None = None

    def run(self) -> None:
        while True:
            self._now += 0.001
            effects = self._engine.step(self._now)
            if effects is None and not self._ending:
                return
            if effects is None:
                self._delete(self._ending.popleft())
            for effect in effects or ():
                if isinstance(effect, Bind):
                    self._bind(effect)
                elif isinstance(effect, Evict):
                    self._evict(effect)

    def _bind(self, bind: Bind) -> None:
        self.first_binding_at = self.first_binding_at or time.perf_counter()
        for claim, volume in bind.volumes:
            assert volume is not None
            pair = self._storage[claim.key.partition("/")[2]], self._storage[volume.key]
            self.volumes.append((pair[1], bind.node))
            for kind, record in _read(bound_pair(*pair)):
                self._engine.apply(kind, record.key, record, self._now)
        self.placed[bind.pod.name] = bind.node
        self._engine.apply(kinds.POD, bind.pod.uid, bind.pod.placed_on(bind.node), self._now)
        if self._changes and len(self.placed) % self._change_every == 0:
            kind, record = self._changes.pop()
            if kind is kinds.POD:
                self._delete(record.uid)
            else:
                self._engine.apply(kind, record.key, record, self._now)

    def _evict(self, eviction: Evict) -> None:
        for victim in (each for each in eviction.victims if not each.terminating):
            ending = structs.replace(victim, terminating=True, preempted=True)
            self._engine.apply(kinds.POD, victim.uid, ending, self._now)
            self._ending.append(victim.uid)

    def _delete(self, uid: str) -> None:
        self.gone.add(uid)
        self._engine.apply(kinds.POD, uid, None, self._now)


def _read(objects: Iterable[Object]) -> Iterator[tuple[Kind[Any], Any]]:
    """One at a time and from JSON, as from a watch: no text is shared with the harness."""
    for item in objects:
        if kind := kinds.BY_NAME.get(item["kind"]):
            item["metadata"].setdefault("uid", item["metadata"]["name"])
            decoded = msgspec.json.decode(msgspec.json.encode(item), type=kind.wire_type)
            yield kind, kind.read(decoded)
