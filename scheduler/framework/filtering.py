"""Running a profile's filters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile, Step
from scheduler.framework.reasons import PodFaultError, PodRejectedError, Unresolvable
from scheduler.framework.running import PluginError, Timings, run_hook
from scheduler.framework.verdict import Verdict


def filter_nodes(profile: Profile, nodes: Nodes, timings: Timings) -> Verdict:
    """The whole filtering phase."""
    if nodes.pod.spec.plain:
        profile = profile.for_plain_pods
    verdict = _pre_filter(profile, nodes, timings)
    if not verdict.outright:
        run_filters(profile.filters, nodes, timings, so_far=verdict)
    if fault := verdict.fault():
        raise PodFaultError(f'running "{fault.step.hook.name}" filter plugin: {fault.text}')
    return verdict


def run_filters(
    steps: Iterable[Step],
    nodes: Nodes,
    timings: Timings,
    *,
    with_nominees: bool = True,
    so_far: Verdict | None = None,
) -> Verdict:
    """A node must pass with the pods nominated to it, and without: they may never arrive."""
    verdict = so_far or Verdict(len(nodes))
    now, pod = nodes.cluster.meter.now, nodes.pod
    nominees = with_nominees and nodes.cluster.nominated
    for view in (*_with_nominated_pods(nodes), nodes) if nominees else (nodes,):
        started = now()
        for step in steps:
            try:
                pairs = step.call(pod, view) if step.builtin else _checked_pairs(step, view)
                rejections = []
                for pair in pairs:
                    if np.count_nonzero(pair[1]):
                        rejections.append(pair)
            except (Exception, SystemExit) as error:
                timings.append((step, "Error", now() - started))
                raise PluginError(step, error) from error
            if rejections:
                verdict.add(step, rejections)
            finished = now()
            timings.append((step, "Unschedulable" if rejections else "Success", finished - started))
            started = finished
    return verdict


def _checked_pairs(step: Step, nodes: Nodes) -> list[tuple[str, Mask]]:
    pairs = step.call(nodes.pod, nodes)
    return [] if pairs is None else [_checked(pair, len(nodes)) for pair in pairs]


def _checked(pair: Any, size: int) -> tuple[str, Mask]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
        raise TypeError("a filter must yield (reason, rejected) pairs")
    mask = np.array(pair[1])
    if mask.dtype != bool or mask.shape not in ((), (size,)):
        raise ValueError(
            f"rejected must be {size} booleans, not {mask.dtype} of shape {mask.shape}"
        )
    return pair[0], np.broadcast_to(mask, size)


def _pre_filter(profile: Profile, nodes: Nodes, timings: Timings) -> Verdict:
    """A pre-filter returns the names of the only nodes worth trying, or None for all."""
    verdict = Verdict(len(nodes))
    now, row_of = nodes.cluster.meter.now, nodes.cluster.nodes.row_of
    started = now()
    for step in profile.pre_filters:
        try:
            names = step.call(nodes.pod, nodes) if step.builtin else _ask(step, nodes, timings)
        except PodRejectedError as rejection:
            timings.append((step, "UnschedulableAndUnresolvable", now() - started))
            verdict = Verdict(len(nodes))
            verdict.outright = rejection.args[0]
            verdict.add(step, [(Unresolvable(rejection), np.ones(len(nodes), bool))])
            break
        if names is not None:
            # kube-scheduler tries the nominated node first, whether or not it is named.
            tried = (*names, nodes.pod.nominated_node)
            others = np.ones(len(row_of), bool)
            others[[row_of[name] for name in tried if name in row_of]] = False
            reason = Unresolvable(f"node(s) didn't satisfy plugin(s) [{step.hook.name}]")
            verdict.add(step, [(reason, nodes.pick(others))])
        finished = now()
        timings.append((step, "Success", finished - started))
        started = finished
    return verdict


def _ask(step: Step, nodes: Nodes, timings: Timings) -> list[str] | None:
    """A user's pre-filter sees every node, even when only some are being filtered."""
    answer = run_hook(step, nodes.pod, Nodes(nodes.cluster, nodes.pod), _reason_or_names, timings)
    timings.pop()  # the caller times it
    if isinstance(answer, str) and answer in nodes.cluster.nodes.row_of:
        raise PluginError(step, TypeError(f"text is a reason; to name a node, return [{answer!r}]"))
    if isinstance(answer, str):
        raise PodRejectedError(answer)
    return answer


def _reason_or_names(answer: Any) -> str | list[str] | None:
    if answer is None or (isinstance(answer, str) and answer):
        return answer
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        names = list(answer)
        if all(isinstance(name, str) for name in names):
            return names
    raise TypeError(f"must return None, a reason, or names of nodes, not {answer!r:.80}")


def _with_nominated_pods(nodes: Nodes) -> tuple[Nodes, ...]:
    pod, nominees = nodes.pod, nodes.cluster.nominees
    ahead = nominees.at_least(pod.priority)
    if pod.uid in nominees.slot_of:
        ahead[nominees.slot_of[pod.uid]] = False
    arriving = nodes.what_if(nominees, ahead, 1)
    if not len(arriving.slots):
        return ()
    return (nodes.narrowed(nodes.rows, (*nodes.what_ifs, arriving)),)
