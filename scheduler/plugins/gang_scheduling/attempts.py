"""Attempts to place a gang's minimum in one domain: member by member, in a few orders.

For members that are alike, one order is as good as any. For others this is a heuristic, since
packing them is NP-hard.
"""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.cycle import SCHEDULER_ERROR, Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hook
from scheduler.framework.profile import Profile, Step
from scheduler.framework.trial import Trial
from scheduler.model.gangs import VOLCANO_TASK, Gang
from scheduler.model.pod import Pod
from scheduler.plugins.gang_scheduling.domains import NAME, Domain


@dataclass
class Attempt:
    domain: Domain | None
    placements: list[Decision] = field(default_factory=list)
    victims: dict[str, tuple[Pod, ...]] = field(default_factory=dict)
    failures: list[Decision] = field(default_factory=list)
    enough: bool = False


def _fullness(pod: Pod, nodes: Nodes) -> Numbers:
    """In thousandths, how full the pod would leave the node in the resource that it fills most."""
    shares = [
        (nodes.requested[name] + amount) / np.maximum(nodes.allocatable[name], 1)
        for name, amount in pod.requests.items()
    ]
    fullest: Numbers = np.max([np.zeros(len(nodes)), *shares], axis=0)
    return np.floor(1000 * fullest)


_BEST_FIT = Step(Hook(NAME, "score", _fullness), _fullness, weight=10**6, builtin=True)


@dataclass
class Attempts:
    trial: Trial
    gang: Gang
    subject: Pod
    """The member whose turn it is. Every successful attempt has a decision for it."""
    members: Sequence[Pod]
    needed: int
    by_task: Counter[str]
    """How many of them each task must have."""
    starting: bool = True
    """Whether an attempt that places enough is the gang's start. Else it only makes room."""

    def best_in(self, domain: Domain | None, profile: Profile) -> Attempt:
        """The first attempt that places enough, or else the one that placed the most."""
        chosen, spare = self.members[: self.needed], self.members[self.needed :]
        order = [*sorted(chosen, key=self._size, reverse=True), *spare]
        attempts = [self._attempt(order, domain, profile)]
        if attempts[0].enough or len({id(each.spec) for each in order}) == 1:
            return attempts[0]
        failed = {id(each.pod.spec) for each in attempts[0].failures}
        packing = replace(profile, scorers=(*profile.scorers, _BEST_FIT))
        for other_order, other_profile in (
            (sorted(order, key=lambda each: id(each.spec) not in failed), profile),
            (order, packing),
            (sorted(order, key=self._size), packing),
        ):
            attempts.append(self._attempt(other_order, domain, other_profile))
            if attempts[-1].enough:
                return attempts[-1]
        return max(attempts, key=lambda each: len(each.placements))

    def _size(self, pod: Pod) -> float:
        """Its largest share of any resource of the largest node."""
        capacity = self.trial.cluster.nodes.capacity
        return max((n / (capacity(r).largest or 1) for r, n in pod.requests.items()), default=0)

    def _attempt(self, order: Iterable[Pod], domain: Domain | None, profile: Profile) -> Attempt:
        attempt = Attempt(domain)
        with self.trial.attempt(self.gang, domain):
            self._place_enough(attempt, deque(order), profile)
            decided = (each.pod.uid for each in (*attempt.placements, *attempt.failures))
            if attempt.enough and self.subject.uid not in decided:
                self._place(attempt, self.subject, replace(profile, post_filters=()))
            if attempt.enough and self.starting:
                self.trial.keep()
        return attempt

    def _place_enough(self, attempt: Attempt, waiting: deque[Pod], profile: Profile) -> None:
        tasks, failed, deferred = self.by_task.copy(), set[Hashable](), list[Pod]()
        progress = 0
        while waiting and not attempt.enough:
            member, lacking = waiting.popleft(), self.needed - len(attempt.placements)
            # Once the gang cannot start, it is only counted, and less exactly.
            hopeless = len(waiting) + len(deferred) + 1 < lacking
            likeness = (id(member.spec),) if hopeless else _likeness(member)
            task = member.annotations.get(VOLCANO_TASK, "")
            if tasks and not tasks[task] and tasks.total() >= lacking:
                pass  # the remaining places are other tasks'
            elif likeness not in failed and self._place(attempt, member, profile):
                tasks -= Counter([task])
                attempt.enough = lacking <= 1 and not tasks
                if deferred:
                    failed.clear()
            else:
                failed |= {likeness, (id(member.spec),)}
                if member.spec.affinity.required or member.spec.spread:
                    deferred.append(member)  # other members may yet let it in
                if attempt.failures[-1].reason == SCHEDULER_ERROR:
                    return
            if not waiting and deferred and len(attempt.placements) > progress:
                waiting, deferred, progress = deque(deferred), [], len(attempt.placements)
                failed.clear()
        placed = {each.pod.uid for each in attempt.placements} if attempt.failures else ()
        attempt.failures = [each for each in attempt.failures if each.pod.uid not in placed]

    def _place(self, attempt: Attempt, member: Pod, profile: Profile) -> bool:
        trial = self.trial
        decision = trial.decide(member, profile)
        if (victims := decision.post_filter.victims) and self._may_evict(victims):
            decision = trial.after_evictions(decision)
        if decision.node is None or not self._keep(decision):
            attempt.failures.append(decision)
            return False
        attempt.placements.append(decision)
        if victims:
            attempt.victims[member.uid] = victims
        return True

    def _may_evict(self, victims: Iterable[Pod]) -> bool:
        return all(each.spec.gang != self.gang for each in victims)

    def _keep(self, decision: Decision) -> bool:
        """Assumes a member. A thousand decisions must not each hold vectors over every node."""
        if decision.pod.uid == self.subject.uid:
            decision.scores = decision.scores and decision.scores.copied()
        else:
            row = self.trial.cluster.nodes.row_of[decision.node or ""]
            decision.scores = decision.scores and decision.scores.of_one(row)
            decision.verdict = decision.feasible = None
        return self.trial.assume(decision)


def _likeness(pod: Pod) -> Hashable:
    return id(pod.spec), id(pod.labels), pod.mounts, pod.resource_claims, pod.nominated_node
