import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from scheduler.cli.help import Command, Group
from scheduler.cli.options import ConfigFile, Debug, Format, OutputFormat, PluginFiles
from scheduler.cli.policy import Alone, FeedFiles, TiesOption, feed_files
from scheduler.cli.sources import KubernetesVersion, Namespace
from scheduler.cli.tables import print_data
from scheduler.errors import InputError
from scheduler.telemetry.logs import all_warnings, gather_warnings
from scheduler.telemetry.terminal import printable

lab = Typer(cls=Group, no_args_is_help=True, help="Compare policies in simulation.")

Protocols = StrEnum("Protocols", ["fill", "replay"])


@lab.command(cls=Command)
def compare(
    more: Annotated[list[str] | None, Argument(metavar="[POLICY]...", hidden=True)] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="P...", help="Names, plugin files or KubeSchedulerConfiguration files."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Run each policy on this many seeds.")] = 5,
    first_seed: Annotated[int, Option(metavar="N", help="Seeds are N, N+1 and so on.")] = 0,
    nodes: Annotated[
        Path | None, Option(metavar="FILE", help="A trace's nodes, as CSV or Parquet.")
    ] = None,
    pods: Annotated[Path | None, Option(metavar="FILE", help="A trace's pods.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="HEADING=MEANING", help="What a column of the trace is. Repeatable."),
    ] = None,
    recording: Annotated[
        Path | None, Option(metavar="FILE", help="Replay what `shadow --record` has saved.")
    ] = None,
    filename: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="FILE", help="Manifests or a snapshot. Repeatable."),
    ] = None,
    namespace: Namespace = None,
    from_empty: Annotated[
        bool, Option("--from-empty", help="Place the bound pods of -f afresh too.")
    ] = False,
    size: Annotated[
        int | None, Option(metavar="N", help="Nodes in the generated workload.  [default: 100]")
    ] = None,
    protocol: Annotated[
        Protocols, Option(help="Fill the cluster, or replay arrivals and departures.")
    ] = Protocols.fill,
    arrive: Annotated[
        int | None,
        Option(metavar="PERCENT", help="The share of capacity that the pods request."),
    ] = None,
    speedup: Annotated[
        float, Option(metavar="X", help="Replay a trace's arrivals this much faster.")
    ] = 1,
    patience: Annotated[
        float, Option(metavar="SECONDS", help="How long a pod waits in a replay.")
    ] = 3600,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="AXIS=V,V",
            help="Sweep PLUGIN.PARAMETER, PLUGIN.weight, arrive or speedup. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="P", help="What differences are from.  [default: the first]")
    ] = None,
    alone: Alone = None,
    ties: TiesOption = None,
    config: ConfigFile = None,
    plugin: PluginFiles = None,
    feed: FeedFiles = None,
    kubernetes_version: KubernetesVersion = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Break down by a label, namespace or priority. Repeatable."),
    ] = None,
    measure: Annotated[
        list[Path] | None,
        Option(metavar="FILE.py", help="Add this file's functions as measures. Repeatable."),
    ] = None,
    bound: Annotated[bool, Option(help="Work out the most that a fill could allocate.")] = True,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Processes.  [default: one a core]")
    ] = None,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Results go here, and its finished runs are reused.")
    ] = Path("lab-results"),
    fresh: Annotated[bool, Option("--fresh", help="Reuse no finished run.")] = False,
    placements: Annotated[bool, Option("--placements", help="Write placements.csv too.")] = False,
    records: Annotated[
        bool, Option(help="Keep a record of each pod, and write records.csv.")
    ] = True,
    scores: Annotated[
        int, Option(metavar="N", help="Write scores.csv, with each decision's N best nodes.")
    ] = 0,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Run policies on the same seeds, and report means, intervals and differences."""
    from scheduler.lab import compare

    gather_warnings("info")
    if more and not policy:
        raise InputError(f"{more[0]}: policies follow --policy, and each manifest needs its own -f")
    given = [*(policy or ()), *(more or ())]
    with redirect_stdout(sys.stderr):  # what a plugin prints
        comparison = compare(
            [p for each in given for p in ([each] if Path(each).exists() else each.split(","))],
            seeds=seeds,
            first_seed=first_seed,
            nodes=nodes,
            pods=pods,
            columns=_read_columns(column or []),
            manifests=filename or (),
            recording=recording,
            namespace=namespace or "default",
            from_empty=from_empty,
            size=size,
            protocol="fill" if protocol is Protocols.fill else "replay",
            arrive=arrive,
            speedup=speedup,
            patience=patience,
            grid=_read_grid(grid or []),
            baseline=baseline,
            alone=alone,
            ties=ties,
            config=config,
            plugins=plugin or (),
            feeds=feed_files(feed),
            kubernetes_version=kubernetes_version,
            by=by or (),
            measures=measure or (),
            bound=bound,
            jobs=jobs,
            dask=dask,
            out=out,
            fresh=fresh,
            placements=placements,
            records=records,
            scores=scores,
        )
    print(
        f"Saved results.json, CSV, figures and report.html in {printable(str(out))}\n",
        file=sys.stderr,
    )
    if output is Format.table:
        print(comparison)
    else:
        data = comparison.to_dict()
        logged = (each for each in all_warnings() if each not in data["warnings"])
        print_data(data | {"warnings": [*data["warnings"], *logged]}, output)


def _read_columns(given: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in given:
        heading, _, meaning = text.rpartition("=")
        if not (heading and meaning):
            raise InputError(f"--column {text}: expected HEADING=MEANING, such as team=label")
        columns[heading] = f"{columns[heading]},{meaning}" if heading in columns else meaning
    return columns


def _read_grid(axes: list[str]) -> dict[str, list[Any]]:
    from scheduler.loader.formats.yaml_reader import read_yaml

    grid: dict[str, list[Any]] = {}
    for text in axes:
        axis, _, values = text.partition("=")
        if not axis or not values.strip():
            raise InputError(f"--grid {text}: expected AXIS=V,V, such as cpu_share=0.3,0.7")
        for document in read_yaml(f"[{values}]".encode(), f"--grid {axis}"):
            grid.setdefault(axis, []).extend(document.data)
    return grid
