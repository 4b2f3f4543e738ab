"""A pod's selectors, affinity, spreading, tolerations and gates."""

from collections.abc import Iterator

from scheduler.loader.entries import Object
from scheduler.loader.validation import syntax
from scheduler.loader.validation.syntax import each
from scheduler.model.selectors import NUMERIC_OPERATORS
from scheduler.model.validation import Faults, one_of
from scheduler.model.wire import PREFERRED, REQUIRED


def node_terms(spec: Object, path: str) -> Iterator[tuple[Object, str, bool]]:
    """Each with its path, and whether it is required."""
    rules = spec.get("affinity", {}).get("nodeAffinity", {})
    path = f"{path}.affinity.nodeAffinity"
    for term, here in each(rules.get(REQUIRED, {}), "nodeSelectorTerms", f"{path}.{REQUIRED}"):
        yield term, here, True
    for weighted, here in each(rules, PREFERRED, path):
        yield weighted.get("preference", {}), f"{here}.preference", False


def pod_terms(spec: Object, path: str) -> Iterator[tuple[Object, str]]:
    """Each with its path, in the order of a pod record's `affinity.terms`."""
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        yield from each(rules, REQUIRED, f"{path}.affinity.{kind}")
        for weighted, here in each(rules, PREFERRED, f"{path}.affinity.{kind}"):
            yield weighted.get("podAffinityTerm", {}), f"{here}.podAffinityTerm"


def pod_faults(spec: Object, merged_keys: set[str], path: str) -> Faults:
    """`merged_keys` are the labels that `matchLabelKeys` has yet to add to selectors."""
    yield from syntax.labels(spec.get("nodeSelector", {}), f"{path}.nodeSelector")
    for term, here, required in node_terms(spec, path):
        yield from node_term_faults(term, here, required=required)
    for term, here in pod_terms(spec, path):
        yield from syntax.label_key(term.get("topologyKey", ""), f"{here}.topologyKey")
        yield from syntax.selector(term.get("namespaceSelector", {}), f"{here}.namespaceSelector")
        for namespace, where in each(term, "namespaces", here):
            yield from syntax.dns_label(namespace, where)
        yield from _selection_faults(term, merged_keys, here)
    for constraint, here in each(spec, "topologySpreadConstraints", path):
        yield from _selection_faults(constraint, merged_keys, here)
        for field in ("maxSkew", "minDomains"):
            yield from syntax.in_range(constraint, field, here, 1)
        if "minDomains" in constraint and constraint.get("whenUnsatisfiable") != "DoNotSchedule":
            yield f"{here}.minDomains: needs whenUnsatisfiable: DoNotSchedule"
    for toleration, here in each(spec, "tolerations", path):
        yield from _toleration_faults(toleration, here)
    gates = [(gate.get("name", ""), here) for gate, here in each(spec, "schedulingGates", path)]
    for name, here in gates:
        yield from syntax.label_key(name, here)
    yield from syntax.unique(gates, "gate")
    if "preemptionPolicy" in spec:
        allowed = ("PreemptLowerPriority", "Never")
        yield from one_of(spec["preemptionPolicy"], allowed, f"{path}.preemptionPolicy")


def node_term_faults(term: Object, path: str, *, required: bool) -> Faults:
    yield from syntax.expressions(term, path, any_value=not required)
    for field, here in each(term, "matchFields", path):
        for name, where in each(field, "values", here):
            yield from syntax.subdomain(name, where)


def _selection_faults(term: Object, merged_keys: set[str], path: str) -> Faults:
    selector = term.get("labelSelector", {})
    yield from syntax.selector(selector, f"{path}.labelSelector")
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and "labelSelector" not in term:
            yield f"{path}.{field}: needs a labelSelector"
        for key, here in each(term, field, path):
            yield from syntax.label_key(key, here)
    used = [
        *selector.get("matchLabels", ()),
        *(expression.get("key") for expression in selector.get("matchExpressions", ())),
        *(key for key in term.get("matchLabelKeys", ()) if key in merged_keys),
    ]
    for key, here in each(term, "matchLabelKeys", path):
        if key in term.get("mismatchLabelKeys", ()):
            yield f"{here}: {key} is in mismatchLabelKeys too"
        elif "labelSelector" in term and used.count(key) > 1:
            yield f"{here}: {key} is in the labelSelector too"


def _toleration_faults(toleration: Object, path: str) -> Faults:
    if toleration.get("key"):
        yield from syntax.label_key(toleration["key"], f"{path}.key")
    operator = toleration.get("operator")
    if operator not in ("Exists", *NUMERIC_OPERATORS):
        yield from syntax.label_value(toleration.get("value", ""), f"{path}.value")
    elif operator == "Exists" and toleration.get("value"):
        yield f"{path}.value: must be empty with the operator Exists"
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield f"{path}.effect: must be NoExecute when tolerationSeconds is set"
