"""Nodes, the pods on them, and every index over those pods."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from msgspec import structs

from scheduler.cluster.assume_cache import AssumeCache
from scheduler.cluster.attachments import Attachments
from scheduler.cluster.budgets import BudgetColumn
from scheduler.cluster.carried_terms import CarriedTerms
from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.devices import Devices
from scheduler.cluster.gangs import Gangs
from scheduler.cluster.group_counts import GroupCounts
from scheduler.cluster.meter import Meter
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.priority_levels import PriorityLevels
from scheduler.cluster.row_cache import RowCache
from scheduler.cluster.storage_supply import StorageSupply
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R, Unavailable
from scheduler.model.node import Node
from scheduler.model.pod import POD_ORDER, Pod
from scheduler.model.release import REFERENCE

ONE_POD = {"pods": 1}


class Follower(Protocol):
    """A stateful plugin, which is told when pods are added to (1) or removed from (-1) nodes."""

    def count(self, pods: Iterable[Pod], sign: int) -> None: ...


class Cluster:
    """The scheduler's cache.

    A pod can arrive before its node and outlive it. It is in the tables only while the node exists.
    """

    def __init__(self, meter: Meter | None = None, seed: int | None = None) -> None:
        self.seed = seed
        self.release = REFERENCE
        self.clock: Callable[[], float] = lambda: math.inf
        """Unix seconds. Without a clock, every pod's start is in the past."""
        self.simulated = False
        """Whether the clock and the cluster are a simulator's."""
        self.feeds: dict[str, Any] = {}
        """Each feed's latest value, or None."""
        self.feed_updates = 0
        """Rises whenever one of those changes."""
        self.meter = meter or Meter()
        self.nodes = NodeTable(self.meter)
        self.objects = ObjectStore()
        self.pods: dict[str, Pod] = {}
        """Bound and reserved pods, by UID."""
        self.nominated: dict[str, Pod] = {}
        """Pending pods for which room is held, by UID, each as if placed on its nominated node."""
        self.pod_table = PodTable(self.objects.namespace_labels)
        """The bound and reserved pods whose node exists."""
        self.nominees = PodTable(self.objects.namespace_labels)
        """The nominated pods whose node exists."""
        self.budgets = BudgetColumn(self.pod_table, self.objects)
        self.row_cache = RowCache()
        self.requested = ResourceColumns(self.row_cache.clear)
        self.scored_requests = ResourceColumns(self.row_cache.clear)
        self.groups = GroupCounts(self.pod_table, self.objects.namespace_labels, self.meter)
        self.carried = CarriedTerms(self.objects.namespace_labels)
        self._levels = PriorityLevels()
        self.attachments = Attachments(self.nodes, self.objects, self.pod_table, self.pods_on)
        self.assume_cache = AssumeCache()
        self.supply = StorageSupply(self.nodes, self.objects, self.assume_cache)
        self.devices = Devices(self.nodes, self.objects, self.assume_cache)
        self.gangs = Gangs(self.nodes, self.objects)
        self.unavailable: dict[Kind[Any], Unavailable] = {}
        """The optional kinds that cannot be read."""
        self.followers: dict[type, Follower] = {}
        self._pods_by_node: dict[str, dict[str, Pod]] = {}
        self._sorted_pods: dict[str, tuple[Pod, ...]] = {}
        self._nominees_by_node: dict[str, dict[str, Pod]] = {}

    @cached_property
    def random(self) -> "np.random.Generator":
        """For plugins. It is apart from the one that breaks ties, so neither disturbs the other."""
        return np.random.default_rng(None if self.seed is None else abs(self.seed))

    def follow(self, key: type, follower: Follower) -> None:
        self.followers[key] = follower
        follower.count([p for p in self.pods.values() if p.node_name in self.nodes.row_of], 1)

    def node(self, name: str) -> Node | None:
        row = self.nodes.row_of.get(name)
        return None if row is None else self.nodes.records[row]

    def pods_on(self, node_name: str) -> Collection[Pod]:
        return self._pods_by_node.get(node_name, {}).values()

    def sorted_pods_on(self, node_name: str) -> tuple[Pod, ...]:
        """By namespace and name, so that the order in which they arrived does not show."""
        pods = self._sorted_pods.get(node_name, ())
        if not pods and node_name in self._pods_by_node:
            pods = tuple(sorted(self.pods_on(node_name), key=POD_ORDER))
            self._sorted_pods[node_name] = pods
        return pods

    def nominated_node(self, pod: Pod) -> str:
        nominee = self.nominated.get(pod.uid)
        return nominee.node_name if nominee else ""

    def with_nomination(self, pod: Pod) -> Pod:
        """The pod with its latest nomination, which the API server may not show yet."""
        node = self.nominated_node(pod)
        return pod if node == pod.nominated_node else structs.replace(pod, nominated_node=node)

    def nominees_on(self, node_name: str) -> Collection[Pod]:
        return self._nominees_by_node.get(node_name, {}).values()

    def hosting_pods_below(self, priority: int) -> Mask:
        return self.requested_below(priority, "pods") > 0

    def requested_below(self, priority: int, resource: str) -> Numbers:
        return self._levels.requested_below(priority, resource, len(self.nodes))

    def put_node(self, node: Node) -> None:
        row = self.nodes.row_of.get(node.name)
        if row is None or node.labels != self.nodes.records[row].labels:
            self.devices.inventory.node_changed(node.name)
        if row is None:
            self.nodes.append(node)
            self._count_pods_on(node.name, 1)
            self._tell_followers(node.name, self.pods_on(node.name), 1)
        elif node.schedules_like(self.nodes.records[row]):
            self.nodes.replace_annotations(row, node)
            return
        else:
            self.nodes.replace(row, node)
        self.row_cache.clear()
        self.supply.node_changed(node.name)

    def remove_node(self, name: str) -> None:
        self._tell_followers(name, self.pods_on(name), -1)
        last = self.nodes.records[-1].name
        for leaving_its_row in {name, last}:
            self._count_pods_on(leaving_its_row, -1)
            self.supply.node_changed(leaving_its_row)
        self.nodes.remove(name)
        self.devices.inventory.node_changed(name)
        self.row_cache.clear()
        self._count_pods_on(last, 1)

    def put_pod(self, pod: Pod) -> None:
        old = self.pods.get(pod.uid)
        if old is not None and (old.node_name != pod.node_name or not old.schedules_like(pod)):
            self.remove_pod(pod.uid)
            old = None
        self.pods[pod.uid] = pod
        self._pods_by_node.setdefault(pod.node_name, {})[pod.uid] = pod
        self._sorted_pods.pop(pod.node_name, None)
        if pod.spec.gang:
            self.gangs.put_pod(pod.spec.gang, pod.uid, pod)
        if old is None:
            self._count(pod, 1)
            self._tell_followers(pod.node_name, [pod], 1)
        elif pod.uid in self.pod_table.slot_of:
            self.pod_table.update(pod)
            if self.followers and old.annotations != pod.annotations:
                self._tell_followers(pod.node_name, [old], -1)
                self._tell_followers(pod.node_name, [pod], 1)

    def remove_pod(self, uid: str) -> None:
        pod = self.pods.pop(uid)
        _unlist(self._pods_by_node, pod)
        self._sorted_pods.pop(pod.node_name, None)
        if pod.spec.gang:
            self.gangs.put_pod(pod.spec.gang, uid, None)
        self._count(pod, -1)
        self._tell_followers(pod.node_name, [pod], -1)

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Sets a pending pod's nominated node. An empty name clears it."""
        if old := self.nominated.pop(pod.uid, None):
            _unlist(self._nominees_by_node, old)
            self._count_nominee(old, -1)
        if node_name:
            new = self.nominated[pod.uid] = pod.placed_on(node_name)
            self._nominees_by_node.setdefault(node_name, {})[pod.uid] = new
            self._count_nominee(new, 1)

    def put_object(self, kind: Kind[R], key: str, record: R | None) -> None:
        """Stores anything but a node or a pod, or removes it if it is None."""
        old, old_labels = self.objects[kind].get(key), self.objects.namespace_labels(key)
        old_budget = self.objects[kinds.BUDGET].get(key)
        self.objects.put(kind, key, record)
        if kind is kinds.NAMESPACE:
            self.groups.namespace_relabelled(old_labels, self.objects.namespace_labels(key))
        elif kind is kinds.BUDGET:
            self.budgets.budget_changed(old_budget, self.objects[kinds.BUDGET].get(key))
        elif kind in kinds.STORAGE:
            self.attachments.object_changed(kind, key, (old, record))
            self.supply.object_changed(old, record)
        elif kind in kinds.DEVICES:
            self.devices.object_changed(kind, key, old, record)

    def _tell_followers(self, node_name: str, pods: Collection[Pod], sign: int) -> None:
        if self.followers and node_name in self.nodes.row_of:
            for follower in list(self.followers.values()):  # a hook may register another follower
                follower.count(pods, sign)

    def _count_pods_on(self, node_name: str, sign: int) -> None:
        self.attachments.invalidate(node_name)
        for pod in self.pods_on(node_name):
            self._count(pod, sign)
        for pod in self.nominees_on(node_name):
            self._count_nominee(pod, sign)

    def _count_nominee(self, pod: Pod, sign: int) -> None:
        row = self.nodes.row_of.get(pod.node_name)
        if row is not None and sign > 0:
            self.nominees.add(pod, row)
        elif row is not None:
            self.nominees.remove(pod)

    def _count(self, pod: Pod, sign: int) -> None:
        row = self.nodes.row_of.get(pod.node_name)
        if row is None:
            return
        started = self.meter.now()
        spec = pod.spec
        if sign > 0:
            self.budgets.put_pod(self.pod_table.add(pod, row), pod)
        else:
            self.budgets.put_pod(self.pod_table.remove(pod), None)
        self.requested.add(ONE_POD, row, sign)
        self.requested.add(spec.requests.effective, row, sign)
        self.scored_requests.add(spec.requests.scored_existing, row, sign)
        self.row_cache.row_changed(row)
        self._levels.add(pod, row, sign)
        self.groups.add(pod, row, sign)
        for term in spec.affinity.terms:
            self.carried.add(term, row, sign)
        if pod.mounts:
            self.attachments.invalidate(pod.node_name)
        self.meter.kept(self.meter.now() - started)


def _unlist(by_node: dict[str, dict[str, Pod]], pod: Pod) -> None:
    neighbours = by_node[pod.node_name]
    del neighbours[pod.uid]
    if not neighbours:
        del by_node[pod.node_name]
