"""Adds nominated pods to a view of the nodes, or removes victims, without changing the cluster."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.cluster.view import PodTableView
from scheduler.model.pod import Pod

Counted = Callable[[PodTableView], Rows]
"""Picks the slots of the pods to count. A slot that is listed twice counts twice."""


class WhatIf(Protocol):
    """Pods added to or removed from the candidates, as by kube-scheduler's AddPod and RemovePod.

    Each node is judged as if only its own pods had changed. That makes the nodes independent, so
    one pass of the filters answers for all of them.
    """

    table: PodTableView
    adds_pods: bool

    @property
    def listed(self) -> "ListedPods":
        """The same changes, pod by pod."""

    def change_in_requests(self, resource: str, size: int) -> Numbers:
        """The change in the requests on each of the `size` candidates."""

    def change_in_count(self, key: Hashable, counted: Counted, size: int) -> Numbers:
        """The change in the number of `counted` pods on each candidate, cached under `key`."""


class ListedPods:
    """A what-if that names each pod."""

    def __init__(
        self, table: PodTableView, slots: Rows, positions: Rows, signs: Numbers | int
    ) -> None:
        self.table, self.slots = table, slots
        self.positions = positions
        """Each pod's node, as an index into the candidates."""
        self.signs: Numbers = np.full(len(slots), signs, np.float64)
        """1 if the pod is added, -1 if removed, 0 if neither."""
        self.adds_pods = bool(np.any(signs > 0))
        self._sums: dict[Hashable, tuple[Numbers, Numbers]] = {}

    @property
    def listed(self) -> Self:
        return self

    @cached_property
    def pods(self) -> list[Pod]:
        return self.table.pods(self.slots)

    def set_signs(self, which: Rows, sign: int) -> None:
        """Sets the sign of these pods, at most one a node, and updates the cached sums in place."""
        steps, positions = sign - self.signs[which], self.positions[which]
        self.signs[which] = sign
        for amounts, sums in self._sums.values():
            sums[positions] += steps * amounts[which]

    def among(self, chosen: Mask) -> "ListedPods":
        """The same changes, for some of the candidates."""
        kept = chosen[self.positions].nonzero()[0]
        positions = (np.cumsum(chosen) - 1)[self.positions[kept]]
        return ListedPods(self.table, self.slots[kept], positions, self.signs[kept])

    def change_in_requests(self, resource: str, size: int) -> Numbers:
        if resource not in self._sums:
            self._start_sum(resource, self.table.requests(resource, self.slots), size)
        return self._sums[resource][1]

    def change_in_count(self, key: Hashable, counted: Counted, size: int) -> Numbers:
        if key not in self._sums:
            times = np.bincount(counted(self.table), minlength=len(self.table.records))
            self._start_sum(key, times[self.slots].astype(np.float64), size)
        return self._sums[key][1]

    def _start_sum(self, key: Hashable, amounts: Numbers, size: int) -> None:
        sums = np.bincount(self.positions, self.signs * amounts, size)
        self._sums[key] = amounts, sums.astype(np.float64, copy=False)
