"""The best nodes for a pod that fits, with each scorer's raw, normalised and weighted score."""

from dataclasses import dataclass

import numpy as np

from scheduler.analysis.why.case import arguments_of
from scheduler.cluster.vectors import Numbers
from scheduler.framework.cycle import Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Function
from scheduler.framework.profile import Step
from scheduler.framework.scoring import Score
from scheduler.plugins import (
    inter_pod_affinity,
    node_affinity,
    pod_topology_spread,
    taint_toleration,
)

# The other built-in scorers are not normalised.
_RAW_SCORES: dict[str, Function] = {
    plugin.NAME: plugin.raw_score
    for plugin in (inter_pod_affinity, node_affinity, pod_topology_spread, taint_toleration)
}


@dataclass(frozen=True)
class PluginScore:
    raw: float
    normalised: int
    weight: int
    weighted: int


@dataclass(frozen=True)
class Ranked:
    node: str
    total: int
    scores: dict[str, PluginScore]


def ranking_of(decision: Decision, most: int) -> list[Ranked]:
    """The best nodes, the chosen one first. Empty if only one was feasible, so none was scored."""
    nodes, scores = decision.feasible, decision.scores
    if nodes is None or scores is None:
        return []
    names, totals = nodes.names, scores.totals
    best = sorted(
        range(len(nodes)), key=lambda i: (-totals[i], names[i] != decision.node, names[i])
    )
    columns = {
        step: (_raw(step, nodes, score), np.broadcast_to(score, len(nodes)))
        for step, score in scores.by_step()
    }
    return [
        Ranked(
            names[i],
            int(totals[i]),
            {
                step.hook.name: PluginScore(
                    _tidy(raw.item(i)), int(score[i]), step.weight, int(score[i]) * step.weight
                )
                for step, (raw, score) in columns.items()
            },
        )
        for i in best[:most]
    ]


def _raw(step: Step, nodes: Nodes, normalised: Score) -> Numbers:
    if not step.builtin:
        with np.errstate(all="ignore"):
            raw = step.call(nodes.pod, nodes)
    elif step.hook.name in _RAW_SCORES:
        raw = _RAW_SCORES[step.hook.name](nodes.pod, nodes, **arguments_of(step))
    else:
        raw = normalised
    return np.broadcast_to(np.asarray(0 if raw is None else raw, np.float64), len(nodes))


def _tidy(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
