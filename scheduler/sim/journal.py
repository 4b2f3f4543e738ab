"""Lets a trial undo changes to the state that the controllers keep."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Journal:
    def __init__(self) -> None:
        self._undos: list[Callable[[], object]] = []
        self._starts: list[int] = []

    def begin(self) -> None:
        self._starts.append(len(self._undos))

    def end(self, *, keep: bool) -> None:
        start = self._starts.pop()
        while not keep and len(self._undos) > start:
            self._undos.pop()()
        if not self._starts:
            self._undos.clear()

    def on_undo(self, undo: Callable[[], object]) -> None:
        if self._starts:
            self._undos.append(undo)

    def put(self, mapping: dict[K, V], key: K, value: V | None) -> None:
        """None removes the key."""
        if self._starts:
            self._undos.append(partial(_put, mapping, key, mapping.get(key)))
        _put(mapping, key, value)


def _put(mapping: dict[K, V], key: K, value: V | None) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value
