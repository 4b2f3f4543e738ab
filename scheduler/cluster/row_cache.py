"""Results that depend on each node's own resources, kept between decisions.

Between two pods with the same requests, few nodes change: often only the one that the first pod
was given. So the result is kept for those requests, and only the changed rows are computed again.

A rule is a formula over columns, which it reads through `take`. That gives it whole columns, some
rows, or one row's plain numbers. One formula serves all three if it uses only operators and the
functions here, each of which overwrites a vector instead of making a new one.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, repeat
from operator import itemgetter, methodcaller
from typing import Any, Protocol, TypeVarTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.vectors import Numbers, Vector, frozen

Arguments = TypeVarTuple("Arguments")

_MAX_RESULTS = 96
_MAX_CHANGES = 256
_MAX_ONE_BY_ONE = 4
"""Up to this many rows, plain numbers are quicker than short vectors."""


class Take(Protocol):
    def __call__(self, column: Vector, /) -> Vector: ...


Formula = Callable[[Take], Sequence[NDArray[Any]]]


def every_row(column: Vector) -> Vector:
    return column


def absolute(values: Numbers) -> Numbers:
    return np.abs(values, out=values) if isinstance(values, np.ndarray) else abs(values)


def rest_of(whole: Numbers | float, part: Numbers) -> Numbers:
    return np.subtract(whole, part, out=part) if isinstance(part, np.ndarray) else whole - part


def floor(values: Numbers) -> Numbers:
    return np.floor(values, out=values) if isinstance(values, np.ndarray) else values // 1


def at_most(values: Numbers, limits: Numbers) -> Numbers:
    if isinstance(values, np.ndarray):
        return np.minimum(values, limits, out=values)
    return values if values < limits else limits


class _Result:
    __slots__ = ("changes", "floors", "formula", "read_only", "vectors")

    def __init__(self, formula: Formula, changes: int) -> None:
        self.formula, self.changes = formula, changes
        self.vectors = formula(every_row)
        self.read_only = [frozen(each.view()) for each in self.vectors]
        self.floors = [float(each.min(initial=np.inf)) for each in self.vectors]


class RowCache:
    def __init__(self) -> None:
        self._results: dict[Hashable, _Result | None] = {}
        """None for what has been asked for only once."""
        self._changes = 0
        self._latest_rows: deque[int] = deque(maxlen=_MAX_CHANGES)

    def row_changed(self, row: int) -> None:
        self._changes += 1
        self._latest_rows.appendleft(row)

    def clear(self) -> None:
        """For when a column that a formula may hold has been replaced."""
        self._results.clear()

    def get(
        self, key: Hashable, prepare: Callable[[*Arguments], Formula], *arguments: *Arguments
    ) -> Sequence[NDArray[Any]]:
        """The formula's vectors over every row. They hold until the cluster next changes.

        `key` must stand for all that the formula depends on, besides the columns.
        """
        result = self._results.get(key)
        if result is None and key not in self._results:
            # Keeping what may never be asked for again would only crowd the CPU's cache.
            if len(self._results) >= _MAX_RESULTS:
                del self._results[next(iter(self._results))]
            self._results[key] = None
            return prepare(*arguments)(every_row)
        if result is None or self._changes - result.changes > _MAX_CHANGES:
            result = self._results[key] = _Result(prepare(*arguments), self._changes)
        behind, result.changes = self._changes - result.changes, self._changes
        vectors, floors = result.vectors, result.floors
        if behind > _MAX_ONE_BY_ONE:
            rows = np.fromiter(self._latest_rows, np.intp, behind)
            for i, values in enumerate(result.formula(itemgetter(rows))):
                vectors[i][rows] = values
                floors[i] = min(floors[i], values.item(values.argmin()))
        else:
            for row in islice(self._latest_rows, behind):
                for i, value in enumerate(result.formula(methodcaller("item", row))):
                    vectors[i][row] = value
                    if value < floors[i]:
                        floors[i] = float(value)
        return result.read_only

    def floors(self, key: Hashable) -> Iterable[float]:
        """For each vector that `get` has just given, a number that no entry is below."""
        result = self._results.get(key)
        return repeat(-np.inf) if result is None else result.floors
