"""The engine alone: no API server, and every decision's time as a raw sample."""

import os
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from statistics import fmean
from typing import Any

import msgspec

from scheduler.bench.hard_cases import workload_for
from scheduler.bench.plan import Case, Plan
from scheduler.bench.results import TESSERA, Run, Samples, Spread
from scheduler.bench.settling import settled_pods
from scheduler.bench.verify import device_faults, violations, volume_faults
from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.engine.effects import Bind
from scheduler.engine.observer import Observer
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Profile
from scheduler.framework.running import PluginError, Timings
from scheduler.live.process import tune_runtime
from scheduler.loader.configuration import load_config
from scheduler.loader.entries import read_as
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.report.machine import peak_memory
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation


class Recorder(Observer):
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

    def ran(self, profile: Profile, timings: Timings) -> None:
        for step, _, seconds in timings:
            self.by_plugin[step.hook.name] += seconds

    def hook_failed(self, pod: Pod, error: PluginError) -> None:
        self.failures[error.step.hook.name] = f"plugin {error.step.hook.name} failed: {error.cause}"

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
    workload = workload_for(plan, case)
    recorder = Recorder()
    config = load_config(plan.config, plan.plugins, workload.scope)
    simulation = Simulation(
        config, seed=plan.seed + repeat, observer=recorder, every_pod=False, controllers=False
    )
    simulation.seconds_per_step = 0.001
    settled = None
    if workload.template:
        settled = settled_pods(workload, [*workload.nodes(), *workload.namespaces()])

    def cluster() -> Iterator[Object]:
        running = workload.running() if settled is None else settled
        return chain(workload.namespaces(), workload.nodes(), workload.owners(), running)

    pending = workload.pending()
    everything = chain(cluster(), workload.resource_claims(), pending)
    for kind, record in _read(everything) if settled is None else ObjectSet(everything).records:
        simulation.put(kind, record.key, record)
    simulation.ending |= dict.fromkeys(workload.departures())
    churn, running = list(_read(workload.churn())), set(simulation.cluster.pods)
    recorder.upkeep = 0.0
    started, cpu = time.perf_counter(), time.process_time()
    placed, first_binding_at = _schedule(simulation, churn, len(pending))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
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
        seconds_to_first_binding=first_binding_at and first_binding_at - started,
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
    gone = running - simulation.cluster.pods.keys()
    remaining = (each for each in cluster() if each["metadata"]["name"] not in gone)
    run.violations = violations(chain(remaining, pending), placed) + workload.left_out(
        pending, placed, has_room=True
    )
    run.violations += volume_faults(_volumes_taken(simulation, workload, placed))
    run.violations += device_faults(_claims_in(simulation), placed)
    run.violations += recorder.failures.values()
    return run, recorder.samples


def _schedule(
    simulation: Simulation, churn: list[tuple[Kind[Any], Any]], pods: int
) -> tuple[dict[str, str], float | None]:
    """Spreads the churn over the bindings. Returns each pod's node, and the first one's time."""
    placed, first_binding_at, every = dict[str, str](), None, pods // (len(churn) + 1) + 1
    for bind in (each for each in simulation.run() if isinstance(each, Bind)):
        first_binding_at = first_binding_at or time.perf_counter()
        placed[bind.pod.name] = bind.node
        if churn and len(placed) % every == 0:
            kind, record = churn.pop()
            simulation.put(kind, record.key, None if kind is kinds.POD else record)
    return placed, first_binding_at


def _volumes_taken(
    simulation: Simulation, workload: BenchWorkload, placed: Container[str]
) -> list[tuple[Object, str]]:
    """The manifest of each free volume that a measured pod has taken, with that pod's node."""
    cluster = simulation.cluster
    taken = [
        (cluster.objects[kinds.CLAIM][use.key].volume, pod.node_name)
        for pod in cluster.pods.values()
        if pod.name in placed
        for use in pod.claims
    ]
    manifests = {each["metadata"]["name"]: each for each in workload.owners()} if taken else {}
    pairs = ((manifests[volume], node) for volume, node in taken)
    return [(volume, node) for volume, node in pairs if "claimRef" not in volume["spec"]]


def _claims_in(simulation: Simulation) -> Iterator[Object]:
    for claim in simulation.cluster.objects[kinds.RESOURCE_CLAIM].values():
        devices = claim.allocation and {"devices": {"results": claim.allocation.devices}}
        status = msgspec.to_builtins({"allocation": devices})
        yield {"metadata": {"name": claim.name}, "status": status}


def _read(objects: Iterable[Object]) -> Iterator[tuple[Kind[Any], Any]]:
    """One at a time and from JSON, as from a watch: no text is shared with the harness."""
    for item in objects:
        if kind := kinds.BY_NAME.get(read_as(item["kind"], item["apiVersion"]) or ""):
            item["metadata"].setdefault("uid", item["metadata"]["name"])
            decoded = msgspec.json.decode(msgspec.json.encode(item), type=kind.wire_type)
            yield kind, kind.read(decoded)
