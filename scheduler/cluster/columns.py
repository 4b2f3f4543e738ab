"""One value for each node, as NumPy arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers, Rows, frozen, with_room

V = TypeVar("V", bound=Hashable)

MISSING = 0
"""The code of the nodes that have no value."""
_EMPTY: Numbers = frozen(np.zeros(0))


class _Column:
    __slots__ = ("exact", "read_only", "values")

    def __init__(self) -> None:
        # Python integers, so that removing a huge request leaves no rounding error behind.
        self.exact: dict[int, int] = {}
        self.values = self.read_only = _EMPTY


class ResourceColumns:
    """An amount by resource and row. A resource that is zero everywhere takes no memory."""

    def __init__(self, on_new_array: Callable[[], None] = lambda: None) -> None:
        """A vector follows the changes to its column until `on_new_array` is called."""
        self._columns: dict[str, _Column] = {}
        self._on_new_array = on_new_array

    def add(self, amounts: Mapping[str, int], row: int, sign: int) -> None:
        for resource, amount in amounts.items():
            column = self._columns.get(resource)
            if column is None:
                column = self._columns[resource] = _Column()
            if row >= len(column.values):
                column.values = with_room(column.values, row + 1)
                column.read_only = _EMPTY
                self._on_new_array()
            total = column.values[row] = column.exact.get(row, 0) + sign * amount
            if total:
                column.exact[row] = total
            else:
                column.exact.pop(row, None)
                if not column.exact:
                    del self._columns[resource]

    def vector(self, resource: str, size: int) -> Numbers:
        column = self._columns.get(resource)
        if column is None:
            return frozen(np.zeros(size))
        if len(column.read_only) != size:
            column.values = with_room(column.values, size)
            column.read_only = frozen(column.values[:size])
        return column.read_only

    def resources(self) -> list[str]:
        return list(self._columns)


class Categories(Generic[V]):
    """A small integer code for each row's value. For a topology key, the codes are its domains."""

    def __init__(self, values: Iterable[V | None] = ()) -> None:
        self.values: list[V | None] = [None]
        """By code. None for `MISSING`, and for a code that is free."""
        self.code_of: dict[V | None, int] = {None: MISSING}
        self._uses = [0]
        self._free: list[int] = []
        self._buffer: Rows = np.array([self._acquire(value) for value in values], np.intp)
        self.codes: Rows = self._buffer
        """By row."""

    @property
    def complete(self) -> bool:
        """Whether every row has a value."""
        return not self._uses[MISSING]

    @property
    def empty(self) -> bool:
        """Whether no row has a value."""
        return len(self.code_of) == 1

    @property
    def distinct(self) -> bool:
        """Whether every row has a value of its own, as with host names."""
        return len(self.code_of) - 1 == len(self.codes)

    def in_use(self, among: Mask | None) -> Mask:
        """For each code, whether a row in `among` has it. None stands for every row."""
        if among is None and not self._free:
            used = np.ones(len(self.values), bool)
        else:
            used = np.zeros(len(self.values), bool)
            used[self.codes if among is None else self.codes[among]] = True
        used[MISSING] = False
        return used

    def append(self, value: V | None) -> None:
        row = len(self.codes)
        self._buffer = with_room(self._buffer, row + 1)
        self._buffer[row] = self._acquire(value)
        self.codes = self._buffer[: row + 1]

    def pad(self, size: int) -> None:
        """Adds rows without a value until there are at least `size`."""
        if size <= len(self.codes):
            return
        self._buffer = with_room(self._buffer, size)
        self._buffer[len(self.codes) : size] = MISSING
        self._uses[MISSING] += size - len(self.codes)
        self.codes = self._buffer[:size]

    def replace(self, row: int, value: V | None) -> None:
        self._release(self.codes.item(row))
        self.codes[row] = self._acquire(value)

    def pop(self) -> None:
        self._release(self.codes.item(-1))
        self.codes = self.codes[:-1]

    def _acquire(self, value: V | None) -> int:
        code = self.code_of.get(value)
        if code is None:
            if not self._free:
                self._free.append(len(self.values))
                self.values.append(None)
                self._uses.append(0)
            code = self.code_of[value] = self._free.pop()
            self.values[code] = value
        self._uses[code] += 1
        return code

    def _release(self, code: int) -> None:
        self._uses[code] -= 1
        if code != MISSING and not self._uses[code]:
            del self.code_of[self.values[code]]
            self.values[code] = None
            self._free.append(code)
