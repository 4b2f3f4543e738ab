"""DefaultPreemption: finds the node where evicting the least important pods lets a pod in.

One pass of the filters, with every pod of lower priority imagined gone, finds the nodes where
eviction can help. Some of those are examined: their pods are put back one at a time, the most
important first, and stay if the incoming pod still fits. Each pass does that on all of them.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cluster.vectors import Mask, Rows, ranks_within, stable_order
from scheduler.framework.changes import POD_CHANGES
from scheduler.framework.config_schema import Natural, Percentage
from scheduler.framework.filtering import run_filters
from scheduler.framework.plugin import Plugin, hook
from scheduler.framework.post_filtering import VICTIMS_TERMINATING, Failure, PostFilterResult
from scheduler.framework.profile import Step
from scheduler.framework.verdict import Verdict, unavailable
from scheduler.framework.victims import PotentialVictims, WithoutLowerPriorities, reprieve
from scheduler.framework.what_if import ListedPods, WhatIf
from scheduler.model.pod import Pod

NAME = "DefaultPreemption"
NEVER = "not eligible due to preemptionPolicy=Never."
NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"


class _Cost(NamedTuple):
    """kube-scheduler's criteria, in order. The least wins."""

    broken_budgets: float
    highest_priority: float
    summed_priorities: float
    victims: float
    age_of_most_important: float


class _Candidate(NamedTuple):
    cost: _Cost
    row: int
    victims: Rows
    """Slots, the most important first."""


