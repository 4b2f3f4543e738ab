"""random: any feasible node, and any card with room."""

import numpy as np
from numpy.typing import NDArray

from scheduler import GpuCards, Node, Nodes, Pod, Stateful


class AtRandom(Stateful, name="random", ties="first-by-seed"):
    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.float64]:
        return nodes.random.random(len(nodes))

    def annotate(self, pod: Pod, node: Node) -> dict[str, str] | None:
        share = pod.requests[GpuCards.RESOURCE]
        if not 0 < share < GpuCards.WHOLE:
            return None
        with_room = (GpuCards.of(node).free(node) >= share).nonzero()[0]
        return GpuCards.naming([int(node.random.choice(with_room))])
