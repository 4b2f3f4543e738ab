"""Warns when a plugin looks up an annotation that a snapshot may have left out.

A snapshot does not list what it dropped. But it keeps or drops a key for all objects alike, so a
key that one of its objects has was kept.
"""

import logging
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from msgspec import structs

from scheduler.loader.trimming import READ_ANNOTATIONS
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.sharing import ReadOnly

logger = logging.getLogger(__name__)

R = TypeVar("R", Node, Pod)


class _Watched(ReadOnly):
    """Annotations that report the keys that are looked up in vain."""

    __slots__ = ("missed",)
    missed: Callable[[str], None]

    def __missing__(self, key: str) -> NoReturn:
        self.missed(key)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        found = super().__contains__(key)
        if not found:
            self.missed(str(key))
        return found

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class LeftOutAnnotations:
    def __init__(self) -> None:
        self._watched: dict[tuple[tuple[str, str], ...], _Watched] = {}
        self._settled: set[str] = set()
        """The keys that the snapshot holds, and those already warned about."""

    def watch(self, record: R) -> R:
        """A copy of a snapshot's node or pod, with annotations that warn."""
        items = tuple(record.annotations.items())
        if items not in self._watched:
            self._watched[items] = _Watched(items)
            self._watched[items].missed = self._warn
            self._settled.update(record.annotations)
        return structs.replace(record, annotations=self._watched[items])

    def _warn(self, key: str) -> None:
        if key not in self._settled and not key.startswith(READ_ANNOTATIONS):
            logger.warning(
                "a plugin reads the annotation %s, which is not in the snapshot; if the cluster "
                "has it, take the snapshot with --keep-annotation %s",
                *(key, key),
            )
        self._settled.add(key)
