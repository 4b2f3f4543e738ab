"""The report's plots."""

from scheduler.bench.results import TESSERA, Results
from scheduler.bench.summary import Measure, Summary, cpu, decision, throughput
from scheduler.report.figures import Curve, bars, curves


def cost_against_size(results: Results) -> str | None:
    base = results.plan.size
    summary = Summary(run for run in results.runs if run.size.pending == base.pending)
    swept = list(dict.fromkeys(case.workload for case, _ in summary if case.size != base))
    panels = {}
    for varied, fixed, label in (
        ("nodes", "running", f"nodes, with {base.running:,} running pods"),
        ("running", "nodes", f"running pods, on {base.nodes:,} nodes"),
    ):
        lines: dict[tuple[str, str, str], dict[int, float]] = {}
        for case, scheduler in summary:
            mean = summary.median(case, scheduler, decision)
            if (
                mean
                and case.workload in swept
                and case.mode in results.plan.sweep_modes
                and getattr(case.size, fixed) == getattr(base, fixed)
            ):
                line = lines.setdefault((scheduler, case.mode, case.workload), {})
                line[max(getattr(case.size, varied), 1)] = mean * 1e3
        if any(len(points) > 1 for points in lines.values()):
            panels[label] = [
                Curve(
                    f"{workload}: {scheduler} ({mode})",
                    points,
                    swept.index(workload),
                    "o-" if mode == "engine" else "^:" if scheduler == TESSERA else "s--",
                )
                for (scheduler, mode, workload), points in sorted(lines.items())
            ]
    return (
        curves(panels, "The cost of a decision as the cluster grows", "mean decision, ms")
        if panels
        else None
    )


def comparisons(results: Results) -> list[str]:
    summary, mode = Summary(results.runs), results.runs[-1].mode

    def by_scheduler(measure: Measure, scale: float) -> dict[str, dict[str, float]]:
        values: dict[str, dict[str, float]] = {}
        for case, scheduler in summary:
            value = summary.median(case, scheduler, measure)
            if value and (case.mode, case.size) == (mode, results.plan.size):
                values.setdefault(scheduler, {})[case.workload] = value * scale
        return values

    return [
        bars(values, f"{title} ({mode})", unit)
        for title, unit, values in (
            ("Pods a second", "pods/s; longer is better", by_scheduler(throughput, 1)),
            ("CPU a pod", "ms; shorter is better", by_scheduler(cpu, 1e3)),
            ("Mean decision", "ms; shorter is better", by_scheduler(decision, 1e3)),
        )
        if values
    ]
