"""The engine's stages as an extender runs them: another scheduler chooses the pod and its node."""

from dataclasses import replace

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.filtering import run_filters
from scheduler.framework.hook_names import METHODS
from scheduler.framework.nodes import Nodes
from scheduler.framework.reasons import PodFaultError, PodRejectedError
from scheduler.framework.running import Timings
from scheduler.model.pod import Pod

_CALLED = ("preFilter", "filter", "score", "annotate")


def reserve(engine: Engine, pod: Pod, node: str, timings: Timings, now: float) -> Bind:
    """Assumes the pod on the node, if the stateful plugins' filters still let it in there."""
    profile, row = engine.profile_for(pod), engine.cluster.nodes.row_of[node]
    nodes = Nodes(engine.cluster, pod)
    stateful = {step.hook.name for step in profile.annotators}
    filters = [step for step in profile.filters if step.hook.name in stateful]
    for _, reason, rejected in run_filters(filters, nodes, timings).reasons():
        if rejected[row]:
            raise PodRejectedError(f'node "{node}" no longer fits: {reason}')
    decision = Decision(pod, profile, nodes, timings=timings)
    decision.choose(node)
    if decision.node is None:
        raise PodFaultError(decision.message)
    engine.set_aside(pod.uid)
    [bind] = engine.conclude(decision, now)
    assert isinstance(bind, Bind)
    return bind


def for_extender(config: Config) -> Config:
    """Leaves out the built-in rules, which the caller has applied and must not count twice."""
    for step in (step for each in config.profiles.values() for step in each.users_steps()):
        if step.hook.point not in _CALLED:
            hook = next(name for name, point in METHODS.items() if point == step.hook.point)
            raise InputError(
                f"plugin {step.hook.name}: kube-scheduler would never call an extender's {hook}; "
                "use `tessera run`"
            )
    profiles = {
        name: each.only(lambda step: not step.builtin or step.hook.point == "queueSort")
        for name, each in config.profiles.items()
    }
    return replace(config, profiles=profiles)
