"""One decision for one pod. It reads the cluster and changes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from random import Random

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Rows
from scheduler.framework import unsupported
from scheduler.framework.filtering import PluginError, Timings, filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node
from scheduler.framework.plugin import PodFaultError, PodRejectedError, Ties
from scheduler.framework.post_filtering import Failure, PostFilterResult
from scheduler.framework.profile import Profile, Step
from scheduler.framework.scoring import Scores, score_nodes
from scheduler.framework.verdict import Verdict, unavailable
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeChoice

UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"

_NAME = attrgetter("name")
_NO_NODES = "no nodes available to schedule pods"
_NO_REMEDY = PostFilterResult()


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
    volumes: tuple[VolumeChoice, ...] = ()
    annotations: dict[str, str] = field(default_factory=dict)
    """What plugins want written on the pod as it is bound."""
    reason: str = ""
    """`Unschedulable` or `SchedulerError`, if there is no node."""
    message: str = ""
    plugin_fault: bool = False
    """The `SchedulerError` is a plugin's, and not the pod's own."""
    post_filter: PostFilterResult = _NO_REMEDY
    blocked_by: frozenset[Step] = frozenset()
    timings: Timings = field(default_factory=list)
    seconds: float = 0.0

    @property
    def nominated_node(self) -> str:
        """Of a pod that stays pending. As upstream, only preemption's refusal to act keeps it."""
        if self.node is not None or self.reason == SCHEDULER_ERROR or self.verdict is None:
            return ""
        chosen = self.post_filter.nominated_node
        return self.pod.nominated_node if chosen is None else chosen


def decide(profile: Profile, cluster: Cluster, pod: Pod, random: Random) -> Decision:
    started = cluster.meter.now()
    decision = Decision(pod, profile, Nodes(cluster, pod))
    if refusal := unsupported.refusal(pod, profile.name) or (not cluster.nodes and _NO_NODES):
        decision.reason, decision.message = UNSCHEDULABLE, refusal
    else:
        try:
            _place(decision, random)
        except (PodFaultError, PodRejectedError) as fault:
            decision.node = None
            decision.reason, decision.message = SCHEDULER_ERROR, str(fault)
            decision.plugin_fault = isinstance(fault, PluginError)
    decision.seconds = cluster.meter.now() - started
    return decision


def _place(decision: Decision, random: Random) -> None:
    pod, profile, nodes = decision.pod, decision.profile, decision.nodes
    verdict = decision.verdict = filter_nodes(profile, nodes, decision.timings)
    rows = None if verdict.rejected is None else verdict.passed.nonzero()[0]
    if rows is not None and not len(rows):
        _seek_remedy(decision, Failure(profile, nodes, verdict, random))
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
        totals = decision.scores.totals
        best = (totals == totals[totals.argmax()]).nonzero()[0]
        position = _break_tie(best, feasible, profile.ties, random)
    decision.node = feasible.name_at(position)
    if pod.mounts:
        _choose_volumes(decision, nodes.narrowed(np.array([row_of[decision.node]])))
    if profile.annotators:
        annotate(decision, Node(feasible, position, {}))


def _break_tie(best: Rows, nodes: Nodes, ties: Ties, random: Random) -> int:
    if ties == "random":
        return best.item(random.randrange(len(best)))
    table = nodes.cluster.nodes
    ranks = table.derived(
        "rank by name", lambda: np.argsort(np.argsort(list(map(_NAME, table.records))))
    )
    return best.item(nodes.pick(ranks)[best].argmin())


def annotate(decision: Decision, chosen: Node) -> None:
    """Where two plugins set one annotation, the later wins."""
    now = chosen.cluster.meter.now
    for step in decision.profile.annotators:
        started = now()
        try:
            decision.annotations |= _checked_annotations(step.call(decision.pod, chosen))
        except (Exception, SystemExit) as error:
            decision.timings.append((step, "Error", now() - started))
            raise PluginError(step, error) from error
        decision.timings.append((step, "Success", now() - started))


def _checked_annotations(given: object) -> Mapping[str, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(t, str) for t in (*given, *given.values())):
        return given
    raise TypeError(f"annotate must return a dict of strings or None, not {given!r}")


def _choose_volumes(decision: Decision, chosen: Nodes) -> None:
    now = chosen.cluster.meter.now
    for step in decision.profile.reservers:
        started = now()
        decision.volumes += tuple(step.call(decision.pod, chosen))
        decision.timings.append((step, "Success", now() - started))


def _seek_remedy(decision: Decision, failure: Failure) -> None:
    verdict, now = failure.verdict, failure.nodes.cluster.meter.now
    messages: list[str] = []
    for step in failure.profile.post_filters:
        started = now()
        remedy: PostFilterResult = step.call(decision.pod, failure)
        status = "Success" if remedy.victims else UNSCHEDULABLE
        decision.timings.append((step, status, now() - started))
        if remedy.nominated_node is not None:
            decision.post_filter = remedy
        if remedy.final:
            messages = [remedy.message]
            break
        messages.append(remedy.message)
    sentence = unavailable(verdict.size, verdict.outright or verdict.counts())
    decision.reason = UNSCHEDULABLE
    decision.message = f"{sentence} {', '.join(messages)}".rstrip()
    decision.blocked_by = verdict.steps() | decision.post_filter.blocked_by
