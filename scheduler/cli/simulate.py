from enum import StrEnum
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
from scheduler.report.progress import showing_progress
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.analysis.simulate import Outcome

Preferences = StrEnum("Preferences", ["scored", "strict"])


def simulate(
    without: Annotated[
        list[str] | None,
        Option(
            metavar="NODE|LABEL=VALUE",
            help="Remove these nodes, and place their pods again. Repeatable.",
        ),
    ] = None,
    preferences: Annotated[
        Preferences,
        Option(help="strict packs pods, and gives up a preference only when no node meets it."),
    ] = Preferences.scored,
    node_template: NodeTemplates = None,
    *,
    origin: SourceOptions,
    policy: SimulatedPolicyOptions,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Show where every unbound pod and missing replica would land, whatever its scheduler."""
    from scheduler.analysis.simulate import simulate
    from scheduler.analysis.sources import load
    from scheduler.sim.node_pools import read_pools

    gather_warnings()
    loaded = policy.load()
    objects = load(origin.source())
    with showing_progress("Placing pods") as progress:
        outcome = simulate(
            objects,
            loaded,
            without=without or (),
            strict=preferences is Preferences.strict,
            pools=read_pools(node_template or (), objects),
            progress=progress,
        )
    print_answer(outcome, output, _print, outcome.warnings)
    if outcome.pending or outcome.not_created:
        raise Exit(ANSWER_IS_NO)


def _print(outcome: "Outcome") -> None:
    from scheduler.model.wording import counted, listed

    without = f"Without {listed(outcome.removed_nodes)}: " if outcome.removed_nodes else ""
    absent = f", {len(outcome.not_created):,} not created" if outcome.not_created else ""
    placed = counted(len(outcome.placed), "pod")
    say(f"{without}{placed} placed, {len(outcome.pending):,} pending{absent}.")
    rows = [
        (pod, node, outcome.zones[node] or "<none>", _note(outcome, pod))
        for pod, node in outcome.placed.items()
    ] + [(pod, "<pending>", "", _note(outcome, pod)) for pod in outcome.pending]
    rows += [(pod, "<not created>", "", _note(outcome, pod)) for pod in outcome.not_created]
    if rows:
        say()
        print_table(("POD", "NODE", "ZONE", "NOTE" if any(row[3] for row in rows) else ""), rows)
    print_counts("NODE", outcome.by_node, "PLACED")
    print_counts("ZONE", outcome.by_zone, "PLACED")
    print_counts("POOL", {pool: len(new) for pool, new in outcome.new_nodes.items()}, "NEW NODES")
    if outcome.preempted:
        say()
        print_table(("PREEMPTED", "BY"), outcome.preempted.items())
    print_pending(outcome.pending)
    print_pending(outcome.not_created, "Not created")
    if cost := outcome.preference_cost:
        say()
        say(
            f"Packed, the pods use {counted(cost.nodes_with_preferences, 'node')} with their "
            f"preferences held, and {cost.nodes_without_preferences} without."
        )


def _note(outcome: "Outcome", pod: str) -> str:
    notes = [f"was on {outcome.moved_from[pod]}"] if pod in outcome.moved_from else []
    return "; ".join(notes + [f"gave up {each}" for each in outcome.relaxed.get(pod, ())])
