"""From a pod to the selectors that may match it, without trying them all."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from scheduler.model.selectors import Labels, PodSelector

T = TypeVar("T", bound=Hashable)

_Label = tuple[str, str]
_Bucket = tuple[str | None, _Label | None]
"""A namespace and a label, where None stands for any."""

_MAX_BUCKETS_PER_ITEM = 64


class SelectorIndex(Generic[T]):
    """Files each item under its selector's namespaces and one label that the selector requires."""

    def __init__(self) -> None:
        self._buckets: dict[_Bucket, dict[T, None]] = {}
        self._filed_under: dict[T, list[_Bucket]] = {}

    def add(self, item: T, pods: PodSelector) -> None:
        choices: list[list[_Label | None]] = [
            [(each.key, value) for value in each.values]
            for each in pods.selector.requirements
            if each.operator == "In"
        ] or [[None]]
        scopes: Iterable[str | None] = pods.namespaces
        widest = len(pods.namespaces) * max(map(len, choices))
        if pods.namespace_selector is not None or widest > _MAX_BUCKETS_PER_ITEM:
            scopes = [None]
        # Use the label with the fewest items, such as pod-template-hash rather than app.
        buckets = self._filed_under[item] = min(
            ([(scope, label) for scope in scopes for label in labels] for labels in choices),
            key=lambda keys: sum(len(self._buckets.get(key, ())) for key in keys),
        )
        for bucket in buckets:
            self._buckets.setdefault(bucket, {})[item] = None

    def remove(self, item: T) -> None:
        for bucket in self._filed_under.pop(item):
            del self._buckets[bucket][item]
            if not self._buckets[bucket]:
                del self._buckets[bucket]

    def candidates(self, labels: Labels, namespace: str) -> list[T]:
        """Every item whose selector matches, once each, and some whose selector does not."""
        found: list[T] = []
        if buckets := self._buckets:
            for label in (None, *labels.items()):
                found += buckets.get((namespace, label), ())
                found += buckets.get((None, label), ())
        return found
