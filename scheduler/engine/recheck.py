"""Whether a decision still holds, after changes that arrived while it was being made."""

from collections.abc import Iterable

import numpy as np

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind, Effect, Evict
from scheduler.framework import unsupported
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile
from scheduler.framework.reasons import PodFaultError
from scheduler.model.pod import Pod


def outdated(engine: Engine, effects: Iterable[Effect]) -> set[str]:
    """The pods whose binding or preemption no longer holds. A gang's members fall together."""
    pods = [
        (e.pod if isinstance(e, Bind) else e.preemptor, e)
        for e in effects
        if isinstance(e, Bind | Evict)
    ]
    failing = [pod for pod, effect in pods if not still_holds(engine, effect)]
    gangs = {pod.spec.gang for pod in failing if pod.spec.gang}
    return {pod.uid for pod in failing} | {pod.uid for pod, _ in pods if pod.spec.gang in gangs}


def still_holds(engine: Engine, effect: Bind | Evict) -> bool:
    """Checks by the built-in filters only, since a slow user's hook would outdate the answer."""
    cluster = engine.cluster
    decided = effect.pod if isinstance(effect, Bind) else effect.preemptor
    entry = engine.queue.entries.get(decided.uid)
    if entry is None or entry.pod.terminating or cluster.node(effect.node) is None:
        return False
    pod, profile = entry.pod, engine.config.profiles[decided.spec.scheduler_name]
    if pod.spec.gang != decided.spec.gang or unsupported.refusal(pod, profile, cluster):
        return False
    everywhere = Nodes(cluster, pod)
    chosen = everywhere.narrowed(np.array([cluster.nodes.row_of[effect.node]]))
    if isinstance(effect, Bind):
        return _fits(profile, _without([pod], chosen))
    staying = {each.uid for each in cluster.pods_on(effect.node) if not each.terminating}
    if any(victim.uid not in staying for victim in effect.victims):
        return False
    if pod.spec.gang and cluster.gangs.lacking(pod.spec.gang):
        return True  # one member's fit says nothing of the gang's
    # Room may have appeared. That cannot be told if a user's filter stood in the way.
    if all(step.builtin for step in entry.blocked_by) and _fits(profile, everywhere):
        return False
    return _fits(profile, _without(effect.victims, chosen))


def _without(pods: Iterable[Pod], nodes: Nodes) -> Nodes:
    table = nodes.cluster.pod_table
    leaving = table.mask([table.slot_of[pod.uid] for pod in pods])
    return nodes.narrowed(nodes.rows, (nodes.what_if(table, leaving, -1),))


def _fits(profile: Profile, nodes: Nodes) -> bool:
    """Whether any of these nodes passes the built-in filters."""
    builtin = profile.only(lambda step: step.builtin, "preFilter", "filter")
    try:
        return bool(filter_nodes(builtin, nodes, []).passed.any())
    except PodFaultError:
        return False
