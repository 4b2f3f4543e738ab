"""How many volumes of each CSI driver a node has attached, against its limit.

That depends on the node's pods, their claims, and the volumes and classes behind those. A change to
any of them only marks the nodes that read it; they are recounted when a pod next asks.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from scheduler.cluster.catalog import Catalog
from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.tally import Tallies
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.mounts import CSI_DRIVER_OF, Attachable, ClaimUse
from scheduler.model.pod import Pod
from scheduler.model.storage import Attachment, CsiNode

_Source = tuple[Kind[Any], str]


class Usage(NamedTuple):
    in_use: frozenset[Attachable]
    """By the node's pods."""
    counts: Mapping[str, int]
    """By driver, including what is still attached though no pod uses it."""
    limits: Mapping[str, int]
    sources: set[_Source]


class Attachments:
    def __init__(
        self, nodes: NodeTable, catalog: Catalog, pods_on: Callable[[str], Collection[Pod]]
    ) -> None:
        self._nodes, self._catalog, self._pods_on = nodes, catalog, pods_on
        self.counts = ResourceColumns()
        self.limits = ResourceColumns()
        """One more than the limit, so that 0 can stand for no limit."""
        self.in_use: Tallies[Attachable] = Tallies()
        self._usage: dict[str, Usage] = {}
        self._stale: set[str] = set()
        self._readers: dict[_Source, set[str]] = {}

    def refresh(self) -> None:
        while self._stale:
            name = self._stale.pop()
            if name in self._nodes.row_of and name in self._catalog[kinds.CSI_NODE]:
                self._usage[name] = self.usage(name, self._pods_on(name))
                self._count(name, 1)

    def invalidate(self, node_name: str) -> None:
        """Call it before the node's row changes, too."""
        if node_name in self._usage:
            self._count(node_name, -1)
            del self._usage[node_name]
        if node_name in self._catalog[kinds.CSI_NODE]:
            self._stale.add(node_name)
        else:
            self._stale.discard(node_name)

    def object_changed(self, kind: Kind[Any], key: str, records: Iterable[object]) -> None:
        names = set(self._readers.get((kind, key), ()))
        for record in records:
            if isinstance(record, CsiNode | Attachment):
                names.add(record.node if isinstance(record, Attachment) else key)
        for name in names:
            self.invalidate(name)

    def usage(self, node_name: str, pods: Iterable[Pod]) -> Usage:
        sources: set[_Source] = set()
        in_use = frozenset(each for pod in pods for each in self.needed_by(pod, sources))
        attached = set(in_use)
        for attachment in self._catalog.grouped(kinds.ATTACHMENT, node_name):
            volume = self._read(kinds.VOLUME, attachment.volume, sources)
            if volume and volume.attachable and attachment.driver:
                attached.add(Attachable(attachment.driver, volume.attachable.handle))
        csi_node = self._catalog[kinds.CSI_NODE].get(node_name)
        counts = Counter(each.driver for each in attached)
        return Usage(in_use, counts, csi_node.limits if csi_node else {}, sources)

    def needed_by(self, pod: Pod, sources: set[_Source]) -> set[Attachable]:
        needed = (
            self._behind(mount, sources) if isinstance(mount, ClaimUse) else mount
            for mount in pod.mounts
        )
        return {each for each in needed if isinstance(each, Attachable)}

    def _behind(self, use: ClaimUse, sources: set[_Source]) -> Attachable | None:
        claim = self._read(kinds.CLAIM, use.key, sources)
        if claim is None:
            return None
        if claim.volume and (volume := self._read(kinds.VOLUME, claim.volume, sources)):
            return volume.attachable
        storage_class = self._read(kinds.STORAGE_CLASS, claim.storage_class, sources)
        if storage_class is None:
            return None
        driver = CSI_DRIVER_OF.get(storage_class.provisioner, storage_class.provisioner)
        return Attachable(driver, f"<not yet provisioned> {claim.key}")

    def _read(self, kind: Kind[R], key: str, sources: set[_Source]) -> R | None:
        sources.add((kind, key))
        return self._catalog[kind].get(key)

    def _count(self, node_name: str, sign: int) -> None:
        usage, row = self._usage[node_name], self._nodes.row_of[node_name]
        self.counts.add(usage.counts, row, sign)
        self.limits.add({driver: limit + 1 for driver, limit in usage.limits.items()}, row, sign)
        for attachable in usage.in_use:
            self.in_use.add(attachable, row, sign)
        for source in usage.sources:
            readers = self._readers.setdefault(source, set())
            (readers.add if sign > 0 else readers.remove)(node_name)
            if not readers:
                del self._readers[source]
