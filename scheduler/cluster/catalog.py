"""Every object besides nodes and pods, by kind and key."""

from collections.abc import Collection, Mapping
from typing import Any

from scheduler.cluster.selector_index import SelectorIndex
from scheduler.model import kinds
from scheduler.model.groupings import Budget, Service
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod
from scheduler.model.selectors import EVERYTHING, Labels, Selector

_WORKLOAD_KINDS = {(kind.api_version, kind.name): kind for kind in kinds.WORKLOADS}
_GROUPED_BY: dict[Kind[Any], str] = {
    kinds.VOLUME: "storage_class",
    kinds.CAPACITY: "storage_class",
    kinds.ATTACHMENT: "node",
}


class Catalog:
    def __init__(self) -> None:
        self._records: dict[Kind[Any], dict[str, Any]] = {kind: {} for kind in kinds.KINDS}
        self._groups: dict[tuple[Kind[Any], str], dict[str, Any]] = {}
        self._selecting: dict[Kind[Any], SelectorIndex[Any]] = {
            kind: SelectorIndex() for kind in (kinds.SERVICE, kinds.BUDGET)
        }

    def __getitem__(self, kind: Kind[R]) -> Mapping[str, R]:
        return self._records[kind]

    def put(self, kind: Kind[R], key: str, record: R | None) -> None:
        """Stores a record, or removes it if it is None."""
        old = self._records[kind].pop(key, None)
        if record is not None:
            self._records[kind][key] = record
        if kind in _GROUPED_BY:
            self._regroup(kind, key, old, record)
        # To scheduling, an empty selector on either of these selects nothing.
        if isinstance(old, Service | Budget) and old.pods.selector.requirements:
            self._selecting[kind].remove(old)
        if isinstance(record, Service | Budget) and record.pods.selector.requirements:
            self._selecting[kind].add(record, record.pods)

    def grouped(self, kind: Kind[R], value: str) -> Collection[R]:
        """The volumes or capacities of a storage class, or the attachments of a node."""
        return self._groups.get((kind, value), {}).values()

    def budgets_of(self, pod: Pod) -> list[Budget]:
        return self._selecting_pod(kinds.BUDGET, pod)

    def namespace_labels(self, name: str) -> Labels:
        namespace = self[kinds.NAMESPACE].get(name)
        return namespace.labels if namespace else {}

    def siblings(self, pod: Pod) -> Selector:
        """Selects the pods that share all of this pod's Services and its controller."""
        selector = EVERYTHING
        for service in self._selecting_pod(kinds.SERVICE, pod):
            selector &= service.pods.selector
        owner = pod.spec.controller
        kind = _WORKLOAD_KINDS.get((owner.api_version, owner.kind)) if owner else None
        if owner and kind and (workload := self[kind].get(f"{pod.namespace}/{owner.name}")):
            if kind is kinds.REPLICATION_CONTROLLER:  # its labels replace the Services'
                keys = {each.key for each in workload.selector.requirements}
                selector = Selector.of(r for r in selector.requirements if r.key not in keys)
            selector &= workload.selector
        return selector

    def _selecting_pod(self, kind: Kind[R], pod: Pod) -> list[R]:
        candidates = self._selecting[kind].candidates(pod.labels, pod.namespace)
        return [each for each in candidates if each.pods.matches(pod.labels, pod.namespace, {})]

    def _regroup(self, kind: Kind[R], key: str, old: R | None, new: R | None) -> None:
        if old is not None:
            group = kind, getattr(old, _GROUPED_BY[kind])
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
        if new is not None:
            self._groups.setdefault((kind, getattr(new, _GROUPED_BY[kind])), {})[key] = new
