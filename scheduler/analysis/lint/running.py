"""Running pods that would not be placed where they are now."""

from collections.abc import Iterator

import numpy as np

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Surroundings
from scheduler.framework.nodes import Nodes
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.wire import REQUIRED
from scheduler.plugins.inter_pod_affinity import broken_rules
from scheduler.plugins.pod_topology_spread import MISSING_LABEL, skewed_nodes

_CAUSE = "Rules are checked only when a pod is placed, and not at all if it sets nodeName"


def broken_now(pod: Pod, around: Surroundings) -> list[Note]:
    """Asks the scheduler's own filters about the pod's node, with the pod taken off it."""
    cluster, spec = around.cluster, pod.spec
    row = around.nodes.row_of.get(pod.node_name)
    if row is None or pod.finished or pod.terminating:
        return []
    faults = list(_node_faults(pod, row, around))
    if spec.affinity.required_anti or spec.affinity.required or spec.spread:
        cluster.remove_pod(pod.uid)
        faults += _pod_faults(pod, Nodes(cluster, pod, np.array([row])), around)
        cluster.put_pod(pod)
    return [
        Note("running-pod-breaks-rule", False, path, f"on {pod.node_name}, {fault}. {_CAUSE}")
        for path, fault in faults
    ]


def _node_faults(pod: Pod, row: int, around: Surroundings) -> Iterator[tuple[str, str]]:
    required, node = pod.spec.required_nodes, around.nodes.records[row]
    if required is None:
        return
    # Checks one node rather than all of them, because each DaemonSet pod has its own selector.
    unmet = [
        next((each for each in term.requirements if not each.accepts(node.label(each.key))), None)
        for term in required.terms
    ]
    if all(unmet):
        whys = (f"{r.key} is {node.label(r.key) or 'not set'}" for r in unmet if r)
        yield "spec", f"its node rules do not hold: {', '.join(dict.fromkeys(whys)) or 'none can'}"


def _pod_faults(pod: Pod, node: Nodes, around: Surroundings) -> Iterator[tuple[str, str]]:
    affinity = pod.spec.affinity
    if affinity.required and next(iter(broken_rules(pod, node)))[1][0]:
        keys = ", ".join(affinity.required_keys)
        yield f"spec.affinity.podAffinity.{REQUIRED}", f"no pod that it needs shares its {keys}"
    for i, term in enumerate(affinity.required_anti):
        if node.has_member(term.existing_pods, term.topology_key)[0]:
            other = _neighbour(pod, term, around)
            fault = f"it shares its {term.topology_key} with {other}, which it must avoid"
            yield f"spec.affinity.podAntiAffinity.{REQUIRED}[{i}]", fault
    for reason in {reason for reason, rejected in skewed_nodes(pod, node) if rejected[0]}:
        lacks = reason is MISSING_LABEL
        fault = "the topology key is missing" if lacks else "its domain is beyond maxSkew"
        yield "spec.topologySpreadConstraints", fault


def _neighbour(pod: Pod, term: AffinityTerm, around: Surroundings) -> str:
    cluster = around.cluster
    codes, rows = (
        around.nodes.label(term.topology_key).codes,
        cluster.groups.tally(term.existing_pods).rows,
    )
    row = rows[codes[rows] == codes[around.nodes.row_of[pod.node_name]]].min()
    on_node = cluster.pods_on(around.nodes.records[row].name)
    return min(
        each.full_name for each in on_node if cluster.groups.includes(term.existing_pods, each)
    )
