"""One decision for one pod. It reads the cluster and changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import attrgetter
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from scheduler.cluster.assume_cache import Assumed
from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Rows
from scheduler.framework import unsupported
from scheduler.framework.device_view import ids_of
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.plugin import Ties
from scheduler.framework.post_filtering import Failure, PostFilterResult, run_post_filters
from scheduler.framework.profile import Profile, Step
from scheduler.framework.reasons import PodFaultError, PodRejectedError, Wait
from scheduler.framework.running import PluginError, Timings, as_reason, refusal_by, run_hook
from scheduler.framework.scoring import Scores, score_nodes
from scheduler.framework.verdict import Verdict, unavailable
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import DeviceId

if TYPE_CHECKING:
    from scheduler.framework.trial import GangPlan

UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"
GATED = "SchedulingGated"

_NAME = attrgetter("name")
_NO_NODES = "no nodes available to schedule pods"
_NO_POST_FILTER = PostFilterResult()


@dataclass(slots=True)
class Decision:
    """`nodes`, `feasible`, `verdict` and `scores` hold only until the cluster next changes."""

    pod: Pod
    profile: Profile
    nodes: Nodes
    verdict: Verdict | None = None
    feasible: Nodes | None = None
    scores: Scores | None = None
    node: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)
    """What plugins want written on the pod as it is bound."""
    reason: str = ""
    """`Unschedulable`, `SchedulerError` or `SchedulingGated`, if there is no node."""
    message: str = ""
    plugin_fault: bool = False
    """The `SchedulerError` is a plugin's, and not the pod's own."""
    post_filter: PostFilterResult = _NO_POST_FILTER
    blocked_by: frozenset[Step] = frozenset()
    retry_in: float | None = None
    """The seconds after which a plugin has asked for another attempt."""
    timings: Timings = field(default_factory=list)
    seconds: float = 0.0
    device_order: tuple[DeviceId, ...] = ()
    """The node's devices that plugins want tried first."""
    assumed: tuple[Assumed, ...] | None = None
    """What the built-in reserve hooks gave, if they ran in a gang's trial."""
    gang: "GangPlan | None" = None
    """What was decided for the pod's whole gang, if that has yet to start."""

    @property
    def nominated_node(self) -> str:
        """Of a pod that stays pending. As upstream, only preemption's refusal to act keeps it."""
        if self.node is not None or self.reason == SCHEDULER_ERROR or self.verdict is None:
            return ""
        chosen = self.post_filter.nominated_node
        return self.pod.nominated_node if chosen is None else chosen

    def choose(self, node: str) -> None:
        """Takes this node instead, for a caller that has a say. It must be one that fits."""
        self.node = node
        try:
            _prepare_binding(self, Node(self.nodes, self.nodes.cluster.nodes.row_of[node], {}))
        except PluginError as fault:
            self.fail(fault)

    def fail(self, fault: Exception) -> None:
        self.node = None
        self.reason, self.message = SCHEDULER_ERROR, str(fault)
        self.plugin_fault = isinstance(fault, PluginError)


def gate(
    profile: Profile, steps: Iterable[Step], nodes: Nodes, timings: Timings
) -> Decision | None:
    """Runs pre-enqueue hooks. None if they all let the pod through."""
    for step in steps:
        try:
            reason = run_hook(step, nodes.pod, nodes, as_reason, timings)
        except PluginError as fault:
            decision = Decision(nodes.pod, profile, nodes, timings=timings)
            decision.fail(fault)
            return decision
        if reason:
            return Decision(
                nodes.pod,
                profile,
                nodes,
                reason=GATED,
                message=reason if step.builtin else refusal_by(step, reason),
                blocked_by=frozenset([step]),
                retry_in=_shortest_wait([reason], nodes),
                timings=timings,
            )
    return None


