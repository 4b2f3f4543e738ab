"""Whether the pod's node rules and tolerations lead to the nodes that its author had in mind."""

from collections.abc import Iterator

import numpy as np

from scheduler.analysis import phrases
from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.logic import clashing
from scheduler.analysis.lint.subjects import Clause, Subject, Surroundings
from scheduler.cluster.vectors import Mask
from scheduler.loader.validation.containers import is_extended
from scheduler.model import wire
from scheduler.model.node_rules import CORDON, HARD_EFFECTS, tolerates
from scheduler.model.wire import REQUIRED
from scheduler.model.wording import counted, listed

# Kubernetes sets these taints for a node's state or role, not to dedicate it.
_SYSTEM_TAINTS = (
    *("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node-role.kubernetes.io/"),
    "CriticalAddonsOnly",
)
_PLATFORM_LABELS = ("kubernetes.io/os", "kubernetes.io/arch")


def matching_nodes(subject: Subject, around: Surroundings) -> Iterator[Note]:
    if not around.nodes or (subject.pod.node_name and subject.replicas is None):
        return
    # A DaemonSet for a kind of node that this cluster lacks is common, and harms nothing.
    is_error, selected = subject.entry.kind != "DaemonSet", around.selected_by(subject.pod)
    affinity = f"{subject.path}.affinity.nodeAffinity.{REQUIRED}"
    if (name := subject.pod.node_name) and name not in around.nodes.row_of:
        message = f"no node is named {name}{phrases.hint(name, around.nodes.row_of)}"
        yield Note("no-matching-node", is_error, f"{subject.path}.nodeName", message)
    elif not around.satisfying(subject.node_selector).any():
        message = _why_none(subject.node_selector, around)
        yield Note("no-matching-node", is_error, f"{subject.path}.nodeSelector", message)
    elif not selected.any():
        whys = (
            _why_none(subject.node_selector + t.clauses, around) for t in subject.required_terms
        )
        message = "; ".join(dict.fromkeys(whys)) or "no node has the RuntimeClass's labels"
        clashes = [clashing(subject.node_selector + t.clauses) for t in subject.required_terms]
        if not clashes or not all(clashes):  # `contradiction` has said more
            yield Note("no-matching-node", is_error, affinity, message)
    elif not (selected := selected & around.pool_of(subject.pod)).any():
        message = "no matching node is among those that its scheduler's addedAffinity allows"
        yield Note("no-matching-node", is_error, f"{subject.path}.schedulerName", message)
    elif not around.open_to(subject.pod).any():
        taints = {
            phrases.taint(taint)
            for node in map(around.nodes.records.__getitem__, selected.nonzero()[0])
            for taint in (*node.taints, *[CORDON] * node.cordoned)
            if taint.effect in HARD_EFFECTS and not tolerates(subject.pod.spec.tolerations, taint)
        }
        message = f"every matching node has a taint that is not tolerated: {listed(sorted(taints))}"
        yield Note("no-matching-node", is_error, f"{subject.path}.tolerations", message)
    for term in subject.node_terms:
        if not term.required and term.clauses and not around.satisfying(term.clauses).any():
            yield Note("unmatched-preference", False, term.path, _why_none(term.clauses, around))


def _why_none(clauses: list[Clause], around: Surroundings) -> str:
    for clause in clauses:
        if not around.satisfying([clause]).any():
            values = around.node_values(clause.requirement.key)
            have = f"nodes have {listed(values)}" if values else "no node has that label"
            return f"no node matches {clause} ({have})"
    return f"no one node matches {' and '.join(map(str, clauses)) or 'an empty term'}"


def tolerations(subject: Subject, around: Surroundings) -> Iterator[Note]:
    pod = subject.pod
    if subject.entry.kind == "DaemonSet" or _is_steered_otherwise(subject):
        return
    for i, toleration in enumerate(
        pod.spec.tolerations[: len(subject.spec.get("tolerations", ()))]
    ):
        if not toleration.key or toleration.key.startswith(_SYSTEM_TAINTS):
            continue
        tainted = _tainted(around, (toleration,))
        elsewhere = around.open_to(pod) & ~_tainted(around, pod.spec.tolerations)
        if not tainted.any():
            if around.nodes or _names_some_nodes(subject):
                continue
            where = "other nodes"
        elif elsewhere.any() and not _prefers(subject, around, tainted, elsewhere):
            where = (
                f"{counted(int(elsewhere.sum()), 'other node')} ({listed(around.names(elsewhere))})"
            )
        else:
            continue
        message = (
            f"tolerating {toleration.key} allows those nodes, but nothing draws the pod to them: "
            f"it may land on {where}. Add a nodeSelector or node affinity"
        )
        yield Note("unattracted-toleration", False, f"{subject.path}.tolerations[{i}]", message)


def _is_steered_otherwise(subject: Subject) -> bool:
    """Whether a node's name, pod affinity or a device already steers the pod to some nodes."""
    spec = subject.pod.spec
    return bool(
        (subject.pod.node_name and subject.replicas)
        or spec.named_nodes
        or spec.affinity.required
        or subject.pod.resource_claims
        or any(map(is_extended, subject.pod.requests))
    )


def _names_some_nodes(subject: Subject) -> bool:
    keys = (clause.requirement.key for clause in subject.node_clauses)
    return "runtimeClassName" in subject.spec or any(key not in _PLATFORM_LABELS for key in keys)


def _tainted(around: Surroundings, by: tuple[wire.Toleration, ...]) -> Mask:
    """The nodes with a taint that these tolerate."""
    column = around.nodes.taints
    by_code = [any(tolerates(by, taint) for taint in taints or ()) for taints in column.values]
    return np.array(by_code).take(column.codes)


def _prefers(subject: Subject, around: Surroundings, tainted: Mask, elsewhere: Mask) -> bool:
    """Whether the pod's node rules prefer the tainted nodes, or keep it off them on purpose."""
    if not (tainted & around.selected_by(subject.pod)).any():
        return True
    liked = (around.satisfying(t.clauses) for t in subject.node_terms if not t.required)
    return any((nodes & tainted).any() and (elsewhere & ~nodes).any() for nodes in liked)
