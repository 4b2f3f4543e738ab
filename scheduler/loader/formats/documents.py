"""Reads a file as UTF-8 text or as plain data, whichever Unicode encoding it has."""

import json
import os
import sys
from pathlib import Path
from typing import IO, Any

from scheduler.errors import InputError
from scheduler.loader.formats.yaml_reader import read_yaml
from scheduler.loader.limits import MAX_JSON_BYTES, MAX_YAML_BYTES

STDIN = "<stdin>"
_CHUNK = 2**24
_JSON_OPENS_WITHIN = 4096


def read_documents(path: Path) -> list[Any]:
    """The file's documents, without the empty ones."""
    documents = read_yaml(read_text(path), str(path))
    return [each.data for each in documents if each.data is not None]


def read_text(path: Path | None) -> bytes:
    """A file or, for None, standard input, in UTF-8 without byte order marks."""
    name = str(path or STDIN)
    try:
        if path is None:
            if sys.stdin is None:
                raise InputError(f"{name}: is closed")
            return _as_utf8(_read_bounded(sys.stdin.buffer, name, 0), name)
        with path.open("rb") as stream:
            return _as_utf8(_read_bounded(stream, name, os.fstat(stream.fileno()).st_size), name)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"{name}: is too large for this machine's memory") from None


def _read_bounded(stream: IO[bytes], name: str, size: int) -> bytes:
    """Reads to the end or to the size limit. `size` is 0 for a pipe or a device."""
    chunks: list[bytes] = []
    total, limit = 0, MAX_JSON_BYTES
    while max(size, total) <= limit:
        chunk = stream.read(max(size - total, _CHUNK))
        if not chunk:
            return b"".join(chunks)
        if not chunks and b"\0\0\0\0" in chunk[:4096]:
            raise InputError(f"{name}:1: is not YAML or JSON text")
        if not chunks and b"{" not in chunk[:_JSON_OPENS_WITHIN]:
            limit = MAX_YAML_BYTES
        chunks.append(chunk)
        total += len(chunk)
    raise InputError(f"{name}: is larger than {limit >> 30} GiB")


def _as_utf8(data: bytes, name: str) -> bytes:
    encoding = json.detect_encoding(data).removesuffix("-sig")  # YAML has the same rule as JSON
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{name}:{line}: is not {encoding.upper()} text; save it as UTF-8"
        ) from None
    # Files joined with `cat` have a mark at the start of each.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n").encode()
