"""gpu-packing: a card that is partly used, then a node that is, then the smallest idle node."""

import numpy as np
from numpy.typing import NDArray

from scheduler import GpuCards, Nodes, Pod, scorer

GPU, WHOLE = GpuCards.RESOURCE, GpuCards.WHOLE


@scorer(name="gpu-packing", range=(0, 100), ties="first-by-seed")
def gpu_packing(pod: Pod, nodes: Nodes) -> NDArray[np.float64] | None:
    count, share = GpuCards.split(pod.requests[GPU])
    if not count:
        return None
    free = GpuCards.of(nodes).free(nodes)
    fullest = np.where(free >= share, free, WHOLE).min(axis=1)
    on_new_cards = np.where(
        nodes.requested[GPU] > 0, 50 - count, 33 - nodes.allocatable[GPU] // WHOLE
    )
    return np.where(fullest < WHOLE, 100 - fullest // 100, on_new_cards)
