"""Writes a snapshot: a Kubernetes `List` of the objects and fields that Tessera reads."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from scheduler.loader.entries import SNAPSHOT_FIELD, Entry, Object
from scheduler.loader.formats.yaml_writer import to_yaml
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.splitting import RELEASE_FIELD, SNAPSHOT_VERSION
from scheduler.loader.trimming import READ_ANNOTATIONS, trim
from scheduler.model.release import Release


def snapshot_text(
    entries: Iterable[Entry],
    release: Release | None = None,
    *,
    as_yaml: bool = False,
    annotations: Sequence[str] = (),
) -> Iterator[bytes]:
    """Yields the file, in JSON one object a line. `annotations` are further prefixes to keep."""
    metadata: Object = {SNAPSHOT_FIELD: SNAPSHOT_VERSION}
    if release:
        metadata[RELEASE_FIELD] = str(release)
    head = {"apiVersion": "v1", "kind": "List", "metadata": metadata}
    items = (_item(entry, (*READ_ANNOTATIONS, *annotations)) for entry in entries)
    if as_yaml:
        yield to_yaml(head) + b"items:"
        opening = b"\n"
        for item in items:
            yield opening + to_yaml([item])
            opening = b""
        yield b" []\n" if opening else b""
    else:
        yield msgspec.json.encode(head)[:-1] + b',"items":['
        for i, item in enumerate(items):
            yield (b",\n" if i else b"\n") + msgspec.json.encode(item)
        yield b"\n]}\n"


def _item(entry: Entry, annotations: tuple[str, ...]) -> Object:
    with entry.blamed():
        kind = READ_KINDS[entry.kind]
        head = {"apiVersion": kind.api_version, "kind": entry.kind}
        return trim(head | entry.body, annotations) | {"kind": kind.in_manifests}
