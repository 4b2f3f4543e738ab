"""NodeAffinity: `nodeSelector`, and required and preferred node affinity."""

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook, scorer
from scheduler.framework.reasons import PodFaultError, PodRejectedError, Unresolvable
from scheduler.framework.scoring import Score, share_of_highest
from scheduler.model import node_rules, validation, wire
from scheduler.model.node_rules import NodePreferences, NodeSelector
from scheduler.model.pod import Pod
from scheduler.model.sharing import remembered
from scheduler.model.strict import convert, to_plain

NAME = "NodeAffinity"
NOT_SELECTED = Unresolvable("node(s) didn't match Pod's node affinity/selector")
NOT_ALLOWED = Unresolvable("node(s) didn't match scheduler-enforced node affinity")
NAMES_CONFLICT = "pod affinity terms conflict"


@hook("preFilter", NAME)
def named_nodes(pod: Pod, nodes: Nodes) -> frozenset[str] | None:
    if pod.spec.named_nodes is not None and not pod.spec.named_nodes:
        raise PodRejectedError(NAMES_CONFLICT)
    return pod.spec.named_nodes


@hook(
    "filter",
    NAME,
    local=True,
    first_reason_only=True,
    retry_on=Change.NODE_LABELS,
    reads=lambda pod: (pod.spec.required_nodes,),
)
def unselected_nodes(
    pod: Pod, nodes: Nodes, *, added_affinity: wire.NodeAffinity | None = None
) -> Rejections:
    enforced = _read_added(added_affinity)[0] if added_affinity else None
    for reason, selector in ((NOT_ALLOWED, enforced), (NOT_SELECTED, pod.spec.required_nodes)):
        if selector is not None:
            yield reason, ~nodes.selected(selector)


@scorer(name=NAME, range=(0, MAX_SCORE))
def preferred_nodes(
    pod: Pod, nodes: Nodes, *, added_affinity: wire.NodeAffinity | None = None
) -> Score | None:
    weights = raw_score(pod, nodes, added_affinity=added_affinity)
    return None if weights is None else share_of_highest(weights)


def raw_score(
    pod: Pod, nodes: Nodes, *, added_affinity: wire.NodeAffinity | None = None
) -> Numbers | None:
    own = pod.spec.preferred_nodes
    added = _read_added(added_affinity)[1] if added_affinity else None
    if own is None and added is None:
        return None
    if own and own.error:
        raise PodFaultError(own.error)
    table = nodes.cluster.nodes
    terms = [term for preferences in (own, added) if preferences for term in preferences.terms]

    def add_weights() -> Numbers:
        weights = np.zeros(len(table))
        for weight, term in terms:
            weights += weight * table.selected(term)
        return weights

    return nodes.pick(table.derived((own, added), add_weights))


@remembered
def _read_added(added: wire.NodeAffinity) -> tuple[NodeSelector | None, NodePreferences | None]:
    return node_rules.read_required(added.required, {}), node_rules.read_preferred(added.preferred)


def _check(*, added_affinity: wire.NodeAffinity | None = None) -> None:
    if added_affinity is not None:
        # Unlike a pod's affinity, this may have no terms, and weights of 0 or over 100.
        for i, preferred in enumerate(added_affinity.preferred):
            if preferred.weight < 0:
                raise ValueError(f"addedAffinity.{wire.PREFERRED}[{i}].weight: is negative")
        for term, path, _ in validation.node_terms(to_plain(added_affinity), "addedAffinity"):
            validation.refuse(validation.node_term_faults(term, path, strict=False))
            errors = node_rules.term_errors(convert(term, wire.NodeSelectorTerm))
            validation.refuse(f"{path}.{error}" for error in errors)


PLUGIN = Plugin(
    NAME,
    (named_nodes, unselected_nodes, preferred_nodes),
    weight=2,
    other_points=("preScore",),
    check=_check,
)
