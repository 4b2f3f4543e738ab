"""The project's speed targets, as ratios within one benchmark. They hold at the presets' sizes."""

from collections.abc import Iterator, Mapping
from operator import attrgetter

from msgspec import structs

from scheduler.bench.plan import KIND_SIZE, PRESETS, Case, Plan, Size
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, TESSERA, Run, Target
from scheduler.bench.summary import Measure, Summary, cpu, decision, failed_decision, throughput

_REFERENCE = PRESETS["reference"].size
# `unique` and `mixed` must get no slower, so their limits are what 0.1.0 measured.
_CPU = {"plain": 1 / 5, "required": 1 / 80, "preferred": 1 / 80, "unique": 1 / 32, "mixed": 1 / 25}
_DECISION = {
    "plain": 1 / 20,
    "required": 1 / 150,
    "preferred": 1 / 150,
    "unique": 1 / 42,
    "mixed": 1 / 47,
}
_LOOPBACK_PODS_PER_SECOND = dict.fromkeys(("plain", "required", "preferred"), 3000)
_SCALING = (
    ("decision at 150,000 running pods against 20,000", {"running": 150_000}, 1.25),
    ("decision at 50,000 nodes against 5,000", {"nodes": 50_000}, 10),
)
_GROWTH = 15
_peak_memory = attrgetter("peak_memory_bytes")
_cpu_per_arrival = attrgetter("cpu_seconds_per_arrival")
_first_binding = attrgetter("seconds_to_first_binding")
_FAILED_ATTEMPT_MS: dict[str, float] = {"hopeless": 5, "preemption": 50, "protected": 50}
_BUDGETS: tuple[tuple[str, Measure, float, dict[str, float]], ...] = (
    ("an attempt that finds no node, ms", failed_decision, 1e-3, _FAILED_ATTEMPT_MS),
    ("the first binding, s", _first_binding, 1, {"hopeless": 1}),
    ("a decision, ms", decision, 1e-3, {"tenants": 5}),
    ("peak memory, MiB", _peak_memory, 2**20, {"jobs": 500, "statefulsets": 700}),
)


def evaluate(plan: Plan, summary: Summary) -> list[Target]:
    """The targets that the runs so far can judge. None apply to another size or method."""
    if plan.deviations():
        return []
    if structs.replace(plan.size, arrivals=_REFERENCE.arrivals) == _REFERENCE:
        return list(_of_reference(plan, summary))
    if plan.size != PRESETS["hard"].size:
        return []
    targets = [each for name in plan.workloads for each in _of_hard_case(name, plan, summary)]
    names = list(dict.fromkeys(target.name for target in targets))
    return sorted(targets, key=lambda target: names.index(target.name))


def _of_reference(plan: Plan, summary: Summary) -> Iterator[Target]:
    def ratios(
        name: str,
        measure: Measure,
        limits: Mapping[str, float] | float,
        *,
        other: str = KUBE_SCHEDULER,
        size: Size | None = None,
        at_least: bool = False,
    ) -> Iterator[Target]:
        name += f" against {'the ceiling' if other == CEILING else other}"
        for workload in plan.workloads:
            case = Case("e2e", workload, size or plan.size_of(workload))
            limit = limits.get(workload) if isinstance(limits, Mapping) else limits
            ours, theirs = (summary.median(case, each, measure) for each in (TESSERA, other))
            if limit and ours is not None and theirs:
                ratio = ours / theirs
                met = ratio >= limit if at_least else ratio <= limit
                yield Target(name, workload, ratio, limit, at_least, met)

    yield from ratios("CPU a pod", cpu, _CPU)
    yield from ratios("decision", decision, _DECISION)
    yield from ratios("pods/s", throughput, 0.9, other=CEILING, at_least=True)
    if plan.size.arrivals >= _REFERENCE.arrivals:  # fewer have no 99th percentile
        yield from ratios("p99 from creation to binding", _p99, 1)
    yield from ratios("kind-sized cluster, pods/s", throughput, 1, size=KIND_SIZE, at_least=True)
    yield from ratios("kind-sized cluster, CPU a pod", cpu, 1, size=KIND_SIZE)
    # So short a backlog is partly decided before its clock starts. Arrivals count all the work.
    yield from ratios("kind-sized cluster, CPU an arrival", _cpu_per_arrival, 1, size=KIND_SIZE)
    yield from ratios("start to first binding", _first_binding, 1.3)
    yield from ratios("peak memory", _peak_memory, 0.4)
    for workload, least in _LOOPBACK_PODS_PER_SECOND.items():
        if speed := summary.median(Case("loopback", workload, plan.size), TESSERA, throughput):
            yield Target(
                "pods/s on the loopback server", workload, speed, least, True, speed >= least
            )
    for name, larger, limit in _SCALING:
        for workload in plan.workloads:
            scaled, base = (
                summary.median(Case("engine", workload, size), TESSERA, decision)
                for size in (structs.replace(plan.size, **larger), plan.size)
            )
            if scaled and base:
                yield Target(name, workload, scaled / base, limit, False, scaled / base <= limit)


def _of_hard_case(workload: str, plan: Plan, summary: Summary) -> Iterator[Target]:
    """A hard case's targets. Times and memory are in the unit that a target's name gives."""
    case = Case("engine", workload, plan.size)
    for name, measure, unit, limits in _BUDGETS:
        value = summary.median(case, TESSERA, measure)
        if workload in limits and value is not None:
            limit = limits[workload]
            yield Target(name, workload, value / unit, limit, False, value / unit <= limit)
    whole, tenth = (summary.median(each, TESSERA, _total_cpu) for each in (case, case.at_a_tenth()))
    if whole and tenth:
        name, growth = "CPU against a tenth of the size", whole / tenth
        yield Target(name, workload, growth, _GROWTH, False, growth <= _GROWTH)


def _total_cpu(run: Run) -> float | None:
    return run.cpu_seconds_per_pod and run.cpu_seconds_per_pod * run.size.pending


def _p99(run: Run) -> float | None:
    return run.creation_to_binding.p99 if run.creation_to_binding else None
