"""random: any feasible node, and any card with room."""

from scheduler.cluster.vectors import Numbers
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.stateful import Stateful
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, WHOLE, GpuCards, naming


class AtRandom(Stateful, name="random", ties="first"):
    def score(self, pod: Pod, nodes: Nodes) -> Numbers:
        return nodes.random.random(len(nodes))

    def annotate(self, pod: Pod, node: Node) -> dict[str, str] | None:
        if not 0 < pod.requests[GPU] < WHOLE:
            return None
        with_room = (GpuCards.of(node).free(node) >= pod.requests[GPU]).nonzero()[0]
        return naming([int(node.random.choice(with_room))])
