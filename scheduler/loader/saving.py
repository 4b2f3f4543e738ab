"""Writes a file atomically: a reader sees the old one or the whole new one."""

import os
from collections.abc import Iterable
from pathlib import Path
from secrets import token_hex

from scheduler.errors import InputError


def save(path: Path, contents: bytes | Iterable[bytes], *, mode: int = 0o666) -> None:
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".tessera-{token_hex(8)}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: is not a regular file")
        descriptor = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.writelines([contents] if isinstance(contents, bytes) else contents)
                stream.flush()
                os.fsync(descriptor)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
