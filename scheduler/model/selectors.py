"""Label selectors, in a canonical form so that equal ones compare and hash alike."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

from msgspec import Struct

from scheduler.model import wire

Labels = Mapping[str, str]

NUMERIC_OPERATORS = ("Gt", "Lt")
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


def parse_integer(text: str) -> int | None:
    """As Go's ParseInt reads it: decimal, and within 64 bits."""
    match = _INTEGER.fullmatch(text)
    number = int(match[1] + match[2]) if match else None
    return number if number is not None and -(2**63) <= number < 2**63 else None


class Requirement(Struct, frozen=True, order=True, cache_hash=True, gc=False):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def read(cls, expression: wire.Expression) -> Self:
        return cls(expression.key, expression.operator, tuple(sorted(set(expression.values))))

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, satisfies this."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                number, bound = parse_integer(value), parse_integer(self.values[0])
                if number is None or bound is None:
                    return False
                return number > bound if self.operator == "Gt" else number < bound
        return False


class Selector(Struct, frozen=True, cache_hash=True, gc=False):
    """Requirements that must all hold. With none, everything matches."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Selector":
        return cls(tuple(sorted(set(requirements))))

    @classmethod
    def of_labels(cls, labels: Labels) -> "Selector":
        return cls.of(Requirement(key, "In", (value,)) for key, value in labels.items())

    @classmethod
    def read(cls, selector: wire.LabelSelector | None) -> "Selector":
        if selector is None:
            return NOTHING
        expressions = cls.of(map(Requirement.read, selector.match_expressions))
        return cls.of_labels(selector.match_labels) & expressions

    def __and__(self, other: "Selector") -> "Selector":
        if not self.requirements or not other.requirements:
            return self if self.requirements else other
        return Selector.of(self.requirements + other.requirements)

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


class PodSelector(Struct, frozen=True, cache_hash=True, gc=False):
    """Pods by label, in the listed namespaces and those that `namespace_selector` matches."""

    selector: Selector
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector | None = None

    def covers(self, namespace: str, namespace_labels: Labels) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespace_labels)
        )

    def matches(self, labels: Labels, namespace: str, namespace_labels: Labels) -> bool:
        return self.covers(namespace, namespace_labels) and self.selector.matches(labels)


class PodGroup(Struct, frozen=True, cache_hash=True, gc=False):
    """The pods that a rule counts: those that match every one of `selectors`."""

    selectors: tuple[PodSelector, ...]
    with_terminating: bool = True

    def matches(self, labels: Labels, namespace: str, namespace_labels: Labels) -> bool:
        return all(each.matches(labels, namespace, namespace_labels) for each in self.selectors)
