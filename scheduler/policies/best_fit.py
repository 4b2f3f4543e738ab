"""best-fit: the node that would have the least CPU and GPU left."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from scheduler import GpuCards, Nodes, Pod, scorer

GPU = GpuCards.RESOURCE
Positive = Annotated[int, Meta(gt=0, lt=2**31)]


@scorer(name="best-fit", range=(0, 1), ties="first-by-seed")
def best_fit(
    pod: Pod, nodes: Nodes, *, max_cpu: Positive = 128_000, max_gpu: Positive = 8000
) -> NDArray[np.float64]:
    cpu = nodes.allocatable["cpu"] - nodes.requested["cpu"] - pod.requests["cpu"]
    gpu = nodes.allocatable[GPU] - nodes.requested[GPU] - pod.requests[GPU]
    return (1 - (cpu / max_cpu + gpu / max_gpu) / 2).clip(0, 1)
