"""The PodDisruptionBudgets of each pod, kept current so that preemption evaluates no selector."""

from collections.abc import Iterable

import numpy as np

from scheduler.cluster.columns import Categories
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.vectors import Mask, Rows
from scheduler.model import kinds
from scheduler.model.groupings import Budget
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodGroup


class BudgetColumn:
    def __init__(self, pods: PodTable, objects: ObjectStore) -> None:
        self._pods, self._objects = pods, objects
        self._budgets = objects[kinds.BUDGET]
        self.keys: Categories[tuple[str, ...]] = Categories()
        """By slot, the keys of the pod's budgets."""

    def put_pod(self, slot: int, pod: Pod | None) -> None:
        """Looks up the budgets of the pod in a slot, or clears the slot if `pod` is None."""
        if not self._budgets and self.keys.empty:
            return
        budgets = self._objects.budgets_of(pod) if pod and pod.labels else ()
        self.keys.pad(slot + 1)
        self.keys.replace(slot, tuple(sorted(each.key for each in budgets)) or None)

    def budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if old and new and old.pods == new.pods:
            return
        for budget in filter(None, (old, new)):
            for slot in self._pods.members(PodGroup((budget.pods,))).tolist():
                self.put_pod(slot, self._pods.records[slot])

    def selecting(self, slots: Rows) -> tuple[Rows, Rows, list[Budget]]:
        """Each pair of one of these pods and a budget that selects it.

        Returns the pairs' indexes into `slots`, their indexes into the budgets, and the budgets.
        """
        self.keys.pad(len(self._pods.records))
        codes = self.keys.codes[slots]
        found = np.bincount(codes).nonzero()[0]
        keys = [self.keys.values[code] or () for code in found.tolist()]
        index_of: dict[str, int] = {}
        listed = _as_rows(index_of.setdefault(k, len(index_of)) for each in keys for k in each)
        lengths = np.zeros(len(self.keys.values), np.intp)
        lengths[found] = _as_rows(map(len, keys))
        per_pod = lengths[codes]
        pods = np.repeat(np.arange(len(slots)), per_pod)
        # For each pod, the offset from its first pair to its first budget in `listed`.
        shifts = (np.cumsum(lengths) - lengths)[codes] - (np.cumsum(per_pod) - per_pod)
        budgets = listed[np.arange(len(pods)) + shifts[pods]]
        return pods, budgets, [self._budgets[key] for key in index_of]

    def exhausted(self, size: int) -> Mask:
        """By slot, pods that break a budget even if they are the only ones evicted."""
        spent = {
            key
            for key, budget in self._budgets.items()
            if budget.disruptions_allowed <= 0 and not budget.already_disrupted
        }
        self.keys.pad(size)
        by_code = [not spent.isdisjoint(keys or ()) for keys in self.keys.values]
        return np.array(by_code, bool).take(self.keys.codes[:size])


def _as_rows(numbers: Iterable[int]) -> Rows:
    return np.fromiter(numbers, np.intp)
