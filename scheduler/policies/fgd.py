"""fgd: fragmentation gradient descent. A pod goes where it strands the least GPU."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from scheduler import GpuCards, GpuShapes, Node, NodeArray, Nodes, Pod, Stateful

GPU, MODEL, WHOLE = GpuCards.RESOURCE, GpuCards.MODEL_LABEL, GpuCards.WHOLE

_REMEMBERED_REQUESTS = 256

Numbers = NDArray[np.float64]
Shapes = tuple[GpuShapes.Shape, ...]


class _Demand:
    """The shapes as tables, and the gains that have been worked out against them."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._total = sum(shape.weight for shape in shapes) or 1
        self._wanting = sorted((each for each in shapes if each.gpu), key=lambda each: each.cpu)
        self._cpu = np.array([shape.cpu for shape in self._wanting])
        self._sizes = sorted({shape.gpu for shape in self._wanting})
        self._count, self._share = np.array([*map(GpuCards.split, self._sizes)]).reshape(-1, 2).T
        self._weights_on = cache(self._weights)
        self.remembered = lru_cache(_REMEMBERED_REQUESTS)(lambda cpu, gpu: _Remembered())

    def gains(self, pod: Pod, cpu: Numbers, cards: Numbers, models: list[str]) -> Numbers:
        """By node and card: how much less is stranded with the pod there."""
        # Many nodes are in the same state, which is worked out once.
        states = zip(cpu.tolist(), map(bytes, cards), models)
        first: dict[object, int] = {}
        alike = [first.setdefault(state, i) for i, state in enumerate(states)]
        distinct, state_of = np.unique(alike, return_inverse=True)
        cpu, cards, models = cpu[distinct], cards[distinct], [models[i] for i in distinct]

        count, share = GpuCards.split(pod.requests[GPU])
        cards = cards[:, : int(cards.nonzero()[1].max(initial=0)) + 1]
        before = self._stranded(cpu, cards[:, None], models)
        if 0 < share < WHOLE:
            after = cards[:, None] - share * np.eye(cards.shape[1])
        else:
            idle = cards == WHOLE
            after = (cards - WHOLE * (idle & (idle.cumsum(axis=1) <= count)))[:, None]
        gains = before - self._stranded(cpu - pod.requests["cpu"], after, models)
        return np.where(after.min(axis=2) < 0, -np.inf, gains / self._total)[state_of]

    def _stranded(self, cpu: Numbers, cards: Numbers, models: list[str]) -> Numbers:
        """The free milli that each shape could not use, summed by weight.

        `cards` is by node, way of placing the pod, and card.
        """
        with_room = (cards[..., None] >= self._share).astype(float)
        usable = (cards[:, :, None] @ with_room)[:, :, 0] * (with_room.sum(axis=2) >= self._count)
        fitting = np.searchsorted(self._cpu, cpu, "right")
        weights = np.array([self._weights_on(model)[n] for model, n in zip(models, fitting)])
        stranded: Numbers = self._total * cards.sum(axis=2) - (usable * weights[:, None]).sum(2)
        return stranded

    def _weights(self, model: str) -> Numbers:
        """Row n has, for each size of GPU request, the weight of the n shapes with least CPU."""
        weights = np.zeros((len(self._wanting) + 1, len(self._sizes)))
        for row, shape in enumerate(self._wanting, 1):
            if not shape.models or model in shape.models:
                weights[row, self._sizes.index(shape.gpu)] = shape.weight
        return weights.cumsum(axis=0)


class _Remembered:
    """One request's gain on each node, with what the node looked like at the time."""

    def __init__(self) -> None:
        self.gain, self.cpu, self.model = NodeArray(), NodeArray(), NodeArray(dtype=object)
        self.cards = NodeArray(GpuCards.MAX_CARDS, dtype="i2")


class Fgd(Stateful, name="fgd", range=(0, 1), ties="first-by-seed"):
    """Without `shapes`, it stays ready for pods like those that are running."""

    def __init__(self) -> None:
        self._running = GpuShapes()
        self._demand = _Demand(())

    def reserve(self, pod: Pod, node: Node) -> None:
        self._running.add(pod)

    def release(self, pod: Pod, node: Node) -> None:
        self._running.remove(pod)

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
        return GpuCards.naming([int(gains.argmax())])

    def _demand_for(self, given: Shapes) -> _Demand:
        if (shapes := given or self._running.learnt()) is not self._demand.shapes:
            self._demand = _Demand(shapes)
        return self._demand
