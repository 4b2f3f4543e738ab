"""Reads Kubernetes objects from files, folders and standard input."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from scheduler.errors import InputError
from scheduler.loader.entries import Entry
from scheduler.loader.formats.documents import STDIN, read_text
from scheduler.loader.splitting import Splitter
from scheduler.model.release import Release

_SUFFIXES = (".yaml", ".yml", ".json")


class Input(NamedTuple):
    entries: list[Entry]
    release: Release | None
    """The Kubernetes release of the cluster that the entries come from, if it is known."""


def read_entries(paths: Sequence[str | Path], namespace: str = "default") -> list[Entry]:
    return read_input(paths, namespace).entries


def read_input(paths: Sequence[str | Path], namespace: str = "default") -> Input:
    """The objects of the kinds that scheduling reads, in file order, not yet validated.

    An object in a file replaces the one of the same kind and name in a snapshot. Of several
    snapshots, the last one that names a release gives it.
    """
    entries: list[Entry] = []
    suffixes, found_any, release = count(), False, None
    for path, in_folder in dict(_files(paths)).items():
        splitter = Splitter(str(path or STDIN), namespace, suffixes, in_folder)
        entries += splitter.entries(read_text(path))
        found_any |= splitter.found_any
        release = splitter.release or release
    # A failed `helm template |` or export must not pass as a clean answer.
    if paths and not found_any:
        names = (STDIN if str(each) == "-" else str(each) for each in paths)
        raise InputError(f"{', '.join(names)}: holds no Kubernetes object")
    edited = {each.key for each in entries if not each.trusted}
    return Input([each for each in entries if not (each.trusted and each.key in edited)], release)


def _files(paths: Sequence[str | Path]) -> Iterator[tuple[Path | None, bool]]:
    """Each file, and whether it was found in a folder."""
    for given in paths:
        if given == "":
            raise InputError("a file's name is empty; the current folder is .")
        path = Path(given)
        try:
            if str(given) == "-":
                yield None, False
            elif not path.is_dir():
                yield path, False
            elif found := list(_manifests_in(path, set())):
                yield from ((each, True) for each in found)
            else:
                raise InputError(f"{path}: holds no .yaml, .yml or .json file")
        except OSError as error:
            raise InputError(f"{error.filename or path}: {error.strerror}") from None


def _manifests_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Searches recursively. `seen` guards against a loop of symbolic links."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _manifests_in(path, seen)
        elif path.suffix.lower() in _SUFFIXES:
            yield path
