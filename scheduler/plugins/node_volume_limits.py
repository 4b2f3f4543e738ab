"""NodeVolumeLimits: a node can attach only so many volumes of each CSI driver."""

from collections.abc import Sequence

import numpy as np

from scheduler.cluster.attachments import Need
from scheduler.cluster.vectors import Mask, Numbers
from scheduler.framework.changes import Change
from scheduler.framework.claims import STORAGE_CHANGES, not_found, ownership_fault
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Fault, Incurable, Plugin, Rejections, node_filter
from scheduler.model import kinds
from scheduler.model.migration import Attachable, InTreeDisk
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
        driver = nodes.cluster.catalog[kinds.CSI_DRIVER].get(name)
        if driver and driver.must_be_installed:
            missing = _counting(needs, nodes) & ~attachments.having(name)
            yield DRIVER_MISSING.format(name), nodes.pick(missing)
    for name, needs in by_driver.items():
        if name in attachments.limits.resources():
            yield TOO_MANY_VOLUMES, _over_limit(name, needs, nodes)


def _uncountable(pod: Pod, nodes: Nodes) -> Rejections:
    """With the default plugins, a pre-filter has already turned away a pod with such a claim."""
    for mount in pod.mounts:
        if isinstance(mount, ClaimUse):
            claim = nodes.cluster.catalog[kinds.CLAIM].get(mount.key)
            if claim is None:
                reason = Incurable(f"looking up PVC {mount.key}: {not_found(mount)}")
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
    new = np.zeros(size)
    for volume, mask in counting.items():
        new += mask
        rows = [cluster.nodes.row_of[name] for name in attachments.users[volume]]
        new[rows] -= mask[rows]
    new = nodes.pick(new)
    limit = nodes.pick(attachments.limits.vector(driver, size)) - 1
    attached = nodes.pick(attachments.counts.vector(driver, size))
    if nodes.what_ifs:
        attached, new = _recounted(driver, counting, nodes, limit, attached.copy(), new)
    over: Mask = (limit >= 0) & (new > 0) & (attached + new > limit)
    return over


def _recounted(
    driver: str,
    counting: dict[Attachable, Mask],
    nodes: Nodes,
    limit: Numbers,
    attached: Numbers,
    new: Numbers,
) -> tuple[Numbers, Numbers]:
    """Pods share volumes, so a what-if is no simple sum. Nodes near their limit are recounted."""
    cluster = nodes.cluster
    most = attached + len(counting)
    for what_if in nodes.what_ifs:
        for i in (what_if.signs > 0).nonzero()[0].tolist():
            most[what_if.positions[i]] += len(what_if.pods[i].mounts)
    for position, changes in _changed_pods(nodes, (limit >= 0) & (most > limit)).items():
        name = nodes.name_at(position)
        pods = [each for each in cluster.pods_on(name) if each.uid not in changes]
        usage = cluster.attachments.usage(name, pods + [each for each in changes.values() if each])
        row = cluster.nodes.row_of[name]
        attached[position] = usage.counts.get(driver, 0)
        new[position] = sum(mask[row] and v not in usage.in_use for v, mask in counting.items())
    return attached, new


def _changed_pods(nodes: Nodes, among: Mask) -> dict[int, dict[str, Pod | None]]:
    """By position and UID, the pods with volumes that are added, or None for those removed."""
    changed: dict[int, dict[str, Pod | None]] = {}
    for what_if in nodes.what_ifs:
        for i in (among[what_if.positions] & (what_if.signs != 0)).nonzero()[0].tolist():
            if (pod := what_if.pods[i]).mounts:
                here = changed.setdefault(what_if.positions.item(i), {})
                here[pod.uid] = pod if what_if.signs[i] > 0 else None
    return changed


PLUGIN = Plugin(NAME, (full_nodes,), other_points=("preFilter",))
