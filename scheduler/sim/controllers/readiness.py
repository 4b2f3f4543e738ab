"""Whether a given pod is Ready, which its record does not say."""

from scheduler.model.pod import Pod
from scheduler.model.wire import Condition, Wire
from scheduler.sim.objects import ObjectSet


class PodStatus(Wire, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()

    @property
    def is_ready(self) -> bool:
        """A pod that is written with no status is taken to run."""
        return self.phase in ("", "Running") and all(
            each.status == "True" for each in self.conditions if each.type == "Ready"
        )


class _Pod(Wire, frozen=True):
    status: PodStatus = PodStatus()


def status_of(objects: ObjectSet, pod: Pod) -> PodStatus:
    """Empty for a pod that the simulation has created or placed."""
    entry = objects.given("Pod", pod.namespace, pod.name)
    if entry is None or objects.record(entry).node_name != pod.node_name:
        return PodStatus()
    return entry.view(_Pod).status
