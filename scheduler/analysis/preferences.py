"""A pod's preferences, each judged by the filter that would judge it if it were required."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import altered
from scheduler.cluster.vectors import Mask
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hook
from scheduler.model.node_rules import NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm, PodAffinity
from scheduler.plugins import inter_pod_affinity, pod_topology_spread, taint_toleration


@dataclass(frozen=True)
class Preference:
    text: str
    unmet: Callable[[Nodes], Mask]


def preferences_of(pod: Pod, *, soft_taints: bool) -> list[Preference]:
    """The pod's soft rules, least important first: affinity by weight, then spread and taints."""
    found = [preference for _, preference in sorted(_weighted(pod), key=lambda pair: pair[0])]
    for constraint in pod.spec.spread:
        if constraint.when_unsatisfiable == pod_topology_spread.SOFT:
            hard = structs.replace(constraint, when_unsatisfiable=pod_topology_spread.HARD)
            unmet = partial(_rejected, pod_topology_spread.skewed_nodes, {"spread": (hard,)})
            found.append(Preference(phrases.spread(constraint), unmet))
    if soft_taints:
        found.append(Preference("avoiding PreferNoSchedule taints", _softly_tainted))
    return found


def _weighted(pod: Pod) -> Iterator[tuple[int, Preference]]:
    for term in pod.spec.affinity.preferred:
        text = f"{phrases.term(term, pod.namespace)} (weight {abs(term.weight)})"
        unmet = partial(_rejected, inter_pod_affinity.broken_rules, {"affinity": _required(term)})
        yield abs(term.weight), Preference(text, unmet)
    for weight, wanted in pod.spec.preferred_nodes.terms if pod.spec.preferred_nodes else ():
        text = f"node affinity {phrases.node_selector(wanted)} (weight {weight})"
        yield weight, Preference(text, partial(_unselected, wanted))


def _required(term: AffinityTerm) -> PodAffinity:
    if term.weight < 0:
        return PodAffinity(required_anti=(term,))
    return PodAffinity(required=term.existing_pods, required_keys=(term.topology_key,))


def _rejected(hook: Hook, changes: dict[str, Any], nodes: Nodes) -> Mask:
    pod = altered(nodes.pod, **changes)
    rejected = np.zeros(len(nodes), bool)
    for reason, mask in hook(pod, Nodes(nodes.cluster, pod, nodes.rows, nodes.what_ifs)):
        if reason != inter_pod_affinity.EXISTING_ANTI_AFFINITY_UNMET:
            rejected |= mask
    return rejected


def _unselected(wanted: NodeSelector, nodes: Nodes) -> Mask:
    return ~nodes.selected(wanted)


def _softly_tainted(nodes: Nodes) -> Mask:
    counts = taint_toleration.raw_score(nodes.pod, nodes)
    return np.zeros(len(nodes), bool) if counts is None else counts > 0
