"""gpu-packing: a card that is partly used, then a node that is, then the smallest idle node."""

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import scorer
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, WHOLE, GpuCards, split


@scorer(name="gpu-packing", range=(0, 100), ties="first")
def gpu_packing(pod: Pod, nodes: Nodes) -> Numbers | None:
    count, share = split(pod.requests[GPU])
    if not count:
        return None
    free = GpuCards.of(nodes).free(nodes)
    fullest = np.where(free >= share, free, WHOLE).min(axis=1)
    on_new_cards = np.where(
        nodes.requested[GPU] > 0, 50 - count, 33 - nodes.allocatable[GPU] // WHOLE
    )
    return np.where(fullest < WHOLE, 100 - fullest // 100, on_new_cards)
