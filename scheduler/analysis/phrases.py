"""Rules and amounts in a few words, close to how kubectl writes them."""

from functools import partial

from scheduler.model import wire
from scheduler.model.node import Node
from scheduler.model.node_rules import NODE_NAME, NodeSelector
from scheduler.model.pod import HostPort
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import NOTHING, PodSelector, Requirement, Selector
from scheduler.model.spelling import suggestion
from scheduler.model.wording import listed

hint = partial(suggestion, join=partial(listed, most=8))
"""A `suggestion` among a cluster's names, of which there may be thousands."""


def requirement(each: Requirement) -> str:
    key, values = _key(each.key), listed(each.values, 6)
    match each.operator:
        case "In" | "NotIn" if len(each.values) == 1:
            return f"{key}{'=' if each.operator == 'In' else '!='}{values}"
        case "Exists":
            return f"{key} exists"
        case "DoesNotExist":
            return f"{key} does not exist"
        case "Gt" | "Lt":
            return f"{key} {'>' if each.operator == 'Gt' else '<'} {values}"
    return f"{key} {each.operator.lower()} ({values})"


def selector(each: Selector) -> str:
    return ", ".join(map(requirement, each.requirements)) or "any labels"


def node_selector(each: NodeSelector) -> str:
    return " or ".join(map(selector, each.terms)) or "no node"


def node_value(node: Node, key: str) -> str:
    value = node.label(key)
    return f"no label {key}" if value is None else f"{_key(key)}={value}"


def pods(each: PodSelector, own_namespace: str) -> str:
    if each.selector == NOTHING:
        return "no pod"
    scopes = sorted(each.namespaces)
    if each.namespace_selector is not None:
        scopes.append(f"namespaces with {selector(each.namespace_selector)}")
    where = "" if scopes == [own_namespace] else f" in {listed(scopes)}"
    return f"{selector(each.selector)}{where}"


def term(each: AffinityTerm, own_namespace: str) -> str:
    kind = "affinity" if each.weight > 0 else "anti-affinity"
    return f"pod {kind} to {pods(each.incoming_pods, own_namespace)} per {each.topology_key}"


def spread(each: wire.SpreadConstraint) -> str:
    domains = f", minDomains {each.min_domains}" if each.min_domains > 1 else ""
    return f"spread over {each.topology_key} with maxSkew {each.max_skew}{domains}"


def taint(each: wire.Taint) -> str:
    return f"{each.key}{'=' if each.value else ''}{each.value}:{each.effect}"


def port(each: HostPort) -> str:
    return f"host port {each.port}/{each.protocol}"


def _key(key: str) -> str:
    return "metadata.name" if key == NODE_NAME else key
