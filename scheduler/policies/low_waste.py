"""low-waste: a pod goes where it lowers the worth of the free GPU least.

A card's free share is worth what pods will use of it in the end. A node is worth its cards, less
what its CPU cannot feed, plus a premium for idle cards that choosy pods have few places to find.
"""

from collections import Counter
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from scheduler import GpuCards, GpuShapes, Node, Nodes, Pod, Stateful

GPU, MODEL, WHOLE = GpuCards.RESOURCE, GpuCards.MODEL_LABEL, GpuCards.WHOLE

Numbers = NDArray[np.float64]
Shapes = tuple[GpuShapes.Shape, ...]
Weight = Annotated[float, Meta(ge=0, le=100)]

_STEP = 10
"""Shares are priced in percent of a card."""
_STEPS = WHOLE // _STEP
_ROUNDS = 100
_MAX_CHOOSY = 64
_UNSEEN = tuple(GpuShapes.Shape(0, cards * WHOLE) for cards in (2, 4, 8))
"""Added to what is learnt. Without them, no node stays whole until such a pod has had one."""


@lru_cache(8)
def _worth_by_step(demand: tuple[int, ...]) -> Numbers:
    """The milli that each free share is worth, given how many pods want each share.

    These are the dual prices of packing that demand onto the fewest cards, smoothed so that they
    are unique. A way to fill a card counts as the product of its pods' odds, and e times less for
    each step that it leaves empty. Iterative scaling fits the odds to the demand.
    """
    steps, wanted = np.arange(_STEPS + 1.0), np.array(demand) / sum(demand)
    sizes, odds = wanted.nonzero()[0], wanted.copy()
    exactly = np.ones(_STEPS + 1)
    for _ in range(_ROUNDS):
        for step in range(1, _STEPS + 1):
            exactly[step] = odds[step:0:-1] @ exactly[:step]
        within = np.convolve(exactly, np.exp(-steps))[: _STEPS + 1]
        packed = odds[sizes] * np.convolve(exactly, within)[_STEPS - sizes]
        odds[sizes] *= (wanted[sizes] / packed) ** (sizes / _STEPS)
    worth: Numbers = _STEP * (steps + np.log(within))
    return worth


