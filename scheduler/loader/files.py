"""Reads Kubernetes objects from files, folders and standard input."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from scheduler.errors import InputError
from scheduler.loader import kustomize
from scheduler.loader.applying import applied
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


def read_input(
    paths: Sequence[str | Path], namespace: str = "default", kustomizations: Sequence[str] = ()
) -> Input:
    """The objects of the kinds that scheduling reads, in file order, not yet validated.

    An object in a file is applied over the one of the same kind and name in a snapshot. Of several
    snapshots, the last one that names a release gives it.
    """
    entries: list[Entry] = []
    suffixes, release = count(), None
    for source, texts in _sources(paths, kustomizations):
        found_any = False
        for name, text in texts:
            splitter = Splitter(name, namespace, suffixes, in_folder=name != source)
            entries += splitter.entries(text)
            found_any |= splitter.found_any
            release = splitter.release or release
        # A failed `helm template |` or export must not pass as a clean answer.
        if not found_any:
            raise InputError(f"{source}: holds no Kubernetes object")
    return Input(applied(entries), release)


def _sources(
    paths: Sequence[str | Path], kustomizations: Sequence[str]
) -> Iterator[tuple[str, Iterable[tuple[str, bytes]]]]:
    """Each named source, with the names and texts of its files. No file is read twice."""
    seen: set[Path | None] = set()
    for given in paths:
        if files := [each for each in _files(given) if each not in seen]:
            seen.update(files)
            name = STDIN if files == [None] else str(Path(given))
            yield name, ((str(each or STDIN), read_text(each)) for each in files)
    for folder in dict.fromkeys(kustomizations):
        yield f"<-k {folder}>", [(f"<-k {folder}>", kustomize.render(folder))]


def _files(given: str | Path) -> list[Path | None]:
    """None stands for standard input."""
    if given == "":
        raise InputError("a file's name is empty; the current folder is .")
    if str(given) == "-":
        return [None]
    path = Path(given)
    try:
        if path.name in (*kustomize.KUSTOMIZATION_FILES, "Chart.yaml"):
            kustomize.refuse_unrendered(path.parent)
        found: list[Path | None] = [*_manifests_in(path, set())] if path.is_dir() else [path]
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    if not found:
        raise InputError(f"{path}: holds no .yaml, .yml or .json file")
    return found


def _manifests_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Searches recursively. `seen` guards against a loop of symbolic links."""
    seen.add(folder.resolve())
    kustomize.refuse_unrendered(folder)
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _manifests_in(path, seen)
        elif path.suffix.lower() in _SUFFIXES:
            yield path
