"""Pods as columns, so that a question about all of them is a few vector operations."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import count

import numpy as np

from scheduler.cluster.columns import Categories
from scheduler.cluster.postings import K, Postings
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.vectors import Mask, Numbers, Rows, with_room
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import Labels, PodGroup, PodSelector, Requirement

_NO_AMOUNTS: Numbers = np.zeros(0)
_NO_LABEL: Postings[str] = Postings()


class PodTable:
    """Each pod keeps its slot until it is removed. A column's entry for a free slot is stale."""

    def __init__(self, namespace_labels: Callable[[str], Labels]) -> None:
        self._namespace_labels = namespace_labels
        self.slot_of: dict[str, int] = {}
        """By UID."""
        self.records: list[Pod | None] = []
        self.rows: Rows = np.zeros(0, np.intp)
        """The row of each pod's node."""
        self.priorities: Numbers = np.zeros(0)
        self.start_times: Numbers = np.zeros(0)
        """NaN for a pod that has not started."""
        self.arrivals: Numbers = np.zeros(0)
        """The order in which the pods were added."""
        self.holders: Postings[Hashable] = Postings()
        """The pods that use each host port and volume."""
        self.anti_affinity: Postings[AffinityTerm] = Postings()
        """The pods that have each required anti-affinity term."""
        self._term_index: SelectorIndex[AffinityTerm] = SelectorIndex()
        self._in_use: Mask = np.zeros(0, bool)
        self._terminating: Mask = np.zeros(0, bool)
        self._namespaces: Categories[str] = Categories()
        self._requests: dict[str, Numbers] = {}
        self._requesters: Counter[str] = Counter()
        self._by_label_key: Postings[str] = Postings()
        self._by_label: dict[str, Postings[str]] = {}
        self._free: list[int] = []
        self._arrivals = count()

    def __len__(self) -> int:
        return len(self.slot_of)

    def add(self, pod: Pod, row: int) -> int:
        slot = self.slot_of[pod.uid] = self._free.pop() if self._free else self._new_slot()
        self.update(pod)
        self._in_use[slot], self._terminating[slot] = True, pod.terminating
        self.rows[slot], self.priorities[slot] = row, pod.spec.priority
        self.arrivals[slot] = next(self._arrivals)
        self._namespaces.replace(slot, pod.namespace)
        for resource, amount in pod.requests.items():
            column = self._requests.get(resource, _NO_AMOUNTS)
            if slot >= len(column):
                column = self._requests[resource] = with_room(column, slot + 1)
            column[slot] = amount
            self._requesters[resource] += 1
        for key, value in pod.labels.items():
            if key not in self._by_label:
                self._by_label[key] = Postings()
            self._by_label[key].add(value, slot)
            self._by_label_key.add(key, slot)
        for held in _each_once(pod.holds):
            self.holders.add(held, slot)
        for term in _each_once(pod.spec.affinity.required_anti):
            if term not in self.anti_affinity:
                self._term_index.add(term, term.incoming_pods)
            self.anti_affinity.add(term, slot)
        return slot

    def update(self, pod: Pod) -> None:
        """Replaces a pod's record. The new one must be `schedules_like` the old."""
        slot = self.slot_of[pod.uid]
        self.records[slot] = pod
        self.start_times[slot] = np.nan if pod.start_time is None else pod.start_time

    def remove(self, pod: Pod) -> int:
        slot = self.slot_of.pop(pod.uid)
        self.records[slot], self._in_use[slot] = None, False
        self._namespaces.replace(slot, None)
        for resource in pod.requests:
            self._requests[resource][slot] = 0
            self._requesters[resource] -= 1
            if not self._requesters[resource]:
                del self._requests[resource], self._requesters[resource]
        for key, value in pod.labels.items():
            self._by_label_key.remove(key, slot)
            self._by_label[key].remove(value, slot)
            if not self._by_label[key]:
                del self._by_label[key]
        for held in _each_once(pod.holds):
            self.holders.remove(held, slot)
        for term in _each_once(pod.spec.affinity.required_anti):
            self.anti_affinity.remove(term, slot)
            if term not in self.anti_affinity:
                self._term_index.remove(term)
        self._free.append(slot)
        return slot

    def pods(self, slots: Rows) -> list[Pod]:
        return [pod for slot in slots.tolist() if (pod := self.records[slot])]

    def requests(self, resource: str, slots: Rows) -> Numbers:
        """These pods' requests for a resource. Every pod counts as 1 of the resource `pods`."""
        if resource == "pods" or resource not in self._requests:
            return np.full(len(slots), float(resource == "pods"))
        self._requests[resource] = with_room(self._requests[resource], len(self.records))
        return self._requests[resource][slots]

    def below(self, priority: int) -> Mask:
        return (self.priorities < priority) & self._in_use

    def at_least(self, priority: int) -> Mask:
        return (self.priorities >= priority) & self._in_use

    def mask(self, slots: list[int]) -> Mask:
        listed = np.zeros(len(self.rows), bool)
        listed[slots] = True
        return listed

    def repeated(self, times: Numbers) -> Rows:
        """Each pod's slot, repeated `times[slot]` times."""
        slots = self._in_use.nonzero()[0]
        return np.repeat(slots, times[slots].astype(np.intp))

    def rows_holding(self, key: Hashable) -> Rows:
        """The node of each pod that holds something, such as a host port or a claim."""
        return self.rows[self.holders.slots(key)]

    def anti_affinity_against(self, pod: Pod) -> list[AffinityTerm]:
        """The required anti-affinity terms of this table's pods that match an incoming pod."""
        namespace_labels = self._namespace_labels(pod.namespace)
        return [
            term
            for term in self._term_index.candidates(pod.labels, pod.namespace)
            if term.incoming_pods.matches(pod.labels, pod.namespace, namespace_labels)
        ]

    def members(self, group: PodGroup) -> Rows:
        """The slots of the pods that `group` matches."""
        matching = self._in_use.copy()
        if not group.with_terminating:
            matching &= ~self._terminating
        for pods in group.selectors:
            for requirement in pods.selector.requirements:
                matching &= self._satisfying(requirement)
        slots = matching.nonzero()[0]
        for pods in group.selectors:
            slots = self._in_scope(slots, pods)
        return slots

    def _satisfying(self, requirement: Requirement) -> Mask:
        key, operator, size = requirement.key, requirement.operator, len(self._in_use)
        if operator in ("Exists", "DoesNotExist"):
            having = self._by_label_key.having_any((key,), size)
        else:
            having = self._by_label.get(key, _NO_LABEL).having_any(requirement.values, size)
        return ~having if operator in ("NotIn", "DoesNotExist") else having

    def _in_scope(self, slots: Rows, pods: PodSelector) -> Rows:
        column, labels_of = self._namespaces, self._namespace_labels
        codes = column.codes[slots]
        found = np.bincount(codes).nonzero()[0].tolist()
        outside = [
            code
            for code in found
            if (name := column.values[code]) is None or not pods.covers(name, labels_of(name))
        ]
        if not outside:
            return slots
        inside = np.ones(len(column.values), bool)
        inside[outside] = False
        return slots[inside[codes]]

    def _new_slot(self) -> int:
        slot = len(self.records)
        self.records.append(None)
        if slot == len(self.rows):
            self.rows, self.priorities, self.start_times, self.arrivals = (  # type: ignore[assignment]
                with_room(each, slot + 1)
                for each in (self.rows, self.priorities, self.start_times, self.arrivals)
            )
            self._in_use = with_room(self._in_use, slot + 1)
            self._terminating = with_room(self._terminating, slot + 1)
            self._namespaces.pad(len(self.rows))
        return slot


def _each_once(keys: tuple[K, ...]) -> Iterable[K]:
    return set(keys) if len(keys) > 1 else keys