@hook("postFilter", NAME)
def preempt(
    pod: Pod,
    failure: Failure,
    *,
    min_candidate_nodes_percentage: Percentage = 10,
    min_candidate_nodes_absolute: Natural = 100,
) -> PostFilterResult:
    cluster, resolvable = failure.nodes.cluster, failure.verdict.resolvable()
    if not pod.spec.may_preempt:
        return PostFilterResult(f"preemption: {NEVER}")
    if any(other.priority < pod.priority for other in failure.victims_terminating()):
        return PostFilterResult(VICTIMS_TERMINATING)

    hosting = resolvable & cluster.hosting_pods_below(pod.priority)
    helpful = int(np.count_nonzero(resolvable))
    enough = max(helpful * min_candidate_nodes_percentage // 100, min_candidate_nodes_absolute, 1)
    search = _Search(failure)
    if best := search.among(hosting, enough):
        node, victims = cluster.nodes.records[best.row], cluster.pod_table.pods(best.victims)
        return PostFilterResult(final=True, nominated_node=node.name, victims=tuple(victims))
    without_victims = helpful - int(np.count_nonzero(hosting))
    reasons = search.reasons + Counter(
        {NOT_HELPFUL: len(resolvable) - helpful, NO_VICTIMS: without_victims}
    )
    message = f"preemption: {unavailable(len(resolvable), reasons)}"
    return PostFilterResult(message, nominated_node="", blocked_by=search.blocked_by)


class _Search:
    def __init__(self, failure: Failure) -> None:
        self._nodes, self._random = failure.nodes, failure.random
        self._filters = failure.profile.filters
        # A user's filter may have to be told of each victim, so it is left for the examination.
        self._builtin_filters = failure.profile.builtin_filters
        self._pod_filters = [
            step for step in self._filters if not step.builtin or step.hook.retry_on & POD_CHANGES
        ]
        """Those whose verdict can change as pods are put back."""
        self.reasons: Counter[str] = Counter()
        """Why nodes would not do even without their pods of lower priority."""
        self.blocked_by: frozenset[Step] = frozenset()

    def among(self, hosting: Mask, enough: int) -> _Candidate | None:
        """The best node. As upstream, it stops at `enough` candidates if one breaks no budget."""
        if np.count_nonzero(hosting) > enough:
            emptied = self._filter(self._builtin_filters, None, WithoutLowerPriorities(self._nodes))
            self._note_reasons(emptied.among(hosting))
            hosting = hosting & emptied.passed
        rows = hosting.nonzero()[0]
        if len(rows) > enough:
            rows = np.roll(rows, self._random.randrange(len(rows)))
        best: list[_Candidate] = []
        found, narrowed = 0, False
        while len(rows):
            cheapest, count = self._examine(rows[:enough])
            best = sorted(best + cheapest, key=lambda each: each.cost)[:1]
            rows, found = rows[enough:], found + count
            if found >= enough and not best[0].cost.broken_budgets:
                break
            if found >= enough and len(rows) and not narrowed:
                rows, narrowed = self._fitting_within_budgets(rows), True
        return best[0] if best else None

    def _examine(self, rows: Rows) -> tuple[list[_Candidate], int]:
        """The cheapest candidate among these nodes, if there is one, and how many there are."""
        pods = PotentialVictims.on(self._nodes.narrowed(rows))
        evictions = ListedPods(self._nodes.cluster.pod_table, pods.slots, pods.positions, -1)
        emptied = self._filter(self._filters, rows, evictions)
        self._note_reasons(emptied)
        on_candidate = emptied.passed[pods.positions]
        spared = on_candidate.nonzero()[0]
        # Pods whose eviction would break a budget get the first chance to stay.
        spared = spared[stable_order(pods.positions[spared], 1 - pods.breaks_budget[spared])]
        reprieve(evictions, spared, lambda: self._filter(self._pod_filters, rows, evictions))
        evicted = (on_candidate & (evictions.signs < 0)).nonzero()[0]
        return _cheapest(pods, evicted, rows) if len(evicted) else ([], 0)

    def _fitting_within_budgets(self, rows: Rows) -> Rows:
        """The nodes where it would do to evict only the pods that break no budget."""
        cluster = self._nodes.cluster
        table = cluster.pod_table
        # Putting every pod in order is slow, so first try a bound that needs none.
        at_most = table.below(self._nodes.pod.priority)
        at_most &= ~cluster.budgets.exhausted(len(at_most))
        evictions = self._nodes.narrowed(rows).what_if(table, at_most, -1)
        rows = rows[self._filter(self._builtin_filters, rows, evictions).passed]
        if not len(rows):
            return rows
        pods = PotentialVictims.on(self._nodes.narrowed(rows))
        spare = ~pods.breaks_budget
        evictions = ListedPods(table, pods.slots[spare], pods.positions[spare], -1)
        return rows[self._filter(self._builtin_filters, rows, evictions).passed]

    def _filter(self, filters: Iterable[Step], rows: Rows | None, evictions: WhatIf) -> Verdict:
        return run_filters(filters, self._nodes.narrowed(rows, (evictions,)), [])

    def _note_reasons(self, emptied: Verdict) -> None:
        self.reasons += emptied.counts()
        self.blocked_by |= emptied.steps()


def _cheapest(pods: PotentialVictims, evicted: Rows, rows: Rows) -> tuple[list[_Candidate], int]:
    firsts = (ranks_within(pods.positions[evicted]) == 0).nonzero()[0]
    most_important = evicted[firsts]
    costs = np.array(
        [
            np.add.reduceat(pods.breaks_budget[evicted], firsts, dtype=np.float64),
            pods.priorities[most_important],
            # The offset makes every victim add to the sum, whatever the sign of its priority.
            np.add.reduceat(pods.priorities[evicted] + 2**31, firsts),
            np.diff(firsts, append=len(evicted)),
            -pods.start_times[most_important],
        ]
    )
    winner = np.lexsort(costs[::-1])[0]
    position = pods.positions[most_important[winner]]
    victims = pods.slots[evicted[pods.positions[evicted] == position]]
    return [_Candidate(_Cost(*costs[:, winner]), rows.item(position), victims)], len(firsts)


def _check(
    *,
    min_candidate_nodes_percentage: Percentage = 10,
    min_candidate_nodes_absolute: Natural = 100,
) -> None:
    if not min_candidate_nodes_percentage and not min_candidate_nodes_absolute:
        raise ValueError("minCandidateNodesAbsolute: cannot be 0 when the percentage is")


PLUGIN = Plugin(NAME, (preempt,), other_points=("preEnqueue",), check=_check)
