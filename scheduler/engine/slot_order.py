"""The slots of waiting pods in the order of users' queue sorts, as far as their keys are fixed."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from itertools import count

import numpy as np

from scheduler.cluster.vectors import Rows, with_room
from scheduler.engine.heap import Rank
from scheduler.engine.order import Order
from scheduler.engine.queue import Entry


class SlotOrder:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._unsorted: dict[int, Entry] = {}
        self._sorted: dict[int, tuple[Rank, Hashable]] = {}
        """Each slot's rank and group."""
        self._ranks: list[Rank] = []
        self._slots = array("q")
        """In the order of `_ranks`."""
        self._group_ids = np.zeros(0, np.intp)
        self._id_of: dict[Hashable, int] = {}
        self._members: Counter[Hashable] = Counter()
        self._ids = count()

    def put(self, slot: int, entry: Entry) -> None:
        self.discard(slot)
        self._unsorted[slot] = entry

    def discard(self, slot: int) -> None:
        self._unsorted.pop(slot, None)
        if slot in self._sorted:
            rank, group = self._sorted.pop(slot)
            position = bisect_left(self._ranks, rank)
            del self._ranks[position], self._slots[position]
            self._members[group] -= 1
            if not self._members[group]:
                del self._members[group], self._id_of[group]

    def first_of_each_group(self, slots: Rows) -> Rows:
        """Only these need to be ranked by the keys that change."""
        while self._unsorted:
            self._insert(*self._unsorted.popitem())
        wanted = np.zeros(len(self._group_ids), bool)
        wanted[slots] = True
        in_order = np.array(self._slots, np.intp)
        in_order = in_order[wanted[in_order]]
        if len(self._id_of) == 1:
            return in_order[:1]
        return in_order[np.unique(self._group_ids[in_order], return_index=True)[1]]

    def _insert(self, slot: int, entry: Entry) -> None:
        keys, group = self._order.sorting(entry)
        rank = *keys, entry.arrival
        position = bisect_left(self._ranks, rank)
        self._ranks.insert(position, rank)
        self._slots.insert(position, slot)
        self._sorted[slot] = rank, group
        self._members[group] += 1
        self._group_ids = with_room(self._group_ids, slot + 1)
        self._group_ids[slot] = self._id_of.setdefault(group, next(self._ids))
