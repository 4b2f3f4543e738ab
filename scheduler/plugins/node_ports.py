"""NodePorts: two pods cannot listen on one host port, unless at different addresses."""

from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, hook
from scheduler.model.pod import ANY_ADDRESS, Pod

NAME = "NodePorts"
PORT_TAKEN = "node(s) didn't have free ports for the requested pod ports"


@hook("filter", NAME, local=True, retry_on=Change.POD_REMOVED, reads=lambda p: p.spec.host_ports)
def taken_ports(pod: Pod, nodes: Nodes) -> Rejections:
    for port in pod.spec.host_ports:
        clashing = (None,) if port.address == ANY_ADDRESS else (ANY_ADDRESS, port.address)
        for address in clashing:
            yield PORT_TAKEN, nodes.holding(port._replace(address=address)) > 0


PLUGIN = Plugin(NAME, (taken_ports,), other_points=("preFilter",))
