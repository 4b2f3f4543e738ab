"""The folder of results. Each run is saved as it ends, so an interruption loses none."""

import csv
import logging
from importlib.util import find_spec
from pathlib import Path

import msgspec

from scheduler.bench.results import Results, Run, Samples
from scheduler.bench.summary import Summary
from scheduler.bench.tables import number, tables
from scheduler.bench.targets import evaluate
from scheduler.errors import InputError
from scheduler.loader.saving import save
from scheduler.report.page import render_page

logger = logging.getLogger(__name__)

_HEADER = "mode,workload,nodes,running,scheduler,repeat,pod,measure,seconds\n"


class Output:
    def __init__(self, folder: Path, results: Results) -> None:
        self.folder, self.results = folder, results
        if (folder / "results.json").exists():
            raise InputError(f"{folder} already holds results; choose another --out")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "samples.csv").write_text(_HEADER)
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from None

    def add(self, run: Run, samples: Samples) -> None:
        results = self.results
        results.runs.append(run)
        results.targets = evaluate(results.plan, Summary(results.runs))
        size = run.size
        case = (run.mode, run.workload, size.nodes, size.running, run.scheduler, run.repeat)
        with (self.folder / "samples.csv").open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows((*case, *sample) for sample in samples)
        save(self.folder / "results.json", msgspec.json.format(msgspec.json.encode(results)))
        where = f"{run.workload} on {size.nodes} nodes and {size.running} pods"
        logger.info(
            "%s, %s, %s: %s pods/s", where, run.mode, run.scheduler, number(run.pods_per_second)
        )

    def write_report(self) -> None:
        plots = []
        if find_spec("matplotlib"):
            from scheduler.bench.plots import comparisons, cost_against_size

            plots = comparisons(self.results)
            if cost := cost_against_size(self.results):
                (self.folder / "cost.svg").write_text(cost, "utf-8")
                plots.append(cost)
        else:
            logger.warning("the report has no plots: install tessera-scheduler[plots]")
        page = render_page("Tessera benchmark", facts(self.results), plots, tables(self.results))
        (self.folder / "report.html").write_text(page, "utf-8")


def facts(results: Results) -> list[str]:
    plan, size, hardware = results.plan, results.plan.size, results.hardware
    repeats = {
        "engine": f"{plan.engine_repeats} on the engine",
        "e2e": f"{plan.repeats} end to end",
    }
    versions = ", ".join(map(" ".join, results.versions.items()))
    faults = [
        f"{r.scheduler} on {r.workload}: {fault}" for r in results.runs for fault in r.violations
    ]
    return [
        f"{size.nodes:,} nodes, {size.running:,} running pods in {size.groups} groups, "
        f"{size.pending:,} pending. Seed {results.seed}. "
        f"Repeats: {', '.join(repeats[mode] for mode in plan.modes)}.",
        *(f"With {each}." for each in plan.deviations()),
        f"{hardware['cores']} cores of {hardware['cpu']}; {versions}.",
        f"THE CHECK FOUND {len(faults)} FAULTS. The first: {faults[0]}"
        if faults
        else "Every placement passed the independent check.",
    ]
