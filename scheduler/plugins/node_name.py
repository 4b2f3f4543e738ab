"""NodeName: a pod that names a node fits only there."""

from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, node_filter
from scheduler.framework.reasons import Unresolvable
from scheduler.model.pod import Pod

NAME = "NodeName"
OTHER_NODE = Unresolvable("node(s) didn't match the requested node name")


@node_filter(name=NAME, local=True, retry_on=Change.NOTHING)
def other_nodes(pod: Pod, nodes: Nodes) -> Rejections:
    if pod.node_name:
        yield OTHER_NODE, nodes.names != pod.node_name


PLUGIN = Plugin(NAME, (other_nodes,))
