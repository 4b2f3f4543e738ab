"""An inverted index: for each key, the slots of the pods that have it."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from scheduler.cluster.vectors import Mask, Rows

K = TypeVar("K", bound=Hashable)

# A set takes some 32 bytes a member, and a bitmap one byte a slot.
_SLOTS_PER_MEMBER = 32
_SMALLEST_BITMAP = 64


class _Bitmap:
    __slots__ = ("count", "flags")

    def __init__(self, slots: set[int]) -> None:
        self.count, self.flags = len(slots), bytearray(max(slots) + 1)
        for slot in slots:
            self.flags[slot] = 1

    def mask(self) -> Mask:
        return np.frombuffer(self.flags, bool)

    def as_set(self) -> set[int]:
        return set(self.mask().nonzero()[0].tolist())


class Postings(Generic[K]):
    """A key's slots are one number, a set or a bitmap: whichever is the smallest.

    So a label that each pod has for itself costs little memory, and one that most pods share is
    read as a vector.
    """

    __slots__ = ("_slots",)

    def __init__(self) -> None:
        self._slots: dict[K, int | set[int] | _Bitmap] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[K]:
        return iter(self._slots)

    def __contains__(self, key: K) -> bool:
        return key in self._slots

    def add(self, key: K, slot: int) -> None:
        """The key must not have this slot yet."""
        slots = self._slots.get(key)
        if slots is None:
            self._slots[key] = slot
        elif isinstance(slots, int):
            self._slots[key] = {slots, slot}
        elif isinstance(slots, set):
            slots.add(slot)
            if not len(slots) % _SMALLEST_BITMAP and _is_dense(len(slots), slot, slots):
                self._slots[key] = _Bitmap(slots)
        elif slot < len(slots.flags):
            slots.flags[slot] = 1
            slots.count += 1
        elif slot < 2 * slots.count * _SLOTS_PER_MEMBER:
            slots.flags = slots.flags.ljust(slot + slot // 4, b"\0")
            self.add(key, slot)
        else:
            self._slots[key] = slots.as_set() | {slot}

    def remove(self, key: K, slot: int) -> None:
        slots = self._slots[key]
        if isinstance(slots, int):
            del self._slots[key]
        elif isinstance(slots, set):
            slots.remove(slot)
            if len(slots) == 1:
                self._slots[key] = slots.pop()
        else:
            slots.flags[slot] = 0
            slots.count -= 1
            if slots.count < max(len(slots.flags) // (4 * _SLOTS_PER_MEMBER), 3):
                self._slots[key] = slots.as_set()

    def slots(self, key: K) -> Rows:
        slots = self._slots.get(key, set())
        if isinstance(slots, _Bitmap):
            return slots.mask().nonzero()[0]
        return np.fromiter((slots,) if isinstance(slots, int) else slots, np.intp)

    def having_any(self, keys: Iterable[K], size: int) -> Mask:
        """A new mask over `size` slots."""
        having = np.zeros(size, bool)
        for key in keys:
            slots = self._slots.get(key)
            if isinstance(slots, _Bitmap):
                flags = slots.mask()[:size]
                having[: len(flags)] |= flags
            elif slots is not None:
                having[self.slots(key)] = True
        return having


def _is_dense(count: int, latest: int, slots: set[int]) -> bool:
    """Whether a bitmap would be smaller than the set. `latest` often spares finding the maximum."""
    span = count * _SLOTS_PER_MEMBER
    return latest < span and max(slots) < span
