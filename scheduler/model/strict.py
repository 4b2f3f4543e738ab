"""Converts plain data to typed values, with errors that name the field."""

from typing import Any, TypeVar

import msgspec

from scheduler.errors import InputError
from scheduler.model.shapes import Comparison, closed_shape
from scheduler.model.spelling import suggestion

T = TypeVar("T")

# In these maps the API server takes a null for an empty value, and keeps its key.
_NULL_IN: dict[object, str] = dict.fromkeys(("requests", "limits"), "0")
_NULL_IN |= dict.fromkeys(("labels", "annotations", "nodeSelector", "matchLabels", "selector"), "")
_SELECTOR_FIELDS = frozenset(("matchLabels", "matchExpressions"))


def convert(data: object, to: type[T], path: str = "") -> T:
    """Unknown fields pass, and null ones count as absent. Errors start with the field's path."""
    try:
        return msgspec.convert(without_nulls(data), to)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `")
        where = (path + where.rpartition("$")[2].rstrip("`")).lstrip(".")
        raise InputError(f"{where}: {problem}" if where else problem) from None


def convert_strictly(data: object, to: type[T], path: str = "") -> T:
    """Like `convert`, but refuses a field that the type does not have."""
    for field in Comparison(data, closed_shape(to), path).unknown:
        raise InputError(f"{field.path}: unknown field{suggestion(field.name, field.among.read)}")
    return convert(data, to, path)


def to_plain(value: object) -> Any:
    """The reverse of `convert`."""
    return without_nulls(msgspec.to_builtins(value))


def without_nulls(data: Any, field: object = None) -> Any:
    """A copy with nulls treated as the API server treats them. `field` is the key of `data`."""
    if isinstance(data, dict):
        if field in _NULL_IN and _SELECTOR_FIELDS.isdisjoint(data):
            return {key: _NULL_IN[field] if value is None else value for key, value in data.items()}
        return {key: without_nulls(value, key) for key, value in data.items() if value is not None}
    if isinstance(data, list | tuple):
        return ["" if item is None and field == "values" else without_nulls(item) for item in data]
    return data
