"""What a cluster's state is judged by. Shares are percentages."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from random import Random
from statistics import fmean

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask
from scheduler.errors import InputError
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.running import PluginError
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.model.node_rules import ZONE
from scheduler.model.pod import Pod

_TYPICAL_PODS = 100


def usage(simulation: ScenarioRun) -> dict[str, float]:
    """The share of each resource, and of the nodes, in use. Cheap enough for every pod."""
    cluster, scenario = simulation.cluster, simulation.scenario
    size = len(cluster.nodes)
    shares = {
        name: 100 * float(cluster.requested.vector(key, size).sum()) / scenario.capacity[key]
        for name, key in scenario.resources.items()
    }
    return shares | {"node": 100 * _nodes_in_use(cluster) / size}


def quality(simulation: ScenarioRun) -> dict[str, float]:
    """The measures of the cluster as it is, but for those with no meaning for this workload."""
    cluster = simulation.cluster
    pods = [pod for pod in cluster.pods.values() if pod.node_name in cluster.nodes.row_of]
    replicas = _replica_groups(pods)
    shares = usage(simulation)
    measures = {
        **{f"{name}_allocated": shares[name] for name in simulation.scenario.resources},
        "fragmentation": _fragmentation(simulation),
        "nodes_in_use": _nodes_in_use(cluster),
        "preferences_satisfied": _preferences_satisfied(cluster, pods),
        "zone_skew": _zone_skew(cluster, replicas),
        "worst_node_loss": _worst_node_loss(replicas),
    }
    return {name: float(value) for name, value in measures.items() if value is not None}


def _nodes_in_use(cluster: Cluster) -> int:
    return int(np.count_nonzero(cluster.requested.vector("pods", len(cluster.nodes))))


def _fragmentation(simulation: ScenarioRun) -> float | None:
    """The scarce resource that is free on nodes where a typical pod fails the filters."""
    scenario, cluster = simulation.scenario, simulation.cluster
    wanting = [pod for pod in scenario.pods if scenario.size_of(pod)]
    stranded = []
    for pod in Random(0).sample(wanting, min(len(wanting), _TYPICAL_PODS)):
        nodes = Nodes(cluster, simulation.stamped(pod))
        free = (nodes.allocatable[scenario.scarce] - nodes.requested[scenario.scarce]).clip(0)
        try:
            stranded.append(free[~filter_nodes(simulation.profile, nodes, []).passed].sum())
        except PluginError as fault:
            raise InputError(str(fault)) from None
    simulation.recorder.raise_failure()
    capacity = scenario.capacity[scenario.scarce]
    return 100 * fmean(stranded) / capacity if stranded and capacity else None


def _preferences_satisfied(cluster: Cluster, pods: Iterable[Pod]) -> float | None:
    """The share of the running pods' preferred affinity terms that hold now, by weight."""
    replicas: dict[Hashable, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.spec.preferred_nodes or pod.spec.affinity.preferred:
            replicas[id(pod.spec), id(pod.labels), pod.namespace].append(pod)
    met = total = 0
    for alike in replicas.values():
        rows = np.array([cluster.nodes.row_of[pod.node_name] for pod in alike])
        for weight, holds in _preferences(Nodes(cluster, alike[0], rows)):
            met += weight * int(np.count_nonzero(holds))
            total += weight * len(alike)
    return 100 * met / total if total else None


def _preferences(own_nodes: Nodes) -> Iterator[tuple[int, Mask]]:
    pod = own_nodes.pod
    for weight, wanted in pod.spec.preferred_nodes.terms if pod.spec.preferred_nodes else ():
        yield weight, own_nodes.selected(wanted)
    for term in pod.spec.affinity.preferred:
        itself = own_nodes.cluster.groups.includes(term.existing_pods, pod)
        has_neighbour = own_nodes.members(term.existing_pods, term.topology_key) > itself
        yield abs(term.weight), has_neighbour == (term.weight > 0)


def _replica_groups(pods: Iterable[Pod]) -> list[list[Pod]]:
    """Groups of two or more pods that have one owner or, failing that, the same labels."""
    groups: dict[Hashable, list[Pod]] = defaultdict(list)
    for pod in pods:
        owner = pod.spec.controller
        if (key := owner or frozenset(pod.labels.items())) and not (
            owner and owner.kind == "DaemonSet"
        ):
            groups[pod.namespace, key].append(pod)
    return [group for group in groups.values() if len(group) > 1]


def _zone_skew(cluster: Cluster, groups: list[list[Pod]]) -> float | None:
    zone_of = {node.name: node.labels.get(ZONE) for node in cluster.nodes.records}
    zones = set(zone_of.values()) - {None}
    if not zones or not groups:
        return None
    counts = (Counter(zone_of[pod.node_name] for pod in group) for group in groups)
    return fmean(max(each[z] for z in zones) - min(each[z] for z in zones) for each in counts)


def _worst_node_loss(groups: list[list[Pod]]) -> float | None:
    """The share of a group's replicas on the node that has the most, averaged over groups."""
    shares = [max(Counter(p.node_name for p in group).values()) / len(group) for group in groups]
    return 100 * fmean(shares) if shares else None
