"""Notices when someone else places a pod where it clashes with one of ours.

Two schedulers that share a node cannot see each other's reservations, and the API server checks
nothing. Our pod was right when it was decided, so the clash shows when the other pod appears.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.engine.core import Engine
from scheduler.framework.nodes import Nodes
from scheduler.model.pod import Pod
from scheduler.plugins import inter_pod_affinity

_RULE_OF = {
    "NodeResourcesFit": "overcommit",
    "NodePorts": "host_port",
    "InterPodAffinity": "anti_affinity",
}
CONFLICT_RULES = tuple(_RULE_OF.values())


class Conflict(NamedTuple):
    rule: str
    ours: Pod
    message: str


def find_conflicts(engine: Engine, theirs: Pod) -> Iterator[Conflict]:
    """The rules that another scheduler's pod breaks. Call it before the engine has that pod."""
    cluster, profiles = engine.cluster, engine.config.profiles
    row = cluster.nodes.row_of.get(theirs.node_name)
    if row is None or theirs.uid in cluster.pods or theirs.finished:
        return
    nodes = Nodes(cluster, theirs, np.array([row]))
    for step in next(iter(profiles.values())).filters:
        rule = _RULE_OF.get(step.hook.name)
        if rule is None or not (reasons := [why for why, at in step.call(theirs, nodes) if at[0]]):
            continue
        if rule == "anti_affinity":
            reasons = [why for why in reasons if why != inter_pod_affinity.AFFINITY_UNMET]
            suspects = _in_anti_affinity_with(cluster, theirs) if reasons else iter(())
        else:
            suspects = _neighbours(cluster, theirs, sharing_a_port=rule == "host_port")
        if ours := next((pod for pod in suspects if pod.spec.scheduler_name in profiles), None):
            yield Conflict(
                rule,
                ours,
                f"Pod {theirs.full_name} (scheduler {theirs.spec.scheduler_name}) was put on "
                f"{theirs.node_name} in conflict with {ours.full_name} on {ours.node_name}: "
                f"{', '.join(dict.fromkeys(reasons))}. Only separate node pools prevent this.",
            )


def _neighbours(cluster: Cluster, theirs: Pod, *, sharing_a_port: bool) -> Iterator[Pod]:
    """The pods on the same node, the latest first."""
    ports = set(theirs.spec.held_ports)
    for pod in reversed(list(cluster.pods_on(theirs.node_name))):
        if not sharing_a_port or ports.intersection(pod.spec.held_ports):
            yield pod


def _in_anti_affinity_with(cluster: Cluster, theirs: Pod) -> Iterator[Pod]:
    """The pods that repel this one, or that it repels. Slow, so only for a broken rule."""

    def forbids(pod: Pod, other: Pod) -> bool:
        here, there = cluster.node(pod.node_name), cluster.node(other.node_name)
        labels = cluster.objects.namespace_labels(other.namespace)
        return (
            here is not None
            and there is not None
            and any(
                here.label(term.topology_key) is not None
                and here.label(term.topology_key) == there.label(term.topology_key)
                and term.incoming_pods.matches(other.labels, other.namespace, labels)
                for term in pod.spec.affinity.required_anti
            )
        )

    return (pod for pod in cluster.pods.values() if forbids(pod, theirs) or forbids(theirs, pod))
