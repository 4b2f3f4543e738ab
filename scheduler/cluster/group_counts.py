"""How many pods of a group run on each node: what incoming pods' rules ask.

Pods that no selector can tell apart form a cohort, and a cohort lists the tallies that count it.
Adding a replica therefore matches no selector, and a new selector is tried once for each cohort
that has a label it requires. Every rollout mints new selectors, so a count goes with its last pod,
or when there are too many and it is the least recently used.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import chain, islice

from scheduler.cluster.meter import Meter
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.tally import Tally
from scheduler.model.pod import Pod
from scheduler.model.selectors import Labels, PodGroup, PodSelector

MAX_GROUPS = 2048
MAX_ENTRIES = 500_000
"""Bounds the sum, over the groups, of the nodes and cohorts that each had when it was built."""


class _Cohort:
    __slots__ = ("groups", "labels", "namespace", "tally", "terminating")

    def __init__(self, pod: Pod) -> None:
        self.namespace, self.labels, self.terminating = pod.namespace, pod.labels, pod.terminating
        self.tally = Tally()
        self.groups: dict[_Counted, None] = {}

    def index_keys(self) -> Iterator[Hashable]:
        yield self.namespace
        yield from self.labels.items()


class _Counted:
    __slots__ = ("cohorts", "entries", "group", "tally")

    def __init__(self, group: PodGroup, cohorts: list[_Cohort], tally: Tally) -> None:
        self.group, self.cohorts, self.tally = group, set(cohorts), tally
        self.entries = len(cohorts) + len(tally)


class GroupCounts:
    def __init__(self, namespace_labels: Callable[[str], Labels], meter: Meter) -> None:
        self._namespace_labels = namespace_labels
        self._meter = meter
        self._cohorts: dict[Hashable, _Cohort] = {}
        self._cohort_index: dict[Hashable, set[_Cohort]] = {}
        self._counted: OrderedDict[PodGroup, _Counted] = OrderedDict()
        self._group_index: SelectorIndex[_Counted] = SelectorIndex()
        self._entries = 0

    def __iter__(self) -> Iterator[PodGroup]:
        return iter(list(self._counted))

    def __len__(self) -> int:
        return len(self._counted)

    def includes(self, group: PodGroup, pod: Pod | _Cohort) -> bool:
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
        return counted.tally

    def add(self, pod: Pod, row: int, sign: int) -> None:
        key = (pod.namespace, pod.terminating, *pod.labels.items())
        cohort = self._cohorts.get(key)
        if cohort is None:
            cohort = self._cohorts[key] = self._open_cohort(pod)
        cohort.tally.add(row, sign)
        for counted in cohort.groups:
            if counted.tally is not cohort.tally:
                counted.tally.add(row, sign)
        if sign < 0 and not cohort.tally:
            self._close_cohort(self._cohorts.pop(key))

    def namespace_relabelled(self, old: Labels, new: Labels) -> None:
        for group in self:
            by_label = (each.namespace_selector for each in group.selectors)
            if any(each and each.matches(old) != each.matches(new) for each in by_label):
                self._stop_counting(group)

    def _open_cohort(self, pod: Pod) -> _Cohort:
        cohort = _Cohort(pod)
        for key in cohort.index_keys():
            self._cohort_index.setdefault(key, set()).add(cohort)
        for counted in self._group_index.candidates(pod.labels, pod.namespace):
            if self.includes(counted.group, cohort):
                if any(counted.tally is each.tally for each in islice(counted.cohorts, 1)):
                    counted.tally = Tally.sum([counted.tally])
                cohort.groups[counted] = None
                counted.cohorts.add(cohort)
        return cohort

    def _close_cohort(self, cohort: _Cohort) -> None:
        for key in cohort.index_keys():
            self._cohort_index[key].remove(cohort)
            if not self._cohort_index[key]:
                del self._cohort_index[key]
        for counted in cohort.groups:
            counted.cohorts.remove(cohort)
            if not counted.cohorts:
                self._stop_counting(counted.group)

    def _start_counting(self, group: PodGroup) -> _Counted:
        cohorts = [c for c in self._candidates(group.selectors[0]) if self.includes(group, c)]
        # A group is usually one cohort, whose tally it shares until a second one joins.
        tally = cohorts[0].tally if len(cohorts) == 1 else Tally.sum([c.tally for c in cohorts])
        counted = _Counted(group, cohorts, tally)
        self._entries += counted.entries
        while self._counted and (len(self._counted) >= MAX_GROUPS or self._entries > MAX_ENTRIES):
            self._stop_counting(next(iter(self._counted)))
        self._counted[group] = counted
        self._group_index.add(counted, group.selectors[0])
        for cohort in cohorts:
            cohort.groups[counted] = None
        return counted

    def _stop_counting(self, group: PodGroup) -> None:
        counted = self._counted.pop(group)
        self._entries -= counted.entries
        self._group_index.remove(counted)
        for cohort in counted.cohorts:
            del cohort.groups[counted]

    def _candidates(self, pods: PodSelector) -> Iterator[_Cohort]:
        """The fewest cohorts among which all the matching ones must be."""
        index = self._cohort_index
        choices: list[list[Collection[_Cohort]]] = [[self._cohorts.values()]]
        if pods.namespace_selector is None:
            choices.append([index.get(namespace, ()) for namespace in pods.namespaces])
        for each in pods.selector.requirements:
            if each.operator == "In":
                choices.append([index.get((each.key, value), ()) for value in each.values])
        return chain.from_iterable(min(choices, key=lambda sets: sum(map(len, sets))))
