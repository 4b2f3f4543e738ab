"""dot-product: the node whose free CPU and GPU line up least with the pod's requests."""

from scheduler.cluster.vectors import Numbers
from scheduler.framework.config_schema import Positive
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import scorer
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU


@scorer(name="dot-product", range=(0, 1), ties="first")
def dot_product(
    pod: Pod, nodes: Nodes, *, max_cpu: Positive = 128_000, max_gpu: Positive = 8000
) -> Numbers:
    cpu = (nodes.allocatable["cpu"] - nodes.requested["cpu"]) * pod.requests["cpu"]
    gpu = (nodes.allocatable[GPU] - nodes.requested[GPU]) * pod.requests[GPU]
    return (1 - (cpu / max_cpu**2 + gpu / max_gpu**2) / 2).clip(0, 1)
