"""The CSI drivers of each node, and how many volumes each has attached against its limit.

That depends on the node's pods, their claims, and the volumes and classes behind those. A change to
any of them only marks the nodes that read it; they are recounted when a pod next asks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.multimap import MultiMap
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.vectors import Mask, Numbers, Rows, with_room
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.migration import PORTWORX, Attachable, InTreeDisk
from scheduler.model.mounts import ClaimUse
from scheduler.model.pod import Pod
from scheduler.model.storage import Attachment, Claim, CsiNode

_Sources = defaultdict[Kind[Any], set[str]]

_CSI_NODE = "<CSINode>"


class Need(NamedTuple):
    """A volume that a pod needs attached."""

    volume: Attachable
    where: str = ""
    """The entry of `Attachments.traits` that a node needs for the volume to count, if any."""

    @classmethod
    def of(cls, volume: Attachable, in_tree_plugin: str) -> "Need":
        """An in-tree volume counts on nodes with a CSINode; a Portworx one, only once migrated."""
        if not in_tree_plugin:
            return cls(volume)
        return cls(volume, PORTWORX if in_tree_plugin == PORTWORX else _CSI_NODE)


class Usage(NamedTuple):
    csi_node: CsiNode
    in_use: tuple[Attachable, ...]
    """The volumes that the node's pods use."""
    counts: Mapping[str, int]
    """By driver, including what is still attached though no pod uses it."""
    sole_users: Mapping[str, Rows]
    """By driver, a pod's slot for each volume that only this pod keeps attached."""
    shared: Mapping[str, int]
    """By driver, the volumes that several pods, and nothing else, keep attached."""
    sources: Mapping[Kind[Any], tuple[str, ...]]


