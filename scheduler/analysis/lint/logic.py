"""Rules that can never hold, whatever the nodes are."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Clause, Subject, Surroundings
from scheduler.model.node_rules import HOSTNAME, canonical_integer
from scheduler.model.selectors import NUMERIC_OPERATORS, Requirement, parse_integer
from scheduler.model.wording import listed

_AND_NOT_OR = (
    "Expressions in one term must all hold; for either, list both values in one In, or write "
    "separate terms"
)


def contradictions(subject: Subject, _: Surroundings) -> Iterator[Note]:
    for term in subject.node_terms:
        if clash := clashing(subject.node_selector + term.clauses):
            advice = _AND_NOT_OR if set(clash) <= set(term.clauses) else "nodeSelector applies too"
            message = f"no node can have {' and '.join(map(str, clash))}. {advice}"
            yield Note("contradiction", term.required, term.path, message)
    for rule in subject.pod_rules:
        if clash := clashing(rule.clauses):
            message = f"no pod can have {' and '.join(map(str, clash))}. {_AND_NOT_OR}"
            yield Note("contradiction", rule.required, f"{rule.path}.labelSelector", message)
    for needed, banned in combinations(subject.pod_rules, 2):
        if (
            needed.is_required_affinity
            and banned.term is not None
            and banned.term.is_required_anti
            and needed.pods == banned.pods
            and needed.topology_key in (banned.topology_key, HOSTNAME)
        ):
            message = "forbids the very pods that the required podAffinity asks for"
            yield Note("contradiction", True, banned.path, message)


def clashing(clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses on the first key for which no value, and no absence, satisfies them all."""
    by_key: dict[str, list[Clause]] = {}
    for clause in clauses:
        if not _has_non_integer_bound(clause.requirement):
            by_key.setdefault(clause.requirement.key, []).append(clause)
    for same in by_key.values():
        if len(same) > 1 and not _satisfiable([each.requirement for each in same]):
            return same
    return []


def _satisfiable(requirements: list[Requirement]) -> bool:
    values = [value for each in requirements for value in each.values]
    candidates = [None, "<other>", *values]
    for each in requirements:
        if each.operator in NUMERIC_OPERATORS and each.values:
            bound, step = parse_integer(each.values[0]) or 0, 1 if each.operator == "Gt" else -1
            candidates += (str(bound + step * i) for i in range(1, len(values) + 1))
    return any(all(each.accepts(value) for each in requirements) for value in candidates)


def _has_non_integer_bound(requirement: Requirement) -> bool:
    return requirement.operator in NUMERIC_OPERATORS and None in map(
        parse_integer, requirement.values
    )


def comparisons(subject: Subject, around: Surroundings) -> Iterator[Note]:
    for term in subject.node_terms:
        for clause in term.clauses:
            requirement = clause.requirement
            if _has_non_integer_bound(requirement):
                effect = "no node matches" if term.required else "scheduling the pod fails"
                message = f"{clause}: {requirement.operator} compares whole numbers, so {effect}"
                yield Note("non-numeric-comparison", True, f"{clause.path}.values", message)
            elif requirement.operator in NUMERIC_OPERATORS:
                values = around.node_values(requirement.key)
                if words := [value for value in values if parse_integer(value) is None]:
                    message = f"{clause} never matches the nodes that have {listed(words)}"
                    yield Note("non-numeric-comparison", False, clause.path, message)


def taint_comparisons(subject: Subject, around: Surroundings) -> Iterator[Note]:
    for i, toleration in enumerate(subject.spec.get("tolerations", ())):
        if (operator := toleration.get("operator")) in NUMERIC_OPERATORS:
            key = toleration.get("key", "")
            values = sorted(around.taint_values.get(key, ()))
            if words := [repr(value) for value in values if canonical_integer(value) is None]:
                message = f"{operator} never tolerates the taint {key} with {listed(words)}"
                path = f"{subject.path}.tolerations[{i}]"
                yield Note("non-numeric-comparison", False, path, message)


def empty_rules(subject: Subject, around: Surroundings) -> Iterator[Note]:
    for term in subject.node_terms:
        if not term.clauses:
            only = term.required and not any(each.clauses for each in subject.required_terms)
            yield Note("empty-rule", only, term.path, "an empty term matches no node")
    for rule in subject.pod_rules:
        if "labelSelector" not in rule.given:
            message = "without a labelSelector it matches no pod"
            yield Note("empty-rule", rule.is_required_affinity, rule.path, message)
        elif rule.term is None and not rule.pods.selector.requirements:
            yield Note("empty-rule", False, rule.path, "an empty labelSelector spreads no pod")
        elif rule.term is None and not around.matches(rule.pods, subject.pod):
            message = "does not match the pod's own labels, so its replicas are not counted"
            yield Note("spread-omits-self", False, f"{rule.path}.labelSelector", message)
