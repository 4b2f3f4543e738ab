"""How many pods on each node match a selector, for affinity terms and spread constraints.

A count is built from the pod table on first use, and then kept current. Every rollout brings new
selectors, so counts are dropped: when their last pod goes, when updating them has cost more than a
rebuild would, and, if there are too many, the least recently used first. Those that have been read
only once have a smaller limit of their own, because a pod's selector may never be seen again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator

from scheduler.cluster.meter import Meter
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.tally import Tally
from scheduler.model.pod import Pod
from scheduler.model.selectors import Labels, PodGroup

MAX_GROUPS = 8192
MAX_ENTRIES = 500_000
"""Bounds the sum, over the groups, of the nodes that each had when it was built."""
MAX_READ_ONCE = 512
_MAX_UNREAD = 1000
"""A count is dropped after this many pod changes without a read."""


class _Counted:
    __slots__ = ("entries", "group", "tally", "unread")

    def __init__(self, group: PodGroup, tally: Tally) -> None:
        self.group, self.tally, self.entries, self.unread = group, tally, len(tally), 0


class GroupCounts:
    def __init__(
        self, pods: PodTable, namespace_labels: Callable[[str], Labels], meter: Meter
    ) -> None:
        self._pods, self._namespace_labels, self._meter = pods, namespace_labels, meter
        self._counted: OrderedDict[PodGroup, _Counted] = OrderedDict()
        self._index: SelectorIndex[_Counted] = SelectorIndex()
        self._entries = 0
        self._pod_changes = 0
        self._read_once: OrderedDict[_Counted, int] = OrderedDict()
        """With `_pod_changes` at the time, because one decision may ask several times."""
        self._dropped_early: OrderedDict[int, None] = OrderedDict()
        """The hashes of groups that were dropped for having been read only once."""

    def __iter__(self) -> Iterator[PodGroup]:
        return iter(list(self._counted))

    def __len__(self) -> int:
        return len(self._counted)

    def includes(self, group: PodGroup, pod: Pod) -> bool:
        return (group.with_terminating or not pod.terminating) and group.matches(
            pod.labels, pod.namespace, self._namespace_labels(pod.namespace)
        )

    def tally(self, group: PodGroup) -> Tally:
        counted = self._counted.get(group)
        if counted is None:
            started = self._meter.now()
            counted = self._start_counting(group)
            self._meter.built(self._meter.now() - started)
        else:
            self._counted.move_to_end(group)
            if self._read_once.get(counted, self._pod_changes) != self._pod_changes:
                del self._read_once[counted]
            counted.unread = 0
        return counted.tally

    def add(self, pod: Pod, row: int, sign: int) -> None:
        self._pod_changes += 1
        for counted in self._index.candidates(pod.labels, pod.namespace):
            counted.unread += 1
            if counted.unread > _MAX_UNREAD:
                self._stop_counting(counted.group)
            elif self.includes(counted.group, pod):
                counted.tally.add(row, sign)
                if sign < 0 and not counted.tally:
                    self._stop_counting(counted.group)

    def namespace_relabelled(self, old: Labels, new: Labels) -> None:
        for group in self:
            by_label = (each.namespace_selector for each in group.selectors)
            if any(each and each.matches(old) != each.matches(new) for each in by_label):
                self._stop_counting(group)

    def _start_counting(self, group: PodGroup) -> _Counted:
        counted = _Counted(group, Tally.of(self._pods.rows[self._pods.members(group)]))
        self._entries += counted.entries
        while self._counted and (len(self._counted) >= MAX_GROUPS or self._entries > MAX_ENTRIES):
            self._stop_counting(next(iter(self._counted)))
        self._counted[group] = counted
        self._index.add(counted, group.selectors[0])
        if hash(group) not in self._dropped_early:
            self._read_once[counted] = self._pod_changes
            if len(self._read_once) > MAX_READ_ONCE:
                self._drop_early(next(iter(self._read_once)).group)
        return counted

    def _drop_early(self, group: PodGroup) -> None:
        self._stop_counting(group)
        self._dropped_early[hash(group)] = None
        if len(self._dropped_early) > MAX_GROUPS:
            self._dropped_early.popitem(last=False)

    def _stop_counting(self, group: PodGroup) -> None:
        counted = self._counted.pop(group)
        self._entries -= counted.entries
        self._index.remove(counted)
        self._read_once.pop(counted, None)
