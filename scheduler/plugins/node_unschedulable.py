"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon's taint."""

from scheduler.cluster.columns import MISSING
from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, hook
from scheduler.framework.reasons import Unresolvable
from scheduler.model.node_rules import CORDON, tolerates
from scheduler.model.pod import Pod

NAME = "NodeUnschedulable"
CORDONED = Unresolvable("node(s) were unschedulable")


@hook("filter", NAME, local=True, retry_on=Change.NODE_TAINTS, reads=lambda p: p.spec.tolerations)
def cordoned_nodes(pod: Pod, nodes: Nodes) -> Rejections:
    cordons = nodes.cluster.nodes.cordons
    if not cordons.empty and not tolerates(pod.spec.tolerations, CORDON):
        yield CORDONED, nodes.pick(cordons.codes != MISSING)


PLUGIN = Plugin(NAME, (cordoned_nodes,))
