"""A plugin's own values for each node."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scheduler.cluster.vectors import frozen
from scheduler.cluster.view import NodeTableView
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node


class NodeArray:
    """Values that follow their node as others come and go. A new node has zeros.

    `array[node]` is one node's entry, which can be changed in place. `array[nodes]` is a read-only
    copy of the candidates' entries, in their order. Both can be assigned to.
    """

    def __init__(self, *shape: int, dtype: DTypeLike = float) -> None:
        """`shape` is that of one node's entry: nothing for a single number."""
        self._values: NDArray[Any] = np.zeros((0, *shape), dtype)
        self._row_of: dict[str, int] = {}

    def __getitem__(self, key: Node | Nodes) -> Any:
        rows = self._rows(key)
        if isinstance(rows, int):
            return self._values[rows]
        return frozen(self._values.copy() if rows is None else self._values.take(rows, axis=0))

    def __setitem__(self, key: Node | Nodes, value: Any) -> None:
        rows = self._rows(key)
        self._values[slice(None) if rows is None else rows] = value

    def _rows(self, key: Node | Nodes) -> Any:
        if not isinstance(key, Node | Nodes):
            raise TypeError(f"a NodeArray is indexed by a hook's node or nodes, not by {key!r}")
        self._align(key.cluster.nodes)
        return key.row if isinstance(key, Node) else key.rows

    def _align(self, table: NodeTableView) -> None:
        row_of = table.derived("row by name", lambda: dict(table.row_of))
        if row_of is not self._row_of and row_of != self._row_of:
            kept = [name for name in row_of if name in self._row_of]
            values = np.zeros((len(row_of), *self._values.shape[1:]), self._values.dtype)
            values[[row_of[name] for name in kept]] = self._values[[self._row_of[n] for n in kept]]
            self._values = values
        self._row_of = row_of
