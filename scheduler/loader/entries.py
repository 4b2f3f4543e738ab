"""A Kubernetes object as the user gave it, with its file and line.

An entry keeps JSON text instead of a tree, so 150,000 of them cost little more than their file.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from scheduler.errors import InputError
from scheduler.loader.formats.outline import Place
from scheduler.loader.formats.yaml_errors import TOO_DEEP
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.model.strict import convert, without_nulls

Object = dict[str, Any]
Key = tuple[str, str, str]
"""Kind, namespace and name."""
T = TypeVar("T")

SNAPSHOT_FIELD = "tessera.dev/snapshot"


def _number(text: str) -> int | float:
    """kubectl sends 3.0 as 3."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_decode = msgspec.json.Decoder(float_hook=_number).decode


class Entry(Struct, frozen=True, gc=False):
    kind: str
    namespace: str
    """Empty for a kind that has none."""
    name: str
    data: Raw | Object
    stored: bool = False
    """It has a `resourceVersion`, so the API server has applied its defaults."""
    trusted: bool = False
    """It comes from the cluster or a snapshot, so nobody has edited it since."""
    place: Place | None = None
    from_snapshot: bool = False
    """Most of its annotations were left out."""

    @property
    def key(self) -> Key:
        return self.kind, self.namespace, self.name

    @property
    def title(self) -> str:
        kind = self.kind.partition(".")[0]
        return f"{kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"

    @property
    def body(self) -> Object:
        """A fresh dict of the object, without nulls, with kind, name and namespace filled in."""
        data = self.data
        body: Object = without_nulls(_decode(data) if isinstance(data, Raw) else data)
        body["kind"] = self.kind
        metadata = body.setdefault("metadata", {})
        metadata["name"] = self.name
        if self.namespace:
            metadata["namespace"] = self.namespace
        else:
            metadata.pop("namespace", None)
        return body

    def view(self, struct: type[T]) -> T:
        """Decodes only the fields that a msgspec type declares. Much quicker than `body`."""
        if isinstance(self.data, Raw):
            try:
                return msgspec.json.decode(self.data, type=struct)
            except (ValueError, msgspec.DecodeError):
                pass  # a null, or a fault that `convert` words better
        return convert(self.body, struct)

    def where(self, path: str = "") -> str:
        """`file:line` of a field, or of the nearest one above it. Empty without a file."""
        return f"{self.place.file}:{self.place.line_of(path)}" if self.place else ""

    def error(self, fault: str) -> InputError:
        """An error with this object's file, line and name. `fault` starts with a field's path."""
        return InputError(": ".join(filter(None, (self.where(fault), self.title, fault))))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the file, line and object to an error about a field."""
        try:
            yield
        except (InputError, UnicodeError, msgspec.DecodeError) as error:
            raise self.error(str(error)) from None
        except OverflowError:
            raise self.error("a number has more than 64 bits; quote it") from None
        except RecursionError:
            raise self.error(TOO_DEEP) from None


def read_as(kind: str, api_version: object) -> str | None:
    """Our name for a kind that we read. The group counts: others reuse names such as Service."""
    group = str(api_version).rpartition("/")[0]
    known = READ_KINDS.get(kind) or READ_KINDS.get(f"{kind}.{group}")
    if known is None or (api_version and group != known.api_version.rpartition("/")[0]):
        return None
    return known.name


def new_entry(
    kind: str,
    metadata: Mapping[str, Any],
    data: Raw | Object,
    namespace: str,
    suffixes: Iterator[int],
    place: Place | None = None,
    trusted: bool = False,
) -> Entry:
    """`namespace` is the default namespace, and `suffixes` complete a `generateName`."""
    name = metadata.get("name")
    if not name and metadata.get("generateName"):
        name = f"{metadata['generateName']}{next(suffixes):05}"
    if name is None or name == "":
        raise InputError(f"a {kind} has no metadata.name")
    namespace = (metadata.get("namespace") or namespace) if READ_KINDS[kind].namespaced else ""
    for field, value in (("name", name), ("namespace", namespace)):
        if not isinstance(value, str):
            raise InputError(f"{kind} {name}: metadata.{field}: {value!r} must be text; quote it")
    stored = bool(metadata.get("resourceVersion"))
    return Entry(kind, namespace, name, data, stored, trusted and stored, place)


def of_snapshot(entries: Iterable[Entry]) -> Iterator[Entry]:
    return (structs.replace(each, from_snapshot=True) for each in entries)


def entries_of_dicts(
    objects: Iterable[Any], suffixes: Iterator[int], implied_kind: str = ""
) -> Iterator[Entry]:
    """Flattens Lists, and skips the kinds that scheduling does not read."""
    for i, given in enumerate([objects] if isinstance(objects, Mapping) else objects):
        if isinstance(given, Entry):
            yield given
        elif isinstance(given, Mapping):
            kind, metadata = given.get("kind") or implied_kind, given.get("metadata") or {}
            if not kind or not isinstance(kind, str):
                raise InputError(f"object {i}: kind: required")
            if kind.endswith("List") and isinstance(given.get("items"), list):
                items = entries_of_dicts(given["items"], suffixes, kind.removesuffix("List"))
                is_snapshot = isinstance(metadata, dict) and SNAPSHOT_FIELD in metadata
                yield from of_snapshot(items) if is_snapshot else items
            elif not isinstance(metadata, dict):
                raise InputError(f"object {i} ({kind}): metadata: expected a mapping")
            elif name := read_as(kind, given.get("apiVersion")):
                yield new_entry(name, metadata, dict(given), "default", suffixes, trusted=True)
        elif given is not None:
            raise InputError(f"object {i}: expected a mapping, got {type(given).__name__}")
