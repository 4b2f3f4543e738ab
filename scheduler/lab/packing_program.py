"""The linear program that spreads classes of pods over classes of nodes, in fractions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import highspy
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scheduler.cluster.vectors import Numbers
from scheduler.lab.packing import PodClasses, Supply
from scheduler.policies.gpu_cards import WHOLE

MOST_ARCS = 10_000
_STEPS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 500, WHOLE)
_INFEASIBLE = (
    highspy.HighsModelStatus.kInfeasible,
    highspy.HighsModelStatus.kUnboundedOrInfeasible,
)


class PackingProgram:
    """A variable counts the pods of one class on the nodes of one class.

    Cards are an arc flow. Each starts at its free milli, and an arc takes it to that much less a
    share, so a path is a set of shares that fits on one card.
    """

    def __init__(self, supply: Supply, pods: PodClasses) -> None:
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._highs.setOptionValue("output_flag", False)
        self._pods = pods
        placed = self._variables(pods.most.ravel()).reshape(pods.most.shape)
        self._unit = float(pods.worth.max()) or 1
        gains = np.repeat(pods.worth / self._unit, len(placed.T))
        self._highs.changeColsCost(placed.size, placed.ravel(), gains)
        self._highs.changeObjectiveSense(highspy.ObjSense.kMaximize)
        for columns, count in zip(placed, pods.count):  # these rows come first, for `most`
            self._at_most(count, columns, np.ones(len(columns)))
        for columns, rooms, units in zip(placed.T, supply.room, supply.largest.clip(1)):
            for room, requests, unit in zip(rooms, pods.requests.T, units):
                self._at_most(room / unit, columns, requests / unit)
        self._pack_cards(supply, placed)

    def most(self, *, keeping: bool) -> float | None:
        """The most that can be allocated. None if the pods to be kept cannot all be."""
        least = self._pods.kept * keeping
        for row, limits in enumerate(zip(least, self._pods.count)):
            self._highs.changeRowBounds(row, *limits)
        self._highs.run()
        status = self._highs.getModelStatus()
        if keeping and status in _INFEASIBLE:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            raise RuntimeError(f"the upper bound's linear program ended with {status.name}")
        return self._highs.getInfo().objective_function_value * self._unit

    def _pack_cards(self, supply: Supply, placed: NDArray[np.int32]) -> None:
        pods = self._pods
        step = _finest_step(supply, pods)
        shares = pods.share.astype(int) // step * step
        for columns, cards, most in zip(placed.T, supply.cards, pods.most.T):
            starts = np.bincount(np.arange(WHOLE + 1) // step * step, cards, WHOLE + 1)
            wanted = set(shares[most > 0].tolist()) - {0}
            own = list(_arcs(starts.nonzero()[0].tolist(), wanted))
            flows = self._variables(np.full(len(own), np.inf))
            leaving, entering, carrying = (defaultdict[int, list[int]](list) for _ in range(3))
            for flow, (free, share) in zip(flows.tolist(), own):
                leaving[free].append(flow)
                entering[free - share].append(flow)
                carrying[share].append(flow)
            for free, out in leaving.items():
                signs = [1.0] * len(out) + [-1.0] * len(entering[free])
                self._at_most(starts[free], out + entering[free], signs)
            for share in wanted:
                users = shares == share
                factors = [*pods.cards[users], *[-1.0] * len(carrying[share])]
                self._at_most(0, [*columns[users], *carrying[share]], factors)

    def _variables(self, limits: Numbers) -> NDArray[np.int32]:
        first = self._highs.getNumCol()
        self._highs.addVars(len(limits), np.zeros(len(limits)), limits)
        return np.arange(first, first + len(limits), dtype=np.int32)

    def _at_most(self, limit: float, columns: ArrayLike, factors: ArrayLike) -> None:
        indices = np.asarray(columns, np.int32)
        self._highs.addRow(-np.inf, limit, len(indices), indices, np.asarray(factors, float))


def _finest_step(supply: Supply, pods: PodClasses) -> int:
    """The milli to which shares and free room are rounded down, to keep the program small."""
    for step in _STEPS:
        arcs = (
            arc
            for cards, most in zip(supply.cards, pods.most.T)
            for arc in _arcs(cards.nonzero()[0] // step * step, pods.share[most > 0] // step * step)
        )
        if next(islice(arcs, MOST_ARCS, None), None) is None:
            break
    return step


def _arcs(starts: Iterable[float], shares: Iterable[float]) -> Iterator[tuple[int, int]]:
    """Pairs of free milli and a share. Larger shares go on a card first, which saves most arcs."""
    reached = set(map(int, starts))
    for share in sorted(set(map(int, shares)) - {0}, reverse=True):
        usable = {free for start in reached for free in range(start, share - 1, -share)}
        reached |= {free - share for free in usable}
        yield from ((free, share) for free in sorted(usable))
