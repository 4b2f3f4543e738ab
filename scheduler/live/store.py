"""The informers' store: the latest record of each object, for the writes to consult.

They cannot ask the engine: while a plugin runs, it is behind and in another thread's hands.
"""

from collections.abc import Iterable
from typing import Any

from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod


class Store:
    def __init__(self) -> None:
        self._records: dict[Kind[Any], dict[str, Any]] = {kind: {} for kind in kinds.KINDS}
        self.reserved: set[str] = set()
        """The pods that have been given a node, until they are seen bound or their bind fails."""
        self.maybe_bound: set[str] = set()
        """Those of them whose Binding has been sent, and not refused."""

    def put(self, kind: Kind[Any], key: str, record: Any) -> Any:
        """Returns the record that is kept, so that the engine holds no second copy of it."""
        records = self._records[kind]
        if record is None:
            records.pop(key, None)
        elif record != records.get(key):
            records[key] = record
        if kind is kinds.POD and (record is None or record.node_name):
            self.unreserve(key)
        return records.get(key)

    def unreserve(self, uid: str) -> None:
        self.reserved.discard(uid)
        self.maybe_bound.discard(uid)

    def get(self, kind: Kind[R], key: str) -> R | None:
        return self._records[kind].get(key)

    def has_all(self, kind: Kind[Any], keys: Iterable[str]) -> bool:
        return all(map(self._records[kind].__contains__, keys))

    def pending(self, uid: str) -> Pod | None:
        """A pod that is not known to be bound. A terminating one counts only while reserved."""
        pod = self.get(kinds.POD, uid)
        if pod is None or pod.node_name or (pod.terminating and uid not in self.reserved):
            return None
        return pod

    def placed(self, uid: str) -> Pod | None:
        """A pod that is bound or reserved."""
        pod = self.get(kinds.POD, uid)
        return pod if pod and (pod.node_name or uid in self.reserved) else None
