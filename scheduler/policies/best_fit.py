"""best-fit: the node that would have the least CPU and GPU left."""

from scheduler.cluster.vectors import Numbers
from scheduler.framework.config_schema import Positive
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import scorer
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU


@scorer(name="best-fit", range=(0, 1), ties="first")
def best_fit(
    pod: Pod, nodes: Nodes, *, max_cpu: Positive = 128_000, max_gpu: Positive = 8000
) -> Numbers:
    cpu = nodes.allocatable["cpu"] - nodes.requested["cpu"] - pod.requests["cpu"]
    gpu = nodes.allocatable[GPU] - nodes.requested[GPU] - pod.requests[GPU]
    return (1 - (cpu / max_cpu + gpu / max_gpu) / 2).clip(0, 1)
