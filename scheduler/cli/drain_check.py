import re
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from scheduler.cli.answers import ANSWER_IS_NO, print_answer
from scheduler.cli.options import Debug, Format, OutputFormat
from scheduler.cli.policy import SimulatedPolicyOptions
from scheduler.cli.sources import SourceOptions
from scheduler.cli.tables import print_table
from scheduler.errors import InputError
from scheduler.report.progress import showing_progress
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.analysis.drain.check import DrainReport, Plan, Verdict
    from scheduler.analysis.drain.guards import Blocker


def drain_check(
    nodes: Annotated[
        list[str] | None, Argument(metavar="NODE", help="Every node, if none is named.")
    ] = None,
    selector: Annotated[
        str | None, Option("--selector", "-l", metavar="LABELS", help="Check these nodes.")
    ] = None,
    plan: Annotated[
        bool, Option("--plan", help="Find an order in which they could go, one at a time.")
    ] = False,
    min_pool_size: Annotated[
        list[str] | None,
        Option(metavar="[POOL=]N", help="Keep this many nodes in each pool, or one. Repeatable."),
    ] = None,
    pool_label: Annotated[
        str | None, Option(metavar="KEY", help="The node label that names a pool.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Let pods that no controller owns go, as kubectl's flag does.")
    ] = False,
    *,
    origin: SourceOptions,
    policy: SimulatedPolicyOptions,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Say which nodes could be drained, and what holds the others. It never evicts."""
    from scheduler.analysis.drain.check import drain_check
    from scheduler.analysis.drain.guards import DrainOptions
    from scheduler.analysis.sources import load

    options = DrainOptions(force, pool_label, dict(map(_pool_size, min_pool_size or ())))
    gather_warnings()
    loaded = policy.load()
    objects = load(origin.source())
    with showing_progress("Checking nodes") as progress:
        report = drain_check(
            objects,
            loaded,
            nodes or (),
            selector=selector,
            options=options,
            plan=plan,
            progress=progress,
        )
    print_answer(report, output, _print, report.warnings)
    if report.holds_a_named_node():
        raise Exit(ANSWER_IS_NO)


def _pool_size(text: str) -> tuple[str | None, int]:
    match = re.fullmatch(r"(?:(.+)=)?([0-9]{1,9})", text)
    if match is None:
        raise InputError(f"--min-pool-size: {text!r} is neither N nor POOL=N")
    return match[1], int(match[2])


def _print(report: "DrainReport") -> None:
    from scheduler.model.wording import counted

    free = [name for name, each in report.nodes.items() if each.drainable]
    if len(report.nodes) == 1:
        say(f"{next(iter(report.nodes))} {'can' if free else 'cannot'} be drained.")
    else:
        nodes = counted(len(report.nodes), "node")
        say(f"{len(free):,} of {nodes} can be drained, each on its own.")
    say()
    rows = (
        (name, "yes" if each.drainable else "no", each.pods, _summary(each))
        for name, each in report.nodes.items()
    )
    print_table(("NODE", "DRAINABLE", "PODS", "BLOCKER"), rows)
    for name, verdict in report.nodes.items():
        for note in verdict.notes:
            say(f"{name}: {note}")
    for name, verdict in report.nodes.items():
        if _is_listed(verdict):
            say()
            blockers = ((each.pod or "<node>", each.reason) for each in verdict.blockers)
            print_table((f"HOLDING {name}", "REASON"), blockers)
        elif verdict.moves and verdict.drainable:
            say()
            print_table((f"FROM {name}", "TO"), verdict.moves.items())
    if report.plan:
        _print_plan(report.plan)


def _print_plan(plan: "Plan") -> None:
    from scheduler.model.wording import counted, listed

    say()
    say(f"One at a time, {counted(len(plan.order), 'node')} could go, leaving {plan.nodes_left}.")
    if plan.order:
        say()
        steps = (
            (i, each.node, len(each.moves), listed(sorted(set(each.moves.values()))))
            for i, each in enumerate(plan.order, 1)
        )
        print_table(("STEP", "NODE", "PODS", "TO"), steps)
        if plan.kept:
            say()
            kept = ((name, _first(blockers)) for name, blockers in plan.kept.items())
            print_table(("KEPT", "BLOCKER"), kept)
    say()
    if plan.floor.nodes > 1:
        say(
            f"Required anti-affinity sets a floor of {plan.floor.nodes} nodes: no two of "
            f"{listed(plan.floor.pods, 4)} can share one."
        )
    else:
        say("Required anti-affinity sets no floor.")


def _is_listed(verdict: "Verdict") -> bool:
    """A named node's blockers get a table of their own, if there are several."""
    return verdict.moves is not None and len(verdict.blockers) > 1


def _summary(verdict: "Verdict") -> str:
    return (
        f"{len(verdict.blockers)} blockers, listed below"
        if _is_listed(verdict)
        else _first(verdict.blockers)
    )


def _first(blockers: "list[Blocker]") -> str:
    if not blockers:
        return ""
    first, more = blockers[0], f" (+{len(blockers) - 1} more)" if len(blockers) > 1 else ""
    return f"{first.pod}: {first.reason}{more}" if first.pod else f"{first.reason}{more}"
