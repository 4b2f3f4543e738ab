"""Sparse counts by node."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from scheduler.cluster.vectors import Numbers, Rows, with_room

K = TypeVar("K", bound=Hashable)

_NO_ROWS: Rows = np.zeros(0, np.intp)
_NO_COUNTS: Numbers = np.zeros(0)


class Tally:
    """A count for each row that has one, held as two arrays that are ready for `bincount`."""

    __slots__ = ("_counts", "_rows", "_slots")

    def __init__(self) -> None:
        self._rows, self._counts = _NO_ROWS, _NO_COUNTS
        self._slots: dict[int, int] = {}

    @classmethod
    def of(cls, rows: Rows) -> "Tally":
        """Counts each row as often as it is listed."""
        total, dense = cls(), np.bincount(rows)
        total._rows = (dense > 0).nonzero()[0]
        total._counts = dense[total._rows].astype(np.float64)
        total._slots = dict(zip(total._rows.tolist(), range(len(total._rows))))
        return total

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def rows(self) -> Rows:
        return self._rows[: len(self._slots)]

    @property
    def counts(self) -> Numbers:
        return self._counts[: len(self._slots)]

    def add(self, row: int, amount: int) -> None:
        slots = self._slots
        slot = slots.get(row)
        if slot is None:
            slot = slots[row] = len(slots)
            if slot == len(self._rows):
                self._rows = with_room(self._rows, slot + 4)
                self._counts = with_room(self._counts, slot + 4)
            self._rows[slot] = row
            self._counts[slot] = amount
        elif count := self._counts.item(slot) + amount:
            self._counts[slot] = count
        else:
            last = len(slots) - 1
            moved = self._rows[slot] = self._rows.item(last)
            self._counts[slot] = self._counts[last]
            slots[moved] = slot
            del slots[row]

    def dense(self, size: int) -> Numbers:
        vector = np.zeros(size)
        vector[self.rows] = self.counts
        return vector

    def as_dict(self) -> dict[int, float]:
        return dict(zip(self.rows.tolist(), self.counts.tolist()))


class Tallies(dict[K, Tally], Generic[K]):
    """A tally for each key, which exists only while it counts something."""

    def add(self, key: K, row: int, amount: int) -> None:
        tally = self.get(key)
        if tally is None:
            tally = self[key] = Tally()
        tally.add(row, amount)
        if amount < 0 and not tally:
            del self[key]
