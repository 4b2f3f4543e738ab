"""One node at a time: for the per-node form of a plugin, and for reserve and release."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import wraps
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.cluster.view import ClusterView
from scheduler.framework.device_view import Device, devices_on
from scheduler.framework.nodes import Nodes
from scheduler.framework.reasons import Wait
from scheduler.model.node import Node as NodeRecord
from scheduler.model.node import has_taint
from scheduler.model.pod import Pod

if TYPE_CHECKING:
    from scheduler.framework.cycle import Decision


class Amounts(Mapping[str, float]):
    """`amounts["cpu"]` is a number, and 0 for a resource that the node lacks."""

    def __init__(self, names: Iterable[str], of: Callable[[str], float]) -> None:
        self._names, self._of = names, of

    def __getitem__(self, resource: str) -> float:
        return self._of(resource)

    def __contains__(self, resource: object) -> bool:
        return isinstance(resource, str) and self._of(resource) != 0

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def get(self, resource: str, default: Any = None) -> Any:
        return self._of(resource) or default


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class NodeObject:
    """What a Node object says, and the clock.

    It reads none of the cluster's tables, so it is safe on any thread and after the node has gone.
    Public: every member but `cluster`.
    """

    __slots__ = ("_record", "cluster")

    def __init__(self, record: NodeRecord, cluster: ClusterView) -> None:
        self._record, self.cluster = record, cluster

    def __repr__(self) -> str:
        return f"Node({self.name!r})"

    @property
    def name(self) -> str:
        return self._record.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._record.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._record.annotations)

    @property
    def taints(self) -> tuple[Taint, ...]:
        return tuple(Taint(each.key, each.value, each.effect) for each in self._record.taints)

    @property
    def allocatable(self) -> Amounts:
        allocatable = self._record.allocatable
        return Amounts(allocatable, lambda resource: float(allocatable.get(resource, 0)))

    @property
    def now(self) -> float:
        return self.cluster.clock()

    @property
    def simulated(self) -> bool:
        return self.cluster.simulated

    def label(self, key: str, default: str | None = "") -> str | None:
        return self._record.labels.get(key, default)

    def has_label(self, key: str) -> bool:
        return key in self._record.labels

    def annotation(self, key: str, default: str | None = "") -> str | None:
        return self._record.annotations.get(key, default)

    def has_taint(self, key: str, effect: str | None = None) -> bool:
        return has_taint(self._record.taints, key, effect)


class ChosenNode(NodeObject):
    """A reserved pod's node."""

    __slots__ = ("device_order",)

    def __init__(self, decided: "Decision") -> None:
        cluster = decided.nodes.cluster
        self._record = cluster.nodes.records[cluster.nodes.row_of[decided.node or ""]]
        self.cluster, self.device_order = cluster, decided.device_order


class Node(NodeObject):
    """What `Nodes` offers, as plain values for one node.

    Public: the members of `NodeObject`, and `requested`, `pods`, `number`, `matching`, `random`,
    `devices`, `wanted_devices`, `free_devices` and `total_devices`.
    """

    __slots__ = ("_nodes", "_position", "_vectors", "row")

    def __init__(self, nodes: Nodes, position: int, vectors: dict[Hashable, Any]) -> None:
        """The candidates of one call share `vectors`, so that each is computed once."""
        self._nodes, self._position, self._vectors = nodes, position, vectors
        self.row: int = position if nodes.rows is None else nodes.rows.item(position)
        # Not `super().__init__`, whose call would be paid for every node of every decision.
        self._record, self.cluster = nodes.cluster.nodes.records[self.row], nodes.cluster

    @property
    def requested(self) -> Amounts:
        requested = self._nodes.requested
        return Amounts(requested, lambda name: float(self._entry(name, lambda: requested[name])))

    @property
    def pods(self) -> tuple[Pod, ...]:
        if not self._nodes.what_ifs:
            return self.cluster.sorted_pods_on(self.name)
        pods: tuple[Pod, ...] = self._entry(Pod, lambda: self._nodes.pods)
        return pods

    @property
    def random(self) -> "np.random.Generator":
        return self._nodes.random

    @property
    def devices(self) -> tuple[Device, ...]:
        """Those that the node reaches, in the order in which they are tried."""
        return devices_on(self.cluster, self.row)

    @property
    def wanted_devices(self) -> Mapping[str, int]:
        return self._nodes.wanted_devices

    def free_devices(self, device_class: str, selector: str = "") -> float:
        key = "free devices", device_class, selector
        return float(self._entry(key, lambda: self._nodes.free_devices(device_class, selector)))

    def total_devices(self, device_class: str, selector: str = "") -> float:
        key = "total devices", device_class, selector
        return float(self._entry(key, lambda: self._nodes.total_devices(device_class, selector)))

    def number(self, key: str, default: float = 0) -> float:
        return float(self._entry((key, default), lambda: self._nodes.number(key, default)))

    def matching(
        self,
        selector: str | Mapping[str, Any],
        per: str | None = None,
        *,
        namespaces: Iterable[str] | None = None,
    ) -> float:
        names = namespaces if isinstance(namespaces, str | None) else tuple(namespaces)
        count = self._entry(
            (repr(selector), per, names),
            lambda: self._nodes.matching(selector, per, namespaces=names),
        )
        return float(count)

    def _entry(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """This node's entry of a vector over the candidates."""
        if key not in self._vectors:
            self._vectors[key] = compute()
        return self._vectors[key][self._position]


def scoring_each_node(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def score(pod: Pod, nodes: Nodes, **parameters: Any) -> list[Any] | None:
        scores = [function(pod, node, **parameters) for node in _each(nodes)]
        missing = [position for position, each in enumerate(scores) if each is None]
        if missing and len(missing) < len(scores):
            raise ValueError(f"returned None for {nodes.name_at(missing[0])}, but not for all")
        return None if missing else scores

    return score


def filtering_each_node(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def reject(pod: Pod, nodes: Nodes, **parameters: Any) -> Iterable[tuple[str, Mask]]:
        rejected: dict[str, tuple[str, Mask]] = {}
        for position, node in enumerate(_each(nodes)):
            if (reason := function(pod, node, **parameters)) is None:
                continue
            if not isinstance(reason, str):
                raise TypeError(f"a per-node filter must return a reason or None, not {reason!r}")
            first, mask = rejected.get(reason) or (reason, np.zeros(len(nodes), bool))
            mask[position] = True
            rejected[reason] = _sooner(first, reason, nodes), mask
        return rejected.values()

    return reject


def _sooner(first: str, other: str, nodes: Nodes) -> str:
    """Of two equal reasons, the one that asks for the earlier retry."""
    if not isinstance(other, Wait):
        return first
    now = nodes.now
    waits_less = isinstance(first, Wait) and first.seconds_from(now) <= other.seconds_from(now)
    return first if waits_less else other


def _each(nodes: Nodes) -> Iterator[Node]:
    vectors: dict[Hashable, Any] = {}
    return (Node(nodes, position, vectors) for position in range(len(nodes)))
