"""Each node's requests by priority: what preemption could free there."""

import numpy as np

from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.vectors import Numbers, Rows, with_room
from scheduler.model.pod import Pod


class PriorityLevels:
    """A level is the pods of one priority on one node. There are no more levels than pods."""

    def __init__(self) -> None:
        self._level_of: dict[tuple[int, int], int] = {}
        self._free: list[int] = []
        self._rows: Rows = np.zeros(0, np.intp)
        self._priorities: Numbers = np.zeros(0)
        self._pods: Numbers = np.zeros(0)
        self._requests = ResourceColumns()

    def add(self, pod: Pod, row: int, sign: int) -> None:
        key = row, pod.spec.priority
        level = self._level_of.get(key)
        if level is None:
            level = self._level_of[key] = self._free.pop() if self._free else len(self._level_of)
            if level == len(self._rows):
                self._rows = with_room(self._rows, level + 1)
                self._priorities = with_room(self._priorities, level + 1)
                self._pods = with_room(self._pods, level + 1)
            self._rows[level], self._priorities[level] = key
        self._requests.add(pod.spec.requests.effective, level, sign)
        pods = self._pods[level] = self._pods.item(level) + sign
        if not pods:
            self._free.append(self._level_of.pop(key))
            self._rows[level] = 0  # the old row may cease to exist, and `bincount` reads it

    def requested_below(self, priority: int, resource: str, size: int) -> Numbers:
        """By row, the sum over the pods of lower priority. A pod counts as 1 of `pods`."""
        levels, lower = len(self._rows), self._priorities < priority
        if not np.count_nonzero(lower):
            return np.zeros(size)
        amounts = self._pods if resource == "pods" else self._requests.vector(resource, levels)
        sums = np.bincount(self._rows, amounts * lower, size)
        return sums.astype(np.float64, copy=False)
