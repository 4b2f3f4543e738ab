"""What a run records of each pod and of each decision, and those records as flat rows."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from scheduler.framework.cycle import Decision

Row = dict[str, Any]
Origin = Literal["arrival", "start", "replacement"]

LABEL_PREFIX = "labels."


class PodRecord(Struct, array_like=True, gc=False):
    """Times are simulated seconds. A victim's replacement has a record of its own."""

    name: str
    namespace: str
    origin: Origin
    size: str
    priority: int
    requests: dict[str, int]
    labels: dict[str, str]
    arrival: float
    outcome: Literal["running", "finished", "evicted", "unplaced"] = "unplaced"
    start: float | None = None
    end: float | None = None
    wait: float = 0.0
    """Until it started, gave up, or the run ended."""
    node: str | None = None
    attempts: int = 0
    reason: str = ""
    """The message of its last attempt that failed."""

    def row(self) -> Row:
        return {
            **{name: getattr(self, name) for name in _COLUMNS},
            **{f"requests.{name}": amount for name, amount in self.requests.items()},
            **{LABEL_PREFIX + key: value for key, value in self.labels.items()},
        }


_COLUMNS = (
    *("name", "namespace", "origin", "outcome", "arrival", "start", "end", "wait"),
    *("node", "attempts", "reason", "priority", "size"),
)


class ScoreRecord(Struct, array_like=True, gc=False):
    """One candidate node of one decision."""

    decision: int
    time: float
    name: str
    namespace: str
    node: str
    chosen: bool
    scores: Mapping[str, float]
    """By plugin, weighted. Empty where only one node was feasible."""

    def row(self) -> Row:
        return {
            **{name: getattr(self, name) for name in self.__struct_fields__[:-1]},
            "total": sum(self.scores.values()) if self.scores else None,
            **{f"scores.{plugin}": score for plugin, score in self.scores.items()},
        }


def best_candidates(
    decision: Decision, most: int, number: int, now: float
) -> Iterator[ScoreRecord]:
    """The chosen node, and then the best of the others."""
    pod, scores = decision.pod, decision.scores
    if decision.node is None:
        return
    if scores is None:
        yield ScoreRecord(number, now, pod.name, pod.namespace, decision.node, True, {})
        return
    names = scores.nodes.names
    weighted = {
        step.hook.name: np.broadcast_to(score * step.weight, len(names))
        for step, score in scores.by_step()
    }
    for i in np.lexsort((-scores.varying, names != decision.node))[:most]:
        own = {plugin: float(each[i]) for plugin, each in weighted.items()}
        yield ScoreRecord(
            number, now, pod.name, pod.namespace, names[i], names[i] == decision.node, own
        )
