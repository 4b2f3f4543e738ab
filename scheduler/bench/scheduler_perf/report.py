"""Both schedulers side by side, a row for each workload."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from scheduler.bench import wording
from scheduler.bench.output import Output
from scheduler.bench.plan import Case
from scheduler.bench.results import KUBE_SCHEDULER, TESSERA, Results, Run
from scheduler.bench.scheduler_perf.results import PerfPlan, PerfRun
from scheduler.bench.summary import Measure, Summary, cpu, decision, throughput
from scheduler.model.wording import counted
from scheduler.report.page import Table, render_page
from scheduler.report.text import number

_LEVEL = 1.05
_FEW_PODS = 100
_TERMS = {
    "Pods/s": "The measured pods, over the time from the creation of the first until the last "
    "Scheduled Event is stored. The pace of their creation limits a scheduler that keeps up.",
    "CPU a pod": "The scheduler's CPU time while metrics are collected, until that last Event.",
    "Sampled": "Upstream's SchedulingThroughput: the mean of the bindings in each whole second.",
    "Decision": wording.TERMS["Decision"],
    "Preempted": "The pods that the scheduler evicted. Churn that goes by the clock causes more of "
    "them in a longer run.",
}


class _Figure(NamedTuple):
    heading: str
    measure: Measure
    scale: float = 1
    more: str = ""
    """What it means for Tessera to have more of this. Losses are in capitals."""
    less: str = ""


def _sampled(run: Run) -> float | None:
    samples = run.sampled_pods_per_second if isinstance(run, PerfRun) else None
    return samples.mean if samples else None


_SPEED = _Figure("PODS/S", throughput, 1, "faster", "SLOWER")
_CPU = _Figure("CPU MS/POD", cpu, 1e3, "MORE", "less")
_DETAILS = (
    _Figure("SAMPLED PODS/S", _sampled),
    _Figure("DECISION MS", decision, 1e3),
    _Figure("PREEMPTED", lambda run: run.preempted if isinstance(run, PerfRun) else None),
    _Figure("PEAK MB", lambda run: run.peak_memory_bytes, 1e-6),
)


class PerfOutput(Output):
    def conclusion(self) -> str:
        if faults := wording.faults(self.results):
            return f"These results do not count: {len(faults)} faults were found."
        summary = Summary(self.results.runs)
        costs, speeds = (list(_ratios(summary, each.measure)) for each in (_CPU, _SPEED))
        if not costs:
            return "No workload was measured on both schedulers."

        def count(ratios: list[float], holds: Callable[[float], bool]) -> int:
            return sum(map(holds, ratios))

        few = any(run.bound < _FEW_PODS for run in self.results.runs)
        caveat = f" Workloads of under {_FEW_PODS} pods show that they run, but little more."
        return (
            f"Against kube-scheduler, Tessera used less CPU a pod on {count(costs, _is_less)} of "
            f"{counted(len(costs), 'workload')} and more on {count(costs, _is_more)}; it was "
            f"faster on {count(speeds, _is_more)} and slower on {count(speeds, _is_less)}."
            f"{caveat if few else ''}"
        )

    def write_report(self) -> None:
        results = self.results
        page = render_page(
            "Tessera on scheduler_perf",
            facts(results),
            [],
            tables(results),
            conclusion=results.conclusion,
            warnings=results.warnings,
            terms=_TERMS,
        )
        (self.folder / "report.html").write_text(page, "utf-8")


def facts(results: Results) -> Iterator[str]:
    plan = results.plan
    assert isinstance(plan, PerfPlan)
    labels = f", with the labels {plan.labels}" if plan.labels else ""
    yield f"{plan.scheduler_perf}{labels}. Repeats: {plan.repeats}."
    yield from (f"With {each}." for each in plan.deviations())
    if plan.thresholds:
        yield "The file's thresholds are for upstream's machines, and are not applied."
    yield wording.machine(results.hardware, results.versions)
    yield wording.verdict(wording.faults(results))


def tables(results: Results) -> list[Table]:
    summary = Summary(results.runs)

    def table(title: str, *figures: _Figure) -> Table:
        header = ["WORKLOAD"]
        for each in figures:
            header += [f"{each.heading}: KUBE", "TESSERA", *["RATIO"] * bool(each.more)]
        rows = [
            [case.workload, *(cell for each in figures for cell in _cells(summary, case, each))]
            for case in _cases(summary)
        ]
        return Table(title, header, rows)

    bound = _Figure("BOUND", lambda run: run.bound)
    return [
        table("kube-scheduler and Tessera, to the last Event (medians)", bound, _SPEED, _CPU),
        table("Upstream's sampled throughput, decision time, victims and memory", *_DETAILS),
    ]


def _cases(summary: Summary) -> list[Case]:
    return list(dict.fromkeys(case for case, _ in summary))


def _both(summary: Summary, case: Case, measure: Measure) -> list[float | None]:
    return [summary.median(case, each, measure) for each in (KUBE_SCHEDULER, TESSERA)]


def _ratios(summary: Summary, measure: Measure) -> Iterator[float]:
    pairs = (_both(summary, case, measure) for case in _cases(summary))
    return (ours / theirs for theirs, ours in pairs if theirs and ours)


def _cells(summary: Summary, case: Case, figure: _Figure) -> Iterator[str]:
    theirs, ours = _both(summary, case, figure.measure)
    yield from (number(theirs, figure.scale), number(ours, figure.scale))
    if not figure.more:
        return
    if not theirs or not ours:
        yield "-"
    elif _is_more(ours / theirs):
        yield f"{ours / theirs:.1f}x {figure.more}"
    else:
        yield f"{theirs / ours:.1f}x {figure.less}" if _is_less(ours / theirs) else "level"


def _is_more(ratio: float) -> bool:
    return ratio > _LEVEL


def _is_less(ratio: float) -> bool:
    return ratio < 1 / _LEVEL
