"""NodeVolumeLimits: a node can attach only so many volumes of each CSI driver."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from scheduler.cluster.attachments import Need, Usage
from scheduler.cluster.vectors import Mask, Numbers, Rows
from scheduler.cluster.view import ClusterView, PodTableView
from scheduler.framework.changes import Change
from scheduler.framework.claims import STORAGE_CHANGES, not_found, ownership_fault
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, node_filter
from scheduler.framework.reasons import Fault, Unresolvable
from scheduler.model import kinds
from scheduler.model.migration import InTreeDisk
from scheduler.model.mounts import ClaimUse
from scheduler.model.pod import Pod

NAME = "NodeVolumeLimits"
TOO_MANY_VOLUMES = "node(s) exceed max volume count"
DRIVER_MISSING = "{} CSI driver is not installed on the node"


@node_filter(
    name=NAME,
    local=True,
    first_reason_only=True,
    retry_on=STORAGE_CHANGES | Change.CLAIM_IN_USE | Change.POD_REMOVED,
)
def full_nodes(pod: Pod, nodes: Nodes) -> Rejections:
    if not pod.mounts:
        return
    yield from _uncountable(pod, nodes)
    attachments = nodes.cluster.attachments
    by_driver: dict[str, list[Need]] = {}
    for need in attachments.needed_by(pod):
        by_driver.setdefault(need.volume.driver, []).append(need)
    if by_driver:
        attachments.refresh()
    for name, needs in by_driver.items():
        driver = nodes.cluster.objects[kinds.CSI_DRIVER].get(name)
        if driver and driver.must_be_installed:
            missing = _counting(needs, nodes) & ~attachments.having(name)
            yield DRIVER_MISSING.format(name), nodes.pick(missing)
    for name, needs in by_driver.items():
        if name in attachments.limits.resources():
            yield TOO_MANY_VOLUMES, _over_limit(name, needs, nodes)


def _uncountable(pod: Pod, nodes: Nodes) -> Rejections:
    """Rejects nodes for a volume that cannot be counted: a missing or foreign claim, or a bad disk.

    With the default plugins, a pre-filter has already rejected a pod with such a claim.
    """
    for mount in pod.mounts:
        if isinstance(mount, ClaimUse):
            claim = nodes.cluster.objects[kinds.CLAIM].get(mount.key)
            if claim is None:
                reason = Unresolvable(f"looking up PVC {mount.key}: {not_found(mount)}")
                yield reason, np.ones(len(nodes), bool)
            elif fault := ownership_fault(pod, mount, claim):
                yield Fault(fault), np.ones(len(nodes), bool)
        elif isinstance(mount, InTreeDisk) and mount.error:
            yield Fault(mount.error), nodes.pick(nodes.cluster.attachments.having())


def _counting(needs: Sequence[Need], nodes: Nodes) -> Mask:
    """By row, whether any of these volumes counts on the node."""
    counting = np.full(len(nodes.cluster.nodes), not all(need.where for need in needs))
    for trait in {need.where for need in needs if need.where}:
        counting |= nodes.cluster.attachments.having(trait)
    return counting


def _over_limit(driver: str, needs: Sequence[Need], nodes: Nodes) -> Mask:
    cluster, attachments = nodes.cluster, nodes.cluster.attachments
    size = len(cluster.nodes)
    counting = {
        volume: _counting([need for need in needs if need.volume == volume], nodes)
        for volume in {need.volume for need in needs}
    }
    new, in_use = np.zeros(size), np.zeros(size, bool)
    for volume, mask in counting.items():
        rows = [cluster.nodes.row_of[name] for name in attachments.nodes_using(volume)]
        new += mask
        new[rows] -= mask[rows]
        in_use[rows] = True
    new = nodes.pick(new)
    limit = nodes.pick(attachments.limits.vector(driver, size)) - 1
    attached = nodes.pick(attachments.counts.vector(driver, size))
    if nodes.what_ifs:
        # Removing a pod does not detach a volume that another uses, so such nodes are recounted.
        arriving = _mounts_arriving(nodes)
        sharing = nodes.pick(in_use | (attachments.shared.vector(driver, size) > 0)) | (
            arriving > 0
        )
        tight: Mask = (limit >= 0) & (attached + arriving + len(counting) > limit)
        if not np.count_nonzero(tight):
            return tight
        attached = attached + nodes.change((NAME, driver), partial(_freed_by, driver, cluster))
        for position, usage in _recounted(nodes, sharing & tight):
            row = cluster.nodes.row_of[usage.csi_node.key]
            attached[position] = usage.counts.get(driver, 0)
            new[position] = sum(mask[row] and v not in usage.in_use for v, mask in counting.items())
    over: Mask = (limit >= 0) & (new > 0) & (attached + new > limit)
    return over


def _freed_by(driver: str, cluster: ClusterView, pods: PodTableView) -> Rows:
    """A running pod's slot for each volume that would be detached with it."""
    if pods is not cluster.pod_table:
        return np.zeros(0, np.intp)
    return pods.repeated(cluster.attachments.freed_by(driver))


def _mounts_arriving(nodes: Nodes) -> Numbers:
    """How many volumes the pods nominated to each candidate mount."""
    mounts = np.zeros(len(nodes))
    for what_if in (each.listed for each in nodes.what_ifs if each.adds_pods):
        np.add.at(mounts, what_if.positions, [len(pod.mounts) for pod in what_if.pods])
    return mounts


def _recounted(nodes: Nodes, among: Mask) -> Iterator[tuple[int, Usage]]:
    """By position, the usage of those of these nodes that the what-ifs change."""
    if not among.any():
        return
    changed: dict[int, dict[str, Pod | None]] = {}
    for what_if in (each.listed.among(among) for each in nodes.what_ifs):
        positions = among.nonzero()[0][what_if.positions].tolist()
        for pod, position, sign in zip(what_if.pods, positions, what_if.signs.tolist()):
            if sign and pod.mounts:
                changed.setdefault(position, {})[pod.uid] = pod if sign > 0 else None
    for position, changes in changed.items():
        name = nodes.name_at(position)
        pods = {pod.uid: pod for pod in nodes.cluster.pods_on(name)} | changes
        yield position, nodes.cluster.attachments.usage(name, filter(None, pods.values()))


PLUGIN = Plugin(NAME, (full_nodes,), other_points=("preFilter",))
