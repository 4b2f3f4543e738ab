"""fgd: fragmentation gradient descent. A pod goes where it strands the least GPU."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.config_schema import Natural, Positive, Section
from scheduler.framework.node_array import NodeArray
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.stateful import Stateful
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, MAX_CARDS, MODEL, WHOLE, GpuCards, naming, split

_TYPICAL_SHARE = 0.95
_REMEMBERED_REQUESTS = 256
_RELEARN_AFTER = 0.1
"""The share of the running pods that must have changed."""

Request = tuple[int, int, tuple[str, ...]]
"""Milli of CPU and of GPU, and the models allowed."""


class Shape(Section, frozen=True):
    """A kind of pod that the cluster should stay ready for."""

    cpu: Natural
    gpu: Natural
    models: tuple[str, ...] = ()
    weight: Positive = 1


Shapes = tuple[Shape, ...]


def typical_shapes(counts: Mapping[Request, int]) -> Shapes:
    """The commonest requests, which together make up 95% of the pods."""
    shapes, missing = [], _TYPICAL_SHARE * sum(counts.values())
    for request, count in sorted(counts.items(), key=lambda each: (-each[1], each[0])):
        if missing > 0:
            shapes.append(Shape(*request, count))
            missing -= count
    return tuple(shapes)


class _Demand:
    """The shapes as vectors, and the gains that have been worked out against them."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        wanting = [shape for shape in shapes if shape.gpu]
        self._cpu = np.array([shape.cpu for shape in wanting])
        self._count = np.array([split(shape.gpu)[0] for shape in wanting])
        self._shares, self._share_of = np.unique(
            [split(shape.gpu)[1] for shape in wanting], return_inverse=True
        )
        total = sum(shape.weight for shape in shapes)
        self._weights_on = lru_cache(maxsize=None)(
            lambda model: [s.weight / total * (model in (s.models or [model])) for s in wanting]
        )
        self.remembered = lru_cache(_REMEMBERED_REQUESTS)(lambda cpu, gpu: _Remembered())

    def gains(self, pod: Pod, cpu: Numbers, cards: Numbers, models: list[str]) -> Numbers:
        """By node and card: how much less is stranded with the pod there."""
        weights = np.array([self._weights_on(model) for model in models])
        count, share = split(pod.requests[GPU])
        cards = cards[:, : int(cards.nonzero()[1].max(initial=0)) + 1]
        before = self._stranded(cpu, cards[:, None], weights)
        if 0 < share < WHOLE:
            after = cards[:, None] - share * np.eye(cards.shape[1])
        else:
            idle = cards == WHOLE
            after = (cards - WHOLE * (idle & (idle.cumsum(axis=1) <= count)))[:, None]
        gains = before - self._stranded(cpu - pod.requests["cpu"], after, weights)
        return np.where(after.min(axis=2) < 0, -np.inf, gains)

    def _stranded(self, cpu: Numbers, cards: Numbers, weights: Numbers) -> Numbers:
        """The free milli that a typical pod could not use. `cards` is by node, try and card."""
        with_room = (cards[..., None] >= self._shares).astype(float)
        usable = (cards[:, :, None] @ with_room)[:, :, 0][..., self._share_of]
        usable *= with_room.sum(axis=2)[..., self._share_of] >= self._count
        fitting = weights * (cpu[:, None] >= self._cpu)
        stranded: Numbers = cards.sum(axis=2) - (usable * fitting[:, None]).sum(axis=2)
        return stranded


class _Remembered:
    """One request's gain on each node, with what the node looked like at the time."""

    def __init__(self) -> None:
        self.gain, self.cpu, self.cards = NodeArray(), NodeArray(), NodeArray(MAX_CARDS, dtype="i2")
        self.model = NodeArray(dtype=object)


class Fgd(Stateful, name="fgd", range=(0, 1), ties="first"):
    """Without `shapes`, the typical pods are taken from those that are running."""

    def __init__(self) -> None:
        self._running: Counter[Request] = Counter()
        self._changes = 0
        self._learnt: Shapes = ()
        self._demand = _Demand(())

    def reserve(self, pod: Pod, node: Node) -> None:
        self._running[pod.requests["cpu"], pod.requests[GPU], ()] += 1
        self._changes += 1

    def release(self, pod: Pod, node: Node) -> None:
        self._running -= {(pod.requests["cpu"], pod.requests[GPU], ()): 1}
        self._changes += 1

    def score(self, pod: Pod, nodes: Nodes, *, shapes: Shapes = ()) -> Numbers:
        demand = self._demand_for(shapes)
        cpu = nodes.allocatable["cpu"] - nodes.requested["cpu"]
        cards, models = GpuCards.of(nodes).free(nodes), nodes.label(MODEL)
        known = demand.remembered(pod.requests["cpu"], pod.requests[GPU])
        stale = (known.cpu[nodes] != cpu) | (known.model[nodes] != models)
        stale |= (known.cards[nodes] != cards).any(axis=1)
        if stale.any():
            changed = nodes[stale]
            gains = demand.gains(pod, cpu[stale], cards[stale], models[stale].tolist())
            known.gain[changed], known.cpu[changed] = gains.max(axis=1), cpu[stale]
            known.cards[changed], known.model[changed] = cards[stale], models[stale]
        sigmoid: Numbers = 1 / (1 + np.exp(-known.gain[nodes] / WHOLE))
        return sigmoid

    def annotate(self, pod: Pod, node: Node, *, shapes: Shapes = ()) -> dict[str, str] | None:
        if not 0 < pod.requests[GPU] < WHOLE:
            return None
        cpu = np.array([node.allocatable["cpu"] - node.requested["cpu"]])
        cards = GpuCards.of(node).free(node)[None]
        gains = self._demand_for(shapes).gains(pod, cpu, cards, [node.labels.get(MODEL, "")])
        return naming([int(gains.argmax())])

    def _demand_for(self, given: Shapes) -> _Demand:
        if not given and self._changes > _RELEARN_AFTER * self._running.total():
            self._learnt, self._changes = typical_shapes(self._running), 0
        if (shapes := given or self._learnt) is not self._demand.shapes:
            self._demand = _Demand(shapes)
        return self._demand
