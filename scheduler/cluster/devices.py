"""Devices and the claims on them: free counts as columns, and each claim as it will be."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeVar, cast

import numpy as np
from msgspec import structs

from scheduler.cluster.assume_cache import AssumeCache
from scheduler.cluster.device_inventory import Inventory
from scheduler.cluster.device_pools import Pool, Selection
from scheduler.cluster.multimap import MultiMap
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.vectors import Numbers, frozen
from scheduler.model import kinds, wire
from scheduler.model.device_uses import DEVICE_CLASS_PREFIX
from scheduler.model.kinds import Kind
from scheduler.model.release import Release
from scheduler.model.resource_claims import ResourceClaim

T = TypeVar("T")

_IMPLICIT_NAMES_FROM = Release(1, 36)
_MAX_REMEMBERED = 256


class DeviceCounts:
    """By node, the devices that a selection matches. Only changed pools are counted again."""

    def __init__(self, inventory: Inventory, selection: Selection) -> None:
        self._inventory, self._selection, self._version = inventory, selection, -1
        self._free_by_pool: Numbers = np.zeros(0)
        self.free = self.total = self._free_by_pool
        self.irregular = False
        """Whether a search may end in an error somewhere, so that counting does not decide."""
        self.unsupported: frozenset[str] = frozenset()

    def refresh(self) -> None:
        inventory = self._inventory
        changed = inventory.changed_since(self._version)
        if changed is None:
            matches = list(map(self._selection.among, inventory.pools))
            totals = np.array([each.matching.bit_count() for each in matches], np.float64)
            self.total = frozen(inventory.sum_by_row(totals))
            self.irregular = any(m.failing or p.duplicate for m, p in zip(matches, inventory.pools))
            self.unsupported = frozenset().union(*{each.unsupported for each in matches})
            self._free_by_pool = np.array(list(map(self._free_in, inventory.pools)), np.float64)
        for pool in changed or ():
            self._free_by_pool[pool.number] = self._free_in(pool)
        if self._version != inventory.version:
            self.free = frozen(inventory.sum_by_row(self._free_by_pool))
        self._version = inventory.version

    def _free_in(self, pool: Pool) -> int:
        match = self._selection.among(pool)
        return (match.matching & ~match.blocked & ~pool.taken).bit_count()


class Devices:
    def __init__(self, nodes: NodeTable, objects: ObjectStore, assume_cache: AssumeCache) -> None:
        self._objects, self._assume_cache = objects, assume_cache
        self.inventory = Inventory(nodes, objects)
        self.releasing: set[str] = set()
        """The claims that are being released. No pod may count on them until that shows."""
        self._claims_by_pod: MultiMap[str] = MultiMap()
        self._class_by_resource: dict[str, str] = {}
        self._remembered: dict[Hashable, Any] = {}
        assume_cache.listeners.append(self._count)

    def object_changed(self, kind: Kind[Any], key: str, old: Any, new: Any) -> None:
        if kind is kinds.SLICE:
            self.inventory.slice_changed(old, new)
        elif kind is kinds.DEVICE_TAINT_RULE:
            self.inventory.rules_changed()
        elif kind is kinds.DEVICE_CLASS:
            # As upstream, the newest class gets a contested name, and of those the first by name.
            classes = sorted(self._objects[kinds.DEVICE_CLASS].items(), reverse=True)
            by_age = sorted((each for _, each in classes), key=lambda each: each.created)
            self._class_by_resource = {each.extended_resource: each.key for each in by_age}
        elif kind is kinds.RESOURCE_CLAIM:
            self.releasing.discard(key)
            for uid in _pods_of(old):
                self._claims_by_pod.remove(uid, key)
            for uid in _pods_of(new):
                self._claims_by_pod.add(uid, key)
            self._count(new, 1)
            self._count(old, -1)

    def class_serving(self, resource: str, release: Release) -> str | None:
        """The DeviceClass that serves an extended resource on the nodes that have none of it."""
        if resource.startswith(DEVICE_CLASS_PREFIX) and release >= _IMPLICIT_NAMES_FROM:
            name = resource.removeprefix(DEVICE_CLASS_PREFIX)
            return name if name in self._objects[kinds.DEVICE_CLASS] else None
        return self._class_by_resource.get(resource)

    def claims_of(self, pod_uid: str) -> list[ResourceClaim]:
        """Those that a pod owns, or that are reserved for it."""
        claims = self._objects[kinds.RESOURCE_CLAIM]
        return [claims[key] for key in sorted(self._claims_by_pod[pod_uid])]

    def assumed(self, key: str) -> Collection[ResourceClaim]:
        """One record of the claim for each reserved pod that uses it."""
        return self._assume_cache.assumed(kinds.RESOURCE_CLAIM, key)

    def as_assumed(self, claim: ResourceClaim) -> ResourceClaim:
        """The claim once the reserved pods' writes have been made."""
        assumed = [each for each in self.assumed(claim.key) if each.uid == claim.uid]
        if not assumed:
            return claim
        consumers = (consumer for each in (claim, *assumed) for consumer in each.reserved_for)
        unwritten = (e.allocation for e in assumed if e.allocation and e.allocation.unwritten)
        return structs.replace(
            claim,
            allocation=claim.allocation or next(unwritten, None),
            reserved_for=tuple(dict.fromkeys(consumers)),
        )

    def selection(
        self, expressions: tuple[str, ...], tolerations: tuple[wire.Toleration, ...] = ()
    ) -> Selection:
        key = Selection, expressions, tolerations
        return self.remembered(key, lambda: Selection(expressions, tolerations))

    def counts(self, selection: Selection) -> DeviceCounts:
        counts = self.remembered(selection, lambda: DeviceCounts(self.inventory, selection))
        counts.refresh()
        return counts

    def remembered(self, key: Hashable, build: Callable[[], T]) -> T:
        """Keeps the values that were asked for most recently."""
        value = self._remembered.pop(key, None)
        self._remembered[key] = value = build() if value is None else value
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return cast(T, value)

    def _count(self, record: object, sign: int) -> None:
        if isinstance(record, ResourceClaim) and record.allocation:
            self.inventory.count(record.allocation.taken, sign)


def _pods_of(claim: ResourceClaim | None) -> set[str]:
    return {claim.owner_uid, *(each.uid for each in claim.reserved_for)} - {""} if claim else set()
