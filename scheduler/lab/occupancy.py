"""The measures that follow from where pods are, kept current as pods start and end."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from scheduler.lab.scenario import Scenario
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.node_rules import ZONE
from scheduler.model.pod import Pod


class _Replicas:
    """Where one group's pods are."""

    def __init__(self) -> None:
        self.total = self.most_on_a_node = 0
        self.in_zone: Counter[str | None] = Counter()
        self._on_node: Counter[str] = Counter()
        self._nodes_with: Counter[int] = Counter()
        """By a number of these pods, how many nodes have that many. It keeps the maximum cheap."""

    def count(self, node: str, zone: str | None, sign: int) -> None:
        before = self._on_node[node]
        after = self._on_node[node] = before + sign
        self._nodes_with[before] -= 1
        self._nodes_with[after] += 1
        if after > self.most_on_a_node or not self._nodes_with[self.most_on_a_node]:
            self.most_on_a_node = after
        self.in_zone[zone] += sign
        self.total += sign


class Occupancy:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._zone_of = {node.name: node.labels.get(ZONE) for node in scenario.nodes}
        self._zones = set(self._zone_of.values()) - {None}
        self._requested = dict.fromkeys(scenario.resources.values(), 0)
        self._nodes: dict[str, Node] = {}
        self._capacity: Counter[str] = Counter()
        for kind, node in scenario.cluster:
            if kind is kinds.NODE:
                self.put_node(node.name, node)
        self._pods_on: Counter[str] = Counter()
        self._replicas: dict[Hashable, _Replicas] = defaultdict(_Replicas)
        self._groups, self._skew, self._loss = 0, 0, 0.0
        """The groups of two or more pods, and the sums of their zone skew and worst node's loss."""

    def put_node(self, name: str, node: Node | None) -> None:
        if old := self._nodes.pop(name, None):
            self._capacity.subtract(old.allocatable)
        if node:
            self._nodes[name] = node
            self._capacity.update(node.allocatable)

    def count(self, pod: Pod, node: str, sign: int) -> None:
        """Adds (1) or removes (-1) a pod."""
        for resource in self._requested:
            self._requested[resource] += sign * pod.requests[resource]
        self._pods_on[node] += sign
        if not self._pods_on[node]:
            del self._pods_on[node]
        if group := _group_of(pod):
            replicas = self._replicas[group]
            self._count_group(replicas, -1)
            replicas.count(node, self._zone_of[node], sign)
            self._count_group(replicas, 1)

    def shares(self) -> dict[str, float]:
        """The percentage of each resource, and of the nodes, in use."""
        shares = {
            name: 100 * self._requested[key] / (self._capacity[key] or 1)
            for name, key in self._scenario.resources.items()
        }
        return shares | {"node": 100 * len(self._pods_on) / (len(self._nodes) or 1)}

    def measures(self) -> dict[str, float]:
        """Leaves out those that have no meaning now."""
        shares = self.shares()
        measures = {f"{name}_allocated": shares[name] for name in self._scenario.resources}
        measures["nodes_in_use"] = float(len(self._pods_on))
        if self._groups and self._zones:
            measures["zone_skew"] = self._skew / self._groups
        if self._groups:
            measures["worst_node_loss"] = 100 * self._loss / self._groups
        return measures

    def _count_group(self, replicas: _Replicas, sign: int) -> None:
        if replicas.total > 1:
            by_zone = [replicas.in_zone[zone] for zone in self._zones] or [0]
            self._groups += sign
            self._skew += sign * (max(by_zone) - min(by_zone))
            self._loss += sign * replicas.most_on_a_node / replicas.total


def _group_of(pod: Pod) -> Hashable:
    """Replicas have one owner or, failing that, the same labels. None for a pod that is none."""
    owner = pod.spec.controller
    if owner:
        return None if owner.kind == "DaemonSet" else (pod.namespace, owner)
    return (pod.namespace, frozenset(pod.labels.items())) if pod.labels else None
