"""Splits one file's text into objects. YAML becomes JSON first, as it does in kubectl."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import msgspec
from msgspec import Raw, Struct

from scheduler.errors import InputError
from scheduler.loader.custom_resources import mutates_pods, seems_to_run_pods
from scheduler.loader.entries import SNAPSHOT_FIELD, Entry, new_entry, of_snapshot, read_as
from scheduler.loader.formats.outline import Place
from scheduler.loader.formats.yaml_errors import TOO_DEEP, cause_in
from scheduler.loader.formats.yaml_reader import read_yaml
from scheduler.loader.limits import MAX_YAML_BYTES
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.schema.kind_shapes import shape_of
from scheduler.model.release import Release
from scheduler.model.shapes import reads
from scheduler.model.spelling import meant_by

logger = logging.getLogger(__name__)

SNAPSHOT_VERSION = 1
RELEASE_FIELD = "tessera.dev/kubernetes-version"
_EMPTY_LIST = re.compile(rb"\[\s*\]|null")
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_BLANK = re.compile(r"\s*")


class _Names(Struct, gc=False):
    name: Any = None
    generateName: Any = None
    namespace: Any = None
    resourceVersion: Any = None
    snapshot: Any = msgspec.field(default=None, name=SNAPSHOT_FIELD)
    release: Any = msgspec.field(default=None, name=RELEASE_FIELD)


class _Head(Struct, gc=False):
    kind: str | None = None
    apiVersion: str | None = None
    metadata: _Names | None = None
    items: Raw = Raw()


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_items = msgspec.json.Decoder(list[Raw] | None).decode
_decode_raw = msgspec.json.Decoder(Raw).decode
_decode_outline = msgspec.json.Decoder(tuple[int, Raw]).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass
class Splitter:
    file: str
    namespace: str
    suffixes: Iterator[int]
    in_folder: bool = False
    """Folders also hold files such as values.yaml, which are no objects and are passed over."""
    found_any: bool = False
    release: Release | None = None
    """The Kubernetes release that the file records, if it is a snapshot."""
    _left_out: dict[str, list[str]] = field(default_factory=dict)
    """By kind, a warning for each object that may run pods."""

    def entries(self, text: bytes) -> Iterator[Entry]:
        self._text, self._offset, self._line = text, 0, 1
        try:
            for data, place in self._documents(text):
                yield from self._open(data, place, "", trusted=False, depth=0)
        except RecursionError:
            raise InputError(f"{self.file}: {TOO_DEEP}") from None
        for kind, (first, *others) in self._left_out.items():
            more = f" (and {len(others):,} more of the kind {kind})"
            logger.warning("%s%s", first, more if others else "")

    def _documents(self, text: bytes) -> Iterator[tuple[Raw, Place]]:
        json_error = None
        if _JSON_START.match(text):
            try:
                values = _json_values(text)
            except json.JSONDecodeError as error:  # YAML in flow style begins in the same way
                problem = error.msg.removesuffix(" starting at")
                json_error = InputError(f"{self.file}:{error.lineno}: is not JSON: {problem}")
                if error.pos == len(error.doc) or error.msg.startswith("Unterminated"):
                    raise InputError(f"{json_error} (the file is cut short)") from None
            else:
                yield from ((each, self._json_place(each)) for each in values)
                return
        try:
            if len(text) > MAX_YAML_BYTES:
                raise InputError(f"{self.file}: is over {MAX_YAML_BYTES >> 30} GiB of YAML")
            for document in read_yaml(text, self.file, pack_items=True, is_read=_is_read):
                outline = Raw(msgspec.json.encode(document.outline))
                place = Place(self.file, document.line, outline)
                yield Raw(msgspec.json.encode(document.data)), place
        except InputError as error:
            raise json_error or error from None

    def _json_place(self, value: Raw) -> Place:
        """Finds a JSON value's line. Calls come in the text's order, so it is scanned once."""
        start = self._text.find(memoryview(value), self._offset)
        self._line += self._text.count(b"\n", self._offset, start)
        self._offset = start + 1
        return Place(self.file, self._line, value, is_json=True)

    def _open(
        self, data: Raw, place: Place, implied_kind: str, trusted: bool, depth: int
    ) -> Iterator[Entry]:
        first = _first_byte(data)
        if first == b"n" or (first not in b"{[" and self.in_folder and not depth):
            return
        if first == b"[" and not depth:
            for item, item_place in self._items(data, place, place.source):
                if not self.in_folder or _first_byte(item) == b"{":
                    yield from self._open(item, item_place, "", trusted, 0)
            return
        if first != b"{":
            cause = cause_in(bytes(memoryview(data)[:4096])) or "expected a mapping with a kind"
            raise _error(place, "", f"not a Kubernetes object: {cause}")
        head = self._head(data, place)
        self.found_any = True
        kind = head.kind or implied_kind
        if head.items and kind.endswith("List") and kind.removesuffix("List") in ("", *READ_KINDS):
            trusted = trusted or self._is_snapshot(head, place)
            self.release = _release_in(head, place) or self.release
            outline = place.source if place.is_json else _outline_of_items(place.source)
            if not (depth or trusted) and _EMPTY_LIST.fullmatch(head.items):
                logger.warning("%s", _error(place, "", f"this {kind} is empty"))
            for item, item_place in self._items(head.items, place, outline):
                opened = self._open(item, item_place, kind.removesuffix("List"), trusted, depth + 1)
                yield from of_snapshot(opened) if trusted else opened
        elif (kind in READ_KINDS and not _is_custom(head, kind)) or read_as(kind, head.apiVersion):
            kind = read_as(kind, head.apiVersion) or kind
            names = msgspec.structs.asdict(head.metadata or _Names())
            try:
                yield new_entry(kind, names, data, self.namespace, self.suffixes, place, trusted)
            except InputError as error:
                path = "metadata.namespace" if ".namespace:" in str(error) else "metadata.name"
                raise _error(place, path, str(error)) from None
        else:
            self._pass_over(kind, head, place, depth)
            self._note_omission(kind, head, data, place)

    def _note_omission(self, kind: str, head: _Head, data: Raw, place: Place) -> None:
        version = head.apiVersion or ""
        named = f"{kind} {(head.metadata and head.metadata.name) or ''}".rstrip()
        if kind == "Kustomization" and version.startswith("kustomize.config.k8s.io/"):
            problem = "this Kustomization is not applied; give its folder to -k"
            logger.warning("%s", _error(place, "", problem))
        elif kind == "PodGroup":
            problem = f"a PodGroup of {version or 'no apiVersion'} is not supported"
            logger.warning("%s", _error(place, "apiVersion", problem))
        elif kind == "VerticalPodAutoscaler":
            problem = f"the requests that {named} would set are left out"
            self._left_out.setdefault(kind, []).append(str(_error(place, "", problem)))
        elif kind == "MutatingWebhookConfiguration" and mutates_pods(data):
            problem = f"what {named} would add to pods is left out"
            self._left_out.setdefault(kind, []).append(str(_error(place, "", problem)))
        elif kind and seems_to_run_pods(kind, version, data):
            problem = f"the pods of this {kind} are left out: Tessera does not read {named}"
            self._left_out.setdefault(kind, []).append(str(_error(place, "", problem)))

    def _head(self, data: Raw, place: Place) -> _Head:
        try:
            return _decode_head(data)
        except (msgspec.DecodeError, UnicodeError) as error:
            problem, _, path = str(error).partition(" - at `$.")
            path = path.rstrip("`")
            raise _error(place, path, f"{path or 'not a Kubernetes object'}: {problem}") from None

    def _items(self, items: Raw, place: Place, outline: Raw) -> Iterator[tuple[Raw, Place]]:
        try:
            values = _decode_items(items) or ()
        except msgspec.DecodeError:
            raise _error(place, "items", "items: expected a list") from None
        if place.is_json or not values:
            yield from ((each, self._json_place(each)) for each in values)
            return
        for value, each in zip(values, _decode_items(_decode_outline(outline)[1]) or ()):
            line = int(bytes(memoryview(each)[:12]).lstrip(b"[").partition(b",")[0])
            yield value, Place(self.file, line, each)

    def _is_snapshot(self, head: _Head, place: Place) -> bool:
        version = head.metadata and head.metadata.snapshot
        if version not in (None, SNAPSHOT_VERSION):
            problem = f"is a snapshot of format {version!r}; this Tessera reads {SNAPSHOT_VERSION}"
            raise _error(place, "", problem)
        return version is not None

    def _pass_over(self, kind: str, head: _Head, place: Place, depth: int) -> None:
        """Skips a kind that Tessera does not read, but refuses a misspelt or missing one."""
        if not kind:
            if not self.in_folder or depth or (head.apiVersion and head.metadata):
                raise _error(place, "", "not a Kubernetes object: it has no kind")
            logger.warning("%s: passed over, because it has no kind", self.file)
            return
        meant = _meant_kind(kind)
        if meant and not _is_custom(head, meant):
            raise _error(place, "kind", f"kind: {kind} is unknown; did you mean {meant}?")


def _release_in(head: _Head, place: Place) -> Release | None:
    version = head.metadata and head.metadata.release
    try:
        return None if version is None else Release.parse(version)
    except InputError as error:
        raise _error(place, "metadata", f"metadata.{RELEASE_FIELD}: {error}") from None


@lru_cache(maxsize=256)
def _meant_kind(kind: str) -> str | None:
    plain = normalize("NFKC", kind).strip()
    return plain if plain in READ_KINDS else meant_by(plain, READ_KINDS)


def _is_read(root: Any, mapping: object, key: str) -> bool:
    """Whether an answer can depend on this key of a mapping within an object."""
    kind = root.get("kind") if isinstance(root, dict) else None
    # A second kind is what a missing `---` looks like.
    if not isinstance(kind, str) or (mapping is root and key in ("kind", "items")):
        return True
    known = read_as(kind, root.get("apiVersion"))
    return known is not None and (mapping is None or reads(shape_of(known), root, mapping, key))


def _is_custom(head: _Head, kind: str) -> bool:
    """Whether it is a custom resource named like a built-in kind. Its group then has a dot."""
    group = (head.apiVersion or "").rpartition("/")[0]
    return "." in group and not read_as(kind, head.apiVersion)


def _first_byte(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def _error(place: Place, path: str, problem: str) -> InputError:
    return InputError(f"{place.file}:{place.line_of(path)}: {problem}")


def _outline_of_items(outline: Raw) -> Raw:
    return _decode_fields(_decode_outline(outline)[1])["items"]


def _json_values(text: bytes) -> list[Raw]:
    """One value, or several in a row, as `jq` prints them."""
    try:
        return [_decode_raw(text)]
    except msgspec.DecodeError:
        pass
    string, values, start = text.decode(), [], 0
    skip = json.JSONDecoder(object_pairs_hook=len, parse_int=len).raw_decode
    while (blank := _BLANK.match(string, start)) and (start := blank.end()) < len(string):
        end = skip(string, start)[1]
        value = string[start:end].encode()
        try:
            values.append(_decode_raw(value))
        except msgspec.DecodeError as error:  # Python's reader also takes NaN and half a surrogate
            byte = re.search(r"byte (\d+)", str(error))
            before = value[: int(byte[1]) if byte else 0].decode(errors="ignore")
            raise json.JSONDecodeError("Invalid value", string, start + len(before)) from None
        start = end
    return values
