"""A heap whose items can be removed by key."""

import heapq
from itertools import count

Rank = tuple[float, ...]


class KeyedHeap:
    """Keys in order of rank, and then of arrival. Removed keys are dropped lazily."""

    def __init__(self) -> None:
        self._heap: list[tuple[Rank, int, str]] = []
        self._ticket_of: dict[str, int] = {}
        self._tickets = count()

    def __len__(self) -> int:
        return len(self._ticket_of)

    def push(self, key: str, rank: Rank) -> None:
        ticket = self._ticket_of[key] = next(self._tickets)
        heapq.heappush(self._heap, (rank, ticket, key))

    def discard(self, key: str) -> None:
        self._ticket_of.pop(key, None)
        if len(self._heap) > 2 * len(self._ticket_of) + 64:
            self._heap = [item for item in self._heap if self._ticket_of.get(item[2]) == item[1]]
            heapq.heapify(self._heap)

    def first(self) -> tuple[Rank, str] | None:
        while self._heap:
            rank, ticket, key = self._heap[0]
            if self._ticket_of.get(key) == ticket:
                return rank, key
            heapq.heappop(self._heap)
        return None
