"""The measures that need the engine's rules, and so cost too much to take after every event."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from random import Random

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask
from scheduler.errors import InputError
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.running import PluginError
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.model.pod import Pod

TYPICAL_PODS = 100


class Probes:
    def __init__(self, run: ScenarioRun) -> None:
        self._run, scenario = run, run.scenario
        wanting = [pod for pod in scenario.pods if scenario.size_of(pod)]
        self._typical = Random(0).sample(wanting, min(len(wanting), TYPICAL_PODS))
        self._random = Random(0)
        pods = (*scenario.pods, *run.cluster.pods.values(), *run.unbound)
        self._any_preference = any(map(_has_preferences, pods))

    def measures(self, pods: int = TYPICAL_PODS) -> dict[str, float]:
        """Those that have a meaning now. `fragmentation` tries this many of the typical pods."""
        typical = self._typical
        tried = typical if pods >= len(typical) else self._random.sample(typical, pods)
        measures = {"fragmentation": self._fragmentation(tried)}
        if self._any_preference:
            measures["preferences_satisfied"] = _preferences_satisfied(self._run.cluster)
        return {name: value for name, value in measures.items() if value is not None}

    def _fragmentation(self, pods: Iterable[Pod]) -> float | None:
        """The scarce resource that is free on nodes where a pod fails the filters."""
        run, scarce = self._run, self._run.scenario.scarce
        stranded = []
        for pod in pods:
            nodes = Nodes(run.cluster, run.stamped(pod))
            free = (nodes.allocatable[scarce] - nodes.requested[scarce]).clip(0)
            try:
                stranded.append(free[~filter_nodes(run.profile, nodes, []).passed].sum())
            except PluginError as fault:
                raise InputError(str(fault)) from None
        run.recorder.raise_failure()
        capacity = run.scenario.capacity[scarce]
        return 100 * float(np.mean(stranded)) / capacity if stranded and capacity else None


def _has_preferences(pod: Pod) -> bool:
    return bool(pod.spec.preferred_nodes or pod.spec.affinity.preferred)


def _preferences_satisfied(cluster: Cluster) -> float | None:
    """The share of the running pods' preferred affinity terms that hold now, by weight."""
    replicas: dict[Hashable, list[Pod]] = defaultdict(list)
    for pod in filter(_has_preferences, cluster.pods.values()):
        if pod.node_name in cluster.nodes.row_of:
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
