"""The cost of the rules in words, tables and plots."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from scheduler.bench.results import KUBE_SCHEDULER, TESSERA
from scheduler.bench.rules.results import (
    ClusterSize,
    Difference,
    Measurement,
    RuleCost,
    RuleResults,
)
from scheduler.bench.wording import machine, verdict
from scheduler.model.wording import counted, listed
from scheduler.report.page import Table
from scheduler.report.text import number

TERMS = {
    "Rules": "A workload's pod affinity, pod anti-affinity and topology spread constraints.",
    "Cost": "A pod's decision with the rules, less its decision without them. What the rules add "
    "to the decisions of other workloads' pods is not counted, nor is the one-time building of "
    "Tessera's count for a new selector. Keeping that count current shows under CPU.",
    "Decision": "The time to choose one pod's node, on the wall clock. Every other pending pod "
    "waits meanwhile.",
    "A negative cost": "The rules save time. A required rule can leave few nodes to score, and a "
    "spread constraint replaces the default spreading of a Deployment, StatefulSet or Service.",
    "Within noise": "The rounds disagree on whether the rules cost anything, or the difference is "
    "under 5%. The figure after it is the most that they are likely to cost.",
    "Round": "A few pods with the rules and as many without, on each scheduler.",
    "Interval": "Where the true cost is, 99 times in 100.",
    "CPU": "The scheduler's CPU time for a pod, on all cores, with its requests and upkeep.",
}
_NAMES = {TESSERA: "Tessera", KUBE_SCHEDULER: KUBE_SCHEDULER}
_MOST_ROWS = 20


def rank(results: RuleResults) -> None:
    """By the first scheduler's cost on the most nodes, where noise hides least."""
    sizes = sorted(results.sizes, key=attrgetter("nodes"), reverse=True)

    def costs(workload: RuleCost) -> list[float]:
        found = (workload.at(who, size) for who in results.schedulers for size in sizes)
        return [each.decision.proven_cost if each else 0 for each in found]

    results.workloads.sort(key=costs, reverse=True)


def conclusion(results: RuleResults) -> str:
    if results.violations:
        return f"These results do not count: the check found {len(results.violations)} faults."
    if not results.workloads:
        if results.not_measured:
            return "No workload with an inter-pod or spread rule could be measured."
        return "No workload has an inter-pod or spread rule, so there is nothing to measure."
    for workload in results.workloads:
        if any(each.decision.proven_cost > 0 for each in workload.measurements):
            costs = ", and ".join(_costs_in_words(results, workload))
            most = " cost most: they" if len(results.workloads) > 1 else ""
            return f"The rules of {workload.workload}{most} slow each pod's decision {costs}."
    return "No workload's rules add more to a decision than the noise of this measurement."


def facts(results: RuleResults) -> list[str]:
    lines = []
    if results.without_rules:
        lines.append(f"No inter-pod or spread rule: {listed(results.without_rules, 8)}.")
    if results.workloads:
        sizes = " and ".join(
            f"{s.nodes:,} nodes with {s.running:,} other pods" for s in results.sizes
        )
        lines += (
            f"On generated clusters of {sizes}. {results.rounds} rounds of "
            f"{counted(results.pods_per_batch, 'pod')} with the rules and as many without.",
            machine(results.hardware, results.versions),
            verdict(results.violations),
        )
    return lines


def tables(results: RuleResults, *, details: bool) -> list[Table]:
    columns, skipped = _columns(results), list(results.not_measured.items())
    if not details and len(skipped) > _MOST_ROWS:
        skipped[_MOST_ROWS:] = [(f"({len(skipped) - _MOST_ROWS} more)", "see the report")]
    every = [
        Table(
            "What the rules add to each pod's decision, in ms",
            [
                "RANK",
                "WORKLOAD",
                *(f"{who.upper()}, {size.nodes:,} NODES" for who, size in columns),
            ],
            [
                [str(place), each.workload, *(_cell(each.at(*column)) for column in columns)]
                for place, each in enumerate(results.workloads, 1)
            ],
        ),
        Table(
            "The rules",
            ["WORKLOAD", "RULE"],
            [[each.workload, rule] for each in results.workloads for rule in each.rules],
        ),
        Table("Not measured", ["WORKLOAD", "WHY"], skipped),
    ]
    if details:
        every.append(_details(results, "Decision", attrgetter("decision")))
        every.append(_details(results, "CPU", attrgetter("cpu")))
    return [each for each in every if each.rows]


def plots(results: RuleResults) -> Iterator[str]:
    from scheduler.report.figures import bars

    for size in results.sizes:
        values: dict[str, dict[str, float]] = {}
        for scheduler in results.schedulers:
            for each in results.workloads:
                if found := each.at(scheduler, size):
                    name, times = _NAMES[scheduler], found.decision
                    for label, seconds in (
                        ("with", times.with_rules),
                        ("without", times.without_rules),
                    ):
                        series = values.setdefault(f"{name} {label} the rules", {})
                        series[each.workload] = seconds * 1e3
        if values:
            title = f"A pod's decision on {size.nodes:,} nodes"
            yield bars(values, title, "ms; shorter is better", paired=True)


def _columns(results: RuleResults) -> list[tuple[str, ClusterSize]]:
    return [(scheduler, size) for scheduler in results.schedulers for size in results.sizes]


def _costs_in_words(results: RuleResults, workload: RuleCost) -> Iterator[str]:
    """The schedulers that the rules slow come first."""
    slowed = {each.scheduler for each in workload.measurements if each.decision.proven_cost > 0}
    for scheduler in sorted(results.schedulers, key=lambda each: each not in slowed):
        if scheduler not in slowed:
            yield f"in {_NAMES[scheduler]} by nothing measurable"
            continue
        found = [each for each in workload.measurements if each.scheduler == scheduler]
        costs = (
            f"{f'{number(cost, 1e3)} ms' if cost > 0 else 'nothing measurable'} on {nodes:,} nodes"
            for cost, nodes in ((m.decision.proven_cost, m.size.nodes) for m in found)
        )
        yield f"in {_NAMES[scheduler]} by {' and '.join(costs)}"


def _cell(measurement: Measurement | None) -> str:
    if measurement is None:
        return "-"
    times = measurement.decision
    if times.within_noise:
        return f"within noise (< {number(max(times.high, -times.low), 1e3)})"
    return f"{'+' * (times.cost > 0)}{number(times.cost, 1e3)}"


def _details(results: RuleResults, what: str, of: Callable[[Measurement], Difference]) -> Table:
    def cells(each: Difference) -> list[str]:
        cost = "within noise" if each.within_noise else number(each.cost, 1e3)
        interval = f"{number(each.low, 1e3)} to {number(each.high, 1e3)}"
        return [number(each.with_rules, 1e3), number(each.without_rules, 1e3), cost, interval]

    rows = [
        [workload.workload, scheduler, f"{size.nodes:,}", str(found.replicas), *cells(of(found))]
        for workload in results.workloads
        for scheduler, size in _columns(results)
        if (found := workload.at(scheduler, size))
    ]
    header = ["WORKLOAD", "SCHEDULER", "NODES", "REPLICAS", "WITH", "WITHOUT", "COST", "INTERVAL"]
    return Table(f"{what} a pod, in ms", header, rows)
