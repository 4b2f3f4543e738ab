"""Applies objects to the cluster, and says what kind of change each one was."""

from typing import Any

from scheduler.cluster.state import Cluster
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.changes import Change, PodChange
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.mounts import ClaimUse
from scheduler.model.node import Node
from scheduler.model.pod import Pod

_CHANGE_BY_KIND: dict[Kind[Any], Change] = {
    kinds.NAMESPACE: Change.NAMESPACE_LABELS,
    kinds.SERVICE: Change.SIBLINGS,
    **dict.fromkeys(kinds.WORKLOADS, Change.SIBLINGS),
    **dict.fromkeys(kinds.STORAGE, Change.STORAGE),
    kinds.CLAIM: Change.OWN_CLAIM,
}


class Ingest:
    """Each method takes the new record, or None for one that is gone."""

    def __init__(self, cluster: Cluster, wakeups: Wakeups) -> None:
        self._cluster, self._wakeups = cluster, wakeups

    def node(self, name: str, new: Node | None) -> None:
        old = self._cluster.node(name)
        if old == new:
            return
        if new is None:
            self._cluster.remove_node(name)
        else:
            self._cluster.put_node(new)
        self._wakeups.note(_node_changes(old, new), name)

    def placed_pod(self, uid: str, new: Pod | None) -> None:
        old = self._cluster.pods.get(uid)
        if new is not None:
            self._cluster.put_pod(new)
        elif old is not None:
            self._cluster.remove_pod(uid)
        self._note_pod(old, new)

    def nomination(self, pod: Pod, node_name: str) -> None:
        """Holds room for a pending pod on a node, or on none."""
        old = self._cluster.nominated.pop(pod.uid, None)
        if node_name:
            self._cluster.nominated[pod.uid] = pod.placed_on(node_name)
        self._note_pod(old, self._cluster.nominated.get(pod.uid))

    def other(self, kind: Kind[Any], key: str, new: Any) -> None:
        if self._cluster.catalog[kind].get(key) == new:
            return
        self._cluster.put_object(kind, key, new)
        self._wakeups.note(
            _CHANGE_BY_KIND.get(kind, Change.NOTHING), key if kind is kinds.CLAIM else ""
        )

        if kind is kinds.CLAIM and any(
            ClaimUse(key, each) in self._cluster.held for each in (False, True)
        ):
            self._wakeups.note(Change.CLAIM_IN_USE)

    def release_volumes(self, pod_uid: str) -> None:
        if self._cluster.promises.release(pod_uid):
            self._wakeups.note(Change.STORAGE)

    def _note_pod(self, old: Pod | None, new: Pod | None) -> None:
        if not self._wakeups:
            return
        note = self._wakeups.note
        if old and new and old.node_name == new.node_name:
            note(_pod_changes(old, new), new.node_name, PodChange(old, new))
            return
        if old:
            note(Change.POD_REMOVED, old.node_name, PodChange(old, None))
        if new:
            note(Change.POD_ADDED, new.node_name, PodChange(None, new))


def _node_changes(old: Node | None, new: Node | None) -> Change:
    if old is None or new is None:
        return Change.NODE_ADDED if new else Change.NODE_REMOVED
    return (
        _if(old.labels != new.labels, Change.NODE_LABELS)
        | _if((old.taints, old.cordoned) != (new.taints, new.cordoned), Change.NODE_TAINTS)
        | _if(old.allocatable != new.allocatable, Change.NODE_ALLOCATABLE)
        | _if(old.features != new.features, Change.NODE_FEATURES)
    )


def _pod_changes(old: Pod, new: Pod) -> Change:
    return (
        _if(old.labels != new.labels, Change.POD_LABELS)
        | _if(old.requests != new.requests, Change.POD_RESIZED)
        | _if(old.terminating != new.terminating, Change.POD_TERMINATING)
    )


def _if(changed: bool, change: Change) -> Change:
    return change if changed else Change.NOTHING
