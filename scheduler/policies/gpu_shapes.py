"""The kinds of pod that a GPU policy should keep the cluster ready for."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from scheduler import GpuCards, Pod

_RELEARN_AFTER = 0.25
"""The share of the running pods that must have changed. Learning voids what a policy worked out."""

_Milli = Annotated[int, Meta(ge=0, lt=2**31)]
_Request = tuple[int, int, tuple[str, ...]]


class GpuShapes:
    """Learns shapes from the running pods. Public: `Shape`, `add`, `remove` and `learnt`."""

    class Shape(Struct, frozen=True):
        """Milli of CPU and of GPU, the models allowed, and how common it is."""

        cpu: _Milli
        gpu: _Milli
        models: tuple[str, ...] = ()
        weight: Annotated[int, Meta(gt=0, lt=2**31)] = 1

    def __init__(self) -> None:
        self._running: Counter[_Request] = Counter()
        # Net changes since the shapes were learnt. A release and a reserve of one pod cancel out,
        # so that a live cluster's updates cannot make it learn at other moments than the lab.
        self._drift: Counter[_Request] = Counter()
        self._learnt: tuple[GpuShapes.Shape, ...] = ()

    def add(self, pod: Pod) -> None:
        self._count(pod, 1)

    def remove(self, pod: Pod) -> None:
        self._count(pod, -1)

    def learnt(self) -> "tuple[GpuShapes.Shape, ...]":
        """The same object, until a quarter of the running pods have changed."""
        if sum(map(abs, self._drift.values())) > _RELEARN_AFTER * self._running.total():
            self._learnt = tuple(self.Shape(*each, count) for each, count in self._running.items())
            self._drift.clear()
        return self._learnt

    def _count(self, pod: Pod, sign: int) -> None:
        request = pod.requests["cpu"], pod.requests[GpuCards.RESOURCE], GpuCards.models(pod)
        for counts in (self._running, self._drift):
            counts[request] += sign
            if not counts[request]:
                del counts[request]
