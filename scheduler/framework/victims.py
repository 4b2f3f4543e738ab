"""The pods that preemption may evict from some nodes, and the order in which they are spared."""

from typing import NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask, Numbers, Rows, ranks_within, stable_order
from scheduler.framework.nodes import Nodes
from scheduler.framework.what_if import WhatIf

# Up to here, walking the nodes' pods is quicker than a pass over the whole pod table.
_FEW_NODES = 16
_LAST_SECOND = 2.0**38  # after the year 9999


def without_lower_priorities(nodes: Nodes) -> WhatIf:
    """Takes every pod of lower priority than the incoming one off the candidates."""
    cluster, priority = nodes.cluster, nodes.pod.priority
    table = cluster.pod_table
    if len(nodes) > _FEW_NODES:
        return nodes.what_if(table, table.below(priority).nonzero()[0], -1)
    lower = (
        table.slot_of[pod.uid]
        for position in range(len(nodes))
        for pod in cluster.pods_on(nodes.name_at(position))
        if pod.priority < priority
    )
    return nodes.what_if(table, np.fromiter(lower, np.intp), -1)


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
        cluster, lower = nodes.cluster, without_lower_priorities(nodes)
        table, slots = cluster.pod_table, lower.slots
        priorities, started = table.priorities[slots], table.start_times[slots]
        # Half a second on, a pod that has not started is younger than all that have.
        now = min(np.floor(cluster.clock()), _LAST_SECOND) + 0.5
        started = np.where(np.isnan(started), now, np.floor(started))
        order = stable_order(lower.positions, -priorities, 2 * started, table.arrivals[slots])
        slots, positions = slots[order], lower.positions[order]
        breaks_budget = _exceeding_budgets(slots, positions, cluster)
        return cls(slots, positions, priorities[order], started[order], breaks_budget)


def _exceeding_budgets(slots: Rows, positions: Rows, cluster: Cluster) -> Mask:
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
