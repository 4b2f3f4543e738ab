"""Where a pod would go, or why it would stay pending."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from scheduler.analysis.inquiry import Inquiry
from scheduler.cluster.assume_cache import Assumed
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.framework.cycle import GATED, Decision
from scheduler.framework.loading import PluginSource
from scheduler.framework.one_node import ChosenNode
from scheduler.framework.profile import Profile
from scheduler.loader.configuration import load_config
from scheduler.loader.series import read_feeds
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.release import named_release
from scheduler.plugins.dynamic_resources.binder import assume_devices
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Explanation:
    """One scheduling decision, in full."""

    node: str | None
    """A feasible node with the highest total."""
    feasible: list[str]
    rejected: dict[str, list[str]]
    scores: dict[str, dict[str, int]] | None
    """By node and plugin, weighted. None with fewer than two feasible nodes."""
    totals: dict[str, int] | None
    reason: str | None
    """`Unschedulable`, `SchedulerError` or `SchedulingGated`, if there is no node."""
    message: str | None
    nominated_node: str | None
    victims: list[str]
    plugin_errors: dict[str, str]
    """The scorers that failed and were left out."""
    allocations: dict[str, list[dict[str, str]]] | None = None
    """By resource claim, its devices on `node`: `request`, `driver`, `pool` and `device`."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def explain(
    objects: Iterable[Mapping[str, Any]],
    pod: Mapping[str, Any],
    config: Mapping[str, Any] | None = None,
    *,
    plugins: Iterable[PluginSource] = (),
    feeds: Mapping[str, Any] | None = None,
    kubernetes_version: str | None = None,
) -> Explanation:
    """The decision that the live scheduler would make for `pod` in a cluster of `objects`.

    `config` is a KubeSchedulerConfiguration. `plugins` are files, or functions marked `@scorer` or
    `@node_filter`. `feeds` has each feed's file or data, and others are fetched once.
    `kubernetes_version`, such as "1.36", chooses that release's scores. Raises
    `InputError`, naming the object and field, if one of them is wrong.
    """
    loaded = load_config(config, plugins).for_release(named_release(kubernetes_version))
    loaded = loaded.with_series(read_feeds(feeds))
    given = ObjectSet(objects)
    subject = given.read_pod(pod)
    profile = _profile_for(subject, loaded)
    # A listing of the cluster holds the pod too, and it must not stand in its own way.
    others = (
        (kind, record)
        for kind, record in given.records
        if kind is not kinds.POD or record.full_name != subject.full_name
    )
    simulation = Inquiry(loaded, others, controllers=False)
    for warning in simulation.warnings if loaded.feeds else ():
        logger.warning("%s", warning)
    subject = simulation.introduce(subject)
    return explanation_of(simulation.gate(subject) or simulation.decide(subject, profile))


def explanation_of(decision: Decision) -> Explanation:
    names = decision.nodes.names
    feasible = [] if decision.feasible is None else decision.feasible.names.tolist()
    rejected: dict[str, list[str]] = {}
    if decision.verdict is not None:
        for reason in decision.verdict.reasons():
            for name in names[reason.nodes]:
                rejected.setdefault(name, []).append(reason.text)
    elif not feasible and decision.reason != GATED:
        rejected = {name: [decision.message] for name in names}
    scores = totals = None
    if decision.scores is not None:
        weighted = {
            step.hook.name: np.broadcast_to(score * step.weight, len(feasible)).astype(int).tolist()
            for step, score in decision.scores.by_step()
        }
        order = sorted(range(len(feasible)), key=feasible.__getitem__)
        scores = {feasible[i]: {name: each[i] for name, each in weighted.items()} for i in order}
        totals = {name: sum(by_plugin.values()) for name, by_plugin in scores.items()}
    return Explanation(
        node=decision.node,
        feasible=sorted(feasible),
        rejected=dict(sorted(rejected.items())),
        scores=scores,
        totals=totals,
        reason=decision.reason or None,
        message=str(decision.message) or None,
        nominated_node=decision.nominated_node or None,
        victims=sorted(victim.full_name for victim in decision.post_filter.victims),
        plugin_errors=dict(decision.scores.failures) if decision.scores else {},
        allocations=None if decision.node is None else _allocations_of(decision),
    )


def _allocations_of(decision: Decision) -> dict[str, list[dict[str, str]]]:
    assumed: Iterable[Assumed] | None = decision.assumed
    if assumed is None:
        steps = (s for s in decision.profile.reservers if s.hook is assume_devices)
        assumed = (each for s in steps for each in s.call(decision.pod, ChosenNode(decision)))
    return {
        claim.key: [
            {"request": d.request, "driver": d.driver, "pool": d.pool, "device": d.device}
            for d in claim.allocation.devices
        ]
        for kind, claim in assumed
        if kind is kinds.RESOURCE_CLAIM
    }


def _profile_for(pod: Pod, config: Config) -> Profile:
    """A lone profile answers for any pod."""
    if len(config.profiles) == 1:
        return next(iter(config.profiles.values()))
    if pod.spec.scheduler_name not in config.profiles:
        raise InputError(
            f"Pod {pod.full_name}: spec.schedulerName: {pod.spec.scheduler_name} is none of the "
            f"configuration's profiles ({', '.join(config.profiles)})"
        )
    return config.profiles[pod.spec.scheduler_name]
