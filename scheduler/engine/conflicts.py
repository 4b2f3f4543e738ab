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


def find_conflicts(engine: Engine, newcomer: Pod) -> Iterator[Conflict]:
    """Call it before the engine is given the pod."""
    cluster, profiles = engine.cluster, engine.config.profiles
    row = cluster.nodes.row_of.get(newcomer.node_name)
    if row is None or newcomer.uid in cluster.pods or newcomer.finished:
        return
    nodes = Nodes(cluster, newcomer, np.array([row]))
    for step in next(iter(profiles.values())).filters:
        rule = _RULE_OF.get(step.hook.name)
        if rule is None or not (
            reasons := [why for why, at in step.call(newcomer, nodes) if at[0]]
        ):
            continue
        if rule == "anti_affinity":
            reasons = [why for why in reasons if "anti-affinity" in why]
            suspects = _opponents(cluster, newcomer) if reasons else iter(())
        else:
            suspects = _neighbours(cluster, newcomer, sharing_a_port=rule == "host_port")
        if ours := next((pod for pod in suspects if pod.spec.scheduler_name in profiles), None):
            yield Conflict(
                rule,
                ours,
                f"Pod {newcomer.full_name} (scheduler {newcomer.spec.scheduler_name}) was put on "
                f"{newcomer.node_name} in conflict with {ours.full_name} on {ours.node_name}: "
                f"{', '.join(dict.fromkeys(reasons))}. Only separate node pools prevent this.",
            )


def _neighbours(cluster: Cluster, newcomer: Pod, *, sharing_a_port: bool) -> Iterator[Pod]:
    """The latest first."""
    ports = set(newcomer.spec.held_ports)
    for pod in reversed(list(cluster.pods_on(newcomer.node_name))):
        if not sharing_a_port or ports.intersection(pod.spec.held_ports):
            yield pod


def _opponents(cluster: Cluster, newcomer: Pod) -> Iterator[Pod]:
    """Walks every pod, but only once a rule is known to be broken."""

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

    return (
        pod for pod in cluster.pods.values() if forbids(pod, newcomer) or forbids(newcomer, pod)
    )
