"""dot-product: the node whose free CPU and GPU line up least with the pod's requests."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from scheduler import GpuCards, Nodes, Pod, scorer

GPU = GpuCards.RESOURCE
Positive = Annotated[int, Meta(gt=0, lt=2**31)]


@scorer(name="dot-product", range=(0, 1), ties="first-by-seed")
def dot_product(
    pod: Pod, nodes: Nodes, *, max_cpu: Positive = 128_000, max_gpu: Positive = 8000
) -> NDArray[np.float64]:
    cpu = (nodes.allocatable["cpu"] - nodes.requested["cpu"]) * pod.requests["cpu"]
    gpu = (nodes.allocatable[GPU] - nodes.requested[GPU]) * pod.requests[GPU]
    return (1 - (cpu / max_cpu**2 + gpu / max_gpu**2) / 2).clip(0, 1)
