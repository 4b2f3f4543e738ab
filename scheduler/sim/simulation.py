"""A cluster on the engine, where changes can be tried and taken back.

One engine serves a whole command. A trial records what it replaces and puts that back, so trying
something costs as much as the change, whatever the size of the cluster.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from msgspec import structs

from scheduler.engine.core import Engine
from scheduler.engine.observer import Observer
from scheduler.framework import unsupported
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.plugin import Function, Hook, Point
from scheduler.framework.profile import Profile, Step
from scheduler.model import kinds
from scheduler.model.groupings import Namespace
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.plugins.pod_topology_spread import HARD
from scheduler.plugins.pod_topology_spread import NAME as SPREAD

GATED = "Scheduling is blocked due to non-empty scheduling gates"
_MIRROR = "kubernetes.io/config.mirror"

Records = Iterable[tuple[Kind[Any], Any]]


@dataclass
class Trial:
    replaced: list[tuple[Kind[Any], str, Any]] = field(default_factory=list)
    keep: bool = False


class Simulation:
    def __init__(self, config: Config, records: Records = ()) -> None:
        self.config = config
        self._random = Random()
        self._engine = Engine(config, 0, _Failures(self), ties=self._random)
        self.cluster = self._engine.cluster
        self.cluster.clock = time.time
        self.unbound: list[Pod] = []
        """The pods that were added without a node, whether or not they have one by now."""
        self.warnings: dict[str, None] = {}
        """What the answer assumes, in the order in which it came up."""
        self._nominees: dict[str, Pod] = {}
        self._trials: list[Trial] = []
        self.warn(config.release.warning)
        self.add(records)

    def add(self, records: Records) -> None:
        for kind, record in records:
            if kind is not kinds.POD:
                self.put(kind, record.key, record)
                continue
            self.need_namespace(record.namespace)
            if record.node_name or record.nominated_node:
                self.put(kind, record.key, record)
            if not (record.node_name or record.finished or record.terminating):
                self.unbound.append(record)

    def need_namespace(self, name: str) -> None:
        if name not in self.cluster.objects[kinds.NAMESPACE]:
            self.put(kinds.NAMESPACE, name, Namespace.implied(name))

    def put(self, kind: Kind[Any], key: str, record: Any) -> None:
        """Takes an object's new record, or None if it is gone."""
        if self._trials:
            self._trials[-1].replaced.append((kind, key, self._current(kind, key)))
        self._apply(kind, key, record)

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Undoes the changes made inside, unless `keep` is set."""
        self._trials.append(trial := Trial())
        try:
            yield trial
        finally:
            self._trials.pop()
            if not trial.keep:
                for change in reversed(trial.replaced):
                    self._apply(*change)
            elif self._trials:
                self._trials[-1].replaced += trial.replaced

    def profile_of(self, pod: Pod) -> Profile:
        """The first profile stands in for a scheduler that the configuration does not name."""
        profiles = self.config.profiles
        return profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values()))

    def decide(self, pod: Pod, profile: Profile | None = None) -> Decision:
        # Ties are broken alike each time, so no answer depends on what was asked before it.
        self._random.seed(0)
        profile = profile or self.profile_of(pod)
        self.warn(unsupported.caveat(pod, profile.name))
        return self._engine.decide(profile, pod)

    def is_gated(self, pod: Pod) -> bool:
        return pod.spec.gated and self.profile_of(pod).honours_gates

    def has_custom_filters(self, pod: Pod) -> bool:
        """A user's filter may read anything of a pod or of the cluster."""
        return not all(step.builtin for step in self.profile_of(pod).filters)

    def is_local(self, pod: Pod) -> bool:
        """Whether the pod's own rules judge a node by nothing but that node and its pods."""
        affinity = pod.spec.affinity
        defaults = self.profile_of(pod).arguments[SPREAD]["default_constraints"]
        return not (
            pod.mounts
            or affinity.required
            or any(each.when_unsatisfiable == HARD for each in pod.spec.spread or defaults)
            or self.reaches_past_its_node(pod)
            or self.has_custom_filters(pod)
        )

    def reaches_past_its_node(self, pod: Pod) -> bool:
        """Whether its required anti-affinity can keep pods off other nodes than its own."""
        label = self.cluster.nodes.label
        return not all(
            label(term.topology_key).distinct for term in pod.spec.affinity.required_anti
        )

    def warn(self, text: str) -> None:
        if text:
            self.warnings[text] = None

    def _current(self, kind: Kind[Any], key: str) -> Any:
        if kind is kinds.POD:
            return self.cluster.pods.get(key) or self._nominees.get(key)
        return self.cluster.node(key) if kind is kinds.NODE else self.cluster.objects[kind].get(key)

    def _apply(self, kind: Kind[Any], key: str, record: Any) -> None:
        if kind is kinds.POD:
            if record is None or record.node_name:
                self._nominees.pop(key, None)
            else:
                self._nominees[key] = record
        self._engine.apply(kind, key, record, 0)


class _Failures(Observer):
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        self._simulation.warn(f"Plugin {plugin} failed: {cause}")


def stays_with_its_node(pod: Pod) -> bool:
    """A DaemonSet's pod or a mirror pod: it is never moved, and ends when its node does."""
    owner = pod.spec.controller
    return _MIRROR in pod.annotations or (owner is not None and owner.kind in ("DaemonSet", "Node"))


def only_filters(profile: Profile) -> Profile:
    return replace(profile, scorers=(), post_filters=(), annotators=())


def extra_step(point: Point, name: str, function: Function, weight: int = 1) -> Step:
    """For a rule of a question's own, to be added to a profile."""
    return Step(Hook(name, point, function), function, weight, builtin=True)


def altered(pod: Pod, **spec: Any) -> Pod:
    return structs.replace(pod, spec=structs.replace(pod.spec, **spec))
