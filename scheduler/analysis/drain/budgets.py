"""What the eviction API would say of a pod, given the disruption budgets that cover it."""

from collections import Counter
from collections.abc import Iterable

from scheduler.analysis.inquiry import Inquiry
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.wording import counted
from scheduler.sim.controllers.disruption import UNKNOWN_SCALE, Coverage, current_statuses, spec_of
from scheduler.sim.controllers.readiness import status_of
from scheduler.sim.objects import ObjectSet


class Budgets:
    """The PodDisruptionBudgets before any drain. Replacements are assumed to restore them."""

    def __init__(self, objects: ObjectSet, simulation: Inquiry) -> None:
        self._objects, self._simulation = objects, simulation
        self.covering = Coverage(simulation.cluster.objects).of
        self._statuses = current_statuses(simulation, objects)
        self._evicting_unhealthy = {
            f"{entry.namespace}/{entry.name}"
            for entry in objects.entries(kinds.BUDGET.name)
            if spec_of(entry).unhealthy_pod_eviction_policy == "AlwaysAllow"
        }

    def refusal(self, pod: Pod) -> str:
        """Why the pod cannot be evicted, or ""."""
        keys = self.covering(pod)
        if not keys or pod.terminating:
            return ""
        budget = self._statuses[keys[0]]
        for owner in budget.guessed:
            self._simulation.warn(UNKNOWN_SCALE, owner)
        if len(keys) == 1 and budget.disruptions:
            return ""
        status = status_of(self._objects, pod)
        if status.phase == "Pending":
            return ""
        if len(keys) > 1:
            return f"eviction refuses a pod under more than one budget: {', '.join(keys)}"
        healthy, desired = budget.healthy, budget.desired
        if not status.is_ready and (keys[0] in self._evicting_unhealthy or healthy >= desired > 0):
            return ""
        counts = f"{healthy} healthy, {desired} required" if healthy or desired else budget.fault
        return f"PodDisruptionBudget {keys[0]} allows no disruption{counts and ': '}{counts}"

    def delays(self, pods: Iterable[Pod]) -> list[str]:
        counts = Counter(key for pod in pods for key in self.covering(pod))
        return [
            f"PodDisruptionBudget {key} lets its {counted(count, 'pod')} go {allowed} at a "
            "time, so the drain waits for replacements to become ready."
            for key, count in sorted(counts.items())
            if 0 < (allowed := self._statuses[key].disruptions) < count
        ]
