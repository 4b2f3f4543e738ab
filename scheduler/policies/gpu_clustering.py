"""gpu-clustering: keeps together the pods that share a card, and those that take as many."""

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.config_schema import Positive
from scheduler.framework.node_array import NodeArray
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.stateful import Stateful
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, MAX_CARDS, WHOLE


class GpuClustering(Stateful, name="gpu-clustering", range=(0, 100), ties="first"):
    def __init__(self) -> None:
        self._pods_by_class = NodeArray(MAX_CARDS + 1)

    def reserve(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            self._pods_by_class[node][_class_of(pod)] += 1

    def release(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            self._pods_by_class[node][_class_of(pod)] -= 1

    def score(self, pod: Pod, nodes: Nodes, *, max_gpu: Positive = 8000) -> Numbers | None:
        if not pod.requests[GPU]:
            return None
        pods = self._pods_by_class[nodes]
        alike = pods[:, _class_of(pod)]
        company = 25 + 50 * (alike > 0) - 25 * (pods.sum(axis=1) > alike)
        free = (nodes.allocatable[GPU] - nodes.requested[GPU]).clip(0, max_gpu)
        score: Numbers = company + np.floor(25 * (max_gpu - free) / max_gpu)
        return score


def _class_of(pod: Pod) -> int:
    """0 for a pod that shares a card."""
    return min(pod.requests[GPU] // WHOLE, MAX_CARDS)
