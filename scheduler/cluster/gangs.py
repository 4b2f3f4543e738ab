"""The members that each gang has on nodes, and what follows from that."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.model import kinds
from scheduler.model.gangs import Gang, GangSpec
from scheduler.model.pod import Pod


class Promise(NamedTuple):
    """The part of a started gang's `minResources` that its members do not request yet."""

    group: GangSpec | None
    rest: dict[str, int]
    since: float
    """When its first member started. Infinite if none has."""


def requested_by(members: Collection[Pod], resource: str) -> int:
    return len(members) if resource == "pods" else sum(each.requests[resource] for each in members)


class Gangs:
    def __init__(self, nodes: NodeTable, objects: ObjectStore) -> None:
        self._nodes, self._objects = nodes, objects
        self._placed: dict[Gang, dict[str, Pod]] = {}
        self._first: dict[Gang, str] = {}
        """The least UID among those, once it has been asked for."""
        self._promises: dict[Gang, Promise] = {}
        self.trying: dict[Gang, tuple[str, str]] = {}
        """During a trial: the label and value of the domain that it is in."""

    def __iter__(self) -> Iterator[Gang]:
        """The gangs with a member on a node."""
        return iter(self._placed)

    def promises(self, started_after: float) -> Iterator[tuple[Gang, Promise]]:
        for gang, members in self._placed.items():
            promise = self._promises.get(gang)
            if promise and promise.since <= started_after:
                continue
            if not promise or promise.group is not self.group(gang):
                promise = self._promises[gang] = self._promise(gang, members.values())
            if promise.rest and promise.since > started_after:
                yield gang, promise

    def put_pod(self, gang: Gang, uid: str, pod: Pod | None) -> None:
        members = self._placed.setdefault(gang, {})
        self._promises.pop(gang, None)
        if pod is None or pod.terminating:
            members.pop(uid, None)
            if self._first.get(gang) == uid:
                del self._first[gang]
        else:
            members[uid] = pod
            if uid < self._first.get(gang, ""):
                self._first[gang] = uid
        if not members:
            del self._placed[gang]

    def group(self, gang: Gang) -> GangSpec | None:
        return self._objects[kinds.BY_NAME[gang.kind]].get(gang.key) if gang.kind else None

    def placed(self, gang: Gang) -> Collection[Pod]:
        """The bound and reserved members that are not ending."""
        return self._placed.get(gang, {}).values()

    def lacking(self, gang: Gang) -> int:
        """How many more members must be placed at once. With none placed, that is at least one."""
        group, placed = self.group(gang), len(self.placed(gang))
        least = group.min_member - group.succeeded if group else 0
        return max(max(least, 1) - placed, 0)

    def domain(self, gang: Gang) -> tuple[str, str] | None:
        """The label and value that a further member's node must have, if any.

        Members can be in several domains. The least UID decides, so that no order of events does.
        """
        if gang in self.trying:
            return self.trying[gang]
        group, nodes = self.group(gang), self._nodes
        if group is None or not group.topology_key:
            return None
        for member in self._by_uid(gang):
            row = nodes.row_of.get(member.node_name)
            value = None if row is None else nodes.records[row].label(group.topology_key)
            if value is not None:
                return group.topology_key, value
        return None

    def _promise(self, gang: Gang, members: Collection[Pod]) -> Promise:
        group = self.group(gang)
        wanted = group.min_resources.items() if group else ()
        rest = {name: left for name, n in wanted if (left := n - requested_by(members, name)) > 0}
        starts = (each.start_time for each in members if each.start_time is not None)
        return Promise(group, rest, min(starts, default=math.inf))

    def _by_uid(self, gang: Gang) -> Iterator[Pod]:
        """Sorts only if the first will not do."""
        if members := self._placed.get(gang):
            if gang not in self._first:
                self._first[gang] = min(members)
            yield members[self._first[gang]]
            yield from (members[uid] for uid in sorted(members)[1:])
