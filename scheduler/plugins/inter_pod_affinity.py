"""InterPodAffinity: the incoming pod's affinity terms, and the existing pods' terms that match it.

Both directions are read from counts that the cluster keeps current, so the cost does not depend on
how many pods run.
"""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.cluster.view import PodTableView, TallyView
from scheduler.framework.changes import Change, PodChange
from scheduler.framework.config_schema import Percentage
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook, scorer
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import PodGroup

NAME = "InterPodAffinity"
AFFINITY_UNMET = Unresolvable("node(s) didn't match pod affinity rules")
ANTI_AFFINITY_UNMET = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY_UNMET = "node(s) didn't satisfy existing pods anti-affinity rules"


def _may_unblock(pod: Pod, nodes: Nodes, change: PodChange) -> bool:
    """Whether the changed pod matches the required affinity, or had an anti-affinity conflict."""
    affinity, includes = pod.spec.affinity, nodes.cluster.groups.includes
    if affinity.required and change.joins_or_leaves(affinity.required, nodes.cluster):
        return True
    return change.old is not None and (
        any(includes(term.existing_pods, change.old) for term in affinity.required_anti)
        or any(_anti_affinity_of(nodes, change.old))
    )


def _watched(pod: Pod, nodes: Nodes) -> list[PodGroup]:
    return [term.existing_pods for term in pod.spec.affinity.terms if term.required]


def _reads(pod: Pod) -> Hashable:
    affinity = pod.spec.affinity
    selectors = affinity.required.selectors if affinity.required else ()
    matches_itself = all(each.selector.matches(pod.labels) for each in selectors)
    return affinity.terms, pod.namespace, matches_itself


@hook(
    "filter",
    NAME,
    first_reason_only=True,
    retry_on=Change.POD_ADDED
    | Change.POD_REMOVED
    | Change.POD_LABELS
    | Change.NODE_LABELS
    | Change.NODE_REMOVED
    | Change.NAMESPACE_LABELS,
    retry_if=_may_unblock,
    watched=_watched,
    reads=_reads,
)
def broken_rules(pod: Pod, nodes: Nodes) -> Rejections:
    affinity = pod.spec.affinity
    if affinity.required is not None:
        yield AFFINITY_UNMET, _violating_affinity(pod, nodes, affinity.required)
    for term in affinity.required_anti:
        yield ANTI_AFFINITY_UNMET, nodes.has_member(term.existing_pods, term.topology_key)
    if nodes.terms_acting() or nodes.what_ifs:
        for violating in _violating_existing_pods_anti_affinity(nodes):
            yield EXISTING_ANTI_AFFINITY_UNMET, violating


def _violating_affinity(pod: Pod, nodes: Nodes, group: PodGroup) -> Mask:
    """The nodes whose domain lacks a pod that the required affinity matches.

    If no such pod exists and the incoming pod matches its own terms, it is the first of its group,
    and any node with the topology keys will do.
    """
    cluster, keys = nodes.cluster, pod.spec.affinity.required_keys
    lacking = np.zeros(len(nodes), bool)
    for key in keys:
        lacking |= ~nodes.has_member(group, key)
    if not np.count_nonzero(lacking) or not cluster.groups.includes(group, pod):
        return lacking
    tally, change = cluster.groups.tally(group), nodes.change_in(group)
    if not nodes.what_ifs and tally and cluster.nodes.label(keys[0]).complete:
        return lacking
    first = np.ones(len(nodes), bool)
    for key in keys:
        in_some_domain = tally.counts[cluster.nodes.label(key).codes[tally.rows] > 0].sum()
        first &= nodes.has_label(key) & (in_some_domain + change == 0)
    return lacking & ~first


