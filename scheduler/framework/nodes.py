"""The read-only view of the candidate nodes that every plugin receives."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.columns import MISSING
from scheduler.cluster.vectors import Mask, Numbers, Rows, Vector, frozen
from scheduler.cluster.view import ClusterView, PodTableView, ResourceColumnsView, TallyView
from scheduler.framework.device_view import count_devices, devices_wanted_by
from scheduler.framework.what_if import Counted, ListedPods, WhatIf
from scheduler.model.node import has_taint
from scheduler.model.node_rules import NODE_NAME, NodeSelector
from scheduler.model.pod import POD_ORDER, Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selector_syntax import read_selector
from scheduler.model.selectors import PodGroup, PodSelector


class Resources:
    """`resources["cpu"]` is a vector over the candidates, of zeros for a resource that none has."""

    __slots__ = ("_columns", "_nodes", "_of_pods")

    def __init__(self, nodes: "Nodes", columns: ResourceColumnsView, *, of_pods: bool) -> None:
        self._nodes, self._columns, self._of_pods = nodes, columns, of_pods

    def __getitem__(self, resource: str) -> Numbers:
        nodes = self._nodes
        vector = self._columns.vector(resource, len(nodes.cluster.nodes.records))
        if nodes.rows is None and not nodes.what_ifs:
            return vector
        vector = nodes.pick(vector)
        if self._of_pods and nodes.what_ifs:
            vector = vector + sum(
                each.change_in_requests(resource, len(vector)) for each in nodes.what_ifs
            )
        return frozen(vector)

    def __contains__(self, resource: str) -> bool:
        return resource in self._columns.resources()

    def __iter__(self) -> Any:
        return iter(self._columns.resources())


class Nodes:
    """The candidate nodes for one pod, as vectors in one order.

    Public: `len(nodes)`, `names`, `allocatable`, `requested`, `pods`, `label`, `has_label`,
    `number`, `annotation`, `has_taint`, `matching`, `wanted_devices`, `free_devices`,
    `total_devices`, `now`, `simulated`, `random` and `nodes[mask]`. The rest serves the built-in
    plugins and may change.
    """

    __slots__ = ("_terms_acting", "cluster", "pod", "rows", "what_ifs")

    def __init__(
        self,
        cluster: ClusterView,
        pod: Pod,
        rows: Rows | None = None,
        what_ifs: tuple[WhatIf, ...] = (),
    ) -> None:
        self.cluster = cluster
        self.pod = pod
        self.rows = rows
        """The candidates' rows in the cluster, or None for every row."""
        self.what_ifs = what_ifs
        self._terms_acting: Sequence[tuple[AffinityTerm, TallyView]] | None = None

    def __len__(self) -> int:
        return len(self.cluster.nodes.records if self.rows is None else self.rows)

    def __getitem__(self, chosen: Mask) -> "Nodes":
        """The candidates where a mask is true."""
        if getattr(chosen, "dtype", None) != np.bool_ or chosen.shape != (len(self),):
            raise TypeError("nodes takes a mask; to go node by node, declare per_node=True")
        what_ifs = tuple(each.listed.among(chosen) for each in self.what_ifs)
        return self.narrowed(
            chosen.nonzero()[0] if self.rows is None else self.rows[chosen], what_ifs
        )

    @property
    def random(self) -> "np.random.Generator":
        """The scheduler's seeded generator, so that a run can be repeated."""
        return self.cluster.random

    @property
    def now(self) -> float:
        """Unix seconds, or simulated seconds in a simulation."""
        return self.cluster.clock()

    @property
    def simulated(self) -> bool:
        return self.cluster.simulated

    @property
    def names(self) -> NDArray[np.object_]:
        return self.label(NODE_NAME)

    @property
    def allocatable(self) -> Resources:
        """Millicores of `cpu`, bytes of `memory`, and whole units of `pods` and the rest."""
        return Resources(self, self.cluster.nodes.allocatable, of_pods=False)

    @property
    def requested(self) -> Resources:
        """The sum over each node's bound and reserved pods, in the units of `allocatable`."""
        return Resources(self, self.cluster.requested, of_pods=True)

    @property
    def pods(self) -> NDArray[np.object_]:
        """For each node, a tuple of its bound and reserved pods, by namespace and name."""
        pods = np.fromiter(map(self.cluster.sorted_pods_on, self.names.tolist()), object, len(self))
        changed: dict[int, dict[str, Pod]] = {}
        for listed in (each.listed for each in self.what_ifs):
            for pod, position, sign in zip(
                listed.pods, listed.positions.tolist(), listed.signs.tolist()
            ):
                if sign and position not in changed:
                    changed[position] = {each.uid: each for each in pods[position]}
                if sign > 0:
                    changed[position][pod.uid] = pod
                elif sign < 0:
                    changed[position].pop(pod.uid, None)
        for position, by_uid in changed.items():
            pods[position] = tuple(sorted(by_uid.values(), key=POD_ORDER))
        return frozen(pods)

    def label(self, key: str, default: str | None = "") -> NDArray[np.object_]:
        """Each node's value of a label, or `default` where it has none."""
        return self._by_label(key, ("label", key, default), lambda value: value, default, object)

    def has_label(self, key: str) -> Mask:
        return np.not_equal(self.codes(key), MISSING)

    def number(self, key: str, default: float = 0) -> Numbers:
        """Each node's value of a label as a number, or `default` where it is absent or not one."""

        def to_number(value: str) -> float:
            try:
                return float(value) if np.isfinite(float(value)) else default
            except ValueError:
                return default

        return self._by_label(key, ("number", key, default), to_number, default, np.float64)

    def annotation(self, key: str, default: str | None = "") -> NDArray[np.object_]:
        """Each node's value of an annotation, or `default` where it has none."""
        return frozen(self.pick(self.cluster.nodes.annotation(key, default)))

    def has_taint(self, key: str, effect: str | None = None) -> Mask:
        """Whether each node has a taint with this key and, if one is given, this effect."""

        def compute() -> Mask:
            column = self.cluster.nodes.taints
            by_code = [has_taint(taints or (), key, effect) for taints in column.values]
            return np.array(by_code, bool).take(column.codes)

        return frozen(self.pick(self.cluster.nodes.derived(("taint", key, effect), compute)))

    def matching(
        self,
        selector: str | Mapping[str, Any],
        per: str | None = None,
        *,
        namespaces: Iterable[str] | None = None,
    ) -> Numbers:
        """How many matching pods run on each node, or in its domain of the topology key `per`.

        `selector` is a dict of labels, a LabelSelector, or text as for `kubectl get -l`. Pods count
        in the incoming pod's namespace unless `namespaces` lists others. A node that lacks the
        topology key has 0.
        """
        if namespaces is None or isinstance(namespaces, str):
            namespaces = [namespaces or self.pod.namespace]
        group = PodGroup((PodSelector(read_selector(selector), frozenset(namespaces)),))
        return self.members(group, per or NODE_NAME)

    @property
    def wanted_devices(self) -> Mapping[str, int]:
        """By DeviceClass, how many devices the pod has yet to be given."""
        return devices_wanted_by(self.pod, self.cluster)

    def free_devices(self, device_class: str, selector: str = "") -> Numbers:
        """How many devices of a class each node could give. `selector` is a CEL expression."""
        counts = count_devices(self.cluster, device_class, selector)
        return frozen(self.pick(counts.free) if counts else np.zeros(len(self)))

    def total_devices(self, device_class: str, selector: str = "") -> Numbers:
        """As `free_devices`, with those that are taken or tainted."""
        counts = count_devices(self.cluster, device_class, selector)
        return frozen(self.pick(counts.total) if counts else np.zeros(len(self)))

    def pick(self, by_row: Vector) -> Vector:
        """The candidates' entries of a vector over every node."""
        return by_row if self.rows is None else by_row[self.rows]  # type: ignore[return-value]

    def name_at(self, position: int) -> str:
        row = position if self.rows is None else self.rows.item(position)
        return self.cluster.nodes.records[row].name

    def selected(self, selector: NodeSelector) -> Mask:
        return self.pick(self.cluster.nodes.selected(selector))

    def codes(self, key: str) -> Rows:
        """Each candidate's topology domain as an integer, or `MISSING` if it lacks the label."""
        return self.pick(self.cluster.nodes.label(key).codes)

    def members(self, group: PodGroup, key: str) -> Numbers:
        """How many of a group's pods are in each candidate's topology domain."""
        counts = self.weighted_per_domain([(self.cluster.groups.tally(group), 1)], key)
        if counts is None:
            counts = np.zeros(len(self))
        if self.what_ifs:
            counts += self.change_in(group) * self.has_label(key)
        return counts

    def weighted_per_domain(
        self, tallies: Iterable[tuple[TallyView, int]], key: str
    ) -> Numbers | None:
        """The tallies' weighted sum over each candidate's domain. None if no domain has a pod."""
        column = self.cluster.nodes.label(key)
        totals: Numbers | None = None
        for tally, weight in tallies:
            domains = tally.rows if column.distinct else column.codes[tally.rows]
            if len(domains) and (column.complete or np.count_nonzero(domains)):
                if totals is None:
                    totals = np.zeros(len(column.codes if column.distinct else column.values))
                np.add.at(totals, domains, tally.counts if weight == 1 else tally.counts * weight)
        if totals is None:
            return None
        if column.distinct:
            return totals if self.rows is None else totals[self.rows]
        totals[MISSING] = 0
        return totals[self.pick(column.codes)]

    def occupied(self, tallies: Sequence[TallyView], key: str) -> Mask:
        """Whether any tally has a pod in each candidate's domain. Faster than summing them."""
        column = self.cluster.nodes.label(key)
        rows = tallies[0].rows if len(tallies) == 1 else np.concatenate([t.rows for t in tallies])
        if column.distinct:
            by_row = np.zeros(len(column.codes), bool)
            by_row[rows] = True
            return self.pick(by_row)
        by_code = np.zeros(len(column.values), bool)
        by_code[column.codes[rows]] = True
        by_code[MISSING] = False
        return by_code.take(self.pick(column.codes))

    def has_member(self, group: PodGroup, key: str) -> Mask:
        if self.what_ifs:
            return self.members(group, key) > 0
        return self.occupied([self.cluster.groups.tally(group)], key)

    def holding(self, key: Hashable) -> Numbers:
        """How many pods on each candidate hold something, such as a host port."""
        rows = self.cluster.pod_table.rows_holding(key)
        counts = self.pick(np.bincount(rows, minlength=len(self.cluster.nodes))).astype(np.float64)
        return counts + self.change_in_held(key)

    def terms_acting(self) -> Sequence[tuple[AffinityTerm, TallyView]]:
        """The existing pods' affinity terms that match the incoming pod, and those pods' nodes."""
        if self._terms_acting is None:
            self._terms_acting = self.cluster.carried.acting_on(self.pod)
        return self._terms_acting

    def change(self, key: Hashable, counted: Counted) -> Numbers | float:
        """How the what-ifs change the number of certain pods on each candidate."""
        return sum((each.change_in_count(key, counted, len(self)) for each in self.what_ifs), 0.0)

    def change_in(self, group: PodGroup) -> Numbers | float:
        return self.change(group, lambda pods: pods.members(group))

    def change_in_held(self, key: Hashable) -> Numbers | float:
        return self.change(key, lambda pods: pods.holders.slots(key))

    def what_if(self, table: PodTableView, chosen: Mask, sign: int) -> ListedPods:
        """A what-if that adds (1) or removes (-1) the chosen pods that are on candidate nodes."""
        if self.rows is None:
            slots = chosen.nonzero()[0]
            return ListedPods(table, slots, table.rows[slots], sign)
        position_of = np.full(len(self.cluster.nodes), -1)
        position_of[self.rows] = np.arange(len(self.rows))
        slots = (chosen & (position_of >= 0).take(table.rows, mode="clip")).nonzero()[0]
        return ListedPods(table, slots, position_of[table.rows[slots]], sign)

    def narrowed(self, rows: Rows | None, what_ifs: tuple[WhatIf, ...] = ()) -> "Nodes":
        """A view of other rows for the same pod."""
        view = Nodes(self.cluster, self.pod, rows, what_ifs)
        view._terms_acting = self._terms_acting
        return view

    def _by_label(
        self, key: str, name: Hashable, convert: Callable[[str], Any], default: Any, dtype: type
    ) -> NDArray[Any]:
        def compute() -> NDArray[Any]:
            column = self.cluster.nodes.label(key)
            by_code = [default if value is None else convert(value) for value in column.values]
            return np.array(by_code, dtype).take(column.codes)

        return frozen(self.pick(self.cluster.nodes.derived(name, compute)))
