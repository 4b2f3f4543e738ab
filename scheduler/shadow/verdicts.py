"""How a node that another scheduler chose stands in our decision."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from scheduler.framework.cycle import Decision

# kube-scheduler's sample, unless percentageOfNodesToScore is set.
_SMALLEST_SAMPLE, _MOST_PERCENT, _LEAST_PERCENT, _NODES_PER_PERCENT = 100, 50, 5, 125


class Outcome(StrEnum):
    BEST = "best"
    TIE = "tie"
    RACE = "race"
    SAMPLING = "sampling"
    SCORE = "score"
    INFEASIBLE = "infeasible"

    @property
    def agrees(self) -> bool:
        return self in (Outcome.BEST, Outcome.TIE, Outcome.RACE)


@dataclass(frozen=True)
class Choice:
    node: str
    total: int | None
    scores: dict[str, int]
    """By plugin, weighted. Empty if the node is not feasible, or nothing was scored."""


@dataclass(frozen=True)
class Difference:
    pod: str
    scheduler: str
    cause: Outcome
    theirs: Choice
    ours: Choice | None
    reasons: list[str]
    """Why their node is not feasible."""


def outcome_of(decision: Decision, node: str) -> Outcome:
    position = _position(decision, node)
    if position is None:
        return Outcome.INFEASIBLE
    if decision.scores is None:
        return Outcome.BEST
    totals = decision.scores.totals
    if totals[position] == totals.max():
        return Outcome.TIE if np.count_nonzero(totals == totals.max()) > 1 else Outcome.BEST
    could_lead = np.count_nonzero(totals <= totals[position]) >= _sample_size(len(decision.nodes))
    return Outcome.SAMPLING if could_lead else Outcome.SCORE


def difference(decision: Decision, node: str, cause: Outcome) -> Difference:
    row, reasons = decision.nodes.cluster.nodes.row_of.get(node), []
    if row is None:
        reasons = ["the node does not exist"]
    elif cause is Outcome.INFEASIBLE:
        rejections = decision.verdict.reasons() if decision.verdict else ()
        reasons = [each.text for each in rejections if each.nodes[row]] or [decision.message]
    ours, pod = _choice(decision, decision.node) if decision.node else None, decision.pod
    return Difference(
        pod.full_name, pod.spec.scheduler_name, cause, _choice(decision, node), ours, reasons
    )


def _choice(decision: Decision, node: str) -> Choice:
    position, scores = _position(decision, node), decision.scores
    if position is None or scores is None:
        return Choice(node, None, {})
    weighted = {
        step.hook.name: int(np.broadcast_to(score, len(scores.nodes))[position]) * step.weight
        for step, score in scores.by_step()
    }
    return Choice(node, int(scores.totals[position]), weighted)


def _position(decision: Decision, node: str) -> int | None:
    """Among the feasible nodes."""
    feasible, row = decision.feasible, decision.nodes.cluster.nodes.row_of.get(node)
    if feasible is None or row is None or feasible.rows is None:
        return None if feasible is None else row
    position = int(feasible.rows.searchsorted(row))
    return position if feasible.rows[position : position + 1].tolist() == [row] else None


def _sample_size(nodes: int) -> int:
    percent = max(_MOST_PERCENT - nodes // _NODES_PER_PERCENT, _LEAST_PERCENT)
    return max(nodes * percent // 100, _SMALLEST_SAMPLE)
