"""What unbound claims can be met from: free volumes, volumes set aside, and CSI capacity."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from scheduler.cluster.assume_cache import AssumeCache
from scheduler.cluster.columns import MISSING
from scheduler.cluster.multimap import MultiMap
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.storage_table import StorageTable
from scheduler.cluster.vectors import Mask, Numbers, Rows, with_room
from scheduler.model import kinds
from scheduler.model.selectors import Requirement
from scheduler.model.storage import Claim, Modes, Request, StorageCapacity, Volume

_MODES = object()


class FreeVolumes(StorageTable[Volume, Request]):
    """A request gets the smallest volume that will do."""

    def cost(self, record: Volume) -> float:
        # As floats, sizes still differ by the byte up to 4 PiB.
        return float(record.size)

    def suitable(self, request: Request, slots: Rows) -> Rows:
        for requirement in request.selector.requirements:
            slots = slots[self._satisfying(requirement, slots)]
        modes = self.column(_MODES, lambda volume: volume.modes)
        serving = np.array([bool(each and _serves(each, request.modes)) for each in modes.values])
        large_enough = self.costs.take(slots) >= float(request.size or 0)
        return slots.compress(serving.take(modes.codes.take(slots)) & large_enough)

    def _satisfying(self, requirement: Requirement, slots: Rows) -> Mask:
        labels = self.column(requirement.key, lambda volume: volume.labels.get(requirement.key))
        codes = labels.codes.take(slots)
        if requirement.operator in ("Exists", "DoesNotExist"):
            found: Mask = codes != MISSING
        else:
            listed = np.zeros(len(labels.values), bool)
            listed[[labels.code_of[v] for v in requirement.values if v in labels.code_of]] = True
            found = listed.take(codes)
        return ~found if requirement.accepts(None) else found


class Capacities(StorageTable[StorageCapacity, None]):
    """A node gets the capacity that allows the largest volume."""

    _available: Numbers = np.zeros(0)

    def cost(self, record: StorageCapacity) -> float:
        return -float(record.largest_volume or 0)

    def add(self, record: StorageCapacity) -> None:
        super().add(record)
        self._available = with_room(self._available, len(self.records))
        self._available[self.slot_of[record.key]] = record.available

    def largest_volumes(self) -> Numbers:
        """By row, in bytes."""
        return np.negative(self.costs.take(self.choose((None,))[0]))

    def on_node(self, row: int) -> StorageCapacity | None:
        return self.records[self.choose((None,))[0].item(row)]

    def available(self) -> Numbers:
        """By row, in bytes."""
        return self._available[self.choose((None,))[0]]


class StorageSupply:
    def __init__(self, nodes: NodeTable, objects: ObjectStore, assume_cache: AssumeCache) -> None:
        self._nodes, self._objects = nodes, objects
        self._assume_cache = assume_cache
        assume_cache.listeners.append(self._assumption_changed)
        self._assumed_for: dict[str, list[str]] = {}
        """By the UID of a claim, the volumes that are assumed to refer to it."""
        self.free: dict[str, FreeVolumes] = {}
        """By storage class."""
        self.capacities: dict[str, Capacities] = {}
        """By storage class."""
        self.claimed: MultiMap[str] = MultiMap()
        """By claim, the volumes that refer to it."""

    def object_changed(self, old: object, new: object) -> None:
        """Call it once the object store has the new record."""
        if isinstance(old, Volume):
            _withdraw(self.free, old)
            if old.claim:
                self.claimed.remove(old.claim, old.key)
        elif isinstance(old, StorageCapacity):
            _withdraw(self.capacities, old)
        if isinstance(new, Volume):
            self._offer(new.key)
            if new.claim:
                self.claimed.add(new.claim, new.key)
        elif isinstance(new, StorageCapacity) and new.largest_volume:
            if new.storage_class not in self.capacities:
                self.capacities[new.storage_class] = Capacities(self._nodes)
            self.capacities[new.storage_class].add(new)

    def node_changed(self, name: str) -> None:
        """Call it when a node has come or changed, and before it goes or changes rows."""
        for table in self.tables():
            table.row_changed(self._nodes.row_of[name])

    def tables(self) -> Iterator[StorageTable[Any, Any]]:
        yield from self.free.values()
        yield from self.capacities.values()

    def selected_node(self, claim: Claim) -> str | None:
        """The node for which the claim's volume is being provisioned, or is assumed to be."""
        assumed = self._assume_cache.assumed(kinds.CLAIM, claim.key)
        return next((each for each in assumed if each.uid == claim.uid), claim).selected_node

    def as_assumed(self, volume: Volume) -> Volume:
        for assumed in () if volume.claim else self._assume_cache.assumed(kinds.VOLUME, volume.key):
            return structs.replace(volume, claim=assumed.claim, claim_uid=assumed.claim_uid)
        return volume

    def set_aside_for(self, claim: Claim) -> list[Volume]:
        """The volumes that refer to the claim or are assumed to, and that it could be bound to."""
        stored, request = self._objects[kinds.VOLUME], claim.request
        keys = sorted({*self.claimed[claim.key], *self._assumed_for.get(claim.uid, ())})
        return [
            stored[volume.key]
            for volume in (self.as_assumed(stored[key]) for key in keys if key in stored)
            if volume.belongs_to(claim)
            and volume.storage_class == request.storage_class
            and volume.size >= (request.size or 0)
            and volume.modes.flavour == request.modes.flavour
            and not volume.terminating
        ]

    def volume_for(self, claim: Claim) -> Volume | None:
        """What the volume controller would bind the claim to, with no node in mind."""
        if volumes := self.set_aside_for(claim):
            return volumes[0]
        free = self.free.get(claim.storage_class)
        return free.choose_anywhere(claim.request) if free else None

    def _assumption_changed(self, record: object, sign: int) -> None:
        if isinstance(record, Volume):
            keys = self._assumed_for.setdefault(record.claim_uid, [])
            (keys.append if sign > 0 else keys.remove)(record.key)
            if not keys:
                del self._assumed_for[record.claim_uid]
            self._offer(record.key)

    def _offer(self, key: str) -> None:
        """Lists a volume as free if it is, and otherwise takes it off the list."""
        volume = self._objects[kinds.VOLUME].get(key)
        if volume is None:
            return
        _withdraw(self.free, volume)
        if volume.available and not (volume.terminating or self.as_assumed(volume).claim):
            if volume.storage_class not in self.free:
                self.free[volume.storage_class] = FreeVolumes(self._nodes)
            self.free[volume.storage_class].add(volume)


def _serves(volume: Modes, claim: Modes) -> bool:
    return volume.flavour == claim.flavour and claim.access <= volume.access


def _withdraw(tables: dict[str, Any], record: Volume | StorageCapacity) -> None:
    table = tables.get(record.storage_class)
    if table and record.key in table.slot_of:
        table.remove(record.key)
        if not table:
            del tables[record.storage_class]
