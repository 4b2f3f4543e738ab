"""The simulation as the questions use it: it starts now, and turns failures into warnings."""

import time
from dataclasses import replace
from typing import Any

from msgspec import structs

from scheduler.analysis.schedulers import Schedulers, schedulers_in
from scheduler.engine.observer import Observer
from scheduler.framework import unsupported
from scheduler.framework.config import Config
from scheduler.framework.cycle import UNSCHEDULABLE, Decision
from scheduler.framework.feeds import warnings_for_one_moment
from scheduler.framework.plugin import Function, Hook, Point
from scheduler.framework.profile import Profile, Step
from scheduler.framework.running import PluginError
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.plugins.dynamic_resources.extended import served_resources
from scheduler.plugins.pod_topology_spread import HARD
from scheduler.plugins.pod_topology_spread import NAME as SPREAD
from scheduler.sim.controllers.resource_claims import with_claims
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Records, Simulation

_OWN_SCHEDULER_DISAGREES = (
    "There is a node here for {}, for which the cluster's scheduler found none. Unless the input "
    "makes room, that scheduler is configured otherwise: `explain` shows its message."
)


class Inquiry(Simulation):
    def __init__(
        self,
        config: Config,
        records: Records = (),
        *,
        controllers: bool = True,
        objects: ObjectSet | None = None,
        schedulers: Schedulers | None = None,
    ) -> None:
        observer, now = _Failures(self), time.time()
        super().__init__(
            config, records, observer=observer, start=now, controllers=controllers, objects=objects
        )
        self._schedulers = schedulers or Schedulers(config, frozenset(config.profiles), {})
        for warning in (config.release.warning, *warnings_for_one_moment(config.series)):
            self.warn(warning)

    @classmethod
    def about(
        cls, objects: ObjectSet, config: Config, *others: Pod, controllers: bool = True
    ) -> "Inquiry":
        """Each pod gets its own scheduler's profile. `others` are pods that will be added."""
        schedulers = schedulers_in(objects, config.for_release(objects.release), others)
        inquiry = cls(
            schedulers.config,
            objects.records,
            controllers=controllers,
            objects=objects,
            schedulers=schedulers,
        )
        inquiry.ordered_sets.follow(objects)
        return inquiry

    def profile_of(self, pod: Pod) -> Profile:
        return self.engine.profile_for(pod)

    def decide(self, pod: Pod, profile: Profile | None = None) -> Decision:
        """Breaks ties as the next placement would, so no answer depends on an earlier one."""
        self.note_caveat(pod)
        ties = self.engine.random.getstate()
        decision = self.engine.decide(self.stamped(pod), profile)
        self.engine.random.setstate(ties)
        return decision

    def introduce(self, pod: Pod) -> Pod:
        """Readies a pod that is only asked about: it gets its claims, and its gang's other pods."""

        def claiming(each: Pod) -> Pod:
            return each if each.version else with_claims(self, each)

        self.need_namespace(pod.namespace)
        for other in self.unbound if pod.spec.gang else ():
            new = other.uid != pod.uid and not self.engine.knows(kinds.POD, other.uid)
            if new and other.spec.gang == pod.spec.gang:
                self.submit(claiming(other))
                self.withdraw(other.uid)
        return claiming(pod)

    def gate(self, pod: Pod) -> Decision | None:
        """Why the pod would not be tried at all, if so."""
        pod = self.stamped(pod)
        return self.engine.gate(pod, builtin=True) or self.engine.gate(pod, builtin=False)

    def starts_as_a_gang(self, pod: Pod) -> bool:
        """Whether the pod can be placed only together with other members of its gang."""
        gang, gangs = pod.spec.gang, self.cluster.gangs
        return bool(gang and gangs.group(gang) and gangs.lacking(gang))

    def note_caveat(self, pod: Pod) -> None:
        self.warn(unsupported.caveat(pod, self.profile_of(pod), self.cluster))
        self.warn(self._schedulers.caveats.get(pod.spec.scheduler_name, ""))

    def note_fit(self, pod: Pod) -> None:
        """For a pod that gets a node here, which its own scheduler may have said that it cannot."""
        rejected = pod.condition is not None and pod.condition.reason == UNSCHEDULABLE
        if rejected and pod.spec.scheduler_name not in self._schedulers.known:
            self.warn(_OWN_SCHEDULER_DISAGREES, pod.full_name)

    def is_local(self, pod: Pod) -> bool:
        """Whether the pod's own rules judge a node by nothing but that node and its pods."""
        profile = self.profile_of(pod)
        defaults = profile.arguments[SPREAD]["default_constraints"]
        return not (
            pod.mounts
            or pod.spec.gang
            or pod.resource_claims
            or served_resources(pod, self.cluster)
            or pod.spec.affinity.required
            or any(each.when_unsatisfiable == HARD for each in pod.spec.spread or defaults)
            or self.reaches_past_its_node(pod)
            or profile.has_users_rules
        )

    def reaches_past_its_node(self, pod: Pod) -> bool:
        """Whether its required anti-affinity can keep pods off other nodes than its own."""
        label = self.cluster.nodes.label
        return not all(
            label(each.topology_key).distinct for each in pod.spec.affinity.required_anti
        )


class _Failures(Observer):
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        self._inquiry.warn(f"Plugin {plugin} failed: {cause}")

    def hook_failed(self, pod: Pod, error: PluginError) -> None:
        self.plugin_failed(error.step.hook.name, "", error.cause)

    def decided(self, decision: Decision) -> None:
        for plugin, failure in decision.scores.failures.items() if decision.scores else ():
            self._inquiry.warn(f"Scorer {plugin} failed and was left out: {failure}")


def one_by_one(profile: Profile) -> Profile:
    """It judges a pod by itself, whatever its gang lacks, and evicts nothing."""
    alone = extra_step("gang", "Alone", lambda pod, trial: None)
    return replace(profile, gang_planners=(alone,), post_filters=())


def only_filters(profile: Profile) -> Profile:
    return replace(one_by_one(profile), scorers=(), annotators=(), device_orders=())


def extra_step(point: Point, name: str, function: Function, weight: int = 1) -> Step:
    """For a rule of a question's own, to be added to a profile."""
    return Step(Hook(name, point, function), function, weight, builtin=True)


def altered(pod: Pod, **spec: Any) -> Pod:
    return structs.replace(pod, spec=structs.replace(pod.spec, **spec))
