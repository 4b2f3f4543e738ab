"""SchedulingGates: a pod waits until its `spec.schedulingGates` are lifted."""

from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, hook
from scheduler.model.pod import Pod

NAME = "SchedulingGates"
BLOCKED = "Scheduling is blocked due to non-empty scheduling gates"


@hook("preEnqueue", NAME)
def has_gates(pod: Pod, nodes: Nodes) -> str | None:
    return BLOCKED if pod.spec.gated else None


PLUGIN = Plugin(NAME, (has_gates,))
