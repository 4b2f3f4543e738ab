"""Free volumes or CSI capacities in columns, and the one that each node would choose."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, Protocol, TypeVar
from zlib import crc32

import numpy as np

from scheduler.cluster.columns import Categories
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.topologies import NO_ROWS, NOWHERE, Topologies
from scheduler.cluster.vectors import Mask, Numbers, Rows, Vector, with_room
from scheduler.model.node_rules import NodeSelector

NONE = 0
"""The slot that stands for no record."""

MAX_REMEMBERED = 64
_SPARE_SLOTS = 64
_SLOT_BITS = 31


class Located(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def nodes(self) -> NodeSelector: ...


R = TypeVar("R", bound=Located)
Q = TypeVar("Q", bound=Hashable)


class StorageTable(Generic[R, Q]):
    """Holds one storage class's records, each in a slot, and picks one for each node and request.

    The choices are cached, and made again only on the nodes that a change has touched. A slot is
    never reused, so cached slots stay valid until the table is compacted.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._clear()

    def _clear(self) -> None:
        self.records: list[R | None] = [None]
        self.slot_of: dict[str, int] = {}
        self.costs: Numbers = np.zeros(1)
        self.remembered: dict[tuple[Q, ...], tuple[int, list[Rows]]] = {}
        self._ties, self._topology = np.zeros(1, np.int64), np.zeros(1, np.intp)
        self._columns: dict[Hashable, tuple[Categories[Any], Callable[[R], Any]]] = {}
        self._topologies = Topologies(self._nodes)
        self._changed: set[int] = set()
        """The topologies whose records have changed since the last choice."""
        self._touched_at = NO_ROWS
        self._clock = 0

    def __len__(self) -> int:
        return len(self.slot_of)

    def cost(self, record: R) -> float:
        """Of the suitable records, the one with the lowest cost is chosen."""
        raise NotImplementedError

    def suitable(self, request: Q, slots: Rows) -> Rows:
        """Those of these slots whose record satisfies the request."""
        return slots

    def add(self, record: R) -> None:
        slot = self.slot_of[record.key] = len(self.records)
        self.records.append(record)
        number = self._topologies.number(record.nodes)
        self._changed.add(number)
        self.costs = _with_entry(self.costs, slot, self.cost(record))
        self._topology = _with_entry(self._topology, slot, number)
        # Ties go by a hash of the name, so that the order in which records arrived has no say.
        tie = crc32(record.key.encode()) << _SLOT_BITS | slot
        self._ties = _with_entry(self._ties, slot, tie)
        for column, read in self._columns.values():
            column.append(read(record))

    def remove(self, key: str) -> None:
        slot = self.slot_of.pop(key)
        self.records[slot] = None
        self._changed.add(self._topology.item(slot))
        self._topology[slot] = NOWHERE
        if len(self.records) > 4 * len(self) + _SPARE_SLOTS:
            self._pack()

    def row_changed(self, row: int) -> None:
        self._topologies.row_changed(row)

    def column(self, name: Hashable, read: Callable[[R], Any]) -> Categories[Any]:
        """A value by slot: built on first use, then kept current."""
        if name not in self._columns:
            values = (None if record is None else read(record) for record in self.records)
            self._columns[name] = Categories(values), read
        return self._columns[name][0]

    def choose(self, requests: tuple[Q, ...]) -> list[Rows]:
        """For each request, the slot that it gets on each node. No two get the same on one node."""
        self._refresh()
        size = len(self._nodes)
        made_at, chosen = self.remembered.pop(requests, (-1, [NO_ROWS] * len(requests)))
        chosen = [with_room(each, size) for each in chosen]
        if made_at < self._clock:
            stale = self._touched_at[:size] > made_at
            rows = stale.nonzero()[0]
            for by_row, slots in zip(chosen, self._choose_on(stale, requests)):
                by_row[rows] = slots
        if len(self.remembered) >= MAX_REMEMBERED:
            del self.remembered[next(iter(self.remembered))]
        self.remembered[requests] = self._clock, chosen
        return [each[:size] for each in chosen]

    def choose_anywhere(self, request: Q) -> R | None:
        slots = self.suitable(request, np.fromiter(self.slot_of.values(), np.intp))
        return self.records[self._cheapest(slots, np.zeros_like(slots), 1).item()]

    def _choose_on(self, wanted: Mask, requests: Sequence[Q]) -> list[Rows]:
        """As `choose`, for the wanted rows only."""
        topologies, rows = self._topologies, wanted.nonzero()[0]
        pairs = wanted.take(topologies.rows).nonzero()[0]
        positions = _numbered(rows, len(wanted))[topologies.rows[pairs]]
        reached = np.zeros(len(topologies), bool)
        reached[topologies.numbers[pairs]] = True
        numbers = reached.nonzero()[0]
        group_of = _numbered(numbers, len(topologies))
        pair_groups = group_of[topologies.numbers[pairs]]
        reachable = reached.take(self._topology[: len(self.records)]).nonzero()[0]
        chosen: list[Rows] = []
        for request in requests:
            slots = self.suitable(request, reachable)
            groups = group_of[self._topology[slots]]
            # Each earlier request can have taken one of a topology's cheapest, so offer one more.
            offers, offered_to = [], []
            for turn in range(len(chosen) + 1):
                cheapest = self._cheapest(slots, groups, len(numbers))
                offer = cheapest[pair_groups]
                left = offer != NONE
                for earlier in chosen:
                    left &= offer != earlier[positions]
                offers.append(offer[left])
                offered_to.append(positions[left])
                if turn < len(chosen):
                    others = slots != cheapest[groups]
                    slots, groups = slots[others], groups[others]
            chosen.append(
                self._cheapest(np.concatenate(offers), np.concatenate(offered_to), len(rows))
            )
        return chosen

    def _cheapest(self, slots: Rows, groups: Rows, group_count: int) -> Rows:
        """By group, the cheapest of its slots."""
        costs, lowest = self.costs[slots], np.full(group_count, np.inf)
        np.minimum.at(lowest, groups, costs)
        tied = (costs == lowest[groups]).nonzero()[0]
        first = np.full(group_count, np.iinfo(np.int64).max)
        np.minimum.at(first, groups[tied], self._ties[slots[tied]])
        return np.where(lowest < np.inf, first & (2**_SLOT_BITS - 1), NONE)

    def _refresh(self) -> None:
        """Marks as stale the rows whose node, or a record that it can reach, has changed."""
        topologies = self._topologies
        rows = topologies.refresh()
        self._touched_at = with_room(self._touched_at, len(self._nodes))
        if rows or self._changed:
            self._clock += 1
            changed = np.zeros(len(topologies), bool)
            changed[list(self._changed)] = True
            self._touched_at[topologies.rows[changed.take(topologies.numbers)]] = self._clock
            self._touched_at[rows] = self._clock
            self._changed.clear()

    def _pack(self) -> None:
        records = [record for record in self.records if record is not None]
        self._clear()
        for record in records:
            self.add(record)


def _numbered(indexes: Rows, size: int) -> Rows:
    """The inverse of `indexes`: `result[indexes[i]] == i`. Other entries are undefined."""
    positions = np.empty(size, np.intp)
    positions[indexes] = np.arange(len(indexes))
    return positions


def _with_entry(vector: Vector, slot: int, value: float) -> Vector:
    vector = with_room(vector, slot + 1)
    vector[slot] = value
    return vector
