"""DefaultPreemption: finds the node where evicting the least important pods lets a pod in.

On each node, every pod of lower priority is imagined gone, and then spared one at a time, most
important first, if the incoming pod still fits. One pass of the filters does that for all nodes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Rows
from scheduler.framework.config_schema import Natural, Percentage
from scheduler.framework.plugin import Plugin, hook
from scheduler.framework.profile import Step
from scheduler.framework.remedy import Failure, Remedy
from scheduler.framework.verdict import Verdict, unavailable
from scheduler.framework.what_if import WhatIf
from scheduler.model.pod import Pod

NAME = "DefaultPreemption"
NEVER = "not eligible due to preemptionPolicy=Never."
VICTIMS_TERMINATING = "not eligible due to a terminating pod on the nominated node."
NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"

_NOT_STARTED = "~"  # sorts after every timestamp


class _Candidate(NamedTuple):
    node: str
    victims: list[Pod]
    """The most important first."""
    broken_budgets: int

    def cost(self) -> tuple[int, ...]:
        # The offset makes every victim add to the sum, whatever the sign of its priority.
        total = sum(victim.priority + 2**31 for victim in self.victims)
        return self.broken_budgets, self.victims[0].priority, total, len(self.victims)


@hook("postFilter", NAME)
def preempt(
    pod: Pod,
    failure: Failure,
    *,
    min_candidate_nodes_percentage: Percentage = 10,
    min_candidate_nodes_absolute: Natural = 100,
) -> Remedy:
    cluster, curable = failure.nodes.cluster, failure.verdict.curable()
    nominated = cluster.nodes.row_of.get(pod.nominated_node)
    if not pod.spec.may_preempt:
        return Remedy(f"preemption: {NEVER}")
    if nominated is not None and curable[nominated] and _victims_are_leaving(pod, cluster):
        return Remedy(f"preemption: {VICTIMS_TERMINATING}")

    rows = (curable & cluster.hosting_pods_below(pod.priority)).nonzero()[0]
    helpful = int(np.count_nonzero(curable))
    reasons = Counter({NOT_HELPFUL: len(curable) - helpful, NO_VICTIMS: helpful - len(rows)})
    enough = max(helpful * min_candidate_nodes_percentage // 100, min_candidate_nodes_absolute, 1)
    candidates: list[_Candidate] = []
    blocked_by: frozenset[Step] = frozenset()
    if len(rows) > enough:
        rows = np.roll(rows, failure.random.randrange(len(rows)))
    for start in range(0, len(rows), enough):
        found, verdict = _try_evictions(pod, failure, rows[start : start + enough])
        candidates += found
        reasons += verdict.counts()
        blocked_by |= verdict.steps()
        if len(candidates) >= enough and any(not each.broken_budgets for each in candidates):
            break
    if not candidates:
        message = f"preemption: {unavailable(len(curable), reasons)}"
        return Remedy(message, nominated_node="", blocked_by=blocked_by)
    cheapest = min(each.cost() for each in candidates)
    best = max(
        (each for each in candidates if each.cost() == cheapest),
        key=lambda each: _importance(each.victims[0]),
    )
    return Remedy(final=True, nominated_node=best.node, victims=tuple(best.victims))


def _victims_are_leaving(pod: Pod, cluster: Cluster) -> bool:
    return any(
        other.priority < pod.priority and other.terminating and other.preempted
        for other in cluster.pods_on(pod.nominated_node)
    )


def _importance(pod: Pod) -> tuple[int, str]:
    """Sorts the most important first: by priority, then by age."""
    return -pod.priority, pod.start_time or _NOT_STARTED


def _try_evictions(pod: Pod, failure: Failure, rows: Rows) -> tuple[list[_Candidate], Verdict]:
    """The candidates among these nodes, and why the rest would not do even if emptied."""
    cluster = failure.nodes.cluster
    names = [cluster.nodes.records[row].name for row in rows.tolist()]
    lower: list[Pod] = []
    guarded: list[bool] = []
    positions: list[int] = []
    turns: list[int] = []
    for position, name in enumerate(names):
        here = sorted(
            (p for p in cluster.pods_on(name) if p.priority < pod.priority), key=_importance
        )
        # Pods that a budget guards get the first chance to be spared.
        in_turn = sorted(zip(here, _breaks_budget(here, cluster)), key=lambda pair: not pair[1])
        lower += (victim for victim, _ in in_turn)
        guarded += (is_guarded for _, is_guarded in in_turn)
        positions += [position] * len(here)
        turns += range(len(here))
    evictions = WhatIf(lower, positions, -1)
    emptied = failure.refilter(rows, evictions)
    turn_of = np.where(emptied.passed[evictions.positions], turns, -1)
    for turn in range(turn_of.max() + 1):
        trying = (turn_of == turn).nonzero()[0]
        evictions.signs[trying] = 0
        still_fits = failure.refilter(rows, evictions).passed[evictions.positions[trying]]
        evictions.signs[trying[~still_fits]] = -1

    by_node: dict[str, list[int]] = {}
    for i in ((turn_of >= 0) & (evictions.signs < 0)).nonzero()[0].tolist():
        by_node.setdefault(names[positions[i]], []).append(i)
    return [
        _Candidate(
            name, sorted((lower[i] for i in gone), key=_importance), sum(guarded[i] for i in gone)
        )
        for name, gone in by_node.items()
    ], emptied


def _breaks_budget(victims: Sequence[Pod], cluster: Cluster) -> Iterator[bool]:
    """For each pod in turn, whether evicting it after those before it exceeds a budget."""
    used: Counter[str] = Counter()
    for victim in victims:
        budgets = cluster.catalog.budgets_of(victim) if victim.labels else []
        budgets = [budget for budget in budgets if victim.name not in budget.already_disrupted]
        for budget in budgets:
            used[budget.key] += 1
        yield any(used[budget.key] > budget.disruptions_allowed for budget in budgets)


def _check(
    *,
    min_candidate_nodes_percentage: Percentage = 10,
    min_candidate_nodes_absolute: Natural = 100,
) -> None:
    if not min_candidate_nodes_percentage and not min_candidate_nodes_absolute:
        raise ValueError("minCandidateNodesAbsolute: cannot be 0 when the percentage is")


PLUGIN = Plugin(NAME, (preempt,), other_points=("preEnqueue",), check=_check)
