"""Filter, prioritize and preempt: the engine's own phases, over the nodes that were asked about."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.engine.core import Engine
from scheduler.engine.events import ObjectChanged
from scheduler.extender.metrics import ExtenderMetrics
from scheduler.extender.protocol import Candidates, Preemption
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE
from scheduler.framework.scoring import Scores, score_nodes
from scheduler.framework.verdict import Verdict
from scheduler.model import kinds
from scheduler.model.node import Node

MAX_PRIORITY = 10
UNKNOWN_NODE = "node(s) were not yet known to the extender"


class Verbs:
    """One method a verb. Each returns the reply, or raises PodFaultError if a filter fails."""

    def __init__(self, engine: Engine, metrics: ExtenderMetrics) -> None:
        self._engine, self._cluster, self._metrics = engine, engine.cluster, metrics

    def filter(self, request: Candidates) -> dict[str, Any]:
        with self._seeing(request.nodes):
            rows = self._rows(request.names)
            verdict = self._verdict(Nodes(self._cluster, request.pod)) if rows else Verdict(0)
        reasons: dict[int, list[str]] = {}
        for _, text, rejected in verdict.reasons():
            for row in rejected.nonzero()[0].tolist():
                reasons.setdefault(row, []).append(text)
        resolvable = verdict.resolvable()
        passed, failed, unresolvable = [], {}, {}
        for name in request.names:
            if name not in rows:
                unresolvable[name] = UNKNOWN_NODE
            elif rows[name] not in reasons:
                passed.append(name)
            elif resolvable[rows[name]]:
                failed[name] = ", ".join(reasons[rows[name]])
            else:
                unresolvable[name] = ", ".join(reasons[rows[name]])
        as_sent = request.as_sent
        return {
            "Nodes": None if as_sent is None else {"items": [as_sent[name] for name in passed]},
            "NodeNames": passed if as_sent is None else None,
            "FailedNodes": failed,
            "FailedAndUnresolvableNodes": unresolvable,
            "Error": "",
        }

    def prioritize(self, request: Candidates) -> list[dict[str, Any]]:
        pod, priorities = request.pod, dict.fromkeys(request.names, 0)
        with self._seeing(request.nodes), self._metrics.measuring(pod) as timings:
            if rows := self._rows(request.names):
                nodes = Nodes(self._cluster, pod, np.array(list(rows.values()), np.intp))
                scores = score_nodes(self._engine.profile_for(pod), nodes, timings)
                self._metrics.log_skipped(pod, scores)
                priorities.update(zip(rows, to_priorities(scores).astype(int).tolist()))
        return [{"Host": name, "Score": score} for name, score in priorities.items()]

    def preempt(self, request: Preemption) -> dict[str, Any]:
        """Keeps the nodes where the pod passes once the caller's victims are gone."""
        rows = self._rows(request.victims)
        table, nodes = self._cluster.pod_table, Nodes(self._cluster, request.pod)
        leaving = [
            table.slot_of[uid]
            for name in rows
            for uid in dict.fromkeys(request.victims[name].uids)
            if (victim := self._cluster.pods.get(uid)) and victim.node_name == name
        ]
        nodes = nodes.narrowed(None, (nodes.what_if(table, table.mask(leaving), -1),))
        passed = (self._verdict(nodes) if rows else Verdict(0)).passed
        kept = {
            name: {
                "Pods": [{"UID": uid} for uid in victims.uids],
                "NumPDBViolations": victims.broken_budgets,
            }
            for name, victims in request.victims.items()
            if name in rows and passed[rows[name]]
        }
        return {"NodeNameToMetaVictims": kept}

    def _rows(self, names: Iterable[str]) -> dict[str, int]:
        row_of = self._cluster.nodes.row_of
        return {name: row_of[name] for name in names if name in row_of}

    def _verdict(self, nodes: Nodes) -> Verdict:
        """Filters every node, so that a filter sees what it would in `tessera run`."""
        with self._metrics.measuring(nodes.pod) as timings:
            return filter_nodes(self._engine.profile_for(nodes.pod), nodes, timings)

    @contextmanager
    def _seeing(self, nodes: list[Node]) -> Iterator[None]:
        """Within the block, the nodes sent in a request replace the watch's records of them."""
        watched = {}
        try:
            for node in nodes:
                if node != (old := self._cluster.node(node.name)):
                    watched[node.name] = old
                    self._engine.handle(ObjectChanged(0, kinds.NODE, node.name, node))
            yield
        finally:
            for name, old in reversed(watched.items()):
                self._engine.handle(ObjectChanged(0, kinds.NODE, name, old))


def to_priorities(scores: Scores) -> Numbers:
    """The scorers' weighted mean, in the protocol's eleven steps. No other node ties the best."""
    totals = scores.totals
    most = MAX_SCORE * (sum(step.weight for step in scores.steps) or 1)
    steps: Numbers = totals * MAX_PRIORITY // most
    best = totals == totals.max()
    if best.all():
        return steps
    top = max(steps.max(), 1)
    return np.where(best, top, np.minimum(steps, top - 1))
