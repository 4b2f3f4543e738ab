"""The results as tables, for the terminal and the report."""

from collections.abc import Mapping
from functools import partial

from scheduler.bench.plan import Case
from scheduler.bench.results import TESSERA, Results, Run
from scheduler.bench.summary import Measure, Summary, decision, throughput
from scheduler.report.page import Table

_MILLI, _MICRO, _MEGA = 1e3, 1e6, 1e-6
_NOTABLE_SECONDS = 2e-6


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def tables(results: Results) -> list[Table]:
    summary, size = Summary(results.runs), results.plan.size
    main = [(case, scheduler) for case, scheduler in summary if case.size == size]
    ours = [(case, scheduler) for case, scheduler in main if scheduler == TESSERA]

    def table(
        title: str, rows: list[tuple[Case, str]], columns: Mapping[str, tuple[Measure, float]]
    ) -> Table:
        def cell(case: Case, scheduler: str, measure: Measure, scale: float) -> str:
            value, values = (
                summary.median(case, scheduler, measure),
                summary.values(case, scheduler, measure),
            )
            text = number(None if value is None else value * scale)
            if len(values) > 1 and measure in (throughput, decision):
                return f"{text} ({number(min(values) * scale)}-{number(max(values) * scale)})"
            return text

        return Table(
            title,
            ["WORKLOAD", "MODE", "SCHEDULER", *columns],
            [
                [c.workload, c.mode, s, *(cell(c, s, *column) for column in columns.values())]
                for c, s in rows
            ],
        )

    def quantiles(field: str) -> dict[str, tuple[Measure, float]]:
        return {
            name.upper(): (partial(_quantile, field, name), _MILLI)
            for name in ("p50", "p90", "p99")
        }

    plugins = {
        name: (partial(_plugin_seconds, name), _MICRO)
        for run in results.runs
        for name, seconds in run.plugin_seconds_per_pod.items()
        if seconds > _NOTABLE_SECONDS and run.size == size and run.mode == ours[0][0].mode
    }
    live = [(c, s) for c, s in main if summary.values(c, s, lambda run: run.scheduled_events)]
    every = [
        table(
            "Throughput, and decision time in ms: the median of the repeats, and their range",
            main,
            {
                "PODS/S": (throughput, 1),
                "UNBOUND": (lambda run: run.unbound, 1),
                "MEAN": (decision, _MILLI),
                **quantiles("decision"),
            },
        ),
        table(
            f"Creation to binding at {results.plan.rate:g} pods/s, in ms",
            live,
            quantiles("creation_to_binding"),
        ),
        table(
            "What the process cost",
            [row for row in main if summary.values(*row, lambda run: run.cpu_seconds_per_pod)],
            {
                "CPU MS/POD": (lambda run: run.cpu_seconds_per_pod, _MILLI),
                "PEAK MB": (lambda run: run.peak_memory_bytes, _MEGA),
                "FIRST BINDING S": (lambda run: run.seconds_to_first_binding, 1),
                "EVENTS": (lambda run: run.scheduled_events, 1),
            },
        ),
        table(
            "What the counts cost, in µs",
            ours,
            {
                "UPKEEP/POD": (lambda run: run.upkeep_seconds_per_pod, _MICRO),
                "FIRST USES": (lambda run: run.first_uses, 1),
                "EACH": (lambda run: run.first_use_seconds, _MICRO),
            },
        ),
        _transposed(
            table(
                "Time by plugin, in µs a pod",
                [r for r in ours if r[0].mode == ours[0][0].mode],
                plugins,
            )
        ),
        _sweeps(summary),
        _targets(results),
    ]
    return [each for each in every if each.rows]


def _quantile(field: str, name: str, run: Run) -> float | None:
    return getattr(getattr(run, field), name, None)


def _plugin_seconds(plugin: str, run: Run) -> float | None:
    return run.plugin_seconds_per_pod.get(plugin)


def _transposed(table: Table) -> Table:
    workloads, *rest = zip(table.header, *table.rows)
    mode = f" ({table.rows[0][1]})" if table.rows else ""
    return Table(table.title + mode, ["PLUGIN", *workloads[1:]], rest[2:])


def _sweeps(summary: Summary) -> Table:
    swept = [
        (case, scheduler)
        for case, scheduler in summary
        if summary.values(case, scheduler, decision)
    ]
    sizes = sorted({case.size for case, _ in swept}, key=lambda size: (size.nodes, size.running))
    lines = dict.fromkeys((case.workload, case.mode, scheduler) for case, scheduler in swept)
    rows = []
    for workload, mode, scheduler in lines:
        means = [summary.median(Case(mode, workload, size), scheduler, decision) for size in sizes]
        if sum(mean is not None for mean in means) > 1:
            rows.append(
                [workload, mode, scheduler, *(number(mean and mean * _MILLI) for mean in means)]
            )
    header = ["WORKLOAD", "MODE", "SCHEDULER", *(f"{size.nodes}/{size.running}" for size in sizes)]
    return Table("Mean decision in ms, by nodes/running pods", header, rows)


def _targets(results: Results) -> Table:
    rows = [
        [
            t.name,
            t.workload,
            number(t.ratio),
            f"{'>=' if t.at_least else '<='} {t.limit:g}",
            "met" if t.met else "MISSED",
        ]
        for t in results.targets
    ]
    return Table("Targets", ["RATIO", "WORKLOAD", "MEASURED", "TARGET", "RESULT"], rows)
