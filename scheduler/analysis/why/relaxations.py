"""Which single changes would let a pending pod in. Each is made, and the pod decided again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import Inquiry, altered, only_filters
from scheduler.analysis.why.case import arguments_of
from scheduler.analysis.why.node_evidence import untolerated_taints
from scheduler.analysis.why.pod_evidence import carries, existing_anti_affinity, pods_behind
from scheduler.analysis.why.rules import NODE_AFFINITY, Rule, without
from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind
from scheduler.model.node_rules import CORDON
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.quantity import format_units
from scheduler.model.wording import listed

_MAX_OF_A_KIND = 100
"""Bounds the changes tried of each sort: a cluster can have any number of taints and terms."""
_MEBIBYTE = 2**20


@dataclass(frozen=True)
class Relaxation:
    change: str
    field: str | None
    nodes: int
    """How many would then be feasible."""
    node: str
    """Where the pod would then go."""


class _Change(NamedTuple):
    text: str
    pod: Pod
    field: str | None = None
    objects: Sequence[tuple[Kind[Any], Any]] = ()
    profile: Profile | None = None


def relaxations_of(
    simulation: Inquiry, pod: Pod, manifest: wire.Pod, rules: Sequence[Rule]
) -> list[Relaxation]:
    if simulation.engine.gate(pod, builtin=False):
        return []
    if simulation.engine.gate(pod, builtin=True):
        gates = listed(gate.name for gate in manifest.spec.scheduling_gates)
        ungated = altered(pod, gated=False)
        return _verified(
            simulation, _Change(f"lift the gates: {gates}", ungated, "spec.schedulingGates")
        )

    def dropping(rule: Rule) -> _Change:
        return _Change(f"drop {rule.text}", without(rule, manifest), rule.field)

    found = _verified(simulation, *map(dropping, rules))
    whole = Rule("the required node affinity", NODE_AFFINITY)
    if manifest.spec.affinity.node_affinity.required and not any(
        each.field and each.field.startswith(whole.field) for each in found
    ):
        found += _verified(simulation, dropping(whole))
    for changes in (_requests, _ports_and_volumes, _taints, _cordons, _running_pods, _plugins):
        found += _verified(simulation, *islice(changes(simulation, pod), _MAX_OF_A_KIND))
    return found


def _verified(simulation: Inquiry, *changes: _Change) -> list[Relaxation]:
    found = []
    for change in changes:
        profile = change.profile or simulation.profile_of(change.pod)
        with simulation.trial():
            for kind, record in change.objects:
                simulation.put(kind, record.key, record)
            decision = simulation.decide(change.pod, replace(profile, post_filters=()))
            if decision.node and decision.verdict:
                count = int(np.count_nonzero(decision.verdict.passed))
                found.append(Relaxation(change.text, change.field, count, decision.node))
    return found


def _feasible(simulation: Inquiry, pod: Pod) -> Nodes | None:
    anywhere = structs.replace(pod, nominated_node="")
    return simulation.decide(anywhere, only_filters(simulation.profile_of(pod))).feasible


def _requests(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    """Lowers each request to the most that is free on a node that passes the other filters."""

    def requesting(resource: str, amount: int) -> Pod:
        effective = Counter({**pod.requests, resource: amount})
        return altered(pod, requests=structs.replace(pod.spec.requests, effective=+effective))

    for resource, wanted in pod.requests.items():
        nodes = _feasible(simulation, requesting(resource, 0))
        if nodes is None:
            continue
        free = nodes.allocatable[resource] - nodes.requested[resource]
        row_of = {name: position for position, name in enumerate(nodes.names)}
        for other in simulation.cluster.nominated.values():
            if other.priority >= pod.priority and other.node_name in row_of:
                free[row_of[other.node_name]] -= other.requests[resource]
        most = max(int(free.max()), 0)
        if resource in ("memory", "ephemeral-storage"):
            most -= most % _MEBIBYTE
        before, after = (format_units(resource, each) for each in (wanted, most))
        yield _Change(
            f"lower the request for {resource} from {before} to {after}", requesting(resource, most)
        )


def _ports_and_volumes(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    for port in pod.spec.host_ports:
        others = tuple(each for each in pod.spec.host_ports if each != port)
        yield _Change(f"drop {phrases.port(port)}", altered(pod, host_ports=others))
    for use in dict.fromkeys(pod.claims):
        mounts = tuple(each for each in pod.mounts if each != use)
        yield _Change(f"do without claim {use.name}", structs.replace(pod, mounts=mounts))
    if len(pod.claims) < len(pod.mounts):
        yield _Change("do without the inline disks", structs.replace(pod, mounts=tuple(pod.claims)))


def _taints(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    """Tolerates each taint, starting with those on the nodes that pass the other filters."""
    promising = np.zeros(len(simulation.cluster.nodes), bool)
    if nodes := _feasible(
        simulation, altered(pod, tolerations=(wire.Toleration(operator="Exists"),))
    ):
        promising[slice(None) if nodes.rows is None else nodes.rows] = True
    taints = untolerated_taints(pod, Nodes(simulation.cluster, pod))
    for taint in sorted(taints, key=lambda each: -np.count_nonzero(promising[taints[each]])):
        if taint != CORDON:
            toleration = wire.Toleration(taint.key, "Equal", taint.value, taint.effect)
            tolerant = altered(pod, tolerations=(*pod.spec.tolerations, toleration))
            yield _Change(f"tolerate {phrases.taint(taint)}", tolerant, "spec.tolerations")


def _cordons(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    opened = [
        structs.replace(node, cordoned=False, taints=tuple(t for t in node.taints if t != CORDON))
        for node in simulation.cluster.nodes.records
        if node.cordoned
    ]
    if opened:
        names = listed(node.name for node in opened)
        yield _Change(f"uncordon {names}", pod, objects=[(kinds.NODE, node) for node in opened])


def _running_pods(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    """Drops each anti-affinity term of existing pods, and from this pod too if it has the same."""
    nodes = Nodes(simulation.cluster, pod)
    for term, tally in existing_anti_affinity(nodes):
        carriers = list(pods_behind(tally, nodes, partial(carries, term)))
        names = carriers[0].full_name if len(carriers) == 1 else f"{len(carriers)} running pods"
        own = "this pod and " if carries(term, pod) else ""
        yield _Change(
            f"drop {phrases.term(term, pod.namespace)} from {own}{names}",
            _without_term(pod, term),
            objects=[(kinds.POD, _without_term(each, term)) for each in carriers],
        )


def _without_term(pod: Pod, term: AffinityTerm) -> Pod:
    affinity = pod.spec.affinity
    terms = tuple(each for each in affinity.terms if each != term)
    required_anti = tuple(each for each in terms if each.is_required_anti)
    return altered(
        pod, affinity=structs.replace(affinity, terms=terms, required_anti=required_anti)
    )


def _plugins(simulation: Inquiry, pod: Pod) -> Iterator[_Change]:
    """Disables each user's filter, and each plugin argument that adds a rule to every pod."""
    profile = simulation.profile_of(pod)
    for step in profile.filters:
        others = tuple(each for each in profile.filters if each is not step)
        arguments = arguments_of(step)
        if not step.builtin:
            text = f"disable the filter {step.hook.name}"
        elif arguments.get("added_affinity") or arguments.get("default_constraints"):
            text = f"drop the configuration's arguments of {step.hook.name}"
            others += (replace(step, call=step.hook.function),)
        else:
            continue
        yield _Change(text, pod, profile=replace(profile, filters=others))
