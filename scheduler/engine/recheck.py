"""Whether a decision still holds, after changes that arrived while it was being made."""

from collections.abc import Iterable

import numpy as np

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind, Evict
from scheduler.framework import unsupported
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile
from scheduler.framework.reasons import PodFaultError
from scheduler.model.pod import Pod


def still_holds(engine: Engine, effect: Bind | Evict) -> bool:
    """Checks by the built-in filters only, since a slow user's hook would outdate the answer."""
    cluster = engine.cluster
    decided = effect.pod if isinstance(effect, Bind) else effect.preemptor
    entry = engine.queue.entries.get(decided.uid)
    if entry is None or entry.pod.terminating or cluster.node(effect.node) is None:
        return False
    pod, profile = entry.pod, engine.config.profiles[decided.spec.scheduler_name]
    if unsupported.refusal(pod, profile.name):
        return False
    everywhere = Nodes(cluster, pod)
    chosen = everywhere.narrowed(np.array([cluster.nodes.row_of[effect.node]]))
    if isinstance(effect, Bind):
        return _fits(profile, _without([pod], chosen))
    staying = {each.uid for each in cluster.pods_on(effect.node) if not each.terminating}
    if any(victim.uid not in staying for victim in effect.victims):
        return False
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
