"""VolumeRestrictions: disks that two pods cannot share on a node, and ReadWriteOncePod claims."""

import numpy as np

from scheduler.framework.changes import Change, PodChange
from scheduler.framework.claims import claim_of
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, hook, node_filter
from scheduler.model import kinds
from scheduler.model.mounts import ClaimUse, DiskUse
from scheduler.model.pod import Pod

NAME = "VolumeRestrictions"
DISK_IN_USE = "node(s) had no available disk"
CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


@hook("preFilter", NAME, retry_on=Change.OWN_CLAIM)
def claims_exist(pod: Pod, nodes: Nodes) -> None:
    for use in pod.claims if pod.mounts else ():
        if not use.ephemeral:
            claim_of(use, nodes)


def _had_mounts(pod: Pod, nodes: Nodes, change: PodChange) -> bool:
    return change.old is not None and bool(change.old.mounts)


@node_filter(
    name=NAME,
    first_reason_only=True,
    retry_on=Change.POD_REMOVED | Change.NODE_REMOVED | Change.OWN_CLAIM,
    retry_if=_had_mounts,
)
def conflicts(pod: Pod, nodes: Nodes) -> Rejections:
    if not pod.mounts:
        return
    disks = [use for use in pod.mounts if isinstance(use, DiskUse)]
    for disk, writes in disks:
        for other_writes in (True, False) if writes else (True,):
            yield DISK_IN_USE, nodes.holding(DiskUse(disk, other_writes)) > 0
    held = nodes.cluster.pod_table.holders
    exclusive = [use for use in pod.claims if _is_exclusive(use, nodes)]
    # kube-scheduler's PreFilter skips the plugin if the pod has no disk and no claim in use.
    # Nominated pods are added only after that, so their claims are then ignored.
    if disks or any(use in held for use in exclusive):
        for use in exclusive:
            users = nodes.change_in_held(use) + len(held.slots(use))
            yield CLAIM_IN_USE, np.broadcast_to(users > 0, len(nodes))


def _is_exclusive(use: ClaimUse, nodes: Nodes) -> bool:
    claim = nodes.cluster.objects[kinds.CLAIM].get(use.key)
    return claim is not None and not use.ephemeral and "ReadWriteOncePod" in claim.access_modes


PLUGIN = Plugin(NAME, (claims_exist, conflicts))
