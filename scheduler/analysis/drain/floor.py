"""The fewest nodes that required anti-affinity allows, however large they are.

Pods that are all anti-affine to each other need a node each. The largest such set is a maximum
clique, so this grows one greedily from each group: a true lower bound, though perhaps not the best.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from scheduler.cluster.state import Cluster
from scheduler.engine.waiting import likeness
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.sim.controllers.replacement import is_replaced

Terms = frozenset[AffinityTerm]

_MAX_SEEDS = 200


@dataclass(frozen=True)
class Floor:
    nodes: int
    pods: list[str]
    """No two of them can share a node."""


@dataclass(eq=False)
class _Group:
    """Pods that required anti-affinity cannot tell apart."""

    carries: Terms
    repelled_by: Terms
    pods: list[str] = field(default_factory=list)

    @property
    def apart(self) -> list[str]:
        return self.pods if self.carries & self.repelled_by else self.pods[:1]

    def repels(self, other: "_Group") -> bool:
        return bool(self.carries & other.repelled_by or other.carries & self.repelled_by)


def anti_affinity_floor(cluster: Cluster) -> Floor:
    groups = sorted(_groups(cluster), key=lambda group: (-len(group.apart), group.pods[0]))
    best: list[str] = []
    for seed in groups[:_MAX_SEEDS]:
        chosen = [seed]
        for group in groups:
            if group is not seed and all(group.repels(each) for each in chosen):
                chosen.append(group)
        best = max(best, [name for group in chosen for name in group.apart], key=len)
    return Floor(len(best), sorted(best))


def _groups(cluster: Cluster) -> list[_Group]:
    def separates(term: AffinityTerm) -> bool:
        # A node that lacks the topology key could take them all.
        return term.is_required_anti and cluster.nodes.label(term.topology_key).complete

    def terms_of(pod: Pod) -> tuple[Terms, Terms]:
        acting = cluster.carried.acting_on(pod)
        return (
            frozenset(filter(separates, pod.spec.affinity.required_anti)),
            frozenset(term for term, _ in acting if separates(term)),
        )

    known: dict[Hashable, tuple[Terms, Terms]] = {}
    groups: dict[tuple[Terms, Terms], _Group] = {}
    for pod in sorted(filter(is_replaced, cluster.pods.values()), key=lambda pod: pod.full_name):
        terms = known.get(key := likeness(pod)) or known.setdefault(key, terms_of(pod))
        if any(terms):
            groups.setdefault(terms, _Group(*terms)).pods.append(pod.full_name)
    return list(groups.values())
