"""The pods that preemption may evict from some nodes, and the order in which they are spared."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers, Rows, ranks_within, stable_order
from scheduler.cluster.view import ClusterView
from scheduler.framework.nodes import Nodes
from scheduler.framework.verdict import Verdict
from scheduler.framework.what_if import Counted, ListedPods

_LAST_SECOND = 2.0**38  # after the year 9999


class WithoutLowerPriorities:
    """Takes every pod of lower priority than the incoming one off the candidates.

    It can be asked about a whole cluster, because it lists those pods only if a filter wants them.
    """

    adds_pods = False

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self.table = nodes, nodes.cluster.pod_table

    @cached_property
    def listed(self) -> ListedPods:
        return _lower_priorities(self._nodes)

    def change_in_requests(self, resource: str, size: int) -> Numbers:
        nodes = self._nodes
        return -nodes.pick(nodes.cluster.requested_below(nodes.pod.priority, resource))

    def change_in_count(self, key: Hashable, counted: Counted, size: int) -> Numbers:
        nodes, slots = self._nodes, counted(self.table)
        lower = self.table.priorities[slots] < nodes.pod.priority
        by_row = np.bincount(self.table.rows[slots], lower, len(nodes.cluster.nodes))
        return -nodes.pick(by_row.astype(np.float64, copy=False))


def _lower_priorities(nodes: Nodes) -> ListedPods:
    table = nodes.cluster.pod_table
    return nodes.what_if(table, table.below(nodes.pod.priority), -1)


class PotentialVictims(NamedTuple):
    """By candidate node, and on each the most important first: by priority, then by age."""

    slots: Rows
    positions: Rows
    priorities: Numbers
    start_times: Numbers
    breaks_budget: Mask
    """Whether evicting the pod, after those before it on its node, would exceed a budget."""

    @classmethod
    def on(cls, nodes: Nodes) -> "PotentialVictims":
        cluster, lower = nodes.cluster, _lower_priorities(nodes)
        table, slots = cluster.pod_table, lower.slots
        priorities, started = table.priorities[slots], table.start_times[slots]
        # Half a second on, a pod that has not started is younger than all that have.
        now = min(np.floor(cluster.clock()), _LAST_SECOND) + 0.5
        started = np.where(np.isnan(started), now, np.floor(started))
        order = stable_order(lower.positions, -priorities, 2 * started, table.arrivals[slots])
        slots, positions = slots[order], lower.positions[order]
        breaks_budget = _exceeding_budgets(slots, positions, cluster)
        return cls(slots, positions, priorities[order], started[order], breaks_budget)


def reprieve(evictions: ListedPods, in_order: Rows, verdict: Callable[[], Verdict]) -> None:
    """Puts evicted pods back one at a time, and leaves each there if the incoming pod still fits.

    `in_order` indexes the evictions node by node. Each pass of the filters serves every node.
    """
    if not len(in_order):
        return
    pass_of = ranks_within(evictions.positions[in_order])
    for turn in np.split(in_order[stable_order(pass_of)], np.cumsum(np.bincount(pass_of))[:-1]):
        evictions.set_signs(turn, 0)
        evictions.set_signs(turn[~verdict().passed[evictions.positions[turn]]], -1)


def _exceeding_budgets(slots: Rows, positions: Rows, cluster: ClusterView) -> Mask:
    exceeding = np.zeros(len(slots), bool)
    if cluster.budgets.keys.empty:
        return exceeding
    pods, indices, budgets = cluster.budgets.selecting(slots)
    # A pod that a budget lists as disrupted has been taken off its allowance already.
    counted = np.ones(len(pods), bool)
    listing = np.array([bool(each.already_disrupted) for each in budgets], bool)
    pairs = listing[indices].nonzero()[0]
    counted[pairs] = [
        pod.name not in budgets[index].already_disrupted
        for pod, index in zip(cluster.pod_table.pods(slots[pods[pairs]]), indices[pairs].tolist())
    ]
    pods, indices = pods[counted], indices[counted]
    node_and_budget = positions[pods] * len(budgets) + indices
    order = stable_order(node_and_budget)
    allowed = np.array([each.disruptions_allowed for each in budgets], np.float64)
    over = ranks_within(node_and_budget[order]) >= allowed[indices[order]]
    exceeding[pods[order[over]]] = True
    return exceeding
