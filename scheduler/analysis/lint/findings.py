"""What lint reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scheduler.errors import InputError
from scheduler.loader.entries import Entry
from scheduler.model.spelling import suggestion

Severity = Literal["error", "warning"]
RULES = (
    *("invalid-field", "unknown-field", "newer-field", "missing-class", "duplicate-object"),
    *("contradiction", "non-numeric-comparison", "empty-rule", "spread-omits-self"),
    *("misspelt-label", "misspelt-topology-key", "missing-topology-key"),
    *("no-matching-node", "unmatched-preference", "unattracted-toleration"),
    *("split-affinity", "no-matching-pod", "too-few-domains", "rollout-deadlock"),
    *("running-pod-breaks-rule", "deprecated-label"),
    *("budget-blocks-drain", "budget-selects-nothing", "overlapping-budgets"),
)


class Note(NamedTuple):
    """A finding, before it is tied to its object."""

    rule: str
    is_error: bool
    path: str
    message: str


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    object: str
    message: str
    """The field's path, and then what is wrong with it."""
    path: str
    file: str | None
    line: int | None


def finding(entry: Entry, note: Note) -> Finding:
    place = entry.place
    return Finding(
        note.rule,
        "error" if note.is_error else "warning",
        entry.title,
        f"{note.path}: {note.message}",
        note.path,
        place.file if place else None,
        place.line_of(note.path) if place else None,
    )


def refuse_unknown_rules(names: Iterable[str]) -> None:
    for name in names:
        if name not in RULES:
            raise InputError(f"there is no rule {name}{suggestion(name, RULES)}")
