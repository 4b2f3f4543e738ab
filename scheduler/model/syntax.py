"""Checks of single fields: names, labels, numbers and choices.

Each yields its faults as messages that start with the field's path.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Object = dict[str, Any]
Faults = Iterator[str]

MAX_INT32 = 2**31 - 1
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_is_dns_label = re.compile(_DNS_LABEL).fullmatch
_is_label_word = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?").fullmatch
is_plain = re.compile(r"[!-z]*").fullmatch
_WORD = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def each(parent: Object, field: str, path: str) -> Iterator[tuple[Any, str]]:
    """The items of a list, with their paths."""
    for i, item in enumerate(parent.get(field, ())):
        yield item, f"{path}.{field}[{i}]".lstrip(".")


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and all(map(_is_dns_label, text.split(".")))


def subdomain(text: str, path: str) -> Faults:
    if not is_subdomain(text):
        yield f"{path}: {text!r} is not a name: at most 253 lower-case letters, digits, '-' or '.'"


def dns_label(text: str, path: str) -> Faults:
    if len(text) > 63 or not _is_dns_label(text):
        yield f"{path}: {text!r} is not a name: at most 63 lower-case letters, digits or '-'"


def port_name(text: str, path: str) -> Faults:
    if len(text) > 15 or not _is_dns_label(text) or "--" in text or not re.search("[a-z]", text):
        yield (
            f"{path}: {text!r} is not a port's name: at most 15 lower-case letters, digits or "
            "single '-', with a letter among them"
        )


def label_key(text: str, path: str) -> Faults:
    prefix, slash, name = text.rpartition("/")
    if len(name) > 63 or not _is_label_word(name) or (slash and not is_subdomain(prefix)):
        yield f"{path}: {text!r} is not a label key: an optional DNS name and '/', then {_WORD}"


def label_value(text: str, path: str) -> Faults:
    if text and (len(text) > 63 or not _is_label_word(text)):
        yield f"{path}: {text!r} is not a label value: {_WORD}"


def labels(given: dict[str, str], path: str) -> Faults:
    for key, value in given.items():
        yield from label_key(key, f"{path}.{key}")
        yield from label_value(value, f"{path}.{key}")


def one_of(value: str, allowed: Sequence[str], path: str) -> Faults:
    if value not in allowed:
        yield f"{path}: {value!r} is not one of {', '.join(allowed)}"


def in_range(parent: Object, field: str, path: str, low: int, high: int = MAX_INT32) -> Faults:
    if field in parent and not low <= parent[field] <= high:
        bound = f"at least {low}" if parent[field] < low else f"at most {high}"
        yield f"{path}.{field}: must be {bound}, not {parent[field]}".lstrip(".")


def count_or_percent(value: int | str, path: str, *, capped: bool = True) -> Faults:
    if isinstance(value, int):
        if not 0 <= value <= MAX_INT32:
            yield f"{path}: must be from 0 to {MAX_INT32}, not {value}"
    elif not re.fullmatch(r"[0-9]{1,18}%", value):
        yield f"{path}: {value!r} is neither a number without quotes nor a percentage"
    elif capped and int(value[:-1]) > 100:
        yield f"{path}: must be at most 100%"


def unique(values: Iterable[tuple[object, str]], what: str) -> Faults:
    """Takes pairs of a value and its path."""
    seen = set()
    for value, path in values:
        if value in seen:
            yield f"{path}: repeats an earlier {what}"
        seen.add(value)
