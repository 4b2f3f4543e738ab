"""Nodes, the pods on them, and every index over those pods."""

from collections.abc import Collection, Hashable, Iterable
from functools import cached_property
from typing import Protocol

import numpy as np

from scheduler.cluster.attachments import Attachments
from scheduler.cluster.carried_terms import CarriedTerms
from scheduler.cluster.catalog import Catalog
from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.group_counts import GroupCounts
from scheduler.cluster.meter import Meter
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.storage_supply import StorageSupply
from scheduler.cluster.tally import Tallies
from scheduler.cluster.vectors import Mask
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.release import REFERENCE

ONE_POD = {"pods": 1}


class Follower(Protocol):
    """State that is kept elsewhere, in step with the pods that count."""

    def count(self, pods: Iterable[Pod], sign: int) -> None: ...


class Cluster:
    """A pod can arrive before its node and outlive it. It counts only while the node exists."""

    def __init__(self, meter: Meter | None = None, seed: int | None = None) -> None:
        self._seed = seed
        self.release = REFERENCE
        self.meter = meter or Meter()
        self.nodes = NodeTable(self.meter)
        self.catalog = Catalog()
        self.pods: dict[str, Pod] = {}
        """Bound and reserved pods, by UID."""
        self.nominated: dict[str, Pod] = {}
        """Pending pods for which room is held, by UID, each as if placed on its nominated node."""
        self.requested = ResourceColumns()
        self.scored_requests = ResourceColumns()
        self.groups = GroupCounts(self.catalog.namespace_labels, self.meter)
        self.carried = CarriedTerms()
        self.held: Tallies[Hashable] = Tallies()
        self.priorities: Tallies[int] = Tallies()
        self.attachments = Attachments(self.nodes, self.catalog, self.pods_on)
        self.supply = StorageSupply(self.nodes, self.catalog)
        self.promises = self.supply.promises
        self.followers: dict[type, Follower] = {}
        self._pods_by_node: dict[str, dict[str, Pod]] = {}

    @cached_property
    def random(self) -> "np.random.Generator":
        """For plugins. It is apart from the one that breaks ties, so neither disturbs the other."""
        return np.random.default_rng(None if self._seed is None else abs(self._seed))

    def follow(self, key: type, follower: Follower) -> None:
        self.followers[key] = follower
        follower.count([p for p in self.pods.values() if p.node_name in self.nodes.row_of], 1)

    def node(self, name: str) -> Node | None:
        row = self.nodes.row_of.get(name)
        return None if row is None else self.nodes.records[row]

    def pods_on(self, node_name: str) -> Collection[Pod]:
        return self._pods_by_node.get(node_name, {}).values()

    def hosting_pods_below(self, priority: int) -> Mask:
        hosting = np.zeros(len(self.nodes), bool)
        for other, tally in self.priorities.items():
            if other < priority:
                hosting[tally.rows] = True
        return hosting

    def put_node(self, node: Node) -> None:
        row = self.nodes.row_of.get(node.name)
        if row is None:
            self.nodes.append(node)
            self._count_pods_on(node.name, 1)
            self._tell_followers(node.name, self.pods_on(node.name), 1)
        else:
            self.nodes.replace(row, node)
        self.supply.node_changed(node.name)

    def remove_node(self, name: str) -> None:
        self._tell_followers(name, self.pods_on(name), -1)
        last = self.nodes.records[-1].name
        for leaving_its_row in {name, last}:
            self._count_pods_on(leaving_its_row, -1)
            self.supply.node_changed(leaving_its_row)
        self.nodes.remove(name)
        self._count_pods_on(last, 1)

    def put_pod(self, pod: Pod) -> None:
        old = self.pods.get(pod.uid)
        if old is None or old.node_name != pod.node_name or not old.schedules_like(pod):
            if old is not None:
                self.remove_pod(pod.uid)
            self._count(pod, 1)
            self._tell_followers(pod.node_name, [pod], 1)
        elif self.followers and old.annotations != pod.annotations:
            self._tell_followers(pod.node_name, [old], -1)
            self._tell_followers(pod.node_name, [pod], 1)
        self.pods[pod.uid] = pod
        self._pods_by_node.setdefault(pod.node_name, {})[pod.uid] = pod

    def remove_pod(self, uid: str) -> None:
        pod = self.pods.pop(uid)
        neighbours = self._pods_by_node[pod.node_name]
        del neighbours[uid]
        if not neighbours:
            del self._pods_by_node[pod.node_name]
        self._count(pod, -1)
        self._tell_followers(pod.node_name, [pod], -1)

    def put_object(self, kind: Kind[R], key: str, record: R | None) -> None:
        """Stores anything but a node or a pod, or removes it if it is None."""
        old, old_labels = self.catalog[kind].get(key), self.catalog.namespace_labels(key)
        self.catalog.put(kind, key, record)
        if kind is kinds.NAMESPACE:
            self.groups.namespace_relabelled(old_labels, self.catalog.namespace_labels(key))
        elif kind in kinds.STORAGE:
            self.attachments.object_changed(kind, key, (old, record))
            self.supply.object_changed(old, record)

    def _tell_followers(self, node_name: str, pods: Collection[Pod], sign: int) -> None:
        if self.followers and node_name in self.nodes.row_of:
            for follower in list(self.followers.values()):  # a hook may start another
                follower.count(pods, sign)

    def _count_pods_on(self, node_name: str, sign: int) -> None:
        self.attachments.invalidate(node_name)
        for pod in self.pods_on(node_name):
            self._count(pod, sign)

    def _count(self, pod: Pod, sign: int) -> None:
        row = self.nodes.row_of.get(pod.node_name)
        if row is None:
            return
        started = self.meter.now()
        spec = pod.spec
        self.requested.add(ONE_POD, row, sign)
        self.requested.add(spec.requests.effective, row, sign)
        self.scored_requests.add(spec.requests.scored_resident, row, sign)
        self.priorities.add(spec.priority, row, sign)
        self.groups.add(pod, row, sign)
        for term in spec.affinity.terms:
            self.carried.add(term, row, sign)
        for key in pod.holds:
            self.held.add(key, row, sign)
        if pod.mounts:
            self.attachments.invalidate(pod.node_name)
        self.meter.kept(self.meter.now() - started)
