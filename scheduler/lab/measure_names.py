"""The order of the measures, and what tables and figures call them."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

Section = Literal["allocation", "placement", "time", "own"]


class Name(NamedTuple):
    section: Section
    heading: str
    label: str
    possible: tuple[float, float] = (0, math.inf)


_PERCENT, _INDEX, _ANY = (0, 100), (0, 1), (-math.inf, math.inf)
_NAMES = {
    "fragmentation": Name("allocation", "FRAGMENTATION", "Fragmentation, % of capacity", _PERCENT),
    "nodes_in_use": Name("placement", "NODES IN USE", "Nodes in use"),
    "preferences_satisfied": Name(
        "placement", "PREFERENCES %", "Preferences satisfied, %", _PERCENT
    ),
    "zone_skew": Name("placement", "ZONE SKEW", "Zone skew, pods"),
    "worst_node_loss": Name("placement", "WORST NODE %", "Replicas on the worst node, %", _PERCENT),
    "unplaced": Name("placement", "UNPLACED", "Unplaced pods"),
    "wait_seconds": Name("time", "WAIT S", "Mean wait, s"),
    "wait_p95_seconds": Name("time", "P95 WAIT S", "95th percentile of the wait, s"),
    "evicted": Name("placement", "EVICTED", "Evicted pods"),
    "decision_ms": Name("placement", "DECISION MS", "Mean decision, ms"),
    "completion_seconds": Name("time", "COMPLETION S", "Mean completion time, s"),
    "slowdown": Name("time", "SLOWDOWN", "Mean slowdown"),
    "makespan_seconds": Name("time", "MAKESPAN S", "Makespan, s"),
    "fairness": Name("time", "FAIRNESS", "Fairness between pods, Jain's index", _INDEX),
    "lost": Name("placement", "LOST", "Pods evicted for good"),
    "gangs_unplaced": Name("placement", "GANGS UNPLACED", "Gangs that never started"),
    "gang_wait_seconds": Name("time", "GANG WAIT S", "Mean wait of a gang, s"),
}
_ALLOCATED, _FAIRNESS = "_allocated", "fairness_by_"
_OTHER_KEYS = ("policy", "seed", "window_start", "window_end", "time", "waited_seconds")
_RESOURCES = {"gpu": "GPU", "cpu": "CPU", "memory": "Memory"}


def name_of(key: str) -> Name:
    if key.endswith(_ALLOCATED):
        resource = key.removesuffix(_ALLOCATED)
        label = f"{_RESOURCES.get(resource, resource)} allocated, % of capacity"
        return Name("allocation", resource.upper(), label, _PERCENT)
    if key.startswith(_FAIRNESS):
        axis = key.removeprefix(_FAIRNESS)
        label = f"Fairness by {axis}, Jain's index"
        return Name("placement", f"FAIRNESS BY {axis.upper()}", label, _INDEX)
    return _NAMES.get(key) or Name("own", key.upper(), key, _ANY)


def is_taken(key: str) -> bool:
    """Whether results have a use of their own for this key."""
    curve = key.endswith(("_allocation", "_allocation_over_time"))
    return curve or key in _OTHER_KEYS or name_of(key).section != "own"


def in_order(keys: Iterable[str]) -> list[str]:
    """The order of the columns of `runs.csv`, to which new measures are only ever appended."""
    ranks = {key: rank for rank, key in enumerate(_NAMES)}
    return sorted(
        dict.fromkeys(keys),
        key=lambda key: -1 if key.endswith(_ALLOCATED) else ranks.get(key, len(ranks)),
    )
