"""Faults in placement rules that the API server would reject, each with its field's path.

Watched objects have passed the API server. Files and configurations have not.
"""

from collections.abc import Iterable, Iterator, Sequence

from scheduler.errors import InputError
from scheduler.model import wire
from scheduler.model.node_rules import HARD_EFFECTS, SOFT_EFFECTS, canonical_integer
from scheduler.model.selector_syntax import LABEL_OPERATORS
from scheduler.model.selectors import NUMERIC_OPERATORS
from scheduler.model.wire import PREFERRED, REQUIRED

Faults = Iterator[str]


def refuse(faults: Iterable[str]) -> None:
    for fault in faults:
        raise InputError(fault)


def object_faults(item: wire.Object) -> Faults:
    if isinstance(item, wire.Pod):
        yield from _pod_faults(item.spec)
    elif isinstance(item, wire.Node):
        for i, taint in enumerate(item.spec.taints):
            yield from one_of(taint.effect, HARD_EFFECTS + SOFT_EFFECTS, f"spec.taints[{i}].effect")
    elif isinstance(item, wire.Selecting):
        yield from selector_faults(item.spec.selector, "spec.selector")


def node_terms(
    affinity: wire.NodeAffinity, path: str
) -> Iterator[tuple[str, wire.NodeSelectorTerm]]:
    if affinity.required is not None:
        for i, term in enumerate(affinity.required.node_selector_terms or ()):
            yield f"{path}.{REQUIRED}.nodeSelectorTerms[{i}]", term
    for i, preferred in enumerate(affinity.preferred):
        yield f"{path}.{PREFERRED}[{i}].preference", preferred.preference


def node_term_faults(term: wire.NodeSelectorTerm, path: str) -> Faults:
    for i, expression in enumerate(term.match_expressions):
        operators = LABEL_OPERATORS + NUMERIC_OPERATORS
        yield from _expression_faults(expression, operators, f"{path}.matchExpressions[{i}]")
    for i, expression in enumerate(term.match_fields):
        yield from one_of(expression.key, ("metadata.name",), f"{path}.matchFields[{i}].key")
        yield from one_of(expression.operator, ("In", "NotIn"), f"{path}.matchFields[{i}].operator")
        if len(expression.values) != 1:
            yield f"{path}.matchFields[{i}].values: must hold exactly one name"


def spread_faults(constraints: Sequence[wire.SpreadConstraint], path: str) -> Faults:
    seen = set()
    for i, each in enumerate(constraints):
        here = f"{path}[{i}]"
        for field, number in (("maxSkew", each.max_skew), ("minDomains", each.min_domains)):
            if number < 1:
                yield f"{here}.{field}: must be at least 1"
        if not each.topology_key:
            yield f"{here}.topologyKey: must not be empty"
        for field, value, allowed in (
            ("whenUnsatisfiable", each.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway")),
            ("nodeAffinityPolicy", each.node_affinity_policy, ("Honor", "Ignore")),
            ("nodeTaintsPolicy", each.node_taints_policy, ("Honor", "Ignore")),
        ):
            yield from one_of(value, allowed, f"{here}.{field}")
        yield from selector_faults(each.label_selector, f"{here}.labelSelector")
        if (each.topology_key, each.when_unsatisfiable) in seen:
            yield f"{here}: repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
        seen.add((each.topology_key, each.when_unsatisfiable))


def _pod_faults(spec: wire.PodSpec) -> Faults:
    yield from node_affinity_faults(spec.affinity.node_affinity, "spec.affinity.nodeAffinity")
    yield from _pod_affinity_faults(spec.affinity.pod_affinity, "spec.affinity.podAffinity")
    yield from _pod_affinity_faults(
        spec.affinity.pod_anti_affinity, "spec.affinity.podAntiAffinity"
    )
    yield from spread_faults(spec.topology_spread_constraints, "spec.topologySpreadConstraints")
    if spec.scheduling_group and not spec.scheduling_group.pod_group_name:
        yield "spec.schedulingGroup.podGroupName: must not be empty"
    for i, toleration in enumerate(spec.tolerations):
        path = f"spec.tolerations[{i}]"
        operators = ("Equal", "Exists", *NUMERIC_OPERATORS) if toleration.key else ("Exists",)
        yield from one_of(toleration.operator or "Equal", operators, f"{path}.operator")
        if toleration.operator in NUMERIC_OPERATORS and canonical_integer(toleration.value) is None:
            yield (
                f"{path}.value: {toleration.operator} needs a whole number with no plus sign or "
                f"leading zero, not {toleration.value!r}"
            )
        if toleration.effect:
            yield from one_of(toleration.effect, HARD_EFFECTS + SOFT_EFFECTS, f"{path}.effect")


def node_affinity_faults(affinity: wire.NodeAffinity, path: str) -> Faults:
    if affinity.required is not None and not affinity.required.node_selector_terms:
        yield f"{path}.{REQUIRED}.nodeSelectorTerms: must hold at least one term"
    for i, preferred in enumerate(affinity.preferred):
        yield from _weight_faults(preferred.weight, f"{path}.{PREFERRED}[{i}]")
    for where, term in node_terms(affinity, path):
        yield from node_term_faults(term, where)


def _pod_affinity_faults(affinity: wire.PodAffinity, path: str) -> Faults:
    terms = {f"{path}.{REQUIRED}[{i}]": term for i, term in enumerate(affinity.required)}
    for i, preferred in enumerate(affinity.preferred):
        yield from _weight_faults(preferred.weight, f"{path}.{PREFERRED}[{i}]")
        terms[f"{path}.{PREFERRED}[{i}].podAffinityTerm"] = preferred.pod_affinity_term
    for where, term in terms.items():
        if not term.topology_key:
            yield f"{where}.topologyKey: must not be empty"
        yield from selector_faults(term.label_selector, f"{where}.labelSelector")
        yield from selector_faults(term.namespace_selector, f"{where}.namespaceSelector")


def selector_faults(selector: wire.LabelSelector | None, path: str) -> Faults:
    for i, expression in enumerate(selector.match_expressions if selector else ()):
        yield from _expression_faults(expression, LABEL_OPERATORS, f"{path}.matchExpressions[{i}]")


def _expression_faults(expression: wire.Expression, operators: Sequence[str], path: str) -> Faults:
    operator, count = expression.operator, len(expression.values)
    if not expression.key:
        yield f"{path}.key: must not be empty"
    yield from one_of(operator, operators, f"{path}.operator")
    if operator in ("In", "NotIn") and not count:
        yield f"{path}.values: {operator} needs at least one value"
    elif operator in ("Exists", "DoesNotExist") and count:
        yield f"{path}.values: {operator} takes no values"
    elif operator in NUMERIC_OPERATORS and count != 1:
        yield f"{path}.values: {operator} needs exactly one value"


def _weight_faults(weight: int, path: str) -> Faults:
    if not 1 <= weight <= 100:
        yield f"{path}.weight: must be from 1 to 100, not {weight}"


def one_of(value: str, allowed: Sequence[str], path: str) -> Faults:
    if value not in allowed:
        yield f"{path}: {value!r} is not one of {', '.join(allowed)}"
