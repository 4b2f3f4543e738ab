"""What a benchmark's report says in words: its conclusion, warnings, setting and terms."""

from collections.abc import Iterator, Mapping

from scheduler.bench.plan import Case
from scheduler.bench.results import KUBE_SCHEDULER, TESSERA, Results
from scheduler.bench.summary import Measure, Summary, cpu, decision, throughput
from scheduler.live.loop import BINDS_IN_FLIGHT
from scheduler.report.machine import busy_warnings
from scheduler.report.text import number

TERMS = {
    "engine": "Tessera's decisions alone, with no API server.",
    "loopback": "One Tessera process against a server that answers at once.",
    "e2e": "End to end: a scheduler's process against a real API server.",
    "ceiling": "A client that decides nothing and only writes each pod's Binding and Event. "
    "It shows what the API server can take.",
    "Pods/s": "Pods of the backlog, over the time from the first binding until the last Scheduled "
    "Event is stored.",
    "CPU a pod": "The process's CPU time over the same stretch. It is the steadiest figure, and "
    "the one that limits a cluster whose API server has machines of its own.",
    "CPU an arrival": "The process's CPU time for each pod that arrives at the steady rate, with "
    "its idle time between them.",
    "Decision": "The time to choose one pod's node, on the wall clock.",
    "Creation to binding": "From sending a pod to seeing it bound, with no backlog.",
    "p50, p90, p99": "The time that 50, 90 or 99 of 100 pods stay within.",
    "First binding": "From starting the process to its first binding.",
    "Upkeep, first use": "Tessera keeps counts of the pods that rules select. Upkeep updates them "
    "as a pod comes or goes, and a first use builds one for a new selector.",
}
_SHORT_BACKLOG = (
    f"So short a backlog flatters Tessera's pods/s and CPU a pod: it decides up to "
    f"{BINDS_IN_FLIGHT} pods before its first binding starts the clock."
)


def conclusion(results: Results) -> str:
    if found := faults(results):
        return f"These results do not count: the check found {len(found)} faults."
    plan, summary = results.plan, Summary(results.runs)

    def medians(mode: str, scheduler: str, measure: Measure) -> dict[Case, float]:
        cases = (case for case, _ in summary if (case.mode, case.size) == (mode, plan.size))
        return {
            case: value for case in cases if (value := summary.median(case, scheduler, measure))
        }

    def against_theirs(measure: Measure) -> dict[Case, float]:
        ours, theirs = (medians("e2e", each, measure) for each in (TESSERA, KUBE_SCHEDULER))
        return {case: ours[case] / theirs[case] for case in ours if case in theirs}

    if (speed := against_theirs(throughput)) and (cost := against_theirs(cpu)):
        return (
            f"Tessera schedules {_range(speed)} times as many pods a second as kube-scheduler, "
            f"and uses {_range(cost, 100, '%')} of its CPU for a pod."
        )
    for mode, where in (("e2e", "this cluster"), ("loopback", "a server that answers at once")):
        if speed := medians(mode, TESSERA, throughput):
            return f"Tessera schedules {_range(speed)} pods a second against {where}."
    if times := medians("engine", TESSERA, decision):
        return f"Tessera's engine takes {_range(times, 1e3, ' ms')} to choose a pod's node."
    return "Too few pods were bound to conclude anything."


def warnings(results: Results) -> Iterator[str]:
    yield from busy_warnings(run.other_load for run in results.runs)
    for run in results.runs:
        if run.scheduled_events is not None and run.scheduled_events < run.bound:
            yield (
                f"On {run.workload}, {run.scheduler} stored only {run.scheduled_events:,} Events "
                f"for {run.bound:,} bindings, which flatters its figures."
            )


def facts(results: Results) -> list[str]:
    plan, size = results.plan, results.plan.size
    repeats = {
        "engine": f"{plan.engine_repeats} on the engine",
        "loopback": f"{plan.repeats} on the loopback server",
        "e2e": f"{plan.repeats} end to end",
    }
    fewer = [
        f"{most:,} on {name}"
        for name, most in plan.kube_pending.items()
        if name in plan.workloads and most < plan.size_of(name).pending and "e2e" in plan.modes
    ]
    brief = [name for name in plan.workloads if plan.size_of(name) != size]
    return [
        f"{size.nodes:,} nodes, {size.running:,} running pods in {size.groups} groups, "
        f"{size.pending:,} pending. Seed {results.seed}. "
        f"Repeats: {', '.join(repeats[mode] for mode in plan.modes)}.",
        *[f"Of the pending pods, kube-scheduler binds {', '.join(fewer)}."] * bool(fewer),
        *(
            f"Only {plan.size_of(name).pending} pending pods, and so no pods/s: {', '.join(brief)}."
            for name in brief[:1]
        ),
        *[_SHORT_BACKLOG] * ("e2e" in plan.modes and size.pending < 20 * BINDS_IN_FLIGHT),
        *(f"With {each}." for each in plan.deviations()),
        machine(results.hardware, results.versions),
        verdict(faults(results)),
    ]


def machine(hardware: Mapping[str, object], versions: Mapping[str, str]) -> str:
    programs = ", ".join(map(" ".join, versions.items()))
    return f"{hardware['cores']} cores of {hardware['cpu']}; {programs}."


def verdict(faults: list[str]) -> str:
    if faults:
        return f"THE CHECK FOUND {len(faults)} FAULTS. The first: {faults[0]}"
    return "Every placement passed the independent check."


def faults(results: Results) -> list[str]:
    return [f"{r.scheduler} on {r.workload}: {each}" for r in results.runs for each in r.violations]


def _range(values: Mapping[Case, float], scale: float = 1, unit: str = "") -> str:
    """The lowest and the highest, each with its workload."""
    ends = dict.fromkeys(pick(values, key=values.__getitem__) for pick in (min, max))
    return " to ".join(f"{number(values[each], scale)}{unit} ({each.workload})" for each in ends)
