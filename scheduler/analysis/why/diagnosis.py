"""Explains one pod: why it is Pending, where it would go, or whether its node still suits it."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec import structs

from scheduler.analysis.explain import Explanation, explanation_of
from scheduler.analysis.inquiry import Inquiry, only_filters
from scheduler.analysis.preferences import preferences_of
from scheduler.analysis.why.causes import Cause, causes_of
from scheduler.analysis.why.ranking import Ranked, ranking_of
from scheduler.analysis.why.relaxations import Relaxation, relaxations_of
from scheduler.analysis.why.rules import Rule, rules_of
from scheduler.analysis.why.subject import find_subject
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.nodes import Nodes
from scheduler.model import kinds, wire
from scheduler.model.node_rules import CORDON
from scheduler.model.pod import Pod
from scheduler.plugins import node_unschedulable
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import NOT_CREATED

_ONLY_AT_SCHEDULING = (
    "Rules are checked only when a pod is scheduled. Labels, taints and other pods may have "
    "changed since, or nodeName may have bypassed scheduling."
)


@dataclass(frozen=True)
class BoundPodCheck:
    """Whether a bound pod would pass the filters on its node if it were scheduled now."""

    node: str
    meets_rules: bool
    missed_preferences: list[str]
    notes: list[str]


@dataclass(frozen=True)
class GangStart:
    """The gang that the pod can only start with."""

    name: str
    placements: dict[str, str]
    """By member, its node, once any victims have gone. Empty if the gang cannot start."""


@dataclass(frozen=True)
class OwnCondition:
    """What a Pending pod's own scheduler last wrote in its `PodScheduled` condition."""

    scheduler: str
    reason: str
    message: str


@dataclass(frozen=True)
class Diagnosis:
    explanation: Explanation
    pod: str
    profile: str
    causes: list[Cause] = field(default_factory=list)
    relaxations: list[Relaxation] = field(default_factory=list)
    ranking: list[Ranked] = field(default_factory=list)
    bound: BoundPodCheck | None = None
    warnings: list[str] = field(default_factory=list)
    gang: GangStart | None = None
    condition: OwnCondition | None = None

    @property
    def is_created(self) -> bool:
        return self.explanation.reason != NOT_CREATED

    @property
    def is_fine(self) -> bool:
        return self.bound.meets_rules if self.bound else self.explanation.node is not None

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        explanation: dict[str, Any] = data.pop("explanation")
        return explanation | data


def diagnose(
    objects: ObjectSet, config: Config, name: str, namespace: str | None, top: int = 5
) -> Diagnosis:
    """With no namespace, a name that only one pod has is found in any."""
    simulation, pod, manifest = find_subject(objects, config, name, namespace)
    rules = list(rules_of(pod, manifest))
    if refusal := simulation.refused.get(pod.uid):
        explanation = Explanation(None, [], {}, None, None, NOT_CREATED, refusal, None, [], {})
        diagnosis = Diagnosis(explanation, pod.full_name, simulation.profile_of(pod).name)
    elif pod.node_name:
        diagnosis = _of_bound_pod(simulation, pod, rules)
    else:
        diagnosis = _of_unbound_pod(simulation, pod, manifest, rules, top)
    if said := pod.condition:
        own = OwnCondition(pod.spec.scheduler_name, said.reason, said.message)
        diagnosis = replace(diagnosis, condition=own)
    return replace(diagnosis, warnings=list(simulation.warnings))


def _of_unbound_pod(
    simulation: Inquiry, pod: Pod, manifest: wire.Pod, rules: list[Rule], top: int
) -> Diagnosis:
    if pod.terminating or pod.finished:
        simulation.warn(f"{pod.full_name} has ended or is being deleted. It will not be scheduled.")
    decision = simulation.decide(pod)
    explanation = explanation_of(simulation.gate(pod) or decision)
    later = decision.profile.users_steps("reserve", "permit", "preBind")
    if explanation.node and (names := sorted({step.hook.name for step in later})):
        simulation.warn(
            f"The node is not reserved, so {', '.join(names)} may yet refuse it. `simulate` asks."
        )
    if explanation.node:
        simulation.note_fit(pod)
    if explanation.node and pod.version and not pod.terminating:
        scheduler = pod.spec.scheduler_name
        simulation.warn(f"It fits but is not bound. Is its scheduler, {scheduler}, running?")
    causes = causes_of(decision, rules)
    ranking = ranking_of(decision, top) if explanation.node else []
    # Last, because its trials change the cluster and so invalidate `decision`.
    relaxations = []
    if not (explanation.node or simulation.starts_as_a_gang(pod)):
        relaxations = relaxations_of(simulation, pod, manifest, rules)
    return Diagnosis(
        explanation,
        pod.full_name,
        decision.profile.name,
        causes,
        relaxations,
        ranking,
        gang=_gang_of(decision),
    )


def _gang_of(decision: Decision) -> GangStart | None:
    if decision.gang is None or decision.pod.spec.gang is None:
        return None
    nodes = {each.pod.full_name: each.node or "" for each in decision.gang.placements}
    return GangStart(decision.pod.spec.gang.key, nodes)


def _of_bound_pod(simulation: Inquiry, pod: Pod, rules: list[Rule]) -> Diagnosis:
    cluster, name, profile = simulation.cluster, pod.node_name, simulation.profile_of(pod)
    explanation = explanation_of(simulation.decide(pod))
    if cluster.node(name) is None:
        check = BoundPodCheck(name, False, [], [f"There is no node {name} among the objects."])
        return Diagnosis(explanation, pod.full_name, profile.name, bound=check)
    # Nominated pods must not count against a pod that is already on the node.
    for uid in list(cluster.nominated):
        simulation.put(kinds.POD, uid, None)
    arriving = structs.replace(pod, node_name="", nominated_node="")
    here = [
        replace(cause, nodes={name: cause.nodes[name]})
        for cause in causes_of(simulation.decide(arriving, only_filters(profile)), rules)
        if name in cause.nodes
    ]
    broken = [cause for cause in here if not _is_cordon(cause)]
    nodes, row = Nodes(cluster, arriving), cluster.nodes.row_of[name]
    missed = [each.text for each in preferences_of(pod, soft_taints=True) if each.unmet(nodes)[row]]
    notes = [_ONLY_AT_SCHEDULING]
    if len(broken) < len(here):
        notes.append(f"{name} is cordoned, which keeps only new pods away.")
    if pod.finished:
        notes.append("The pod has ended, and holds nothing on its node.")
    check = BoundPodCheck(name, not broken, missed[::-1], notes)
    return Diagnosis(explanation, pod.full_name, profile.name, broken, bound=check)


def _is_cordon(cause: Cause) -> bool:
    return cause.plugin == node_unschedulable.NAME or cause.rule.endswith(f"taint {CORDON.key}")
