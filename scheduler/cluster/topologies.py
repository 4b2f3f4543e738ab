"""Which nodes each of many node selectors matches. Local volumes bring one selector a node."""

import numpy as np

from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.vectors import Rows
from scheduler.model.node import Node
from scheduler.model.node_rules import NodeSelector
from scheduler.model.selectors import Selector

NO_ROWS: Rows = np.zeros(0, np.intp)
NOWHERE = 0
"""The number of the selector that matches no node."""

_Label = tuple[str, str]


class Topologies:
    """Gives each selector a number. Selector `numbers[i]` matches the node in `rows[i]`."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._number_of: dict[NodeSelector, int] = {NodeSelector(()): NOWHERE}
        self._new: list[NodeSelector] = []
        self._changed_rows: set[int] = set()
        self._terms: dict[_Label | None, list[tuple[Selector, int]]] = {}
        """The selectors' terms by a label that they require, so a node is tried against few."""
        self.numbers = self.rows = NO_ROWS

    def __len__(self) -> int:
        return len(self._number_of)

    def number(self, selector: NodeSelector) -> int:
        if selector not in self._number_of:
            self._number_of[selector] = len(self._number_of)
            self._new.append(selector)
        return self._number_of[selector]

    def row_changed(self, row: int) -> None:
        self._changed_rows.add(row)

    def refresh(self) -> list[int]:
        """Brings the pairs up to date. Returns the rows whose node has changed."""
        changed = [row for row in self._changed_rows if row < len(self._nodes)]
        if self._changed_rows or self._new:
            kept = np.isin(self.rows, list(self._changed_rows), invert=True)
            pairs = [(self.numbers[kept], self.rows[kept])]
            pairs += map(self._pairs_of_node, changed if self._terms else ())
            pairs += map(self._admit, self._new)
            self.numbers, self.rows = map(np.concatenate, zip(*pairs))
            self._changed_rows, self._new = set(), []
        return changed

    def _pairs_of_node(self, row: int) -> tuple[Rows, Rows]:
        numbers = np.fromiter(self._matching(self._nodes.records[row]), np.intp)
        return numbers, np.full(len(numbers), row)

    def _matching(self, node: Node) -> set[int]:
        terms = (t for label in (None, *node.labels.items()) for t in self._terms.get(label, ()))
        return {number for term, number in terms if term.matches(node.labels)}

    def _admit(self, selector: NodeSelector) -> tuple[Rows, Rows]:
        number = self._number_of[selector]
        for term in selector.terms:
            for label in self._rarest_labels(term):
                self._terms.setdefault(label, []).append((term, number))
        rows = self._nodes.selected(selector).nonzero()[0]
        return np.full(len(rows), number), rows

    def _rarest_labels(self, term: Selector) -> list[_Label] | list[None]:
        """Labels of which a node needs one to match the term."""
        listing = [each for each in term.requirements if each.operator == "In"]
        if not listing:
            return [None]
        rarest = max(listing, key=lambda each: len(self._nodes.label(each.key).code_of))
        return [(rarest.key, value) for value in rarest.values]
