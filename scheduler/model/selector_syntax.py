"""Parses label selectors written as kubectl's `-l` text or as dicts."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from scheduler.errors import InputError
from scheduler.model import wire
from scheduler.model.selectors import Requirement, Selector

LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")

_KEY = r"([\w./-]+)"
_SEPARATOR = re.compile(r",(?![^(]*\))")
_FORMS = {
    "In": re.compile(rf"{_KEY}(?:\s*==?\s*([\w.-]*)|\s+in\s*\(([\w.,\s-]*)\))"),
    "NotIn": re.compile(rf"{_KEY}(?:\s*!=\s*([\w.-]*)|\s+notin\s*\(([\w.,\s-]*)\))"),
    "Exists": re.compile(_KEY),
    "DoesNotExist": re.compile(rf"!\s*{_KEY}"),
}


def read_selector(selector: str | Mapping[str, Any]) -> Selector:
    """Reads `"app=web,tier in (a,b)"`, `{"app": "web"}` or `{"matchLabels": ...}`."""
    if isinstance(selector, str):
        return _parse(selector)
    if all(isinstance(value, str) for value in selector.values()):
        return Selector.of_labels(selector)
    if not selector.keys() <= {"matchLabels", "matchExpressions"}:
        raise InputError(f"selector {dict(selector)}: a label's value must be text")
    result = Selector.read(msgspec.convert(selector, wire.LabelSelector))
    for requirement in result.requirements:
        if requirement.operator not in LABEL_OPERATORS:
            raise InputError(f"operator {requirement.operator!r} is none of {LABEL_OPERATORS}")
    return result


@lru_cache(maxsize=1024)
def _parse(text: str) -> Selector:
    parts = _SEPARATOR.split(text) if text.strip() else []
    return Selector.of(_parse_requirement(part.strip()) for part in parts)


def _parse_requirement(text: str) -> Requirement:
    for operator, form in _FORMS.items():
        if match := form.fullmatch(text):
            key, *lists = (group for group in match.groups() if group is not None)
            values = {value.strip() for listed in lists for value in listed.split(",")}
            return Requirement(key, operator, tuple(sorted(values)))
    raise InputError(f"{text!r} is not a label requirement, such as app=web or tier in (a,b)")
