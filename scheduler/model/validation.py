"""What the API server rejects in selectors, affinity, spread constraints, taints and tolerations.

The checks take plain data of the right types. They always report what leaves a rule without a
meaning. With `strict`, for files that are meant for a cluster, they report the rest too.
"""

from collections.abc import Collection, Iterable, Iterator

from scheduler.errors import InputError
from scheduler.model import syntax
from scheduler.model.node_rules import HARD_EFFECTS, SOFT_EFFECTS, canonical_integer
from scheduler.model.selector_syntax import LABEL_OPERATORS
from scheduler.model.selectors import NUMERIC_OPERATORS
from scheduler.model.syntax import Faults, Object, each, one_of
from scheduler.model.wire import PREFERRED, REQUIRED

_EFFECTS = HARD_EFFECTS + SOFT_EFFECTS


def refuse(faults: Iterable[str]) -> None:
    """Raises the first fault, if there is one."""
    for fault in faults:
        raise InputError(fault)


def node_terms(affinity: Object, path: str) -> Iterator[tuple[Object, str, bool]]:
    """Each term of a `nodeAffinity`, with its path and whether it is required."""
    for term, here in each(affinity.get(REQUIRED, {}), "nodeSelectorTerms", f"{path}.{REQUIRED}"):
        yield term, here, True
    for weighted, here in each(affinity, PREFERRED, path):
        yield weighted.get("preference", {}), f"{here}.preference", False


def pod_terms(spec: Object, path: str) -> Iterator[tuple[Object, str]]:
    """Each inter-pod term of a pod's spec with its path, in the order of `PodAffinity.terms`."""
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        yield from each(rules, REQUIRED, f"{path}.affinity.{kind}")
        for weighted, here in each(rules, PREFERRED, f"{path}.affinity.{kind}"):
            yield weighted.get("podAffinityTerm", {}), f"{here}.podAffinityTerm"


def pod_faults(spec: Object, path: str, strict: bool, unmerged: Collection[str]) -> Faults:
    """`unmerged` are the pod's label keys that `matchLabelKeys` has yet to add to its selectors."""
    for kind, rules in spec.get("affinity", {}).items():
        for weighted, here in each(rules, PREFERRED, f"{path}.affinity.{kind}"):
            if not 1 <= (weight := weighted.get("weight", 0)) <= 100:
                yield f"{here}.weight: must be from 1 to 100, not {weight}"
    nodes, here = spec.get("affinity", {}).get("nodeAffinity", {}), f"{path}.affinity.nodeAffinity"
    if REQUIRED in nodes:
        yield from node_selector_faults(nodes[REQUIRED], f"{here}.{REQUIRED}", strict)
    for weighted, where in each(nodes, PREFERRED, here):
        term = weighted.get("preference", {})
        yield from node_term_faults(term, f"{where}.preference", strict, any_value=True)
    for term, here in pod_terms(spec, path):
        yield from _key_faults(term.get("topologyKey", ""), f"{here}.topologyKey", strict)
        yield from _pod_selector_faults(term, here, strict, unmerged)
        yield from selector_faults(term, "namespaceSelector", here, strict)
        for namespace, where in each(term, "namespaces", here) if strict else ():
            yield from syntax.dns_label(namespace, where)
    spread = spec.get("topologySpreadConstraints", ())
    yield from spread_faults(spread, f"{path}.topologySpreadConstraints", strict, unmerged)
    if "schedulingGroup" in spec and not spec["schedulingGroup"].get("podGroupName"):
        yield f"{path}.schedulingGroup.podGroupName: must not be empty"
    for toleration, here in each(spec, "tolerations", path):
        yield from _toleration_faults(toleration, here, strict)
    if not strict:
        return
    yield from syntax.labels(spec.get("nodeSelector", {}), f"{path}.nodeSelector")
    gates = [(gate.get("name", ""), here) for gate, here in each(spec, "schedulingGates", path)]
    for name, here in gates:
        yield from syntax.label_key(name, here)
    yield from syntax.unique(gates, "gate")
    if "preemptionPolicy" in spec:
        allowed = ("PreemptLowerPriority", "Never")
        yield from one_of(spec["preemptionPolicy"], allowed, f"{path}.preemptionPolicy")


def node_selector_faults(selector: Object, path: str, strict: bool) -> Faults:
    if not selector.get("nodeSelectorTerms"):
        yield f"{path}.nodeSelectorTerms: must hold at least one term"
    for term, here in each(selector, "nodeSelectorTerms", path):
        yield from node_term_faults(term, here, strict)


def node_term_faults(term: Object, path: str, strict: bool, any_value: bool = False) -> Faults:
    yield from _expression_faults(
        term, path, LABEL_OPERATORS + NUMERIC_OPERATORS, strict, any_value
    )
    for field, here in each(term, "matchFields", path):
        yield from one_of(field.get("key", ""), ("metadata.name",), f"{here}.key")
        yield from one_of(field.get("operator", ""), ("In", "NotIn"), f"{here}.operator")
        if len(field.get("values", ())) != 1:
            yield f"{here}.values: must hold exactly one name"
        for name, where in each(field, "values", here) if strict else ():
            yield from syntax.subdomain(name, where)


