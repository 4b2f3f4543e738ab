"""`tessera bench --scheduler-perf`."""

from pathlib import Path
from typing import Any, NamedTuple

import typer

from scheduler.bench import inputs
from scheduler.bench.results import new_results
from scheduler.bench.scheduler_perf.report import PerfOutput, facts, tables
from scheduler.bench.scheduler_perf.results import PerfPlan
from scheduler.bench.scheduler_perf.runner import prepare, run_all
from scheduler.bench.scheduler_perf.workloads import read_workloads
from scheduler.cli.options import Format
from scheduler.cli.policy import PolicyOptions
from scheduler.cli.tables import print_data
from scheduler.errors import InputError
from scheduler.report.text import render_text
from scheduler.sandbox.binaries import find_binaries
from scheduler.telemetry.terminal import tell

_OPTIONS = {"scheduler_perf", "labels", "workload", "repeats", "binaries", "out", "output", "debug"}


class Schedulers(NamedTuple):
    """The options that say how the two schedulers run."""

    policy: str | None
    config: Path | None
    plugin: list[Path] | None
    kube_scheduler_config: Path | None
    score_all: bool
    seed: int

    def as_plan_fields(self) -> dict[str, Any]:
        PolicyOptions(self.policy, config=self.config, plugin=self.plugin).load()
        kube_config = {}
        if path := self.kube_scheduler_config or self.config:
            inputs.refuse_python_plugins(kube_config := inputs.read_profile_config(path), path)
        return {
            "policy": self.policy and _from_any_folder(Path(self.policy)),
            "config": inputs.read_profile_config(self.config) if self.config else {},
            "plugins": tuple(map(_from_any_folder, self.plugin or ())),
            "kube_config": kube_config
            | ({"percentageOfNodesToScore": 100} if self.score_all else {}),
            "seed": self.seed,
        }


def run_file(
    invocation: typer.Context,
    file: Path,
    labels: str,
    names: list[str],
    schedulers: Schedulers,
    repeats: int,
    binaries: Path | None,
    folder: Path,
    output: Format,
) -> None:
    _refuse_other_options(invocation)
    workloads = read_workloads(file, labels, [n for each in names for n in each.split(",")])
    plan = PerfPlan(
        scheduler_perf=str(file),
        labels=labels,
        thresholds=any(each.has_threshold for each in workloads),
        size=workloads[0].size,
        workloads=tuple(each.name for each in workloads),
        modes=("e2e",),
        engine_repeats=0,
        sweep_workloads=(),
        sweep_modes=(),
        sweep_nodes=(),
        sweep_running=(),
        repeats=repeats,
        **schedulers.as_plan_fields(),
    )
    binaries = find_binaries(binaries)
    setups = [prepare(each, plan, binaries) for each in workloads]
    saved = PerfOutput(folder, results := new_results(plan))
    with saved.reporting():
        run_all(setups, binaries, saved)
    for warning in results.warnings:
        tell(f"warning: {warning}")
    if output is Format.table:
        print(render_text([results.conclusion, "", *facts(results)], tables(results)))
    else:
        print_data(results, output)
    if any(run.violations for run in results.runs):
        raise typer.Exit(1)


def _refuse_other_options(invocation: typer.Context) -> None:
    for option in invocation.command.params:
        source = invocation.get_parameter_source(name := option.name or "")
        if source and source.name == "COMMANDLINE" and name not in {*_OPTIONS, *Schedulers._fields}:
            raise InputError(f"{option.opts[0]} does not apply to --scheduler-perf")


def _from_any_folder(name_or_file: Path) -> str:
    return str(name_or_file.resolve() if name_or_file.is_file() else name_or_file)
