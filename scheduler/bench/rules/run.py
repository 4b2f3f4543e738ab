"""Reads the source, measures its rules, and saves the results."""

import logging
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize

from scheduler.analysis.sources import Source, input_of
from scheduler.bench.fallback import sandbox_if_possible
from scheduler.bench.output import can_plot, make_folder, save_results
from scheduler.bench.plan import Plan, Size
from scheduler.bench.results import TESSERA
from scheduler.bench.rules import report
from scheduler.bench.rules.cluster import Layout
from scheduler.bench.rules.measuring import measure
from scheduler.bench.rules.results import ClusterSize, RuleResults
from scheduler.bench.rules.study import Study
from scheduler.model.wording import listed
from scheduler.report.machine import busy_warnings, hardware, versions
from scheduler.report.page import render_page
from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sim.objects import ObjectSet

_MOST_WORKLOADS = 20
_ROUNDS, _PODS_PER_BATCH = 12, 3
_GENERATED = (
    "The cluster is generated: its nodes are alike and have room, its other pods have no rules, "
    "and every pod requests 100m and 256Mi."
)


@dataclass(frozen=True)
class Request:
    """What the flags say. None leaves the choice to the source, or to the default."""

    source: Source
    limit: int | None
    usual: Size
    """For a source without nodes."""
    nodes: int | None
    running: int | None
    other_nodes: tuple[int, ...] | None
    pods: int | None
    repeats: int | None


def measure_rules(request: Request, plan: Plan, binaries: Path | None, folder: Path) -> RuleResults:
    """`plan` gives the modes, the seed and the schedulers' settings."""
    with _logged_warnings() as warnings:
        entries, release = input_of(request.source)
        objects = ObjectSet(entries, assume_classes=True)
    study = Study(objects, request.limit or _MOST_WORKLOADS)
    layout, usual = Layout(objects, study), ClusterSize(request.usual.nodes, request.usual.running)
    results = RuleResults(
        seed=plan.seed,
        hardware=hardware(),
        versions=versions(),
        sizes=layout.sizes(usual, request.nodes, request.running, request.other_nodes),
        rounds=_ROUNDS * (request.repeats or 1),
        pods_per_batch=-(-request.pods // _ROUNDS) if request.pods else _PODS_PER_BATCH,
        warnings=warnings,
        not_measured=study.not_measured,
        without_rules=study.without_rules,
    )
    make_folder(folder)
    alerts: list[str] = []
    try:
        if study.subjects:
            warnings += (_GENERATED, *layout.warnings, *study.warnings())
            warnings += (f"This is with {each}." for each in plan.deviations())
            if release and not KUBERNETES_VERSION.startswith(f"{release}."):
                warnings.append(f"The source's release, {release}, is not what is measured.")
            _measure(plan, study, layout, results, binaries, alerts)
    except BaseException:
        if results.workloads:
            alerts.append("The run ended early, so workloads or sizes are missing.")
            _save(results, alerts, folder)
        raise
    _save(results, alerts, folder)
    return results


def _measure(
    plan: Plan,
    study: Study,
    layout: Layout,
    results: RuleResults,
    binaries: Path | None,
    alerts: list[str],
) -> None:
    warn = alerts.append if len(plan.modes) > 1 else None
    with sandbox_if_possible(binaries, warn) if "e2e" in plan.modes else nullcontext() as plane:
        if plane:
            command = [str(plane.binaries / "kube-scheduler"), "--version"]
            version = subprocess.check_output(command, text=True).split()[-1]
            results.versions["kubernetes"] = version.lstrip("v")
        measure(plan, study, layout, results, plane)


def _save(results: RuleResults, alerts: list[str], folder: Path) -> None:
    """`alerts` are the warnings that head the report. The others are its assumptions."""
    report.rank(results)
    results.conclusion = report.conclusion(results)
    first = (m for each in results.workloads for m in each.measurements if m.scheduler == TESSERA)
    alerts += busy_warnings(each.other_load for each in first)
    if results.not_measured:
        alerts.append(f"Not measured, or not at every size: {listed(results.not_measured)}.")
    assumptions, results.warnings = results.warnings, alerts + results.warnings
    save_results(folder, results)
    tables = report.tables(results, details=True)
    page = render_page(
        "The cost of your rules",
        report.facts(results),
        report.plots(results) if results.workloads and can_plot() else (),
        tables[1:],
        conclusion=results.conclusion,
        warnings=alerts,
        answer=tables[:1],
        assumptions=assumptions,
        terms=report.TERMS,
    )
    (folder / "report.html").write_text(page, "utf-8")


@contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """Collects what the loader says of objects that it passes over, instead of logging it."""
    logger, handler, texts = logging.getLogger("scheduler"), BufferingHandler(maxsize), list[str]()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield texts
    finally:
        logger.propagate = True
        logger.removeHandler(handler)
        texts += (record.getMessage() for record in handler.buffer)