class Attachments:
    def __init__(
        self,
        nodes: NodeTable,
        objects: ObjectStore,
        pods: PodTable,
        pods_on: Callable[[str], Collection[Pod]],
    ) -> None:
        self._nodes, self._objects, self._pods, self._pods_on = nodes, objects, pods, pods_on
        self.counts = ResourceColumns()
        self.shared = ResourceColumns()
        self.limits = ResourceColumns()
        """One more than the limit, so that 0 can stand for no limit."""
        self.traits = ResourceColumns()
        """1 for having a CSINode, and for each driver and migrated plugin that it lists."""
        self.users: MultiMap[Attachable] = MultiMap()
        """The nodes whose pods use a volume."""
        self.readers: dict[Kind[Any], MultiMap[str]] = {kind: MultiMap() for kind in kinds.STORAGE}
        """The nodes whose count depends on an object."""
        self._freed_by: dict[str, Numbers] = {}
        self._usage: dict[str, Usage] = {}
        self._stale: set[str] = set()

    def refresh(self) -> None:
        while self._stale:
            name = self._stale.pop()
            if name in self._nodes.row_of:
                self._usage[name] = self.usage(name, self._pods_on(name))
                self._count(name, 1)

    def invalidate(self, node_name: str) -> None:
        """Marks a node to be recounted. It must also be called before the node changes rows."""
        if node_name in self._usage:
            self._count(node_name, -1)
            del self._usage[node_name]
        if node_name in self._objects[kinds.CSI_NODE]:
            self._stale.add(node_name)
        else:
            self._stale.discard(node_name)

    def object_changed(self, kind: Kind[Any], key: str, records: Iterable[object]) -> None:
        names = set(self.readers[kind][key])
        for record in records:
            if isinstance(record, CsiNode | Attachment):
                names.add(record.node if isinstance(record, Attachment) else key)
        for name in names:
            self.invalidate(name)

    def nodes_using(self, volume: Attachable) -> Collection[str]:
        return self.users[volume]

    def having(self, trait: str = _CSI_NODE) -> Mask:
        """The nodes whose CSINode lists this driver or migrated plugin; by default, any CSINode."""
        self.refresh()
        return self.traits.vector(trait, len(self._nodes)) > 0

    def freed_by(self, driver: str) -> Numbers:
        """By slot, how many of the driver's volumes would be detached if that pod alone went."""
        freed = self._freed_by.get(driver, np.zeros(0))
        freed = self._freed_by[driver] = with_room(freed, len(self._pods.records))
        return freed

    def usage(self, node_name: str, pods: Iterable[Pod]) -> Usage:
        """Counts the volumes that a node would attach for these pods. It must have a CSINode."""
        csi_node = self._objects[kinds.CSI_NODE][node_name]
        if not csi_node.limits:
            return Usage(csi_node, (), {}, {}, {}, {})
        sources: _Sources = defaultdict(set)
        traits = {"", *_traits_of(csi_node)}
        users: defaultdict[Attachable, set[str]] = defaultdict(set)
        for pod in pods:
            for volume, where in self._needs(pod, sources):
                if where in traits:
                    users[volume].add(pod.uid)
        attached = set(self._attached(node_name, sources))
        sole_users: defaultdict[str, list[int]] = defaultdict(list)
        shared: Counter[str] = Counter()
        for volume in users.keys() - attached:
            if len(users[volume]) > 1:
                shared[volume.driver] += 1
            elif (slot := self._pods.slot_of.get(users[volume].pop())) is not None:
                sole_users[volume.driver].append(slot)
        return Usage(
            csi_node=csi_node,
            in_use=tuple(users),
            counts=Counter(each.driver for each in attached.union(users)),
            sole_users={driver: np.array(slots) for driver, slots in sole_users.items()},
            shared=shared,
            sources={kind: tuple(keys) for kind, keys in sources.items()},
        )

    def needed_by(self, pod: Pod) -> list[Need]:
        return list(self._needs(pod, defaultdict(set)))

    def _attached(self, node_name: str, sources: _Sources) -> Iterator[Attachable]:
        """kube-scheduler passes over the VolumeAttachments of in-tree volumes."""
        for attachment in self._objects.attachments_of(node_name):
            volume = self._read(kinds.VOLUME, attachment.volume, sources)
            if volume and volume.attachable and not volume.reach.plugin and attachment.driver:
                yield Attachable(attachment.driver, volume.attachable.handle)

    def _needs(self, pod: Pod, sources: _Sources) -> Iterator[Need]:
        for mount in pod.mounts:
            if isinstance(mount, ClaimUse):
                claim = self._read(kinds.CLAIM, mount.key, sources)
                if (
                    claim
                    and claim.serves(mount, pod.uid)
                    and (need := self._behind(claim, sources))
                ):
                    yield need
            elif isinstance(mount, InTreeDisk) and mount.attachable:
                yield Need.of(mount.attachable, mount.plugin)

    def _behind(self, claim: Claim, sources: _Sources) -> Need | None:
        if claim.volume and (volume := self._read(kinds.VOLUME, claim.volume, sources)):
            return Need.of(volume.attachable, volume.reach.plugin) if volume.attachable else None
        storage_class = self._read(kinds.STORAGE_CLASS, claim.storage_class, sources)
        if storage_class is None:
            return None
        unprovisioned = Attachable(storage_class.driver, f"<not yet provisioned> {claim.key}")
        return Need.of(unprovisioned, storage_class.in_tree_plugin)

    def _read(self, kind: Kind[R], key: str, sources: _Sources) -> R | None:
        sources[kind].add(key)
        return self._objects[kind].get(key)

    def _count(self, node_name: str, sign: int) -> None:
        usage, row = self._usage[node_name], self._nodes.row_of[node_name]
        self.counts.add(usage.counts, row, sign)
        self.shared.add(usage.shared, row, sign)
        for driver, slots in usage.sole_users.items():
            np.add.at(self.freed_by(driver), slots, sign)
        self.limits.add({driver: n + 1 for driver, n in usage.csi_node.limits.items()}, row, sign)
        self.traits.add(dict.fromkeys(_traits_of(usage.csi_node), 1), row, sign)
        index = MultiMap.add if sign > 0 else MultiMap.remove
        for volume in usage.in_use:
            index(self.users, volume, node_name)
        for kind, keys in usage.sources.items():
            for key in keys:
                index(self.readers[kind], key, node_name)


def _traits_of(csi_node: CsiNode) -> tuple[str, ...]:
    return _CSI_NODE, *csi_node.drivers, *csi_node.migrated_plugins
