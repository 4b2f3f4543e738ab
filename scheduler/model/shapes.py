"""Shapes, which are schemas derived from msgspec types, and checks of plain data against them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from msgspec import inspect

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
    """The fields that Tessera reads."""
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
_LEAVES = {
    inspect.StrType: Leaf.TEXT,
    inspect.IntType: Leaf.INTEGER,
    inspect.BoolType: Leaf.BOOLEAN,
}
_JSON_NAMES = {dict: "object", list: "array", type(None): "null"}
_UNUSABLE = object()
_PLACEHOLDER = re.compile(r"[{$]\{")
_FREE_TEXT = re.compile(r"^status\.|\.annotations\.|\.image$")


class Schema:
    """Derives shapes from types. `extra` gives a struct's fields beyond those that it declares."""

    def __init__(self, extra: Callable[[type], Fields]) -> None:
        self._extra = extra
        self._structs: dict[type, Fields] = {}

    def shape(self, annotation: Any) -> Any:
        return self._structs.get(annotation) or self._derive(inspect.type_info(annotation))

    def _derive(self, info: inspect.Type) -> Shape:
        match info:
            case inspect.StructType(cls=struct, fields=fields):
                if struct not in self._structs:  # entered first, because a struct may hold itself
                    extra = self._extra(struct)
                    shape = self._structs[struct] = Fields({}, extra.unread)
                    shape.read.update(
                        {f.encode_name: self._derive(f.type) for f in fields} | extra.read
                    )
                return self._structs[struct]
            case inspect.UnionType(types=types):
                shapes = [self._derive(each) for each in types if each != inspect.NoneType()]
                if len(shapes) > 1 and all(isinstance(each, Leaf) for each in shapes):
                    return Leaf.QUANTITY if inspect.FloatType() in types else Leaf.COUNT_OR_PERCENT
                return min(shapes, key=lambda each: isinstance(each, Leaf))
            case inspect.DictType(value_type=value):
                return MapOf(self._derive(value))
            case inspect.CollectionType(item_type=item):
                return ListOf(self._derive(item))
        return _LEAVES.get(type(info), Leaf.ANY)


closed_shape = Schema(lambda _: Fields({}, frozenset())).shape
"""The shape of a type whose structs may have no fields but those that they declare."""


class UnknownField(NamedTuple):
    path: str
    name: str
    among: Fields
    """The shape of the mapping that holds it."""
    above: tuple[Fields, ...]


class Comparison:
    """Walks data beside its shape, and collects the wrong types and the unknown fields."""

    def __init__(self, data: Any, shape: Shape, path: str = "") -> None:
        self.faults: list[str] = []
        self.placeholders: list[str] = []
        """The paths of the values that a templating tool should have replaced."""
        self.unknown: list[UnknownField] = []
        self.data: dict[str, Any] = self._compare(data, shape, path, ())
        """The fields that are read. A value of the wrong type is made text, or else left out."""

    def _compare(self, data: Any, shape: Shape, path: str, above: tuple[Fields, ...]) -> Any:
        if isinstance(data, str) and _PLACEHOLDER.search(data) and not _FREE_TEXT.search(path):
            self.placeholders.append(path)
        if isinstance(shape, Leaf):
            return self._leaf(data, shape, path)
        container: Any = (list, tuple) if isinstance(shape, ListOf) else dict
        if not isinstance(data, container):
            return self._wrong(data, "array" if isinstance(shape, ListOf) else "object", path)
        if isinstance(shape, Fields):
            return self._fields(data, shape, path and f"{path}.", above)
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


def reads(shape: Shape, data: Any, mapping: object, key: str) -> bool:
    """Whether the shape reads a key of this very mapping, which lies somewhere in `data`."""
    if data is mapping:
        return not isinstance(shape, Fields) or key in shape.read
    if isinstance(shape, Fields) and isinstance(data, dict):
        return any(reads(each, data.get(name), mapping, key) for name, each in shape.read.items())
    if isinstance(shape, ListOf) and isinstance(data, list):
        return any(reads(shape.item, item, mapping, key) for item in data)
    return False


def paths_to(name: str, shape: Shape, depth: int) -> Iterator[str]:
    """Where below `shape` a field of this name is read."""
    if isinstance(shape, ListOf):
        yield from (f"[]{rest}" for rest in paths_to(name, shape.item, depth))
    elif isinstance(shape, Fields) and depth:
        for field, inner in shape.read.items():
            if field == name:
                yield f".{field}"
            yield from (f".{field}{rest}" for rest in paths_to(name, inner, depth - 1))
