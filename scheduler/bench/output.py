"""The folder of results. Each run is saved as it ends, so an interruption loses none."""

import csv
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import msgspec

from scheduler.bench import wording
from scheduler.bench.results import Results, Run, Samples
from scheduler.bench.summary import Summary
from scheduler.bench.tables import tables
from scheduler.bench.targets import evaluate
from scheduler.errors import InputError
from scheduler.loader.saving import save
from scheduler.report.page import render_page
from scheduler.report.text import csv_cell, number
from scheduler.telemetry.terminal import printable

logger = logging.getLogger(__name__)

_HEADER = "mode,workload,nodes,running,scheduler,repeat,pod,measure,seconds\n"


def make_folder(folder: Path) -> None:
    if (folder / "results.json").exists():
        raise InputError(f"{folder} already holds results; choose another --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def save_results(folder: Path, results: object) -> None:
    save(folder / "results.json", msgspec.json.format(msgspec.json.encode(results)))


def can_plot() -> bool:
    if not (found := bool(find_spec("matplotlib"))):
        logger.warning("the report has no plots: install tessera-scheduler[plots]")
    return found


class Output:
    def __init__(self, folder: Path, results: Results) -> None:
        self.folder, self.results = folder, results
        self._given_warnings: list[str] = []
        make_folder(folder)
        save(folder / "samples.csv", _HEADER.encode())

    def warn(self, text: str) -> None:
        self._given_warnings.append(text)

    def add(self, run: Run, samples: Samples) -> None:
        results = self.results
        results.runs.append(run)
        results.runs.sort(key=lambda each: results.plan.modes.index(each.mode))
        results.targets = evaluate(results.plan, Summary(results.runs))
        results.conclusion = self.conclusion()
        results.warnings = [*self._given_warnings, *wording.warnings(results)]
        size = run.size
        workload = csv_cell(run.workload)
        case = (run.mode, workload, size.nodes, size.running, run.scheduler, run.repeat)
        with (self.folder / "samples.csv").open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows((*case, *sample) for sample in samples)
        save_results(self.folder, results)
        where = f"{run.workload} on {size.nodes} nodes and {size.running} pods"
        speed, cpu = number(run.pods_per_second), number(run.cpu_seconds_per_pod, 1e3)
        logger.info(
            "%s, %s, %s: %s pods/s, %s ms of CPU a pod", where, run.mode, run.scheduler, speed, cpu
        )

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Writes the report of the runs that have ended, also if the rest are cut short."""
        try:
            yield
        except BaseException:
            if self.results.runs:
                self.results.warnings.append("The benchmark ended early, so runs are missing.")
                save_results(self.folder, self.results)
            raise
        finally:
            if runs := self.results.runs:
                self.write_report()
                print(f"Saved {len(runs)} runs in {printable(str(self.folder))}\n", file=sys.stderr)

    def conclusion(self) -> str:
        return wording.conclusion(self.results)

    def write_report(self) -> None:
        results, plots = self.results, []
        if can_plot():
            from scheduler.bench.plots import comparisons, cost_against_size

            plots = comparisons(results)
            if cost := cost_against_size(results):
                (self.folder / "cost.svg").write_text(cost, "utf-8")
                plots.append(cost)
        page = render_page(
            "Tessera benchmark",
            wording.facts(results),
            plots,
            tables(results),
            conclusion=results.conclusion,
            warnings=results.warnings,
            terms=wording.TERMS,
        )
        (self.folder / "report.html").write_text(page, "utf-8")