def spread_faults(
    constraints: Iterable[Object], path: str, strict: bool, unmerged: Collection[str] = ()
) -> Faults:
    seen = set()
    for i, constraint in enumerate(constraints):
        here = f"{path}[{i}]"
        key, action = constraint.get("topologyKey", ""), constraint.get("whenUnsatisfiable", "")
        for field, default in (("maxSkew", 0), ("minDomains", 1)):
            if constraint.get(field, default) < 1:
                yield f"{here}.{field}: must be at least 1"
            elif strict:
                yield from syntax.in_range(constraint, field, here, 1)
        yield from _key_faults(key, f"{here}.topologyKey", strict=False)
        yield from one_of(action, ("DoNotSchedule", "ScheduleAnyway"), f"{here}.whenUnsatisfiable")
        for field in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            yield from one_of(
                constraint.get(field, "Honor"), ("Honor", "Ignore"), f"{here}.{field}"
            )
        yield from _pod_selector_faults(constraint, here, strict, unmerged)
        if strict and "minDomains" in constraint and action != "DoNotSchedule":
            yield f"{here}.minDomains: needs whenUnsatisfiable: DoNotSchedule"
        if (key, action) in seen:
            yield f"{here}: repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
        seen.add((key, action))


def selector_faults(parent: Object, field: str, path: str, strict: bool) -> Faults:
    """For the label selector in one field of `parent`."""
    selector, path = parent.get(field, {}), f"{path}.{field}"
    yield from _expression_faults(selector, path, LABEL_OPERATORS, strict)
    if strict:
        yield from syntax.labels(selector.get("matchLabels", {}), f"{path}.matchLabels")


def taint_faults(spec: Object, strict: bool) -> Faults:
    taints = list(each(spec, "taints", "spec"))
    for taint, here in taints:
        yield from one_of(taint.get("effect", ""), _EFFECTS, f"{here}.effect")
        if strict:
            yield from syntax.label_key(taint.get("key", ""), f"{here}.key")
            yield from syntax.label_value(taint.get("value", ""), f"{here}.value")
    if strict:
        pairs = (((taint.get("key"), taint.get("effect")), here) for taint, here in taints)
        yield from syntax.unique(pairs, "key and effect")


def _toleration_faults(toleration: Object, path: str, strict: bool) -> Faults:
    key, value, effect = (toleration.get(field, "") for field in ("key", "value", "effect"))
    operator = toleration.get("operator") or "Equal"
    operators = ("Equal", "Exists", *NUMERIC_OPERATORS) if key else ("Exists",)
    yield from one_of(operator, operators, f"{path}.operator")
    if operator in NUMERIC_OPERATORS and canonical_integer(value) is None:
        yield (
            f"{path}.value: {operator} needs a whole number with no plus sign or "
            f"leading zero, not {value!r}"
        )
    if effect:
        yield from one_of(effect, _EFFECTS, f"{path}.effect")
    if not strict:
        return
    if key:
        yield from syntax.label_key(key, f"{path}.key")
    if operator not in ("Exists", *NUMERIC_OPERATORS):
        yield from syntax.label_value(value, f"{path}.value")
    elif operator == "Exists" and value:
        yield f"{path}.value: must be empty with the operator Exists"
    if "tolerationSeconds" in toleration and effect != "NoExecute":
        yield f"{path}.effect: must be NoExecute when tolerationSeconds is set"


def _pod_selector_faults(
    term: Object, path: str, strict: bool, unmerged: Collection[str]
) -> Faults:
    """In `labelSelector`, `matchLabelKeys` and `mismatchLabelKeys`."""
    yield from selector_faults(term, "labelSelector", path, strict)
    if not strict:
        return
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and "labelSelector" not in term:
            yield f"{path}.{field}: needs a labelSelector"
        for key, here in each(term, field, path):
            yield from syntax.label_key(key, here)
    selector = term.get("labelSelector", {})
    used = [
        *selector.get("matchLabels", ()),
        *(expression.get("key") for expression in selector.get("matchExpressions", ())),
        *(key for key in term.get("matchLabelKeys", ()) if key in unmerged),
    ]
    for key, here in each(term, "matchLabelKeys", path):
        if key in term.get("mismatchLabelKeys", ()):
            yield f"{here}: {key} is in mismatchLabelKeys too"
        elif "labelSelector" in term and used.count(key) > 1:
            yield f"{here}: {key} is in the labelSelector too"


def _expression_faults(
    parent: Object, path: str, operators: tuple[str, ...], strict: bool, any_value: bool = False
) -> Faults:
    for expression, here in each(parent, "matchExpressions", path):
        operator, count = expression.get("operator", ""), len(expression.get("values", ()))
        yield from _key_faults(expression.get("key", ""), f"{here}.key", strict)
        yield from one_of(operator, operators, f"{here}.operator")
        if operator in ("In", "NotIn") and not count:
            yield f"{here}.values: {operator} needs at least one value"
        elif operator in ("Exists", "DoesNotExist") and count:
            yield f"{here}.values: {operator} takes no values"
        elif operator in NUMERIC_OPERATORS and count != 1:
            yield f"{here}.values: {operator} needs exactly one value"
        for value, where in each(expression, "values", here) if strict and not any_value else ():
            yield from syntax.label_value(value, where)


def _key_faults(key: str, path: str, strict: bool) -> Faults:
    if not key:
        yield f"{path}: must not be empty"
    elif strict:
        yield from syntax.label_key(key, path)
