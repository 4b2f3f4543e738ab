"""The project's speed targets, as ratios within one benchmark. They are set for two presets."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec import structs

from scheduler.bench.plan import PRESETS, Case, Plan
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, TESSERA, Run, Target
from scheduler.bench.summary import Measure, Summary, decision, failed_decision, throughput

_THROUGHPUT = {"required": 10, "preferred": 10, "plain": 2}
_DECISION = {"required": 1 / 50, "preferred": 1 / 50, "plain": 1 / 10, "unique": 1 / 5}
_INTER_POD = ("required", "preferred")
_GROWTH = 15
_peak_memory = attrgetter("peak_memory_bytes")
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
    of = {PRESETS["reference"].size: _of, PRESETS["hard"].size: _of_hard_case}.get(plan.size)
    if of is None or plan.deviations():
        return []
    targets = [target for workload in plan.workloads for target in of(workload, plan, summary)]
    names = list(dict.fromkeys(target.name for target in targets))
    return sorted(targets, key=lambda target: names.index(target.name))


def _of(workload: str, plan: Plan, summary: Summary) -> Iterator[Target]:
    live, alone = Case("e2e", workload, plan.size), Case("engine", workload, plan.size)

    def ratio(
        name: str, ours: float | None, base: float | None, limit: float, *, at_least: bool = False
    ) -> Iterator[Target]:
        if ours is not None and base:
            met = ours / base >= limit if at_least else ours / base <= limit
            yield Target(name, workload, ours / base, limit, at_least, met)

    def against(
        other: str, what: str, measure: Measure, limit: float, *, at_least: bool = False
    ) -> Iterator[Target]:
        name = f"{what} against {'the ceiling' if other == CEILING else other}"
        ours, theirs = (summary.median(live, each, measure) for each in (TESSERA, other))
        return ratio(name, ours, theirs, limit, at_least=at_least)

    speed = _THROUGHPUT.get(workload, 1)
    yield from against(KUBE_SCHEDULER, "pods/s", throughput, speed, at_least=True)
    yield from against(CEILING, "pods/s", throughput, 0.6, at_least=True)
    written = summary.values(
        live, TESSERA, lambda run: (run.scheduled_events or 0) / (run.bound or 1)
    )
    yield from ratio(
        "Events written for each binding", min(written, default=None), 1, 1, at_least=True
    )
    if workload in _DECISION:
        yield from against(KUBE_SCHEDULER, "decision", decision, _DECISION[workload])
    for case in (live, alone) if workload in _INTER_POD else ():
        plain = summary.median(case._replace(workload="plain"), TESSERA, decision)
        own = summary.median(case, TESSERA, _with_upkeep)
        yield from ratio(
            f"decision and upkeep against a plain decision ({case.mode})", own, plain, 2
        )
    for name, larger, limit in (
        (
            "decision at 150,000 running pods against 20,000",
            structs.replace(plan.size, running=150_000),
            1.25,
        ),
        ("decision at 50,000 nodes against 5,000", structs.replace(plan.size, nodes=50_000), 10),
    ):
        scaled = summary.median(alone._replace(size=larger), TESSERA, decision)
        yield from ratio(name, scaled, summary.median(alone, TESSERA, decision), limit)
    if workload == "required":
        yield from against(KUBE_SCHEDULER, "p99 from creation to binding", _p99, 1)
    yield from against(KUBE_SCHEDULER, "peak memory", _peak_memory, 0.6)
    yield from against(KUBE_SCHEDULER, "start to first binding", _first_binding, 3)


def _of_hard_case(workload: str, plan: Plan, summary: Summary) -> Iterator[Target]:
    """A hard case's targets. Times and memory are in the unit that a target's name gives."""
    case = Case("engine", workload, plan.size)
    for name, measure, unit, limits in _BUDGETS:
        value = summary.median(case, TESSERA, measure)
        if workload in limits and value is not None:
            limit = limits[workload]
            yield Target(name, workload, value / unit, limit, False, value / unit <= limit)
    whole, tenth = (summary.median(each, TESSERA, _cpu) for each in (case, case.at_a_tenth()))
    if whole and tenth:
        name, growth = "CPU against a tenth of the size", whole / tenth
        yield Target(name, workload, growth, _GROWTH, False, growth <= _GROWTH)


def _cpu(run: Run) -> float | None:
    return run.cpu_seconds_per_pod and run.cpu_seconds_per_pod * run.size.pending


def _with_upkeep(run: Run) -> float | None:
    return run.decision.mean + (run.upkeep_seconds_per_pod or 0) if run.decision else None


def _p99(run: Run) -> float | None:
    return run.creation_to_binding.p99 if run.creation_to_binding else None
