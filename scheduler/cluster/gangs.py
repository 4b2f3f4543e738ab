"""The members that each gang has on nodes, and what follows from that."""

from collections.abc import Collection, Iterator

from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.object_store import ObjectStore
from scheduler.model import kinds
from scheduler.model.gangs import Gang, GangSpec
from scheduler.model.pod import Pod


class Gangs:
    def __init__(self, nodes: NodeTable, objects: ObjectStore) -> None:
        self._nodes, self._objects = nodes, objects
        self._placed: dict[Gang, dict[str, Pod]] = {}
        self._first: dict[Gang, str] = {}
        """The least UID among those, once it has been asked for."""
        self.trying: dict[Gang, tuple[str, str]] = {}
        """During a trial: the label and value of the domain that it is in."""

    def __iter__(self) -> Iterator[Gang]:
        """The gangs with a member on a node."""
        return iter(self._placed)

    def put_pod(self, gang: Gang, uid: str, pod: Pod | None) -> None:
        members = self._placed.setdefault(gang, {})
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

    def _by_uid(self, gang: Gang) -> Iterator[Pod]:
        """Sorts only if the first will not do."""
        if members := self._placed.get(gang):
            if gang not in self._first:
                self._first[gang] = min(members)
            yield members[self._first[gang]]
            yield from (members[uid] for uid in sorted(members)[1:])
