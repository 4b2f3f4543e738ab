"""VolumeRestrictions: disks that two pods cannot share on a node, and claims for one pod only."""

import numpy as np

from scheduler.cluster.vectors import Numbers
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
    for use in pod.claims:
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
    for use in pod.mounts:
        if isinstance(use, DiskUse):
            for writes in (True, False) if use.writes else (True,):
                yield DISK_IN_USE, nodes.holding(DiskUse(use.disk, writes)) > 0
    for use in pod.claims:
        claim = nodes.cluster.catalog[kinds.CLAIM].get(use.key)
        if claim and not use.ephemeral and "ReadWriteOncePod" in claim.access_modes:
            yield CLAIM_IN_USE, np.broadcast_to(_users(use, nodes) > 0, len(nodes))


def _users(use: ClaimUse, nodes: Nodes) -> Numbers | float:
    """On any node."""
    tally = nodes.cluster.held.get(use)
    return nodes.change_in_held(use) + (tally.counts.sum() if tally else 0.0)


PLUGIN = Plugin(NAME, (claims_exist, conflicts))
