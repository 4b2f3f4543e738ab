"""A pod's node selector, node affinity and tolerations."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.selectors import (
    NUMERIC_OPERATORS,
    Labels,
    Requirement,
    Selector,
    parse_integer,
)

# `matchFields` reads the node's name as one more label, under a key that no real label can have.
NODE_NAME = "<name>"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

HARD_EFFECTS = ("NoSchedule", "NoExecute")
SOFT_EFFECTS = ("PreferNoSchedule",)
CORDON = wire.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")

_VALUE_PATTERN = "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?"
_NOT_AN_INTEGER = "for 'Gt', 'Lt' operators, the value must be an integer"
_VALUE_TOO_LONG = "must be no more than 63 characters"
_NOT_A_VALUE = (
    "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or "
    "'.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  "
    f"or '12345', regex used for validation is '{_VALUE_PATTERN}')"
)


class NodeSelector(Struct, frozen=True, cache_hash=True, gc=False):
    """Alternatives, of which a node must match one."""

    terms: tuple[Selector, ...]

    def matches(self, label: Callable[[str], str | None]) -> bool:
        """Whether one node matches. `label` looks up that node's labels."""
        return any(
            all(each.accepts(label(each.key)) for each in term.requirements) for term in self.terms
        )


class NodePreferences(Struct, frozen=True, cache_hash=True, gc=False):
    terms: tuple[tuple[int, NodeSelector], ...]
    error: str = ""
    """Why the terms cannot be scored, in kube-scheduler's words."""


def read_required(required: wire.NodeSelector | None, labels: Labels) -> NodeSelector | None:
    """Required affinity and `nodeSelector` as one. An empty or faulty term matches no node."""
    common = Selector.of_labels(labels)
    if required is None:
        return NodeSelector((common,)) if labels else None
    terms = required.node_selector_terms or ()
    return NodeSelector(
        tuple(common & _read_term(t) for t in terms if not _is_empty(t) and not any(term_errors(t)))
    )


def read_preferred(terms: Sequence[wire.PreferredNodeTerm]) -> NodePreferences | None:
    if not terms:
        return None
    kept = {i: t for i, t in enumerate(terms) if t.weight and not _is_empty(t.preference)}
    errors = [f"[{i}].{error}" for i, t in kept.items() for error in term_errors(t.preference)]
    return NodePreferences(
        tuple((t.weight, NodeSelector((_read_term(t.preference),))) for t in kept.values()),
        f"[{', '.join(errors)}]" if len(errors) > 1 else "".join(errors),
    )


def named_nodes(required: wire.NodeSelector | None) -> frozenset[str] | None:
    """The only nodes that can match, if every term lists node names in `matchFields`."""
    if required is None or not required.node_selector_terms:
        return None
    names: set[str] = set()
    for term in required.node_selector_terms:
        lists = [set(each.values) for each in term.match_fields if each.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return frozenset(names)


def term_errors(term: wire.NodeSelectorTerm) -> Iterator[str]:
    """Faults that the API server lets through and kube-scheduler does not."""
    for i, expression in enumerate(term.match_expressions):
        path = f"matchExpressions[{i}].values"
        values = [
            (j, v, json.dumps(v, ensure_ascii=False)) for j, v in enumerate(expression.values)
        ]
        for j, value, quoted in values:
            if expression.operator in NUMERIC_OPERATORS and parse_integer(value) is None:
                yield f"{path}[{j}]: Invalid value: {quoted}: {_NOT_AN_INTEGER}"
        for j, value, quoted in values:
            faults = [_VALUE_TOO_LONG] if len(value.encode()) > 63 else []
            if not re.fullmatch(_VALUE_PATTERN, value):
                faults.append(_NOT_A_VALUE)
            if faults:
                yield f"{path}[{j}][{expression.key}]: Invalid value: {quoted}: {'; '.join(faults)}"


def tolerates(tolerations: Iterable[wire.Toleration], taint: wire.Taint) -> bool:
    return any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and _accepts(each, taint.value)
        for each in tolerations
    )


def canonical_integer(text: str) -> int | None:
    """Unlike node affinity, tolerations and taints allow no plus sign and no leading zero."""
    number = parse_integer(text)
    return number if str(number) == text else None


def _accepts(toleration: wire.Toleration, value: str) -> bool:
    operator = toleration.operator
    if operator not in NUMERIC_OPERATORS:
        return operator == "Exists" or (operator in ("", "Equal") and toleration.value == value)
    number, bound = canonical_integer(value), canonical_integer(toleration.value)
    if number is None or bound is None:
        return False
    return number > bound if operator == "Gt" else number < bound


def _is_empty(term: wire.NodeSelectorTerm) -> bool:
    return not term.match_expressions and not term.match_fields


def _read_term(term: wire.NodeSelectorTerm) -> Selector:
    fields = (Requirement(NODE_NAME, each.operator, each.values) for each in term.match_fields)
    return Selector.of([*map(Requirement.read, term.match_expressions), *fields])