def decide(profile: Profile, cluster: Cluster, pod: Pod, random: Random) -> Decision:
    started = cluster.meter.now()
    decision = Decision(pod, profile, Nodes(cluster, pod))
    if refusal := unsupported.refusal(pod, profile, cluster) or (not cluster.nodes and _NO_NODES):
        decision.reason, decision.message = UNSCHEDULABLE, refusal
    else:
        try:
            _place(decision, random)
        except (PodFaultError, PodRejectedError) as fault:
            decision.fail(fault)
    decision.seconds = cluster.meter.now() - started
    return decision


def _place(decision: Decision, random: Random) -> None:
    pod, profile, nodes = decision.pod, decision.profile, decision.nodes
    verdict = decision.verdict = filter_nodes(profile, nodes, decision.timings)
    rows = None if verdict.rejected is None else verdict.passed.nonzero()[0]
    if rows is not None and not len(rows):
        _run_post_filters(decision, Failure(profile, nodes, verdict, random))
        return
    # Room was made on the nominated node, so the pod goes there if it can.
    row_of = nodes.cluster.nodes.row_of
    nominated = row_of.get(pod.nominated_node)
    if nominated is not None and verdict.passed[nominated]:
        rows = np.array([nominated])
    feasible = decision.feasible = nodes if rows is None else nodes.narrowed(rows)
    position = 0
    if len(feasible) > 1:
        decision.scores = score_nodes(profile, feasible, decision.timings)
        scores = decision.scores.varying
        best = (scores == scores.item(scores.argmax())).nonzero()[0]
        position = _break_tie(best, feasible, profile.ties, random)
    decision.node = feasible.name_at(position)
    if profile.annotators or profile.device_orders:
        _prepare_binding(decision, Node(feasible, position, {}))


def _break_tie(best: Rows, nodes: Nodes, ties: Ties, random: Random) -> int:
    if ties == "random":
        return best.item(random.randrange(len(best)))
    table, seed = nodes.cluster.nodes, nodes.cluster.seed if ties == "first-by-seed" else None
    ranks = table.derived(("tie ranks", seed), lambda: _ranks(map(_NAME, table.records), seed))
    return best.item(nodes.pick(ranks)[best].argmin())


def _ranks(names: Iterable[str], seed: int | None) -> Rows:
    """By name, or for a seed other than 0 by a hash, so that a new node moves no other."""
    keys = [blake2b(f"{seed} {name}".encode()).hexdigest() if seed else name for name in names]
    return np.argsort(np.argsort(keys))


def _prepare_binding(decision: Decision, chosen: Node) -> None:
    """Where two plugins set one annotation, the later wins. Of device orders, the earlier does."""
    decision.annotations, decision.device_order = {}, ()
    for step in decision.profile.device_orders:
        if not decision.pod.spec.plain and chosen.wanted_devices:
            decision.device_order += run_hook(step, decision.pod, chosen, ids_of, decision.timings)
    for step in decision.profile.annotators:
        decision.annotations |= run_hook(
            step, decision.pod, chosen, _checked_annotations, decision.timings
        )


def _checked_annotations(given: object) -> Mapping[str, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(t, str) for t in (*given, *given.values())):
        return given
    raise TypeError(f"annotate must return a dict of strings or None, not {given!r}")


def _run_post_filters(decision: Decision, failure: Failure) -> None:
    verdict = failure.verdict
    result = decision.post_filter = run_post_filters(failure, decision.timings)
    sentence = unavailable(verdict.size, verdict.outright or verdict.counts())
    decision.reason = UNSCHEDULABLE
    decision.message = f"{sentence} {result.message}".rstrip()
    decision.blocked_by = verdict.steps() | result.blocked_by
    reasons = (verdict.outright, *(each.text for each in verdict.rejections()))
    decision.retry_in = _shortest_wait(reasons, failure.nodes)


def _shortest_wait(reasons: Iterable[str], nodes: Nodes) -> float | None:
    waits = (each.seconds_from(nodes.now) for each in reasons if isinstance(each, Wait))
    return min(waits, default=None)
