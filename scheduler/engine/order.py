"""The order of the queue: by the keys of its queue sort plugins, and then by arrival."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.engine.heap import KeyedHeap, Rank
from scheduler.engine.observer import Observer
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile, Step
from scheduler.framework.running import PluginError, Timings, run_hook
from scheduler.model.pod import Pod

if TYPE_CHECKING:
    from scheduler.engine.queue import Entry

_NUMBER, _TEXT, _FAILED = range(3)


class Sorting(NamedTuple):
    """What the queue sorts are asked about a pod only once."""

    keys: tuple[Any, ...]
    """By queue sort; None for one whose keys change."""
    group: tuple[Hashable, ...]
    """Equal for the pods whose changing keys are equal."""


class Order:
    def __init__(self, profile: Profile, cluster: Cluster, observer: Observer) -> None:
        self._profile, self._cluster, self._observer = profile, cluster, observer
        self._steps = profile.queue_sorts
        self.by_priority_alone = all(step.builtin for step in self._steps)
        self.epoch = 0
        """Rises whenever the keys that change must be asked for again."""
        self._changing = [step for step in self._steps if step.hook.group_by]
        self._keys_of_group: dict[Hashable, dict[Step, Any]] = {}

    def outdate(self) -> None:
        if self._changing:
            self.epoch += 1
            self._keys_of_group.clear()

    def rank(self, entry: "Entry") -> Rank:
        if self.by_priority_alone:
            return self._steps[0].call(entry.pod, None), entry.arrival
        keys, group = self.sorting(entry)
        if group not in self._keys_of_group:
            self._keys_of_group[group] = self._ask(self._changing, entry.pod)
        current = self._keys_of_group[group]
        return (*(current.get(step, key) for step, key in zip(self._steps, keys)), entry.arrival)

    def sorting(self, entry: "Entry") -> Sorting:
        if entry.sorting is None:
            fixed = self._ask([s for s in self._steps if not s.hook.group_by], entry.pod)
            group = tuple(self._group(step, entry.pod) for step in self._changing)
            entry.sorting = Sorting(tuple(map(fixed.get, self._steps)), group)
        return entry.sorting

    def _ask(self, steps: Sequence[Step], pod: Pod) -> dict[Step, Any]:
        """A pod whose key fails goes last."""
        keys, timings, nodes = {}, Timings(), Nodes(self._cluster, pod)
        for step in steps:
            try:
                keys[step] = run_hook(step, pod, nodes, _comparable, timings)
            except PluginError as error:
                keys[step] = ((_FAILED, 0),)
                self._observer.hook_failed(pod, error)
        self._observer.ran(self._profile, timings)
        return keys

    def _group(self, step: Step, pod: Pod) -> Hashable:
        assert step.hook.group_by is not None
        try:
            hash(group := step.hook.group_by(pod))
        except (Exception, SystemExit) as error:
            self._observer.ran(self._profile, [(step, "Error", 0.0)])
            self._observer.hook_failed(pod, PluginError(step, error))
            return pod.uid
        return group


def _comparable(key: object) -> tuple[tuple[int, Any], ...]:
    """Tags each part with its type, so that the keys of any two pods can be compared."""
    parts: list[tuple[int, Any]] = []
    for part in key if isinstance(key, tuple | list) else (key,):
        if isinstance(part, str):
            parts.append((_TEXT, part))
        elif isinstance(part, Real | np.bool_) and part == part:
            parts.append((_NUMBER, part.item() if isinstance(part, np.generic) else part))
        else:
            raise TypeError(f"must return a number, text or a tuple of those, not {key!r:.80}")
    return tuple(parts)


class ByPriority(KeyedHeap[str]):
    """Queued pods, by a time and then by priority."""

    def add(self, entry: "Entry", until: float) -> None:
        self.push(entry.pod.uid, (until, -entry.pod.spec.priority, entry.arrival))


class ByPlugins:
    """Queued pods, by a time and then by users' keys, which are asked for only in `first`.

    Each group has a heap, and only the first pod of each is ranked by the keys that change.
    """

    def __init__(self, order: Order) -> None:
        self._order, self._epoch = order, order.epoch
        self._pods: dict[str, tuple[Entry, float]] = {}
        self._unsorted: dict[str, None] = {}
        self._group_of: dict[str, Hashable] = {}
        self._groups: dict[Hashable, KeyedHeap[str]] = {}
        self._heads: KeyedHeap[Hashable] = KeyedHeap()
        self._unranked: dict[Hashable, None] = {}

    def __len__(self) -> int:
        return len(self._pods)

    def add(self, entry: "Entry", until: float) -> None:
        self._pods[entry.pod.uid], self._unsorted[entry.pod.uid] = (entry, until), None

    def discard(self, uid: str) -> None:
        del self._pods[uid]
        self._unsorted.pop(uid, None)
        if uid in self._group_of:
            group = self._group_of.pop(uid)
            self._groups[group].discard(uid)
            self._unranked[group] = None

    def first(self) -> tuple[Rank, str] | None:
        for uid in self._unsorted:
            entry, until = self._pods[uid]
            keys, group = self._order.sorting(entry)
            self._groups.setdefault(group, KeyedHeap()).push(uid, (until, *keys, entry.arrival))
            self._group_of[uid], self._unranked[group] = group, None
        outdated = self._unranked if self._epoch == self._order.epoch else self._groups
        for each in list(outdated):
            self._rank(each)
        self._unsorted, self._unranked, self._epoch = {}, {}, self._order.epoch
        head = self._heads.first()
        first = head and self._groups[head[1]].first()
        return (head[0], first[1]) if head and first else None

    def _rank(self, group: Hashable) -> None:
        self._heads.discard(group)
        if first := self._groups[group].first():
            entry, until = self._pods[first[1]]
            self._heads.push(group, (until, *self._order.rank(entry)))
        else:
            del self._groups[group]
