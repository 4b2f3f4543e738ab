"""Describes rejections by a node's cordon, taints, labels, ports and resources."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.analysis import phrases
from scheduler.analysis.inquiry import altered
from scheduler.analysis.why.case import Case, Describer, Evidence, arguments_of
from scheduler.framework.nodes import Nodes
from scheduler.model.node_rules import HARD_EFFECTS, NodeSelector, read_required, tolerates
from scheduler.model.pod import Pod
from scheduler.model.quantity import format_units
from scheduler.model.selectors import Requirement, Selector
from scheduler.model.storage import EVERY_NODE
from scheduler.model.wire import Taint
from scheduler.model.wording import listed
from scheduler.plugins import (
    node_affinity,
    node_declared_features,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    taint_toleration,
)


def untolerated_taints(pod: Pod, nodes: Nodes) -> dict[Taint, list[int]]:
    """The hard taints that the pod does not tolerate, each with the rows of its nodes."""
    rows: dict[Taint, list[int]] = {}
    for row, node in enumerate(nodes.cluster.nodes.records):
        for taint in node.taints:
            rows.setdefault(taint, []).append(row)
    return {
        taint: having
        for taint, having in rows.items()
        if taint.effect in HARD_EFFECTS and not tolerates(pod.spec.tolerations, taint)
    }


def _cordons(case: Case) -> Iterator[Evidence]:
    yield Evidence("the node is cordoned", ~case.verdict.passed, lambda row: "")


def _taints(case: Case) -> Iterator[Evidence]:
    by_key: dict[str, dict[int, str]] = {}
    for taint, rows in untolerated_taints(case.pod, case.nodes).items():
        by_key.setdefault(taint.key, {}).update(dict.fromkeys(rows, phrases.taint(taint)))
    for key, found in by_key.items():
        having = np.zeros(len(case.nodes), bool)
        having[list(found)] = True
        yield Evidence(f"no toleration of the taint {key}", having, found.__getitem__)


def _node_rules(case: Case) -> Iterator[Evidence]:
    """Each failed node selector requirement. One of node affinity counts if no term matches."""
    alternatives: dict[object, list[Requirement]] = {}
    for rule in case.rules:
        if rule.is_node_affinity and isinstance(rule.content, Requirement):
            alternatives.setdefault(rule.path[:-2], []).append(rule.content)
    matched = case.nodes.selected(NodeSelector(tuple(map(Selector.of, alternatives.values()))))
    for rule in case.rules:
        if isinstance(rule.content, Requirement):
            failed = ~case.nodes.selected(NodeSelector((Selector((rule.content,)),)))
            if rule.is_node_affinity:
                failed &= ~matched
            yield Evidence(rule.text, failed, partial(case.value, rule.content.key), rule.field)
    if added := arguments_of(case.step).get("added_affinity"):
        enforced = read_required(added.required, {}) or EVERY_NODE
        text = f"the profile's node affinity {phrases.node_selector(enforced)}"
        yield Evidence(text, ~case.nodes.selected(enforced), partial(case.values, enforced))


def _ports(case: Case) -> Iterator[Evidence]:
    def holders(key: object, row: int) -> str:
        pods = case.nodes.cluster.pods_on(case.nodes.name_at(row))
        return f"held by {listed(sorted(p.full_name for p in pods if key in p.holds))}"

    for port in case.pod.spec.host_ports:
        taken = case.rejects(altered(case.pod, host_ports=(port,)))
        yield Evidence(phrases.port(port), taken, partial(holders, port._replace(address=None)))


def _resources(case: Case) -> Iterator[Evidence]:
    allocatable, requested = case.nodes.allocatable, case.nodes.requested

    def shortfall(resource: str, row: int) -> str:
        total, words = int(allocatable[resource][row]), partial(format_units, resource)
        free = total - int(requested[resource][row])
        short = case.pod.requests[resource] - free
        if short <= 0:
            return f"{words(free)} free, but held for a nominated pod"
        return f"short by {words(short)}: {words(max(free, 0))} of {words(total)} free"

    yield Evidence(
        "the node's limit of pods",
        case.rejected_for(node_resources_fit.TOO_MANY_PODS),
        lambda row: f"runs {requested['pods'][row]:.0f} of {allocatable['pods'][row]:.0f}",
    )
    for resource, amount in case.pod.requests.items():
        yield Evidence(
            f"a request for {format_units(resource, amount)} of {resource}",
            case.rejected_for(node_resources_fit.INSUFFICIENT.format(resource)),
            partial(shortfall, resource),
            nearest_first=requested[resource] - allocatable[resource],
        )


def _features(case: Case) -> Iterator[Evidence]:
    for feature in case.pod.spec.features:
        lacking = case.rejects(altered(case.pod, features=(feature,)))
        yield Evidence(f"a need for the feature {feature}", lacking, lambda row: "not declared")


DESCRIBERS: dict[str, Describer] = {
    node_unschedulable.NAME: _cordons,
    taint_toleration.NAME: _taints,
    node_affinity.NAME: _node_rules,
    node_ports.NAME: _ports,
    node_resources_fit.NAME: _resources,
    node_declared_features.NAME: _features,
}
