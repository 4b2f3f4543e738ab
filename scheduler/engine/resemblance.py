"""Groups waiting pods that are no replicas by what each filter reads of them."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from scheduler.cluster.columns import MISSING, Categories
from scheduler.cluster.vectors import Mask, Rows
from scheduler.framework.profile import Step


class Resemblance:
    def __init__(self) -> None:
        self._reads: dict[Step, Categories[Hashable]] = {}
        """By slot, what the filter reads of the pod. Only for the filters that a pod listens to."""

    def put(self, slot: int, step: Step, reads: Hashable) -> None:
        """Records what a filter reads of the pod in a slot, or forgets that if it is None."""
        if step not in self._reads:
            self._reads[step] = Categories()
        self._reads[step].pad(slot + 1)
        self._reads[step].replace(slot, reads)
        if self._reads[step].empty:
            del self._reads[step]

    def steps(self) -> list[Step]:
        return list(self._reads)

    def alike(self, step: Step, slot: int, size: int) -> Mask:
        """By slot, the pods of which a filter reads the same as of this one."""
        if step not in self._reads:
            return np.zeros(size, bool)
        codes = self._codes(step, size)
        alike: Mask = (codes == codes[slot]) & (codes != MISSING)
        return alike

    def classes(self, step: Step, among: Mask) -> Iterator[Rows]:
        """The slots of these pods, split by what a filter reads."""
        codes = self._codes(step, len(among))
        slots = (among & (codes != MISSING)).nonzero()[0]
        return _split(slots, codes[slots])

    def _codes(self, step: Step, size: int) -> Rows:
        self._reads[step].pad(size)
        return self._reads[step].codes[:size]


def by_shared_steps(slots: Rows, alike: Mapping[Step, Mask]) -> Iterator[tuple[Rows, list[Step]]]:
    """Splits pods by which of the masks have them, and leaves out those that none has."""
    patterns = np.zeros(len(slots), np.intp)
    for bit, mask in enumerate(alike.values()):
        patterns |= mask[slots].astype(np.intp) << bit
    for part in _split(slots[patterns != 0], patterns[patterns != 0]):
        yield part, [step for step, mask in alike.items() if mask[part[0]]]


def _split(slots: Rows, keys: Rows) -> Iterator[Rows]:
    if len(slots):
        order = np.argsort(keys, kind="stable")
        yield from np.split(slots[order], np.diff(keys[order]).nonzero()[0] + 1)
