"""The shape that an object must have, and what can be told by comparing plain data with it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from scheduler.errors import InputError
from scheduler.model.quantity import parse_milli


class Leaf(Enum):
    TEXT = "str"
    INTEGER = "int"
    BOOLEAN = "bool"
    QUANTITY = "quantity"
    COUNT_OR_PERCENT = "int | str"
    ANY = "any"


@dataclass(frozen=True)
class ListOf:
    item: "Shape"


@dataclass(frozen=True)
class MapOf:
    item: "Shape"


@dataclass(frozen=True, eq=False)
class Fields:
    read: dict[str, "Shape"]
    unread: frozenset[str] | None = None
    """The API's other fields here. None where they are not listed, so that any name passes."""


Shape = Leaf | ListOf | MapOf | Fields

_TYPES: dict[Leaf, tuple[type, ...]] = {
    Leaf.TEXT: (str,),
    Leaf.INTEGER: (int,),
    Leaf.BOOLEAN: (bool,),
    Leaf.QUANTITY: (str, int, float),
    Leaf.COUNT_OR_PERCENT: (int, str),
}
_JSON_NAMES = {dict: "object", list: "array", type(None): "null"}
_UNUSABLE = object()
_PLACEHOLDER = re.compile(r"[{$]\{")
_FREE_TEXT = re.compile(r"^status\.|\.annotations\.|\.image$")


class UnknownField(NamedTuple):
    path: str
    name: str
    among: Fields
    above: tuple[Fields, ...]


class Comparison:
    """`data` is what the shape reads, with wrong values left out or, if they can be, made text."""

    def __init__(self, data: dict[str, Any], shape: Fields) -> None:
        self.faults: list[str] = []
        self.placeholders: list[str] = []
        """The paths of the values that a templating tool should have replaced."""
        self.unknown: list[UnknownField] = []
        self.data: dict[str, Any] = self._fields(data, shape, "", ())

    def _compare(self, data: Any, shape: Shape, path: str, above: tuple[Fields, ...]) -> Any:
        if isinstance(data, str) and _PLACEHOLDER.search(data) and not _FREE_TEXT.search(path):
            self.placeholders.append(path)
        if isinstance(shape, Leaf):
            return self._leaf(data, shape, path)
        container: Any = list if isinstance(shape, ListOf) else dict
        if not isinstance(data, container):
            return self._wrong(data, "array" if isinstance(shape, ListOf) else "object", path)
        if isinstance(shape, Fields):
            return self._fields(data, shape, f"{path}.", above)
        if isinstance(shape, MapOf):
            pairs = ((k, self._compare(v, shape.item, f"{path}.{k}", ())) for k, v in data.items())
            return {key: value for key, value in pairs if value is not _UNUSABLE}
        items = (self._compare(v, shape.item, f"{path}[{i}]", above) for i, v in enumerate(data))
        # A stand-in keeps the later items at their indexes.
        empty = dict if isinstance(shape.item, Fields) else str
        return [empty() if item is _UNUSABLE else item for item in items]

    def _fields(
        self, data: dict[str, Any], shape: Fields, prefix: str, above: tuple[Fields, ...]
    ) -> dict[str, Any]:
        kept, within = {}, (*above, shape)
        for name, given in data.items():
            if name in shape.read:
                value = self._compare(given, shape.read[name], prefix + name, within)
                if value is not _UNUSABLE:
                    kept[name] = value
            elif shape.unread is not None and name not in shape.unread:
                self.unknown.append(UnknownField(f"{prefix}{name}", str(name), shape, above))
        return kept

    def _leaf(self, data: Any, leaf: Leaf, path: str) -> Any:
        if leaf is Leaf.ANY:
            return data
        if not isinstance(data, _TYPES[leaf]) or isinstance(data, bool) != (leaf is Leaf.BOOLEAN):
            if leaf is Leaf.TEXT and isinstance(data, int | float):
                why = " (so are yes, no, on, off, y and n)" if isinstance(data, bool) else ""
                self._wrong(data, leaf.value, path, f"{why}; quote it")
                return str(data).lower()
            return self._wrong(data, leaf.value, path)
        if isinstance(data, int) and not -(2**63) <= data < 2**64:
            self.faults.append(f"{path}: a number has more than 64 bits; quote it")
            return _UNUSABLE
        if leaf is Leaf.QUANTITY:
            try:
                parse_milli(data)
            except InputError as error:
                self.faults.append(f"{path}: {error}")
                return _UNUSABLE
        return data

    def _wrong(self, data: Any, expected: str, path: str, advice: str = "") -> object:
        given = _JSON_NAMES.get(type(data), type(data).__name__)
        self.faults.append(f"{path}: Expected `{expected}`, got `{given}`{advice}")
        return _UNUSABLE


def trimmed(data: Any, shape: Shape) -> Any:
    """Only what the shape reads, of data that is known to have that shape."""
    if isinstance(shape, Fields) and isinstance(data, dict):
        read = shape.read
        return {k: trimmed(v, read[k]) for k, v in data.items() if k in read and v is not None}
    if isinstance(shape, ListOf) and isinstance(data, list):
        return [trimmed(item, shape.item) for item in data]
    return data


def paths_to(name: str, shape: Shape, depth: int) -> Iterator[str]:
    """Where below `shape` a field of this name is read."""
    if isinstance(shape, ListOf):
        yield from (f"[]{rest}" for rest in paths_to(name, shape.item, depth))
    elif isinstance(shape, Fields) and depth:
        for field, inner in shape.read.items():
            if field == name:
                yield f".{field}"
            yield from (f".{field}{rest}" for rest in paths_to(name, inner, depth - 1))
