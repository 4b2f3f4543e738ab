"""Objects as they will be once reserved pods' pre-bind hooks have written them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from scheduler.model.kinds import Kind, R


class Assumed(NamedTuple):
    kind: Kind[Any]
    record: Any


class AssumeCache:
    """Several pods may assume one object, such as a claim that they share."""

    def __init__(self) -> None:
        self.by_pod: dict[str, Sequence[Assumed]] = {}
        self.listeners: list[Callable[[Any, int], None]] = []
        """Each is told of a record, with 1 once it is assumed and -1 once it is forgotten."""
        self._by_object: dict[tuple[Kind[Any], str], list[Any]] = {}

    def __len__(self) -> int:
        return len(self.by_pod)

    def assumed(self, kind: Kind[R], key: str) -> Collection[R]:
        """The object's assumed records, the oldest first."""
        return self._by_object.get((kind, key), ())

    def assume(self, pod_uid: str, objects: Sequence[Assumed]) -> None:
        self.by_pod[pod_uid] = (*self.by_pod.get(pod_uid, ()), *objects)
        for kind, record in objects:
            self._by_object.setdefault((kind, record.key), []).append(record)
            for listener in self.listeners:
                listener(record, 1)

    def forget(self, pod_uid: str) -> Sequence[Assumed]:
        """Returns what had been assumed for the pod."""
        objects = self.by_pod.pop(pod_uid, ())
        for kind, record in objects:
            self._by_object[kind, record.key].remove(record)
            if not self._by_object[kind, record.key]:
                del self._by_object[kind, record.key]
            for listener in self.listeners:
                listener(record, -1)
        return objects
