"""gpu-clustering: keeps together the pods that share a card, and those that take as many."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from scheduler import GpuCards, Node, NodeArray, Nodes, Pod, Stateful

GPU, WHOLE = GpuCards.RESOURCE, GpuCards.WHOLE
Positive = Annotated[int, Meta(gt=0, lt=2**31)]


class GpuClustering(Stateful, name="gpu-clustering", range=(0, 100), ties="first-by-seed"):
    def __init__(self) -> None:
        self._pods_by_class = NodeArray(GpuCards.MAX_CARDS + 1)

    def reserve(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            self._pods_by_class[node][_class_of(pod)] += 1

    def release(self, pod: Pod, node: Node) -> None:
        if pod.requests[GPU]:
            self._pods_by_class[node][_class_of(pod)] -= 1

    def score(
        self, pod: Pod, nodes: Nodes, *, max_gpu: Positive = 8000
    ) -> NDArray[np.float64] | None:
        if not pod.requests[GPU]:
            return None
        pods = self._pods_by_class[nodes]
        alike = pods[:, _class_of(pod)]
        likeness = 25 + 50 * (alike > 0) - 25 * (pods.sum(axis=1) > alike)
        free = (nodes.allocatable[GPU] - nodes.requested[GPU]).clip(0, max_gpu)
        score: NDArray[np.float64] = likeness + np.floor(25 * (max_gpu - free) / max_gpu)
        return score


def _class_of(pod: Pod) -> int:
    """0 for a pod that shares a card."""
    return min(pod.requests[GPU] // WHOLE, GpuCards.MAX_CARDS)