class _Cards:
    """What a card's free share is worth."""

    def __init__(self, shapes: Shapes) -> None:
        demand = [0] * (_STEPS + 1)
        for shape in shapes:
            if 0 < shape.gpu < WHOLE:
                demand[max(round(shape.gpu / _STEP), 1)] += shape.weight
        # Until a pod has shared a card, every share is as likely.
        by_step = _worth_by_step(tuple(demand) if any(demand) else (0, *[1] * _STEPS))
        self.worth = by_step[np.arange(WHOLE + 1) // _STEP].round()
        """By free milli."""

    def best(self, free: NDArray[np.intp], share: int) -> NDArray[np.intp]:
        """For each node, the card that loses least with this share. Of equals, the fullest."""
        milli = np.arange(WHOLE + 1)
        loss = self.worth - self.worth[np.maximum(milli - share, 0)] + milli / (WHOLE + 1)
        loss[:share] = np.inf
        cards: NDArray[np.intp] = loss[free].argmin(axis=-1)
        return cards


class _Appetite:
    """How much of a node's GPU would lack CPU, were it filled with one shape, on average."""

    def __init__(self, shapes: Shapes) -> None:
        single = [each for each in shapes if 0 < each.gpu <= WHOLE]
        needs = sorted((each.cpu / each.gpu, each.weight * each.gpu) for each in single if each.cpu)
        need, weight = np.array(needs).reshape(-1, 2).T
        weight = weight / (sum(each.weight * each.gpu for each in single) or 1)
        self._need = need
        """CPU for each milli of GPU, ascending."""
        # Sums over each shape and the hungrier ones, so that a node takes one search.
        self._weight, self._gpu_per_cpu = (
            np.append(each[::-1].cumsum()[::-1], 0) for each in (weight, weight / need)
        )

    def unfed(self, cpu: Numbers, gpu: Numbers) -> Numbers:
        first = np.searchsorted(self._need, cpu / np.maximum(gpu, 1))
        unfed: Numbers = gpu * self._weight[first] - cpu * self._gpu_per_cpu[first]
        return unfed


class _Choosy:
    """The pods that only some nodes' idle cards can serve: those that want several, or a model."""

    def __init__(self, shapes: Shapes) -> None:
        demand: Counter[tuple[int, int, tuple[str, ...]]] = Counter()
        for shape in shapes:
            count, _ = GpuCards.split(shape.gpu)
            if count > 1 or (count and shape.models):
                demand[count, shape.cpu if count > 1 else 0, shape.models] += (
                    shape.weight * shape.gpu
                )
        kinds = sorted(demand)
        weights = np.array([demand[kind] for kind in kinds], float)
        if len(kinds) > _MAX_CHOOSY:  # evenly spaced kinds stand for the rest
            each = weights.sum() / _MAX_CHOOSY
            picks = np.searchsorted(weights.cumsum(), (np.arange(_MAX_CHOOSY) + 0.5) * each)
            kinds, weights = [kinds[i] for i in picks], np.full(_MAX_CHOOSY, each)
        self.share = weights / (sum(each.weight * each.gpu for each in shapes) or 1)
        """Of all the GPU that is requested."""
        self._count, self._cpu = np.array([kind[:2] for kind in kinds], float).reshape(-1, 2).T
        self._models = [kind[2] for kind in kinds]

    def allowed(self, nodes: Nodes) -> NDArray[np.bool_]:
        """By node and kind: whether its model will do."""
        if not any(self._models):
            return np.ones((1, len(self._models)), bool)
        rows: dict[str, int] = {}
        row_of = [rows.setdefault(model, len(rows)) for model in nodes.label(MODEL).tolist()]
        table = [[not models or model in models for models in self._models] for model in rows]
        return np.array(table)[row_of]

    def usable(self, cpu: Numbers, idle: NDArray[np.intp]) -> Numbers:
        """By node and kind: the idle cards that such pods could take."""
        pods = np.minimum(idle[:, None] / self._count, cpu[:, None] / np.maximum(self._cpu, 1))
        usable: Numbers = np.floor(np.maximum(pods, 0)) * self._count
        return usable


class LowWaste(Stateful, name="low-waste", ties="first-by-seed"):
    """Without `shapes`, it stays ready for pods like those that are running."""

    def __init__(self) -> None:
        self._running = GpuShapes()
        self._shapes: Shapes | None = None

    def reserve(self, pod: Pod, node: Node) -> None:
        self._running.add(pod)

    def release(self, pod: Pod, node: Node) -> None:
        self._running.remove(pod)

    def score(
        self,
        pod: Pod,
        nodes: Nodes,
        *,
        shapes: Shapes = (),
        cpu_weight: Weight = 0.5,
        scarcity_weight: Weight = 0.1,
    ) -> Numbers:
        self._prepare_for(shapes)
        free = GpuCards.of(nodes).free(nodes).astype(np.intp)
        free = free[:, : max(int(nodes.allocatable[GPU].max()) // WHOLE, 1)]
        cpu = nodes.allocatable["cpu"] - nodes.requested["cpu"]
        worth, idle = self._cards.worth[free].sum(axis=1), (free == WHOLE).sum(axis=1)

        count, share = GpuCards.split(pod.requests[GPU])
        taken = np.full(len(nodes), WHOLE)
        if 0 < share < WHOLE:
            taken = free[np.arange(len(nodes)), self._cards.best(free, share)]
        loss = count * (self._cards.worth[taken] - self._cards.worth[np.maximum(taken - share, 0)])
        cpu_after, idle_after = cpu - pod.requests["cpu"], idle - count * (taken == WHOLE)
        unfed = self._appetite.unfed(cpu_after, worth - loss) - self._appetite.unfed(cpu, worth)

        allowed = self._choosy.allowed(nodes)
        usable = self._choosy.usable(cpu, idle) * allowed
        # A kind's share of the demand, over its share of the candidates' idle cards.
        pressure = self._choosy.share * idle.sum() / np.maximum(usable.sum(axis=0), 1)
        denied = (usable - self._choosy.usable(cpu_after, idle_after) * allowed) @ pressure

        cost: Numbers = loss + cpu_weight * unfed + scarcity_weight * WHOLE * denied
        return -cost.round(3)  # so that equal nodes tie, whatever the order of the additions

    def annotate(self, pod: Pod, node: Node, *, shapes: Shapes = ()) -> dict[str, str] | None:
        if not 0 < pod.requests[GPU] < WHOLE:
            return None
        self._prepare_for(shapes)
        free = GpuCards.of(node).free(node).astype(np.intp)
        return GpuCards.naming([int(self._cards.best(free, pod.requests[GPU]))])

    def _prepare_for(self, given: Shapes) -> None:
        if (shapes := given or self._running.learnt()) is not self._shapes:
            self._shapes, self._cards = shapes, _Cards(shapes)
            self._appetite, self._choosy = _Appetite(shapes), _Choosy(given or shapes + _UNSEEN)
