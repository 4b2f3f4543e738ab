"""NodeVolumeLimits: a node can attach only so many volumes of each CSI driver."""

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.framework.changes import Change
from scheduler.framework.claims import STORAGE_CHANGES
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, node_filter
from scheduler.model.mounts import Attachable
from scheduler.model.pod import Pod

NAME = "NodeVolumeLimits"
TOO_MANY_VOLUMES = "node(s) exceed max volume count"


@node_filter(
    name=NAME, local=True, retry_on=STORAGE_CHANGES | Change.CLAIM_IN_USE | Change.POD_REMOVED
)
def full_nodes(pod: Pod, nodes: Nodes) -> Rejections:
    attachments = nodes.cluster.attachments
    if pod.mounts and (needed := attachments.needed_by(pod, set())):
        attachments.refresh()
        for driver in sorted({each.driver for each in needed}):
            yield (
                TOO_MANY_VOLUMES,
                _over_limit(nodes, driver, {n for n in needed if n.driver == driver}),
            )


def _over_limit(nodes: Nodes, driver: str, needed: set[Attachable]) -> Mask:
    cluster, attachments = nodes.cluster, nodes.cluster.attachments
    size = len(cluster.nodes)
    limit = nodes.pick(attachments.limits.vector(driver, size)) - 1
    attached = nodes.pick(attachments.counts.vector(driver, size)).copy()
    new = np.full(len(nodes), float(len(needed)))
    for attachable in needed & attachments.in_use.keys():
        new -= nodes.pick(attachments.in_use[attachable].dense(size))
    # Pods share volumes, so a what-if is no simple sum: its nodes are counted again.
    for position, changes in _changed_pods(nodes).items():
        if limit[position] >= 0:
            name = nodes.name_at(position)
            pods = [each for each in cluster.pods_on(name) if each.uid not in changes]
            usage = attachments.usage(name, pods + [each for each in changes.values() if each])
            attached[position] = usage.counts.get(driver, 0)
            new[position] = len(needed - usage.in_use)
    over: Mask = (limit >= 0) & (new > 0) & (attached + new > limit)
    return over


def _changed_pods(nodes: Nodes) -> dict[int, dict[str, Pod | None]]:
    """By position and UID, the pods with volumes that are added, or None for those removed."""
    changed: dict[int, dict[str, Pod | None]] = {}
    for what_if in nodes.what_ifs:
        for pod, position, sign in zip(what_if.pods, what_if.positions, what_if.signs):
            if sign and pod.mounts:
                changed.setdefault(int(position), {})[pod.uid] = pod if sign > 0 else None
    return changed


PLUGIN = Plugin(NAME, (full_nodes,), other_points=("preFilter",))
