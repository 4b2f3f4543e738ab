from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from scheduler.cli.answers import (
    ANSWER_IS_NO,
    NodeTemplates,
    print_answer,
    print_counts,
    print_pending,
)
from scheduler.cli.options import Debug, Format, OutputFormat
from scheduler.cli.policy import SimulatedPolicyOptions
from scheduler.cli.sources import SourceOptions
from scheduler.cli.tables import print_table
from scheduler.errors import InputError
from scheduler.report.progress import showing_progress
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.analysis.capacity import CapacityReport


def capacity(
    workload: Annotated[
        str | None,
        Option(
            metavar="FILE|KIND/NAME",
            help="Whose replicas to count: a file with one workload or Pod, or one in the input, "
            "such as deploy/web.",
        ),
    ] = None,
    node_template: NodeTemplates = None,
    replicas: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Size the pools for this many, not the workload's own."),
    ] = None,
    most: Annotated[
        int,
        Option(
            "--max", min=1, metavar="N", help="Where replicas are placed one by one, stop here."
        ),
    ] = 20_000,
    *,
    origin: SourceOptions,
    policy: SimulatedPolicyOptions,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Count how many more replicas fit, and how many new nodes the waiting pods need."""
    from scheduler.analysis.capacity import capacity, load_with_workload
    from scheduler.sim.node_pools import read_pools

    if workload is None and not node_template:
        raise InputError("give --workload, --node-template, or both")
    if replicas is not None and not (workload and node_template):
        raise InputError("--replicas needs both --workload and --node-template")
    gather_warnings()
    loaded = policy.load()
    source = origin.source()
    objects, given = load_with_workload(source, workload)
    pools = read_pools(node_template or (), objects)
    with showing_progress("Placing pods") as progress:
        found = capacity(
            objects, loaded, given, pools=pools, replicas=replicas, most=most, progress=progress
        )
    print_answer(found, output, _print, found.warnings)
    if pools and all(each.pending for each in (*found.pools.values(), found.together) if each):
        raise Exit(ANSWER_IS_NO)


def _print(found: "CapacityReport") -> None:
    from scheduler.model.wording import counted

    if found.fits is not None:
        room = f"{'' if found.exact else 'at least '}{counted(found.fits, 'more replica')}"
        say(f"{found.workload} has room for {room}.")
        say(f"The next: {found.limit}" if found.exact else f"{found.limit} See --max.")
        print_counts("NODE", found.by_node, "REPLICAS")
        print_counts("ZONE", found.by_zone, "REPLICAS")
        if found.pools:
            say()
    if found.pools:
        _print_pools(found)


def _print_pools(found: "CapacityReport") -> None:
    from scheduler.model.wording import counted

    if not found.waiting:
        say("No pod would wait, so no new node is needed.")
        return
    say(f"{counted(len(found.waiting), 'pod')} would wait for new nodes.")
    say()
    options = dict(found.pools)
    if found.together and len(found.together.by_pool) > 1:
        mix = " + ".join(f"{count} {pool}" for pool, count in found.together.by_pool.items())
        options[mix] = found.together
    rows = (
        (name, each.nodes, len(each.placed), len(each.pending)) for name, each in options.items()
    )
    print_table(("POOL", "NEW NODES", "PLACED", "STILL PENDING"), rows)
    print_pending((found.together or next(iter(found.pools.values()))).pending, "No pool helps")
