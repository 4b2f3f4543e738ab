"""Pods imagined onto or off nodes, for preemption and nominations. The cluster is not touched."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.model.pod import Pod

Amounts = Callable[[PodTable], Numbers | Mask]
"""How much of something each slot's pod has."""


class WhatIf:
    """Each candidate node is judged as if only its own pods had changed.

    That makes the nodes independent, so one pass of the filters answers for all of them.
    """

    def __init__(
        self, table: PodTable, slots: Rows, positions: Rows, signs: Numbers | float
    ) -> None:
        self.table, self.slots = table, slots
        self.positions = positions
        """Each pod's node, as an index into the candidates."""
        self._common_sign = None if isinstance(signs, np.ndarray) else float(signs)
        if isinstance(signs, np.ndarray):
            self.signs = signs
        self._sums: dict[Hashable, tuple[Numbers | Mask, Numbers]] = {}

    @cached_property
    def pods(self) -> list[Pod]:
        return self.table.pods(self.slots)

    @cached_property
    def signs(self) -> Numbers:
        """1 if the pod is added, -1 if removed, 0 if neither."""
        return np.full(len(self.slots), self._common_sign)

    def set_signs(self, which: Rows, sign: float) -> None:
        """For at most one pod on each node. It costs only as much as there are such pods."""
        steps, positions = sign - self.signs[which], self.positions[which]
        self.signs[which], self._common_sign = sign, None
        for amounts, sums in self._sums.values():
            sums[positions] += steps * amounts[which]

    def among(self, chosen: Mask) -> "WhatIf":
        """The same changes, for some of the candidates."""
        kept = chosen[self.positions].nonzero()[0]
        positions = (np.cumsum(chosen) - 1)[self.positions[kept]]
        return WhatIf(self.table, self.slots[kept], positions, self.signs[kept])

    def change(self, key: Hashable, amounts_in: Amounts, size: int) -> Numbers:
        """By candidate, how the sum of an amount over its pods changes. `key` names the amount."""
        if key not in self._sums:
            amounts = amounts_in(self.table)[self.slots]
            if self._common_sign is None:
                sums = np.bincount(self.positions, self.signs * amounts, size)
            else:
                sums = np.bincount(self.positions, amounts, size) * self._common_sign
            self._sums[key] = amounts, sums.astype(np.float64, copy=False)
        return self._sums[key][1]
