"""PrioritySort: pods of higher priority go first."""

from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, hook
from scheduler.model.pod import Pod

NAME = "PrioritySort"


@hook("queueSort", NAME)
def by_priority(pod: Pod, nodes: Nodes) -> int:
    return -pod.spec.priority


PLUGIN = Plugin(NAME, (by_priority,))