def _violating_existing_pods_anti_affinity(nodes: Nodes) -> Iterator[Mask]:
    """For each topology key, the nodes from which existing pods' anti-affinity bars the pod."""
    tallies_by_key: dict[str, list[TallyView]] = {}
    for term, tally in nodes.terms_acting():
        if term.is_required_anti:
            tallies_by_key.setdefault(term.topology_key, []).append(tally)
    if not nodes.what_ifs:
        yield from (nodes.occupied(tallies, key) for key, tallies in tallies_by_key.items())
        return
    by_key = {
        key: nodes.weighted_per_domain([(each, 1) for each in tallies], key)
        for key, tallies in tallies_by_key.items()
    }
    # kube-scheduler's PreFilter skips the plugin if no required term applies. Nominated pods are
    # added only after that, so their anti-affinity is then ignored.
    own = nodes.pod.spec.affinity
    if own.required_anti or own.required or any(each is not None for each in by_key.values()):
        tables = (nodes.cluster.pod_table, *(each.table for each in nodes.what_ifs))
        for key in {
            t.topology_key for table in tables for t in table.anti_affinity_against(nodes.pod)
        }:
            change = nodes.change((NAME, key), partial(_anti_affinity_slots, nodes.pod, key))
            counts = by_key.get(key)
            yield nodes.has_label(key) & ((0 if counts is None else counts) + change > 0)


def _anti_affinity_of(nodes: Nodes, existing: Pod) -> Iterator[AffinityTerm]:
    """An existing pod's required anti-affinity terms that match the incoming pod."""
    pod = nodes.pod
    namespace_labels = nodes.cluster.objects.namespace_labels(pod.namespace)
    for term in existing.spec.affinity.required_anti:
        if term.incoming_pods.matches(pod.labels, pod.namespace, namespace_labels):
            yield term


def _anti_affinity_slots(pod: Pod, key: str, pods: PodTableView) -> Rows:
    """The slots of the pods whose required anti-affinity on `key` matches `pod`, once a term."""
    terms = [term for term in pods.anti_affinity_against(pod) if term.topology_key == key]
    return np.concatenate([np.zeros(0, np.intp), *map(pods.anti_affinity.slots, terms)])


@scorer(name=NAME, range=(0, MAX_SCORE))
def attraction(
    pod: Pod,
    nodes: Nodes,
    *,
    hard_pod_affinity_weight: Percentage = 1,
    ignore_preferred_terms_of_existing_pods: bool = False,
) -> Score | None:
    total = raw_score(pod, nodes, hard_pod_affinity_weight, ignore_preferred_terms_of_existing_pods)
    if total is None:
        return None
    lowest, highest = total.item(total.argmin()), total.item(total.argmax())
    if lowest == highest:
        return 0
    # Divided first and in floating point, as upstream: 29 of 100 gives 28.
    total -= lowest
    total /= highest - lowest
    total *= float(MAX_SCORE)
    return np.floor(total, out=total)


def raw_score(
    pod: Pod,
    nodes: Nodes,
    hard_pod_affinity_weight: int = 1,
    ignore_preferred_terms_of_existing_pods: bool = False,
) -> Numbers | None:
    own, groups = pod.spec.affinity.preferred, nodes.cluster.groups
    if ignore_preferred_terms_of_existing_pods and not own:
        return None
    by_key: dict[str, list[tuple[TallyView, int]]] = {}
    for term in own:
        by_key.setdefault(term.topology_key, []).append(
            (groups.tally(term.existing_pods), term.weight)
        )
    for term, tally in nodes.terms_acting():
        weight = hard_pod_affinity_weight if term.required else term.weight
        if weight and not term.is_required_anti:
            by_key.setdefault(term.topology_key, []).append((tally, weight))
    total: Numbers | None = None
    for key, tallies in by_key.items():
        if (sums := nodes.weighted_per_domain(tallies, key)) is not None:
            total = sums if total is None else total + sums
    return total


PLUGIN = Plugin(NAME, (broken_rules, attraction), weight=2, other_points=("preFilter", "preScore"))
