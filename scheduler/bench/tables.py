"""The results as tables, for the terminal and the report."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from scheduler.bench.plan import KIND_SIZE, PRESETS, Case, Mode
from scheduler.bench.results import TESSERA, Results, Run
from scheduler.bench.summary import Measure, Summary, cpu, decision, failed_decision, throughput
from scheduler.report.page import Table
from scheduler.report.text import number

_Columns = Mapping[str, tuple[Measure, float]]
"""By heading, what to show and the factor to its unit."""

_MILLI, _MICRO, _MEGA = 1e3, 1e6, 1e-6
_NOTABLE_SECONDS = 2e-6


def tables(results: Results) -> list[Table]:
    main = [run for run in results.runs if run.size == results.plan.size_of(run.workload)]
    swept = [run for run in results.runs if run.size.pending == results.plan.size.pending]

    def where(wanted: Callable[[Run], object]) -> Summary:
        return Summary(filter(wanted, main))

    speed: _Columns = {
        "PODS/S": (throughput, 1),
        "CPU/POD": (cpu, _MILLI),
        "UNBOUND": (lambda run: run.unbound, 1),
        "DECISION": (decision, _MILLI),
    }
    process: _Columns = {
        "CPU MS/ARRIVAL": (lambda run: run.cpu_seconds_per_arrival, _MILLI),
        "PEAK MB": (lambda run: run.peak_memory_bytes, _MEGA),
        "FIRST BINDING S": (lambda run: run.seconds_to_first_binding, 1),
        "EVENTS": (lambda run: run.scheduled_events, 1),
    }
    counts: _Columns = {
        "UPKEEP/POD": (lambda run: run.upkeep_seconds_per_pod, _MICRO),
        "FIRST USES": (lambda run: run.first_uses, 1),
        "EACH": (lambda run: run.first_use_seconds, _MICRO),
    }
    kind_sized = (run for run in results.runs if run.size == KIND_SIZE != results.plan.size)
    every = [
        _targets(results),
        _by_run(
            "Pods/s, and CPU and decision time in ms (medians of the repeats, with their range)",
            where(lambda run: run.size == results.plan.size),
            {**speed, **_quantiles("decision")},
        ),
        _by_run(
            f"The same on a kind-sized cluster: {KIND_SIZE.nodes} nodes, {KIND_SIZE.pending} pods",
            Summary(kind_sized),
            {**speed, "CPU/ARRIVAL": process["CPU MS/ARRIVAL"]},
        ),
        _by_run(
            f"Creation to binding at {results.plan.rate:g} pods/s, in ms",
            where(lambda run: run.creation_to_binding),
            _quantiles("creation_to_binding"),
        ),
        _by_run(
            "Attempts that found no node, in ms",
            where(lambda run: run.failed_decision),
            {
                "ATTEMPTS": (lambda run: run.failed_attempts, 1),
                "MEAN": (failed_decision, _MILLI),
                **_quantiles("failed_decision"),
            },
        ),
        _by_run("What the process cost", where(lambda run: run.peak_memory_bytes), process),
        _by_run("What the counts cost, in µs", where(lambda run: run.scheduler == TESSERA), counts),
        *(_by_plugin(main, mode) for mode in results.plan.modes),
        _sweeps(Summary(run for run in swept if run.decision)),
    ]
    return [each for each in every if each.rows]


def _by_run(title: str, summary: Summary, columns: _Columns) -> Table:
    def cells(case: Case, scheduler: str) -> Iterator[str]:
        for measure, scale in columns.values():
            text = number(summary.median(case, scheduler, measure), scale)
            values = summary.values(case, scheduler, measure)
            if len(values) > 1 and measure in (throughput, cpu, decision):
                text += f" ({number(min(values), scale)}-{number(max(values), scale)})"
            yield text

    rows = [[case.workload, case.mode, who, *cells(case, who)] for case, who in summary]
    return Table(title, ["WORKLOAD", "MODE", "SCHEDULER", *columns], rows)


def _quantiles(field: str) -> _Columns:
    def quantile(name: str, run: Run) -> float | None:
        return getattr(getattr(run, field), name, None)

    return {name.upper(): (partial(quantile, name), _MILLI) for name in ("p50", "p90", "p99")}


def _by_plugin(runs: list[Run], mode: Mode) -> Table:
    def seconds(plugin: str, run: Run) -> float | None:
        return run.plugin_seconds_per_pod.get(plugin)

    timed = [run for run in runs if run.mode == mode and run.plugin_seconds_per_pod]
    summary, rows = Summary(timed), []
    for plugin in dict.fromkeys(name for run in timed for name in run.plugin_seconds_per_pod):
        medians = [summary.median(*key, partial(seconds, plugin)) for key in summary]
        if any(each and each > _NOTABLE_SECONDS for each in medians):
            rows.append([plugin, *(number(each, _MICRO) for each in medians)])
    header = ["PLUGIN", *(case.workload for case, _ in summary)]
    return Table(f"Time by plugin, in µs a pod ({mode})", header, rows)


def _sweeps(summary: Summary) -> Table:
    sizes = sorted({case.size for case, _ in summary}, key=lambda size: (size.nodes, size.running))
    rows = []
    for workload, mode, scheduler in dict.fromkeys((c.workload, c.mode, s) for c, s in summary):
        means = [summary.median(Case(mode, workload, size), scheduler, decision) for size in sizes]
        if sum(mean is not None for mean in means) > 1:
            rows.append([workload, mode, scheduler, *(number(mean, _MILLI) for mean in means)])
    header = ["WORKLOAD", "MODE", "SCHEDULER", *(f"{size.nodes}/{size.running}" for size in sizes)]
    return Table("Mean decision in ms, by nodes/running pods", header, rows)


def _ratio(value: float) -> str:
    return f"1/{number(1 / value)}" if 0 < value <= 1 / 4 else number(value)


def _targets(results: Results) -> Table:
    show = number if results.plan.size == PRESETS["hard"].size else _ratio
    rows = [
        [
            target.name,
            target.workload,
            show(target.ratio),
            f"{'>=' if target.at_least else '<='} {show(target.limit)}",
            "met" if target.met else "MISSED",
        ]
        for target in results.targets
    ]
    return Table("Targets", ["FIGURE", "WORKLOAD", "MEASURED", "TARGET", "RESULT"], rows)
