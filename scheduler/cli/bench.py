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
from scheduler.cli.sources import Namespace
from scheduler.cli.tables import print_data
from scheduler.errors import InputError, refuse
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import tell

if TYPE_CHECKING:
    from scheduler.bench.plan import Plan
    from scheduler.bench.results import Results
    from scheduler.kube.credentials import CredentialSource

Preset = StrEnum("Preset", ["small", "targets", "reference", "hard"])
Modes = StrEnum("Modes", ["engine", "loopback", "e2e", "both", "all"])


def bench(
    invocation: typer.Context,
    filename: Annotated[
        list[str] | None,
        Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Rank the workloads of a file, folder or - by their rules' cost. Repeatable.",
        ),
    ] = None,
    namespace: Namespace = None,
    limit: Annotated[
        int | None, Option(min=1, help="With -f, the most workloads to measure.  [default: 20]")
    ] = None,
    preset: Annotated[
        Preset, Option(help="small takes about 2 minutes, targets 40, reference 70 and hard 4.")
    ] = Preset.small,
    workload: Annotated[
        list[str] | None, Option("--workload", "-w", metavar="NAME", help="Repeatable, or `all`.")
    ] = None,
    template: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Your own Pods or Deployments, as workloads. Repeatable."),
    ] = None,
    scheduler_perf: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A file of upstream's benchmark. -w takes Case/workload."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="L,-L", help="The labels that its workloads must have, and must not."),
    ] = None,
    policy: Annotated[
        str | None, Option(metavar="P", help="With --scheduler-perf: as for `tessera run`.")
    ] = None,
    mode: Annotated[
        Modes | None,
        Option(
            help="The engine alone, one process on a server that answers at once, or end to end "
            "beside kube-scheduler. both is engine and e2e.  [default: the preset's]"
        ),
    ] = None,
    nodes: Annotated[int | None, Option(min=1)] = None,
    running: Annotated[int | None, Option(min=0, help="Pods already on the nodes.")] = None,
    groups: Annotated[int | None, Option(min=1, help="Groups that the pods form.")] = None,
    pending: Annotated[int | None, Option(min=2, help="Pods waiting at the start.")] = None,
    kube_scheduler_pending: Annotated[
        int | None, Option(min=2, help="The most of those that kube-scheduler has to bind.")
    ] = None,
    arrivals: Annotated[
        int | None, Option(min=0, help="Pods created afterwards, for latency.")
    ] = None,
    rate: Annotated[float | None, Option(min=0.01, help="Arrivals a second.")] = None,
    repeats: Annotated[int | None, Option(min=1)] = None,
    seed: int = 0,
    sweep_nodes: Annotated[
        list[str] | None, Option(metavar="N,N", help="Other numbers of nodes to try.")
    ] = None,
    sweep_running: Annotated[
        list[str] | None, Option(metavar="N,N", help="Other numbers of running pods.")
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

    from scheduler.bench import inputs
    from scheduler.bench.plan import AI_WORKLOADS, HARD_WORKLOADS, PRESETS, TEMPLATE
    from scheduler.kube.credentials import CredentialSource
    from scheduler.loader.configuration import load_config

    gather_warnings("info")
    folder = out or Path(time.strftime("bench-%Y%m%d-%H%M%S"))
    if scheduler_perf:
        from scheduler.cli.scheduler_perf import Schedulers, run_file

        schedulers = Schedulers(policy, config, plugin, kube_scheduler_config, score_all, seed)
        if len(scheduler_perf) > 1:
            raise InputError("--scheduler-perf takes one file at a time")
        selection = scheduler_perf[0], ",".join(labels or ()), workload or []
        run_file(invocation, *selection, schedulers, repeats or 1, binaries, folder, output)
        return
    plan, templates = PRESETS[preset], inputs.read_templates(template or ())
    chosen = _workloads(workload or []) + tuple(templates)
    modes: tuple[str, ...] = plan.modes
    if existing_cluster:
        modes = ("e2e",)
    elif mode or set(chosen) & {*HARD_WORKLOADS, *AI_WORKLOADS}:
        modes = _modes(mode or Modes.engine)
    sweep_modes = (
        _modes(sweep_mode) if sweep_mode else ("engine" if "engine" in modes else modes[-1],)
    )
    refuse(
        (labels or policy, "--labels and --policy need --scheduler-perf"),
        (
            (kubeconfig or context) and not existing_cluster,
            "--kubeconfig and --context need --existing-cluster",
        ),
        (existing_cluster and mode and "e2e" not in _modes(mode), f"--mode {mode} uses no cluster"),
        (
            existing_cluster and running is None,
            "--existing-cluster creates real pods: say how many with --running",
        ),
        (
            existing_cluster and (nodes or kube_scheduler_config or score_all),
            "an existing cluster's nodes and kube-scheduler cannot be set from here",
        ),
        (not set(sweep_modes) <= set(modes), "--sweep-mode must be within --mode"),
        ((namespace or limit) and not filename, "--namespace and --limit need -f"),
        (
            filename and (chosen or existing_cluster or preset in ("hard", "targets")),
            "-f cannot go with -w, --template, --existing-cluster, or --preset hard or targets",
        ),
        (filename and mode in ("loopback", "all"), "-f runs with --mode engine or e2e"),
    )
    if "e2e" not in modes:
        _warn_of_unused(
            "without --mode e2e",
            kube_scheduler_config=kube_scheduler_config,
            score_all=score_all or None,
            kube_scheduler_pending=kube_scheduler_pending,
            arrivals=arrivals,
            rate=rate,
        )
        score_all, kube_scheduler_pending, rate = False, None, None
    load_config(config, plugin or ())
    kube_config = {}
    if (path := kube_scheduler_config or config) and "e2e" in modes and not existing_cluster:
        inputs.refuse_python_plugins(kube_config := inputs.read_profile_config(path), path)
    cluster = CredentialSource(kubeconfig, context) if existing_cluster else None
    if cluster:
        nodes = inputs.count_nodes(cluster)

    # A preset's other sizes suit its own cluster, and the reference's sweeps take minutes each.
    resized = nodes or running is not None or groups
    if resized or "engine" not in modes or (chosen and preset is Preset.reference):
        plan = structs.replace(plan, sweep_nodes=(), sweep_running=(), growth_workloads=())
    if resized:
        plan = structs.replace(plan, kind_workloads=(), kube_pending={})
    sizes = _given(nodes=nodes, running=running, groups=groups, pending=pending, arrivals=arrivals)
    changes = _given(
        size=structs.replace(plan.size, **sizes),
        workloads=chosen or None,
        template=templates.pop(TEMPLATE, None),
        templates=templates,
        kube_pending=kube_scheduler_pending
        and dict.fromkeys(chosen or plan.workloads, kube_scheduler_pending),
        modes=modes,
        rate=rate,
        repeats=repeats,
        engine_repeats=repeats,
        seed=seed,
        sweep_workloads=chosen or None,
        sweep_modes=sweep_modes,
        sweep_nodes=_numbers(sweep_nodes, "--sweep-nodes"),
        sweep_running=_numbers(sweep_running, "--sweep-running"),
        config=config and inputs.read_profile_config(config),
        kube_config=kube_config | ({"percentageOfNodesToScore": 100} if score_all else {}),
        plugins=tuple(str(each.resolve() if each.is_file() else each) for each in plugin or ()),
        existing_cluster=existing_cluster,
    )
    plan = structs.replace(plan, **changes)
    if filename:
        from scheduler.analysis.sources import Source
        from scheduler.bench.rules.run import Request
        from scheduler.cli.bench_rules import rank_rules

        _warn_of_unused(
            "with -f",
            groups=groups,
            arrivals=arrivals,
            rate=rate,
            sweep_running=sweep_running,
            sweep_mode=sweep_mode,
            kube_scheduler_pending=kube_scheduler_pending,
        )
        source, larger = Source(filename, namespace=namespace), changes.get("sweep_nodes")
        request = Request(
            source, limit, PRESETS[preset].size, nodes, running, larger, pending, repeats
        )
        rank_rules(request, plan, binaries, folder, output)
        return
    results = _run(plan, folder, binaries, cluster)
    _print(results, output)
    if any(run.violations for run in results.runs):
        raise typer.Exit(1)


def _run(
    plan: "Plan", folder: Path, binaries: Path | None, cluster: "CredentialSource | None"
) -> "Results":
    from scheduler.bench.output import Output
    from scheduler.bench.results import new_results
    from scheduler.bench.runner import check_plan, run_plan

    check_plan(plan)
    saved = Output(folder, new_results(plan))
    with saved.reporting():
        run_plan(saved, binaries, cluster)
    return saved.results


def _workloads(given: list[str]) -> tuple[str, ...]:
    from scheduler.bench.plan import AI_WORKLOADS, HARD_WORKLOADS, WORKLOADS
    from scheduler.model.spelling import suggestion

    names = [name for each in given for name in (WORKLOADS if each == "all" else each.split(","))]
    known = WORKLOADS + HARD_WORKLOADS + AI_WORKLOADS
    for name in names:
        if name not in known:
            raise InputError(f"--workload: there is no {name}{suggestion(name, known)}")
    return tuple(dict.fromkeys(names))


def _print(results: "Results", output: Format) -> None:
    from scheduler.bench.tables import tables
    from scheduler.bench.wording import facts
    from scheduler.report.text import render_text

    for warning in results.warnings:
        tell(f"warning: {warning}")
    if output is not Format.table:
        print_data(results, output)
        return
    print(render_text([results.conclusion, "", *facts(results)], tables(results)))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _warn_of_unused(when: str, **options: Any) -> None:
    for name in _given(**options):
        tell(f"warning: --{name.replace('_', '-')} has no effect {when}")


def _modes(choice: Modes) -> tuple[str, ...]:
    several = {Modes.both: ("engine", "e2e"), Modes.all: ("engine", "loopback", "e2e")}
    return several.get(choice, (choice.value,))


def _numbers(given: list[str] | None, flag: str) -> tuple[int, ...] | None:
    if given is None:
        return None
    text = ",".join(given)
    parts = text.replace(",", " ").split()
    if not all(part.isascii() and part.isdigit() for part in parts):
        raise InputError(f"{flag}: {text!r} is not a list of numbers, such as 500,5000")
    return tuple(map(int, parts))
