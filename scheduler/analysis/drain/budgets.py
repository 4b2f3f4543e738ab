"""What the eviction API would say of a pod, given the disruption budgets that cover it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import Inquiry
from scheduler.loader.entries import Entry
from scheduler.model import kinds
from scheduler.model.groupings import Budget
from scheduler.model.pod import Pod
from scheduler.model.wire import Condition, Wire
from scheduler.sim.objects import ObjectSet


class _Spec(Wire, frozen=True):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Wire, frozen=True):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int | None = None


class _BudgetFields(Wire, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _PodStatus(Wire, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _PodFields(Wire, frozen=True):
    status: _PodStatus = _PodStatus()


class _Allowance(NamedTuple):
    disruptions: int
    healthy: int
    desired: int
    always_evicts_unhealthy: bool


class Budgets:
    """The PodDisruptionBudgets before any drain. Replacements are assumed to restore them."""

    def __init__(self, objects: ObjectSet, simulation: Inquiry) -> None:
        self._objects, self._simulation = objects, simulation
        budgets = simulation.cluster.objects[kinds.BUDGET].values()
        # Scheduling takes an empty selector for no pod, and eviction for every pod.
        self._of_namespace: dict[str, list[Budget]] = {}
        for budget in budgets:
            if not budget.pods.selector.requirements:
                self._of_namespace.setdefault(budget.key.partition("/")[0], []).append(budget)
        self._allowances = {
            f"{entry.namespace}/{entry.name}": self._allowance(entry)
            for entry in objects.entries(kinds.BUDGET.name)
        }

    def refusal(self, pod: Pod) -> str:
        """Why the pod cannot be evicted, or ""."""
        keys = self._covering(pod)
        if (
            not keys
            or pod.terminating
            or (len(keys) == 1 and self._allowances[keys[0]].disruptions)
        ):
            return ""
        status = self._status(pod)
        if status.phase == "Pending":
            return ""
        if len(keys) > 1:
            return f"eviction refuses a pod under more than one budget: {', '.join(keys)}"
        _, healthy, desired, always = self._allowances[keys[0]]
        if not _is_ready(status) and (always or healthy >= desired > 0):
            return ""
        counts = f": {healthy} healthy, {desired} required" if healthy or desired else ""
        return f"PodDisruptionBudget {keys[0]} allows no disruption{counts}"

    def delays(self, pods: Iterable[Pod]) -> list[str]:
        counts = Counter(key for pod in pods for key in self._covering(pod))
        return [
            f"PodDisruptionBudget {key} lets its {phrases.counted(count, 'pod')} go {allowed} at a "
            "time, so the drain waits for replacements to become ready."
            for key, count in sorted(counts.items())
            if 0 < (allowed := self._allowances[key].disruptions) < count
        ]

    def _covering(self, pod: Pod) -> list[str]:
        selecting = self._simulation.cluster.objects.budgets_of(pod)
        return sorted(each.key for each in (*selecting, *self._of_namespace.get(pod.namespace, ())))

    def _allowance(self, entry: Entry) -> _Allowance:
        with entry.blamed():
            fields = entry.view(_BudgetFields)
        spec, status = fields.spec, fields.status
        always = spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        # `kubectl create --dry-run` writes a status of zeros, which no controller has computed.
        if status.disruptions_allowed is not None and (entry.stored or status.expected_pods != 0):
            allowed = max(status.disruptions_allowed, 0)
            return _Allowance(allowed, status.current_healthy, status.desired_healthy, always)
        expected, healthy = (each[f"{entry.namespace}/{entry.name}"] for each in self._pod_counts)
        if spec.max_unavailable is not None:
            desired = max(
                expected - _scaled(spec.max_unavailable, expected, entry, "maxUnavailable"), 0
            )
        elif spec.min_available is not None:
            desired = _scaled(spec.min_available, expected, entry, "minAvailable")
        else:
            return _Allowance(0, healthy, 0, always)
        return _Allowance(max(healthy - desired, 0), healthy, desired, always)

    @cached_property
    def _pod_counts(self) -> tuple[Counter[str], Counter[str]]:
        """Counts each budget's expected and healthy pods, for budgets that have no status."""
        expected, healthy = Counter[str](), Counter[str]()
        bound = self._simulation.cluster.pods
        waiting = (pod for pod in self._simulation.unbound if pod.uid not in bound)
        for pod in chain(bound.values(), waiting):
            if not pod.terminating and (keys := self._covering(pod)):
                expected.update(keys)
                if pod.node_name and _is_ready(self._status(pod)):
                    healthy.update(keys)
        return expected, healthy

    def _status(self, pod: Pod) -> _PodStatus:
        entry = self._objects.entry("Pod", pod.namespace, pod.name)
        return entry.view(_PodFields).status if entry else _PodStatus()


def _is_ready(status: _PodStatus) -> bool:
    """A pod that is written with no status is taken to run."""
    return status.phase != "Pending" and all(
        each.status == "True" for each in status.conditions if each.type == "Ready"
    )


def _scaled(value: int | str, total: int, entry: Entry, field: str) -> int:
    if isinstance(value, int) and value >= 0:
        return value
    if not re.fullmatch(r"(100|[0-9]{1,2})%", str(value)):
        raise entry.error(f"spec.{field}: {value!r} must be a whole number or a percentage")
    return math.ceil(int(str(value)[:-1]) * total / 100)
