"""The nodes' labels, annotations, taints, allocatable resources and images, as columns by row."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.columns import MISSING, Categories, ResourceColumns
from scheduler.cluster.meter import Meter
from scheduler.cluster.taints import TaintIndex
from scheduler.cluster.tally import Tallies
from scheduler.cluster.vectors import Mask, Numbers, frozen
from scheduler.model import wire
from scheduler.model.node import Node
from scheduler.model.node_rules import NodeSelector
from scheduler.model.selectors import NUMERIC_OPERATORS, Requirement

T = TypeVar("T")

MAX_LABEL_COLUMNS = 256
_MAX_DERIVED = 512
_UNLISTED_VALUE = "<other>"


class Allocatable(NamedTuple):
    """One resource of every node, prepared for the scorers."""

    amounts: Numbers
    divisor: Numbers
    """The amounts with 1 in place of 0, safe to divide by."""
    present: Mask | None
    """Which nodes have any of the resource. None if all do."""
    largest: float


class NodeTable:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.records: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.allocatable = ResourceColumns()
        self.taints: Categories[tuple[wire.Taint, ...]] = Categories()
        self._taint_index = TaintIndex()
        self.cordons: Categories[bool] = Categories()
        self.images: Tallies[str] = Tallies()
        self.image_sizes: dict[str, int] = {}
        """As in kube-scheduler, the first node to report an image sets its size."""
        self.label_columns: dict[str, Categories[str]] = {}
        self._capacities: dict[str, Allocatable] = {}
        self._derived: dict[Hashable, Any] = {}
        self._annotations: dict[tuple[str, str | None], NDArray[np.object_]] = {}
        """By annotation key and default value."""

    def __len__(self) -> int:
        return len(self.records)

    def append(self, node: Node) -> None:
        row = self.row_of[node.name] = len(self.records)
        self.records.append(node)
        for column, value in self._categories_of(node):
            column.append(value)
        self._count(node, row, 1)

    def replace(self, row: int, node: Node) -> None:
        old, self.records[row] = self.records[row], node
        del self.row_of[old.name]
        self.row_of[node.name] = row
        for column, value in self._categories_of(node):
            column.replace(row, value)
        self._count(old, row, -1)
        self._count(node, row, 1)

    def replace_annotations(self, row: int, node: Node) -> None:
        """Like `replace` for a node that changed in nothing else, so every cache stays valid."""
        self.records[row] = node
        for (key, default), column in self._annotations.items():
            column[row] = node.annotations.get(key, default)

    def remove(self, name: str) -> None:
        """Removes a node. The node in the last row takes its place."""
        row, last_row = self.row_of[name], len(self.records) - 1
        last = self.records[last_row]
        if row != last_row:
            self.replace(row, last)
        else:
            del self.row_of[name]
        self.records.pop()
        for column, _ in self._categories_of(last):
            column.pop()
        self._count(last, last_row, -1)

    def label(self, key: str) -> Categories[str]:
        """A label's column: built on first use, then kept current."""
        column = self.label_columns.get(key)
        if column is None:
            started = self._meter.now()
            if len(self.label_columns) >= MAX_LABEL_COLUMNS:
                del self.label_columns[next(iter(self.label_columns))]
            column = self.label_columns[key] = Categories(n.label(key) for n in self.records)
            self._meter.built(self._meter.now() - started)
        return column

    def annotation(self, key: str, default: str | None) -> NDArray[np.object_]:
        """A new vector of each node's value of an annotation."""
        if (key, default) not in self._annotations:
            if len(self._annotations) >= MAX_LABEL_COLUMNS:
                self._annotations.clear()
            values = (node.annotations.get(key, default) for node in self.records)
            self._annotations[key, default] = np.fromiter(values, object, len(self))
        return self._annotations[key, default].copy()

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Caches a value computed from the nodes, until one changes in more than annotations."""
        if key not in self._derived:
            value = compute()
            if len(self._derived) >= _MAX_DERIVED:
                del self._derived[next(iter(self._derived))]
            self._derived[key] = frozen(value) if isinstance(value, np.ndarray) else value
        return cast(T, self._derived[key])

    def selected(self, selector: NodeSelector) -> Mask:
        def compute() -> Mask:
            any_term = np.zeros(len(self), bool)
            for term in selector.terms:
                matches = np.ones(len(self), bool)
                for requirement in term.requirements:
                    matches &= self._satisfying(requirement)
                any_term |= matches
            return any_term

        return self.derived(selector, compute)

    def untolerated(
        self, tolerations: tuple[wire.Toleration, ...], effects: tuple[str, ...]
    ) -> Numbers | None:
        """Each node's number of untolerated taints with these effects. None if all are 0."""

        def compute() -> Numbers | None:
            counts = self._taint_index.untolerated(tolerations, effects, len(self))
            return counts if np.count_nonzero(counts) else None

        return None if self.taints.empty else self.derived((tolerations, effects), compute)

    def capacity(self, resource: str) -> Allocatable:
        capacity = self._capacities.get(resource)
        if capacity is None:
            amounts = self.allocatable.vector(resource, len(self))
            everywhere = bool(amounts.all())
            capacity = self._capacities[resource] = Allocatable(
                amounts,
                amounts if everywhere else frozen(np.maximum(amounts, 1)),
                None if everywhere else frozen(amounts > 0),
                float(amounts.max()),
            )
        return capacity

    def _satisfying(self, requirement: Requirement) -> Mask:
        column = self.label(requirement.key)
        if requirement.operator in NUMERIC_OPERATORS:
            by_code = np.array([requirement.accepts(value) for value in column.values])
        else:
            # These operators treat alike all the values that they do not list.
            by_code = np.full(len(column.values), requirement.accepts(_UNLISTED_VALUE))
            by_code[MISSING] = requirement.accepts(None)
            for value in requirement.values:
                if value in column.code_of:
                    by_code[column.code_of[value]] = requirement.accepts(value)
        return by_code.take(column.codes)

    def _categories_of(self, node: Node) -> list[tuple[Categories[Any], Any]]:
        return [
            (self.taints, node.taints or None),
            (self.cordons, node.cordoned or None),
            *((column, node.label(key)) for key, column in self.label_columns.items()),
        ]

    def _count(self, node: Node, row: int, sign: int) -> None:
        self._derived.clear()
        self._capacities.clear()
        self._annotations.clear()
        self.allocatable.add(node.allocatable, row, sign)
        self._taint_index.add(node.taints, row, sign)
        for image, size in node.image_sizes.items():
            self.images.add(image, row, sign)
            if image in self.images:
                self.image_sizes.setdefault(image, size)
            else:
                del self.image_sizes[image]
