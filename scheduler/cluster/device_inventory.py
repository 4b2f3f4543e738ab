"""Which pools of devices each node sees, and which of their devices are taken."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import numpy as np

from scheduler.cluster.device_pools import Pool
from scheduler.cluster.multimap import MultiMap
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.cluster.vectors import Numbers, Rows
from scheduler.model import kinds
from scheduler.model.devices import ResourceSlice
from scheduler.model.resource_claims import DeviceId

_MAX_CHANGES = 512


class Inventory:
    """Slices and nodes change seldom, so the pools are gathered again only when next asked for."""

    def __init__(self, nodes: NodeTable, objects: ObjectStore) -> None:
        self._nodes, self._objects = nodes, objects
        self.holders: Counter[DeviceId] = Counter()
        """How many claims, and assumed claims, have each device."""
        self.version = 0
        """Rises with each change."""
        self._changed: deque[Pool] = deque(maxlen=_MAX_CHANGES)
        self._slices_by_node: MultiMap[str] = MultiMap()
        """Those on the network are under ""."""
        self._pools_by_node: dict[str, tuple[Pool, ...]] = {}
        self._pools_by_slices: dict[tuple[int, ...], Pool] = {}
        self._pools_by_name: dict[tuple[str, str], list[Pool]] = {}
        self._stale = True
        self.pools: list[Pool] = []
        self.by_row: list[tuple[Pool, ...]] = []
        self._numbers: Rows = np.zeros(0, np.intp)
        self._rows: Rows = self._numbers
        """Node `_rows[i]` sees pool `_numbers[i]`."""

    def node_changed(self, name: str) -> None:
        self._pools_by_node.pop(name, None)
        self._stale = True

    def slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old:
            self._slices_by_node.remove(old.node_name, old.key)
        if new:
            self._slices_by_node.add(new.node_name, new.key)
        for each in filter(None, (old, new)):
            self.node_changed(each.node_name)
            if not each.node_name:
                self._pools_by_node.clear()

    def rules_changed(self) -> None:
        self._pools_by_node, self._pools_by_slices, self._stale = {}, {}, True

    def count(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            holders = self.holders[device] = self.holders[device] + sign
            if not holders:
                del self.holders[device]
            for pool in self._pools_by_name.get(device[:2], ()) if holders == (sign > 0) else ():
                if (i := pool.index_of.get(device[2])) is not None:
                    pool.taken ^= 1 << i
                    self._changed.appendleft(pool)
                    self.version += 1

    def changed_since(self, version: int) -> Iterable[Pool] | None:
        """The pools whose taken devices have changed. None if anything may have."""
        self.refresh()
        behind = self.version - version
        return None if behind > len(self._changed) else set(islice(self._changed, behind))

    def nodes_with_free(self, devices: Iterable[DeviceId]) -> set[str]:
        """The nodes of those devices that nothing holds. "" stands for any node."""
        pools = {device[:2] for device in devices if device not in self.holders}
        if pools and self._stale:
            return {""}
        named = (pool for name in pools for pool in self._pools_by_name.get(name, ()))
        return {each.node_name for pool in named for each in pool.slices}

    def sum_by_row(self, by_pool: Numbers) -> Numbers:
        sums = np.bincount(self._rows, by_pool[self._numbers], len(self._nodes))
        return sums.astype(np.float64, copy=False)

    def refresh(self) -> None:
        if not self._stale:
            return
        network = self._slices("")
        known = self._pools_by_node
        for node in self._nodes.records:
            if node.name not in known:
                reached = (
                    each
                    for each in network
                    if not each.per_device_nodes
                    and (not each.nodes or each.nodes.matches(node.label))
                )
                known[node.name] = tuple(self._gather([*self._slices(node.name), *reached]))
        self.by_row = [known[node.name] for node in self._nodes.records]
        # No node gets these, but a pod that they would suit is told of them.
        unplaced = self._gather([each for each in network if each.per_device_nodes])
        self._index(list(dict.fromkeys([*(p for each in self.by_row for p in each), *unplaced])))
        self._changed.clear()
        self.version, self._stale = self.version + 1, False

    def _index(self, pools: list[Pool]) -> None:
        self.pools, self._pools_by_name = pools, {}
        self._pools_by_slices = {tuple(map(id, pool.slices)): pool for pool in pools}
        for number, pool in enumerate(pools):
            pool.number, pool.rows = number, []
            self._pools_by_name.setdefault((pool.driver, pool.name), []).append(pool)
        for row, seen in enumerate(self.by_row):
            for pool in seen:
                pool.rows.append(row)
        self._numbers = np.array([pool.number for seen in self.by_row for pool in seen], np.intp)
        self._rows = np.repeat(
            np.arange(len(self.by_row)), np.fromiter(map(len, self.by_row), np.intp)
        )

    def _slices(self, node_name: str) -> list[ResourceSlice]:
        return [self._objects[kinds.SLICE][key] for key in self._slices_by_node[node_name]]

    def _gather(self, slices: list[ResourceSlice]) -> Iterator[Pool]:
        slices.sort(key=lambda each: (each.driver, each.pool.name, -each.pool.generation, each.key))
        for _, named in groupby(slices, lambda each: (each.driver, each.pool.name)):
            newest = list(next(groupby(named, lambda each: each.pool.generation))[1])
            key = tuple(map(id, newest))
            if key not in self._pools_by_slices:
                rules = self._objects[kinds.DEVICE_TAINT_RULE].values()
                pool = self._pools_by_slices[key] = Pool(newest, rules)
                for name, i in pool.index_of.items():
                    pool.taken |= ((pool.driver, pool.name, name) in self.holders) << i
            yield self._pools_by_slices[key]
