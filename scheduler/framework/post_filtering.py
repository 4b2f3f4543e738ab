"""Running a profile's post-filters, which look for pods to evict when no node fits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from scheduler.cluster.vectors import Rows, stable_order
from scheduler.cluster.view import PodTableView
from scheduler.framework.filtering import run_filters
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile, Step
from scheduler.framework.running import Timings, run_hook
from scheduler.framework.verdict import Verdict
from scheduler.framework.victims import reprieve
from scheduler.framework.what_if import ListedPods
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim

VICTIMS_TERMINATING = "preemption: not eligible due to a terminating pod on the nominated node."


@dataclass(frozen=True, slots=True)
class Failure:
    """The attempt in which no node passed the filters."""

    profile: Profile
    nodes: Nodes
    verdict: Verdict
    random: Random

    def victims_terminating(self) -> list[Pod]:
        """The preempted pods that have yet to leave the nominated node, if it may still do."""
        cluster, node = self.nodes.cluster, self.nodes.pod.nominated_node
        row = cluster.nodes.row_of.get(node)
        if row is None or not self.verdict.resolvable()[row]:
            return []
        return [pod for pod in cluster.pods_on(node) if pod.terminating and pod.preempted]


class ClaimRelease(NamedTuple):
    claim: ResourceClaim
    after: ResourceClaim | None
    """With fewer consumers or no allocation. None if it is to be deleted."""


@dataclass(frozen=True, slots=True)
class PostFilterResult:
    message: str = ""
    final: bool = False
    """No later post-filter runs, and earlier ones' messages are dropped."""
    nominated_node: str | None = None
    """None keeps the pod's nomination as it is, and "" withdraws it."""
    victims: tuple[Pod, ...] = ()
    blocked_by: frozenset[Step] = frozenset()
    """The hooks that might answer otherwise after a change, besides the filters in the verdict."""
    released: tuple[ClaimRelease, ...] = ()


def run_post_filters(failure: Failure, timings: Timings) -> PostFilterResult:
    """Their results as one."""
    now, results = failure.nodes.cluster.meter.now, list[PostFilterResult]()
    for step in failure.profile.post_filters:
        if step.builtin:
            started = now()
            result: PostFilterResult = step.call(failure.nodes.pod, failure)
            timings.append(
                (step, "Success" if result.victims else "Unschedulable", now() - started)
            )
        else:
            result = _ask_for_victims(step, failure, timings)
        results.append(result)
        if result.final:
            break
    told = results[-1:] if results and results[-1].final else results
    nominations = [each.nominated_node for each in results if each.nominated_node is not None]
    return PostFilterResult(
        message=", ".join(each.message for each in told if each.message),
        nominated_node=nominations[-1] if nominations else None,
        victims=results[-1].victims if results else (),
        blocked_by=frozenset().union(*(each.blocked_by for each in told)),
        released=tuple(release for each in results for release in each.released),
    )


def _ask_for_victims(step: Step, failure: Failure, timings: Timings) -> PostFilterResult:
    """A user's post-filter only offers pods. Nothing is evicted unless that makes room."""
    nodes, resolvable = failure.nodes, failure.verdict.resolvable()
    if not nodes.pod.spec.may_preempt or not np.count_nonzero(resolvable):
        return PostFilterResult()
    if failure.victims_terminating():
        return PostFilterResult(VICTIMS_TERMINATING, final=True)
    table = nodes.cluster.pod_table
    offered = run_hook(step, nodes.pod, nodes[resolvable], partial(_slots_of, table), timings)
    victims = fewest_needed(failure, offered[resolvable[table.rows[offered]]])
    if victims:
        return PostFilterResult(
            final=True, nominated_node=victims[0].node_name, victims=tuple(victims)
        )
    timings[-1] = step, "Unschedulable", timings[-1][2]
    message = f"{step.hook.name}: evicting the pods that it offers would not make room"
    return PostFilterResult(
        message if len(offered) else "", nominated_node="", blocked_by=frozenset([step])
    )


def _slots_of(table: PodTableView, offered: Iterable[Any] | None) -> Rows:
    slots: dict[int, None] = {}
    for pod in () if offered is None else offered:
        if not isinstance(pod, Pod) or pod.uid not in table.slot_of:
            raise TypeError(f"must return pods from nodes.pods, or None, not {pod!r:.80}")
        slots[table.slot_of[pod.uid]] = None
    return np.array(list(slots), np.intp)


def fewest_needed(failure: Failure, offered: Rows) -> list[Pod]:
    """The victims on the node where the least expendable one comes earliest in the offer."""
    if not len(offered):
        return []
    table = failure.nodes.cluster.pod_table
    rows, positions = np.unique(table.rows[offered], return_inverse=True)
    evictions = ListedPods(table, offered, positions, -1)

    def verdict() -> Verdict:
        return run_filters(failure.profile.filters, failure.nodes.narrowed(rows, (evictions,)), [])

    useful = verdict().passed[positions].nonzero()[0]
    dearest_first = useful[::-1]
    reprieve(evictions, dearest_first[stable_order(positions[dearest_first])], verdict)
    evicted = useful[evictions.signs[useful] < 0]
    if not len(evicted):
        return []
    last_on_node = dict(zip(positions[evicted].tolist(), evicted.tolist()))
    chosen = min(last_on_node, key=last_on_node.__getitem__)
    return table.pods(offered[evicted[positions[evicted] == chosen]])
