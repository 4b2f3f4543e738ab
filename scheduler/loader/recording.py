"""A recording: a cluster's objects and their timed changes, as one JSON object a line.

Each line is written whole and at once, so a file whose writer was killed lacks at most its last.
"""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from msgspec import Raw, Struct

from scheduler.errors import InputError
from scheduler.loader.trimming import READ_ANNOTATIONS, trim
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.release import Release

logger = logging.getLogger(__name__)

FORMAT, VERSION = "tessera-recording", 1


class Change(NamedTuple):
    time: float
    """Seconds since the starting state was complete."""
    kind: Kind[Any]
    key: str
    record: Any
    """None if the object is gone."""


class Recording(NamedTuple):
    release: Release | None
    started: float
    """Unix seconds."""
    start: list[Change]
    changes: list[Change]
    seconds: float


class _Header(Struct, rename="camel"):
    format: str = ""
    version: int = 0
    kubernetes_version: str | None = None


class _Line(Struct, omit_defaults=True):
    time: float | None = None
    """Absent in the starting state. A line with nothing else says that the recording went on."""
    started: float | None = None
    kind: str = ""
    key: str = ""
    object: Raw = Raw()


class Writer:
    def __init__(self, path: Path, stream: BinaryIO, annotations: tuple[str, ...]) -> None:
        self._path, self._stream = path, stream
        self._annotations = (*READ_ANNOTATIONS, *annotations)
        self._written: dict[tuple[str, str], int] = {}

    def begin(self, release: Release | None) -> None:
        self._write(_Header(FORMAT, VERSION, str(release) if release else None))

    def note_time(self, time: float, started: float | None = None) -> None:
        self._write(_Line(round(time, 3), started))

    def note_change(self, time: float | None, kind: Kind[Any], key: str, raw: Raw | None) -> None:
        """A change to nothing that is kept, such as a node's heartbeat, is not written."""
        line = _Line(time and round(time, 3), kind=kind.name, key=key)
        if raw is None:
            self._written.pop((kind.name, key), None)
        else:
            item = trim(msgspec.json.decode(raw) | {"kind": kind.name}, self._annotations)
            version = item["metadata"].pop("resourceVersion", "")
            digest = hash(msgspec.json.encode(item))
            if self._written.get((kind.name, key)) == digest:
                return
            self._written[kind.name, key], item["metadata"]["resourceVersion"] = digest, version
            line.object = Raw(msgspec.json.encode(item))
        self._write(line)

    def _write(self, line: Struct) -> None:
        try:
            self._stream.write(msgspec.json.encode(line) + b"\n")
            self._stream.flush()
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}") from None


@contextmanager
def recording_to(path: Path, annotations: tuple[str, ...] = ()) -> Iterator[Writer]:
    """Only its owner may read the file. One that has contents is not overwritten."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with os.fdopen(descriptor, "wb") as stream:
        if (status := os.fstat(descriptor)).st_size:
            raise InputError(f"{path}: exists; a recording cannot be made again, so name another")
        if stat.S_ISREG(status.st_mode):  # an empty one may have been there
            path.chmod(0o600)
        yield Writer(path, stream, annotations)


def whole_lines(name: str, text: bytes) -> bytes:
    """Leaves out a last line that a kill cut short."""
    whole, _, last = text.rstrip().rpartition(b"\n")
    try:
        msgspec.json.decode(last)
    except msgspec.DecodeError:
        if whole:
            logger.warning("%s: the last line is cut short, and is left out", name)
            return whole
    return text


def read_recording(name: str, text: bytes) -> Recording:
    first, *lines = text.split(b"\n")
    release = _release_in(name, first)
    started, seconds, start, changes = None, 0.0, dict[tuple[str, str], Change](), list[Change]()
    for number, data in enumerate(lines, 2):
        if not data.strip():
            continue
        try:
            line = msgspec.json.decode(data, type=_Line)
            started, seconds = started or line.started, max(seconds, line.time or 0)
            if line.kind and line.time is None:
                start[line.kind, line.key] = _change(line, 0)
            elif line.kind:
                changes.append(_change(line, seconds))
        except (msgspec.DecodeError, InputError) as error:
            raise InputError(f"{name}:{number}: {error}") from None
    if started is None:
        raise InputError(f"{name}: ends before its starting state is complete")
    return Recording(release, started, [e for e in start.values() if e.record], changes, seconds)


def _release_in(name: str, line: bytes) -> Release | None:
    try:
        header = msgspec.json.decode(line, type=_Header)
    except msgspec.DecodeError:
        header = _Header()
    if header.format != FORMAT:
        raise InputError(f"{name}: is not a recording; `tessera shadow --record` makes one")
    if header.version != VERSION:
        raise InputError(f"{name}: is of format {header.version}; this Tessera reads {VERSION}")
    try:
        return Release.parse(header.kubernetes_version) if header.kubernetes_version else None
    except InputError as error:
        raise InputError(f"{name}:1: kubernetesVersion: {error}") from None


def _change(line: _Line, time: float) -> Change:
    kind = kinds.BY_NAME.get(line.kind)
    if kind is None:
        raise InputError(f"kind: {line.kind} is unknown")
    record = (
        kind.read(msgspec.json.decode(line.object, type=kind.wire_type)) if line.object else None
    )
    return Change(time, kind, line.key, record)
