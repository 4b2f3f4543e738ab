"""Applies objects to the cluster, and says what kind of change each one was."""

from collections.abc import Sequence
from typing import Any

from scheduler.cluster.assume_cache import Assumed
from scheduler.cluster.state import Cluster
from scheduler.engine.claim_users import ClaimUsers
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.changes import Change, PodChange
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.mounts import ClaimUse
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim
from scheduler.model.storage import Volume

_CHANGE_BY_KIND: dict[Kind[Any], Change] = {
    kinds.NAMESPACE: Change.NAMESPACE_LABELS,
    kinds.SERVICE: Change.SIBLINGS,
    **dict.fromkeys(kinds.WORKLOADS, Change.SIBLINGS),
    **dict.fromkeys(kinds.STORAGE, Change.STORAGE),
    kinds.DEVICE_CLASS: Change.DEVICE_CLASSES,
    kinds.DEVICE_TAINT_RULE: Change.DEVICES,
}


class Ingest:
    """Each method takes the new record, or None for one that is gone."""

    def __init__(self, cluster: Cluster, wakeups: Wakeups) -> None:
        self._cluster, self._wakeups = cluster, wakeups
        self.claim_users = ClaimUsers()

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

    def volumes_arrive(self, pod: Pod) -> None:
        """A pod that others bind can take a node over its limit, with a volume that ours needs."""
        old = self._cluster.pods.get(pod.uid)
        csi_node = self._cluster.objects[kinds.CSI_NODE].get(pod.node_name)
        if csi_node and csi_node.limits and (old is None or old.node_name != pod.node_name):
            self._wakeups.note(Change.CLAIM_IN_USE, pod.node_name)

    def announce(self, uid: str, *, keep: bool) -> None:
        """For a pod that a gang's trial may have left counted on its node without a word."""
        if (pod := self._cluster.pods.get(uid)) and keep:
            self._note_pod(None, pod)
        elif pod:
            self._cluster.remove_pod(uid)

    def nomination(self, pod: Pod, node_name: str) -> None:
        """Holds room for a pending pod on a node, or on none."""
        old = self._cluster.nominated.get(pod.uid)
        self._cluster.nominate(pod, node_name)
        self._note_pod(old, self._cluster.nominated.get(pod.uid))

    def other(self, kind: Kind[Any], key: str, new: Any) -> None:
        old = self._cluster.objects[kind].get(key)
        if old == new:
            return
        self._cluster.put_object(kind, key, new)
        self._note_object(kind, key, old, new)

    def assume(self, pod_uid: str, objects: Sequence[Assumed]) -> None:
        self._cluster.assume_cache.assume(pod_uid, objects)
        for kind, record in objects:
            if isinstance(record, ResourceClaim):
                self.claim_users.claim_changed(self._cluster.objects[kind].get(record.key), record)

    def forget_assumed(self, pod_uid: str) -> None:
        """Drops the objects assumed for a pod, and notes that as a change to each."""
        for kind, assumed in self._cluster.assume_cache.forget(pod_uid):
            self._note_object(
                kind, assumed.key, assumed, self._cluster.objects[kind].get(assumed.key)
            )

    def _note_object(self, kind: Kind[Any], key: str, old: Any, new: Any) -> None:
        if kind is kinds.RESOURCE_CLAIM:
            self.claim_users.claim_changed(old, new)
        if not self._wakeups:
            return
        if kind is kinds.CLAIM:
            self._note_claim(key)
        elif kind is kinds.RESOURCE_CLAIM:
            taken = old.allocation.taken if old and old.allocation else ()
            for node_name in self._cluster.devices.inventory.nodes_with_free(taken):
                self._wakeups.note(Change.DEVICES, node_name)
        elif kind is kinds.SLICE:
            for node_name in {each.node_name for each in (old, new) if each}:
                self._wakeups.note(Change.DEVICES, node_name)
        elif isinstance(new, Volume) and new.claim:  # no other claim can have it
            for claim_key in {each.claim for each in (old, new) if each and each.claim}:
                self._note_claim(claim_key)
        elif kind is kinds.ATTACHMENT:
            for node_name in {each.node for each in (old, new) if each}:
                self._wakeups.note(Change.STORAGE, node_name)
        else:
            node_name = key if kind is kinds.CSI_NODE else ""
            self._wakeups.note(_CHANGE_BY_KIND.get(kind, Change.NOTHING), node_name)

    def _note_claim(self, key: str) -> None:
        cluster = self._cluster
        self._wakeups.note(Change.OWN_CLAIM, key)
        for table in (cluster.pod_table, cluster.nominees):
            for ephemeral in (False, True):
                for row in table.rows_holding(ClaimUse(key, ephemeral)).tolist():
                    self._wakeups.note(Change.CLAIM_IN_USE, cluster.nodes.records[row].name)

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
        | _if(old.annotations != new.annotations, Change.NODE_ANNOTATIONS)
    )


def _pod_changes(old: Pod, new: Pod) -> Change:
    return (
        _if(old.labels != new.labels, Change.POD_LABELS)
        | _if(old.requests != new.requests, Change.POD_RESIZED)
        | _if(old.terminating != new.terminating, Change.POD_TERMINATING)
    )


def _if(changed: bool, change: Change) -> Change:
    return change if changed else Change.NOTHING
