"""Places a gang's members on trial, each seeing those before it, and takes them all back.

A what-if cannot serve here, because it judges each node as if only that one had changed. Nothing
but the cluster's counts and stateful plugins hears of a trial: no pod is woken by it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from random import Random
from typing import NamedTuple

from msgspec import structs

from scheduler.cluster.state import Cluster
from scheduler.cluster.view import ClusterView
from scheduler.framework.changes import Change
from scheduler.framework.cycle import Decision, decide, gate
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import ChosenNode
from scheduler.framework.profile import Profile
from scheduler.framework.reasons import PodRejectedError
from scheduler.model.gangs import Gang
from scheduler.model.pod import Pod

_COST_OF_A_SEARCH_FOR_VICTIMS = 20


class Outcome(Enum):
    START = auto()
    """Bind the members."""
    PREEMPT = auto()
    """Evict the victims, and nominate the members' nodes."""
    HOLD = auto()
    """Nominate the members' nodes, where pods are expected to end."""
    KEEP = auto()
    """Wait, and keep the nominations."""
    WAIT = auto()
    """Wait, and hold nothing."""
    INCOMPLETE = auto()
    """As `WAIT`, for more members."""


class Room(NamedTuple):
    """The least that could let a gang start: so many pods with these needs."""

    needs: tuple[tuple[str, int], ...]
    pods: int
    evicting_below: int | None


@dataclass
class GangPlan:
    outcome: Outcome
    members: Sequence[Pod]
    """All the pending members that are not gated."""
    placements: Sequence[Decision] = ()
    gated: Sequence[Pod] = ()
    victims: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """By the UID of the member that needs their room."""
    fitting: int = 0
    """How many members found a node without evictions."""
    retry_on: Change = Change.NOTHING
    room: Room | None = None
    cost: int = 0
    """In decisions."""


@dataclass
class Trial:
    _cluster: Cluster
    profile: Profile
    random: Random
    members: Sequence[Pod]
    """The pending ones, in the order of their arrival."""
    awaited: int = 0
    """How many of its victims have yet to end."""
    holding: bool = False
    may_hold: bool = False
    concluding: bool = False
    """Whether the caller will carry the plan out at once, so that `keep` may act."""
    cost: int = 0
    _placed: list[str] = field(default_factory=list)
    _undo: list[Callable[[], object]] = field(default_factory=list)

    @property
    def cluster(self) -> ClusterView:
        return self._cluster

    def is_gated(self, pod: Pod) -> bool:
        if not (pod.spec.gated or pod.resource_claims or self.profile.has_users_rules):
            return False
        nodes = Nodes(self._cluster, pod)
        return gate(self.profile, self.profile.pre_enqueues, nodes, []) is not None

    def nominated_node(self, pod: Pod) -> str:
        return self._cluster.nominated_node(pod)

    @contextmanager
    def attempt(self, gang: Gang, domain: tuple[str, str] | None) -> Iterator[None]:
        """Within the block, members are kept to the domain and no room is held for them."""
        cluster = self._cluster
        if domain:
            cluster.gangs.trying[gang] = domain
        for member in self.members if cluster.nominated else ():
            if nominee := cluster.nominated.get(member.uid):
                cluster.nominate(member, "")
                self._undo.append(partial(cluster.nominate, nominee, nominee.node_name))
        try:
            yield
        finally:
            cluster.gangs.trying.pop(gang, None)
            while self._placed:
                self._remove(self._placed.pop())
            while self._undo:
                self._undo.pop()()

    def keep(self) -> None:
        """Leaves the members of an attempt that is to start counted, to spare counting them twice.

        Their volumes and devices are forgotten, for the reserve hooks to assume again.
        """
        while self.concluding and self._placed:
            self._cluster.assume_cache.forget(self._placed.pop())

    def decide(self, pod: Pod, profile: Profile) -> Decision:
        decision = decide(profile, self._cluster, pod, self.random)
        searched = decision.node is None and len(profile.post_filters) > 1
        self.cost += _COST_OF_A_SEARCH_FOR_VICTIMS if searched else 1
        return decision

    def assume(self, decision: Decision) -> bool:
        """Counts the pod on its node, with its volumes and devices. False if that fails."""
        cluster, pod, node = self._cluster, decision.pod, ChosenNode(decision)
        cluster.put_pod(pod.annotated(decision.annotations).placed_on(node.name))
        self._placed.append(pod.uid)
        try:
            for step in decision.profile.reservers:
                if step.builtin and (assumed := step.call(pod, node)):
                    cluster.assume_cache.assume(pod.uid, assumed)
        except PodRejectedError as error:
            self._remove(self._placed.pop())
            decision.fail(error)
        decision.assumed = tuple(cluster.assume_cache.by_pod.get(pod.uid, ()))
        return decision.node is not None

    def after_evictions(self, failed: Decision) -> Decision:
        """Takes a decision's victims off their node, and decides again."""
        for victim in failed.post_filter.victims:
            self._cluster.remove_pod(victim.uid)
            self._undo.append(partial(self._cluster.put_pod, victim))
        pod = structs.replace(failed.pod, nominated_node=failed.nominated_node)
        return self.decide(pod, replace(failed.profile, post_filters=()))

    def _remove(self, uid: str) -> None:
        self._cluster.remove_pod(uid)
        self._cluster.assume_cache.forget(uid)
