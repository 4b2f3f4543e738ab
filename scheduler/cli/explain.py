from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from scheduler.cli.answers import ANSWER_IS_NO, print_answer
from scheduler.cli.options import Debug, Format, OutputFormat
from scheduler.cli.policy import SimulatedPolicyOptions
from scheduler.cli.sources import SourceOptions
from scheduler.cli.tables import print_table
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.analysis.why.causes import Cause
    from scheduler.analysis.why.diagnosis import BoundPodCheck, Diagnosis


def explain(
    pod: Annotated[
        str, Argument(metavar="POD", help="NAME, NAMESPACE/NAME, or a workload such as deploy/web.")
    ],
    top: Annotated[
        int, Option(min=1, metavar="N", help="How many nodes to rank, and rows to show a rule.")
    ] = 3,
    *,
    origin: SourceOptions,
    policy: SimulatedPolicyOptions,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Say why a pod is pending, where it would go, or whether it still fits its node."""
    from scheduler.analysis.sources import load
    from scheduler.analysis.why.diagnosis import diagnose

    gather_warnings()
    loaded = policy.load()
    source = origin.source()
    found = diagnose(load(source), loaded, pod, source.namespace_of_names, top)
    print_answer(found, output, partial(_print, top=top), found.warnings, found.to_dict())
    if not found.is_fine:
        raise Exit(ANSWER_IS_NO)


def _print(found: "Diagnosis", top: int) -> None:
    if not found.is_created:
        say(f"Pod {found.pod} would not be created: {found.explanation.message}.")
    elif found.bound:
        _print_bound(found, found.bound)
    elif found.explanation.node:
        _print_fitting(found, top)
    else:
        _print_pending(found, top)
    if (own := found.condition) and own.message and own.message != found.explanation.message:
        say()
        say(f"In the cluster, its scheduler {own.scheduler} last said:")
        say(f"  {own.message}")


def _print_pending(found: "Diagnosis", top: int) -> None:
    from scheduler.model.wording import listed

    explanation = found.explanation
    say(f"Pod {found.pod} is Pending: {_in_plain_words(found)}.")
    if explanation.victims:
        where = "" if found.gang else f" on {explanation.nominated_node}"
        say(f"It would preempt {listed(explanation.victims)}{where}.")
    _print_causes(found.causes, top)
    if not found.gang:
        say()
        _print_relaxations(found, top)
    say()
    say("The scheduler's message:")
    say(f"  {explanation.message}")


def _in_plain_words(found: "Diagnosis") -> str:
    from scheduler.model.wording import counted

    explanation = found.explanation
    if explanation.reason == "SchedulingGated":
        return "it is held back before any node is tried"
    if explanation.reason == "SchedulerError":
        return "scheduling it fails with an error"
    if found.gang:
        return f"its gang {found.gang.name} cannot start yet"
    if not found.causes:
        return "the scheduler turns it down before it looks at any node"
    nodes = len(explanation.rejected)
    return (
        "the only node will not take it"
        if nodes == 1
        else f"none of {counted(nodes, 'node')} will take it"
    )


def _print_relaxations(found: "Diagnosis", top: int) -> None:
    if not found.relaxations:
        say("No single change to one rule was found to let it in.")
        return
    say("Any one of these would let it in:")
    most = 2 * top
    rows = [(each.change, each.nodes, each.node) for each in found.relaxations[:most]]
    print_table(("CHANGE", "NODES", "BEST"), rows, "  ")
    if len(found.relaxations) > most:
        say(f"  and {len(found.relaxations) - most} more changes")


def _print_causes(causes: "list[Cause]", top: int) -> None:
    """The widest rules first, and under each its commonest findings."""
    from scheduler.model.wording import counted, listed

    widest, most = sorted(causes, key=lambda cause: -len(cause.nodes)), 2 * top
    for cause in widest[:most]:
        say()
        say(f"{counted(len(cause.nodes), 'node')}: {cause.rule}")
        alike: dict[str, list[str]] = {}
        for name, finding in cause.nodes.items():
            alike.setdefault(finding, []).append(name)
        groups = sorted(alike.items(), key=lambda group: -len(group[1]))
        rows = [(listed(names, 2), finding) for finding, names in groups[:top]]
        if rest := sum(len(names) for _, names in groups[top:]):
            rows.append((f"and {rest} more", ""))
        print_table(rows[0], rows[1:], "  ")
    if len(widest) > most:
        say()
        say(f"And {counted(len(widest) - most, 'more rule')}. --top or -o json shows more.")


def _print_fitting(found: "Diagnosis", top: int) -> None:
    from scheduler.model.wording import counted, listed

    explanation = found.explanation
    fitting = len(explanation.feasible)
    nodes = counted(fitting + len(explanation.rejected), "node")
    say(f"Pod {found.pod} fits on {fitting} of {nodes}, and would go to {explanation.node}.")
    if found.gang:
        members = counted(len(found.gang.placements), "pod")
        hosts = listed(sorted(set(found.gang.placements.values())))
        say(f"It starts with its gang {found.gang.name}: {members} on {hosts}.")
    for claim, devices in (explanation.allocations or {}).items():
        names = [f"{each['pool']}/{each['device']}" for each in devices]
        say(f"Claim {claim} gets {listed(names, 8) if names else 'no device'}.")
    if not found.ranking:
        say("With no other node to choose, nothing is scored.")
    for plugin, failure in explanation.plugin_errors.items():
        say(f"Scorer {plugin} failed and was left out: {failure}")
    for ranked in found.ranking:
        say()
        say(f"{ranked.node}: {ranked.total} points")
        rows = (
            (name, f"{each.raw:g}", each.normalised, each.weight, each.weighted)
            for name, each in ranked.scores.items()
        )
        print_table(("PLUGIN", "RAW", "NORMALISED", "WEIGHT", "WEIGHTED"), rows, "  ")
    if found.causes:
        say()
        say("The other nodes are ruled out.")
        _print_causes(found.causes, top)


def _print_bound(found: "Diagnosis", standing: "BoundPodCheck") -> None:
    meets = "still meets" if standing.meets_rules else "does not meet"
    say(f"Pod {found.pod} is bound to {standing.node}, which {meets} its rules.")
    if found.causes:
        say()
        rows = ((cause.rule, cause.nodes[standing.node]) for cause in found.causes)
        print_table(("BROKEN RULE", "FOUND"), rows)
    if standing.missed_preferences:
        say()
        print_table(("MISSED PREFERENCE",), ((each,) for each in standing.missed_preferences))
    say()
    for note in standing.notes:
        say(note)
