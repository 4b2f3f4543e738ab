"""Plain data to typed values, refusing fields that the type does not have."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.errors import InputError
from scheduler.model.spelling import suggestion

T = TypeVar("T")

# In these maps the API server takes a null for an empty value, and keeps its key.
_NULL_IN: dict[object, str] = dict.fromkeys(("requests", "limits"), "0")
_NULL_IN |= dict.fromkeys(("labels", "annotations", "nodeSelector", "matchLabels", "selector"), "")
_SELECTOR_FIELDS = frozenset(("matchLabels", "matchExpressions"))


def convert(data: object, to: type[T], path: str = "") -> T:
    """As in Kubernetes, a null field is an absent one. Errors start with the field's path."""
    try:
        return msgspec.convert(without_nulls(data), to)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `")
        where = (path + where.rpartition("$")[2].rstrip("`")).lstrip(".")
        raise InputError(f"{where}: {problem}" if where else problem) from None


def convert_strictly(data: object, to: type[T], path: str = "") -> T:
    for where, name, known in _unknown_fields(data, _type_info(to), path):
        raise InputError(f"{where}: unknown field{suggestion(name, known)}")
    return convert(data, to, path)


def refuse_misspelt_fields(data: object, to: type) -> None:
    """For a type that leaves fields out on purpose: only a near miss of one that it has."""
    for where, name, known in _unknown_fields(data, _type_info(to), ""):
        bare = name.replace("_", "").lower()
        for field in known:
            if field.lower() == bare or (
                bare.endswith("duringscheduling") and field.lower().startswith(bare)
            ):
                raise InputError(f"{where}: unknown field; did you mean {field}?")


def without_nulls(data: Any, field: object = None) -> Any:
    """`field` is the name under which `data` stands."""
    if isinstance(data, dict):
        if field in _NULL_IN and _SELECTOR_FIELDS.isdisjoint(data):
            return {key: _NULL_IN[field] if value is None else value for key, value in data.items()}
        return {key: without_nulls(value, key) for key, value in data.items() if value is not None}
    if isinstance(data, list | tuple):
        return ["" if item is None and field == "values" else without_nulls(item) for item in data]
    return data


_type_info: Callable[[Any], inspect.Type] = lru_cache(maxsize=64)(inspect.type_info)


def _unknown_fields(
    data: object, expected: inspect.Type, path: str
) -> Iterator[tuple[str, str, Collection[str]]]:
    """Each one's path and name, and the names that are known there."""
    if isinstance(expected, inspect.UnionType):
        for alternative in expected.types:
            yield from _unknown_fields(data, alternative, path)
    elif isinstance(expected, inspect.CollectionType) and isinstance(data, list | tuple):
        for i, item in enumerate(data):
            yield from _unknown_fields(item, expected.item_type, f"{path}[{i}]")
    elif isinstance(expected, inspect.StructType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in expected.fields}
        for name, value in data.items():
            where = f"{path}.{name}".lstrip(".")
            if name in fields:
                yield from _unknown_fields(value, fields[name], where)
            else:
                yield where, str(name), fields
