"""YAML to plain data as kubectl converts it, with the line of every field.

It builds from libyaml's events. PyYAML's own builder recurses in C, so deep nesting would crash
the process, and it has no bound on what aliases expand to.
"""

import base64
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Raw

from scheduler.errors import InputError
from scheduler.loader.formats import scalars
from scheduler.loader.formats.yaml_errors import NO_BREAK_SPACE, TEMPLATE, TOO_DEEP, describe
from scheduler.loader.limits import MAX_ALIASED_BYTES, MAX_DEPTH

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_BYTES_A_VALUE = 16


class Document(NamedTuple):
    data: Any
    outline: Any
    """A scalar's line, or a collection's line and the outlines of its contents."""

    @property
    def line(self) -> int:
        return self.outline if isinstance(self.outline, int) else int(self.outline[0])


class _Anchored(NamedTuple):
    document: Document
    size: int
    depth: int


IsRead = Callable[[Any, object, str], bool]
"""Takes a document or a List's item, a mapping within it or None for any, and a key."""


def read_yaml(
    text: bytes, file: str, *, pack_items: bool = False, is_read: IsRead = lambda *_: True
) -> Iterator[Document]:
    """`pack_items` saves memory: each of a List's items, and its outline, becomes JSON text.

    A key that kubectl takes but that is in doubt, such as a repeated one, is refused if `is_read`.
    """
    try:
        yield from _Builder(text, file, pack_items, is_read).documents()
    except yaml.YAMLError as error:
        raise InputError(describe(error, text, file)) from None


class _Builder:
    def __init__(self, text: bytes, file: str, pack_items: bool, is_read: IsRead) -> None:
        self._next: Any = _Parser(text).get_event
        self._file, self._pack_items, self._is_read = file, pack_items, is_read
        self._doubts: list[tuple[object, str, InputError]] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[Document]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                document = Document(*self._value(self._next(), 0))
                self._settle_doubts(document.data, 0)
                yield document

    def _settle_doubts(self, root: Any, earlier: int) -> None:
        """Judges those that came up within `root`, which follow the `earlier` ones."""
        for mapping, key, error in self._doubts[earlier:]:
            if self._is_read(root, mapping, key):
                raise error
        del self._doubts[earlier:]

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._file}:{event.start_mark.line + 1}: {problem}")

    def _value(self, event: Any, depth: int, pack: bool = False) -> tuple[Any, Any]:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth, pack)
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._anchors.pop(event.anchor, None)
        built = Document(*self._build(event, depth, pack))
        self._anchors[event.anchor] = _Anchored(built, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return built

    def _build(self, event: Any, depth: int, pack: bool) -> tuple[Any, Any]:
        line = event.start_mark.line + 1
        self._size += _BYTES_A_VALUE
        if type(event) is yaml.ScalarEvent:
            self._size += len(event.value)
            return self._scalar(event), line
        if depth >= self._deepest:
            self._descend(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(line, depth + 1)
        items, outlines, doubts = [], [], len(self._doubts)
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item, outline = self._value(event, depth + 1)
            if pack and self._doubts:
                self._settle_doubts(item, doubts)
            items.append(packed(item) if pack else item)
            outlines.append(packed(outline) if pack else outline)
        return items, (line, outlines)

    def _descend(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        self._deepest = max(depth, self._deepest)

    def _alias(self, event: Any, depth: int) -> Document:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise self._error(event, f"*{event.anchor} refers to no anchor that ends before it")
        self._descend(event, depth + anchored.depth)
        self._size += anchored.size
        self._aliased += anchored.size
        if self._aliased > MAX_ALIASED_BYTES:
            raise self._error(event, f"aliases expand to more than {MAX_ALIASED_BYTES >> 20} MiB")
        return anchored.document

    def _scalar(self, event: Any) -> scalars.Scalar:
        text: str = event.value
        tag = event.tag and event.tag.removeprefix(_TAG)
        if tag == "binary":
            try:
                return base64.b64decode(text).decode(errors="replace")
            except ValueError:
                raise self._error(event, "!!binary is not followed by base64") from None
        if tag not in _TAGGED_TYPES and (tag or event.style):
            return text
        value = scalars.resolve(text)
        if tag and type(value) not in _TAGGED_TYPES[tag]:
            raise self._error(event, f"{text!r} is not a !!{tag}")
        if type(value) is float and not math.isfinite(value):
            raise self._error(event, f"{text} is a number that JSON does not have; quote it")
        return value

    def _mapping(self, line: int, depth: int) -> tuple[Any, Any]:
        data: dict[str, Any] = {}
        outlines: dict[str, Any] = {}
        written = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            if "\N{NO-BREAK SPACE}" in key and not getattr(event, "style", None):
                self._doubts.append((None, key, self._error(event, NO_BREAK_SPACE)))
            pack = self._pack_items and depth == 1 and key == "items"
            value, outline = self._value(self._next(), depth, pack)
            if key == "<<" and not getattr(event, "style", None):
                # As in kubectl, a merge replaces the keys that stand above it.
                for merged, merged_outline in self._merged(event, value, outline):
                    data.update(merged)
                    outlines.update(merged_outline[1])
                    self._doubts += [
                        (data, *each[1:]) for each in self._doubts if each[0] is merged
                    ]
                continue
            # Charts often repeat a label. That has two readings only if the values differ.
            if key in written and repr(data[key]) != repr(value):
                self._doubts.append((data, key, self._error(event, f"{key} appears twice")))
            written.add(key)
            key_line = event.start_mark.line + 1
            data[key] = value
            outlines[key] = key_line if type(outline) is int else (key_line, outline[1])
        return data, (line, outlines)

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is yaml.MappingStartEvent and event.flow_style:
            raise self._error(event, TEMPLATE)
        if type(event) is yaml.ScalarEvent and event.anchor is None and event.tag is None:
            self._size += len(event.value)
            key = event.value if event.style else scalars.key_text(event.value)
        else:
            key = self._value(event, depth)[0]
            key = str(key).lower() if isinstance(key, int | float) else key
        if not isinstance(key, str):
            raise self._error(event, "a key must be text")
        return key

    def _merged(self, event: Any, value: Any, outline: Any) -> list[tuple[Any, Any]]:
        """The mappings that a `<<` merges, reversed, because the first one's keys must win."""
        pairs = list(zip(value, outline[1])) if isinstance(value, list) else [(value, outline)]
        if not all(isinstance(each, dict) for each, _ in pairs):
            raise self._error(event, "<< needs a mapping or a list of mappings")
        return pairs[::-1]


def packed(data: Any) -> Raw:
    # The copy drops the encoder's spare room.
    return Raw(memoryview(msgspec.json.encode(data))).copy()
