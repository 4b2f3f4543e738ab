"""What the engine tells whoever measures it."""

from scheduler.cluster.meter import Meter
from scheduler.errors import InputError
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Profile
from scheduler.framework.running import PluginError, Timings
from scheduler.model.pod import Pod

RULE_CLASSES = (
    "none",
    "node_rules",
    "spread",
    "inter_pod_preferred",
    "inter_pod_required",
    "affected_by_others",
)


class Observer(Meter):
    def decided(self, decision: Decision) -> None:
        """A decision was made. Its views hold until this returns."""

    def queued(self, queue: str, event: str) -> None:
        """A pod entered a queue."""

    def ran(self, profile: Profile, timings: Timings) -> None:
        """Hooks of one extension point ran, outside a decision."""

    def hook_failed(self, pod: Pod, error: PluginError) -> None:
        """A user's hook raised, outside a decision."""

    def waited(self, seconds: float, *, allowed: bool) -> None:
        """A pod's wait for its permit ended."""

    def refused(self, profile: Profile, reason: str, seconds: float) -> None:
        """An attempt that had found a node ended before its binding cycle."""


class StrictObserver(Observer):
    """For simulations, where a user's plugin that fails must end the run and not be left out."""

    def __init__(self) -> None:
        self._failure = ""

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        self._failure = self._failure or f"plugin {plugin} failed: {cause}"

    def hook_failed(self, pod: Pod, error: PluginError) -> None:
        self.plugin_failed(error.step.hook.name, error.step.hook.measured_as, error.cause)

    def decided(self, decision: Decision) -> None:
        for plugin, cause in decision.scores.failures.items() if decision.scores else ():
            self.plugin_failed(plugin, "Score", cause)
        self.raise_failure()
        if decision.plugin_fault:
            raise InputError(decision.message)

    def raise_failure(self) -> None:
        if self._failure:
            raise InputError(self._failure)


def rule_class(decision: Decision) -> str:
    """The costliest kind of rule that took part in a decision."""
    spec = decision.pod.spec
    if spec.affinity.required_anti or spec.affinity.required:
        return "inter_pod_required"
    if spec.affinity.preferred:
        return "inter_pod_preferred"
    if spec.spread:
        return "spread"
    if decision.nodes.terms_acting():
        return "affected_by_others"
    if decision.scores and any(s.hook.name == "PodTopologySpread" for s in decision.scores.steps):
        return "spread"
    return "node_rules" if spec.required_nodes or spec.preferred_nodes else "none"
