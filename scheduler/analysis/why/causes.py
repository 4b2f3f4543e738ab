"""Every rule that keeps a pod off some node, and what each node has that breaks it.

The filters say which nodes they reject. This module only finds words for that: whatever it cannot
put a name to keeps the filter's own reason.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.analysis.why import device_evidence, node_evidence, pod_evidence, volume_evidence
from scheduler.analysis.why.case import Case
from scheduler.analysis.why.rules import Rule
from scheduler.framework.cycle import Decision
from scheduler.framework.filtering import run_filters
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Step
from scheduler.model.wording import listed

_DESCRIBERS = (
    node_evidence.DESCRIBERS
    | pod_evidence.DESCRIBERS
    | volume_evidence.DESCRIBERS
    | device_evidence.DESCRIBERS
)


@dataclass(frozen=True)
class Cause:
    plugin: str
    rule: str
    field: str | None
    nodes: dict[str, str]
    """What breaks the rule on each node, by the node's name."""


def causes_of(decision: Decision, rules: Sequence[Rule]) -> list[Cause]:
    """Unlike kube-scheduler's message, this goes on past the first filter that a node fails."""
    verdict, nodes = decision.verdict, decision.nodes
    if verdict is None:
        return []
    if decision.gang and decision.node is None:
        # The members that went before the one which was stopped have been taken back.
        return [
            Cause(step.hook.name, text, None, dict.fromkeys(nodes.names[rejected], ""))
            for step, text, rejected in verdict.reasons()
        ]
    if verdict.outright:
        [reason] = verdict.reasons()
        return [Cause(reason.step.hook.name, reason.text, None, dict.fromkeys(nodes.names, ""))]
    return [cause for step in decision.profile.filters for cause in _of_step(step, nodes, rules)]


def _of_step(step: Step, nodes: Nodes, rules: Sequence[Rule]) -> Iterator[Cause]:
    verdict, plugin = run_filters([step], nodes, []), step.hook.name
    if verdict.rejected is None:
        return
    records, unexplained = nodes.cluster.nodes.records, verdict.rejected.copy()
    describe = _DESCRIBERS.get(plugin)
    for evidence in describe(Case(nodes.pod, nodes, step, verdict, rules)) if describe else ():
        rows = (evidence.nodes & verdict.rejected).nonzero()[0]
        if evidence.nearest_first is not None:
            rows = rows[np.argsort(evidence.nearest_first[rows], kind="stable")]
        if len(rows):
            unexplained[rows] = False
            found = {records[row].name: evidence.found(row) for row in rows.tolist()}
            yield Cause(plugin, evidence.rule, evidence.field, found)
    for reason in verdict.reasons():
        if names := nodes.names[reason.nodes & unexplained].tolist():
            held = _nominees(nodes) if step.builtin and not step.hook.local else {}
            yield Cause(plugin, reason.text, None, {name: held.get(name, "") for name in names})


def _nominees(nodes: Nodes) -> dict[str, str]:
    by_node: dict[str, list[str]] = {}
    for pod in nodes.cluster.nominated.values():
        if pod.priority >= nodes.pod.priority:
            by_node.setdefault(pod.node_name, []).append(pod.full_name)
    return {name: f"room is held for {listed(pods)}" for name, pods in by_node.items()}
