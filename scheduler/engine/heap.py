"""A heap whose items can be removed by key."""

import heapq
import math
from collections.abc import Hashable
from itertools import count
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
Rank = tuple[Any, ...]


class KeyedHeap(Generic[K]):
    """Keys in order of rank, and then of arrival. Removed keys are dropped lazily."""

    def __init__(self) -> None:
        self._heap: list[tuple[Rank, int, K]] = []
        self._ticket_of: dict[K, int] = {}
        self._tickets = count()

    def __len__(self) -> int:
        return len(self._ticket_of)

    def push(self, key: K, rank: Rank) -> None:
        ticket = self._ticket_of[key] = next(self._tickets)
        heapq.heappush(self._heap, (rank, ticket, key))

    def discard(self, key: K) -> None:
        self._ticket_of.pop(key, None)
        if len(self._heap) > 2 * len(self._ticket_of) + 64:
            self._heap = [item for item in self._heap if self._ticket_of.get(item[2]) == item[1]]
            heapq.heapify(self._heap)

    def first(self) -> tuple[Rank, K] | None:
        while self._heap:
            rank, ticket, key = self._heap[0]
            if self._ticket_of.get(key) == ticket:
                return rank, key
            heapq.heappop(self._heap)
        return None

    def first_time(self) -> float:
        """For a heap whose ranks start with a time. Infinity if it is empty."""
        first = self.first()
        return float(first[0][0]) if first else math.inf
