"""Every object besides nodes and pods, by kind and key."""

from collections.abc import Mapping
from typing import Any

from scheduler.cluster.multimap import MultiMap
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.model import kinds
from scheduler.model.groupings import Budget, Service
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod
from scheduler.model.selectors import EVERYTHING, Labels, Selector
from scheduler.model.storage import Attachment

_WORKLOAD_KINDS = {(kind.api_version, kind.name): kind for kind in kinds.WORKLOADS}


class ObjectStore:
    def __init__(self) -> None:
        self._records: dict[Kind[Any], dict[str, Any]] = {kind: {} for kind in kinds.KINDS}
        self._attachments: MultiMap[str] = MultiMap()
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
        if isinstance(old, Attachment):
            self._attachments.remove(old.node, old.key)
        if isinstance(record, Attachment):
            self._attachments.add(record.node, record.key)
        # kube-scheduler treats a Service's or budget's empty selector as matching no pod.
        if isinstance(old, Service | Budget) and old.pods.selector.requirements:
            self._selecting[kind].remove(old)
        if isinstance(record, Service | Budget) and record.pods.selector.requirements:
            self._selecting[kind].add(record, record.pods)

    def attachments_of(self, node_name: str) -> list[Attachment]:
        return [self[kinds.ATTACHMENT][key] for key in self._attachments[node_name]]

    def budgets_of(self, pod: Pod) -> list[Budget]:
        return self._selecting_pod(kinds.BUDGET, pod)

    def namespace_labels(self, name: str) -> Labels:
        namespace = self._records[kinds.NAMESPACE].get(name)
        return namespace.labels if namespace else {}

    def siblings(self, pod: Pod) -> Selector:
        """Default spreading's selector: those of the pod's Services and controller, combined."""
        selector = EVERYTHING
        if self._records[kinds.SERVICE]:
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
