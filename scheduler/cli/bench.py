import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from scheduler.cli.options import (
    Binaries,
    ConfigFile,
    Debug,
    Format,
    Kubeconfig,
    KubeContext,
    OutputFormat,
    PluginFiles,
)
from scheduler.cli.tables import print_data, print_table
from scheduler.errors import InputError
from scheduler.telemetry.logs import configure_logging, printable

if TYPE_CHECKING:
    from scheduler.bench.plan import Plan
    from scheduler.bench.results import Results

Preset = StrEnum("Preset", ["small", "reference"])
Modes = StrEnum("Modes", ["engine", "e2e", "both"])


def bench(
    preset: Annotated[
        Preset, Option(help="small takes about 2 minutes, reference about 25.")
    ] = Preset.small,
    workload: Annotated[
        list[str] | None, Option("--workload", "-w", metavar="NAME", help="Repeatable, or `all`.")
    ] = None,
    template: Annotated[
        Path | None, Option(metavar="FILE", help="Your own Pod or Deployment, as a workload.")
    ] = None,
    mode: Annotated[
        Modes, Option(help="The engine alone, or end to end beside kube-scheduler.")
    ] = Modes.both,
    nodes: Annotated[int | None, Option(min=1)] = None,
    running: Annotated[int | None, Option(min=0, help="Pods already on the nodes.")] = None,
    groups: Annotated[int | None, Option(min=1, help="Groups that the pods form.")] = None,
    pending: Annotated[int | None, Option(min=2, help="Pods waiting at the start.")] = None,
    arrivals: Annotated[
        int | None, Option(min=0, help="Pods created afterwards, for latency.")
    ] = None,
    rate: Annotated[float | None, Option(min=0.01, help="Arrivals a second.")] = None,
    repeats: Annotated[int | None, Option(min=1)] = None,
    seed: int = 0,
    sweep_nodes: Annotated[
        str | None, Option(metavar="N,N", help="Other numbers of nodes to try.")
    ] = None,
    sweep_running: Annotated[
        str | None, Option(metavar="N,N", help="Other numbers of running pods.")
    ] = None,
    sweep_mode: Annotated[Modes | None, Option(help="[default: engine, if it runs]")] = None,
    config: ConfigFile = None,
    kube_scheduler_config: Annotated[
        Path | None, Option(metavar="FILE", help="For kube-scheduler, instead of --config.")
    ] = None,
    score_all: Annotated[
        bool, Option("--score-all", help="Make kube-scheduler score every node too.")
    ] = False,
    plugin: PluginFiles = None,
    existing_cluster: Annotated[
        bool,
        Option(
            "--existing-cluster",
            help="Create real pods, in a new namespace of the kubeconfig's cluster.",
        ),
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    binaries: Binaries = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="[default: bench-DATE-TIME]")] = None,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Measure what scheduling rules cost, here and in kube-scheduler."""
    from msgspec import structs

    from scheduler.bench.inputs import read_profile_config, read_template
    from scheduler.bench.plan import PRESETS, TEMPLATE, WORKLOADS
    from scheduler.kube.credentials import CredentialSource
    from scheduler.manifest.configuration import load_config
    from scheduler.model.strict import suggestion

    configure_logging("info")
    if (kubeconfig or context) and not existing_cluster:
        raise InputError("--kubeconfig and --context need --existing-cluster")
    if existing_cluster and (kube_scheduler_config or score_all):
        raise InputError("an existing cluster's kube-scheduler cannot be configured from here")
    base = PRESETS[preset]
    names = [
        name
        for each in workload or ()
        for name in (WORKLOADS if each == "all" else each.split(","))
    ]
    for name in set(names) - set(WORKLOADS):
        raise InputError(f"--workload: there is no {name}{suggestion(name, WORKLOADS)}")
    chosen = tuple(dict.fromkeys(names + [TEMPLATE] * bool(template)))
    load_config(config, plugin or ())
    ours = read_profile_config(config) if config else {}
    theirs = read_profile_config(kube_scheduler_config) if kube_scheduler_config else ours
    sizes = _given(nodes=nodes, running=running, groups=groups, pending=pending, arrivals=arrivals)
    # A preset's sweeps belong to its own size.
    swept = () if sizes else None
    plan = structs.replace(
        base,
        size=structs.replace(base.size, **sizes),
        modes=_modes(mode),
        sweep_modes=_modes(
            sweep_mode
            or (Modes.e2e if mode is Modes.e2e and (sweep_nodes or sweep_running) else Modes.engine)
        ),
        seed=seed,
        config=ours,
        kube_config=theirs | ({"percentageOfNodesToScore": 100} if score_all else {}),
        plugins=tuple(str(path.resolve()) for path in plugin or ()),
        **_given(
            workloads=chosen or None,
            sweep_workloads=chosen or None,
            template=template and read_template(template),
            rate=rate,
            repeats=repeats,
            engine_repeats=repeats,
            sweep_nodes=_numbers(sweep_nodes, "--sweep-nodes", swept),
            sweep_running=_numbers(sweep_running, "--sweep-running", swept),
        ),
    )
    cluster = CredentialSource(kubeconfig, context) if existing_cluster else None
    results = _run(plan, out or Path(time.strftime("bench-%Y%m%d-%H%M%S")), binaries, cluster)
    _print(results, output)
    if any(run.violations for run in results.runs):
        raise typer.Exit(1)


def _run(plan: "Plan", folder: Path, binaries: Path | None, cluster: Any) -> "Results":
    from scheduler.bench.output import Output
    from scheduler.bench.results import new_results
    from scheduler.bench.runner import check_plan, run_plan

    check_plan(plan, existing_cluster=cluster is not None)
    saved = Output(folder, new_results(plan))
    run_plan(saved.results, saved.add, binaries, cluster)
    saved.write_report()
    print(
        f"Saved results.json, samples.csv and report.html in {printable(str(folder))}\n",
        file=sys.stderr,
    )
    return saved.results


def _print(results: "Results", output: Format) -> None:
    from scheduler.bench.output import facts
    from scheduler.bench.tables import tables

    if output is not Format.table:
        print_data(results, output)
        return
    print(*map(printable, facts(results)), sep="\n")
    for table in tables(results):
        print(f"\n{table.title}")
        print_table(table.header, table.rows, "  ")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _modes(choice: Modes) -> tuple[str, ...]:
    return ("engine", "e2e") if choice is Modes.both else (choice.value,)


def _numbers(
    text: str | None, flag: str, default: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    if text is None:
        return default
    parts = text.replace(",", " ").split()
    if not all(part.isascii() and part.isdigit() for part in parts):
        raise InputError(f"{flag}: {text!r} is not a list of numbers, such as 500,5000")
    return tuple(map(int, parts))
