"""The loopback server's objects, as the JSON that a real API server would send."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from uuid import uuid4

import msgspec

from scheduler.bench.workloads import Object
from scheduler.kube.timestamps import now_in_seconds
from scheduler.sim.admission.defaults import Admission, apply_defaults

_encode = msgspec.json.encode
_NO_CLASSES = Admission([], assume_classes=True)
# Scheduling reads none of these, but has to read past them.
_POD_DEFAULTS = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "securityContext": {},
    "enableServiceLinks": True,
}
_CONTAINER_DEFAULTS = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "imagePullPolicy": "IfNotPresent",
}


class Collection:
    """The objects of one kind. It counts its own resource versions, as a client may not compare."""

    def __init__(self) -> None:
        self.items: dict[tuple[str, str], bytes] = {}
        """By namespace and name."""
        self.watchers: set[Callable[[bytes], None]] = set()
        self._version = 1
        self._changes: list[tuple[int, bytes]] = []
        self._sent = self._version

    def load(self, item: Object) -> None:
        """Adds an object that exists before any client does."""
        stored = _as_stored(item)
        self.items[_key(stored)] = _encode(stored)

    def replace(self, item: Object) -> None:
        self.change("MODIFIED", _as_stored(item))

    def change(self, event_type: str, stored: Object) -> bytes:
        """Stores or removes the object, and tells the watchers. Returns its JSON."""
        if self._sent == self._version:
            asyncio.get_running_loop().call_soon(self._send_changes)
        self._version += 1
        stored["metadata"]["resourceVersion"] = str(self._version)
        text = self.items[_key(stored)] = _encode(stored)
        if event_type == "DELETED":
            del self.items[_key(stored)]
        line = b'{"type":"%b","object":%b}\n' % (event_type.encode(), text)
        self._changes.append((self._version, line))
        return text

    def page(self, start: int, limit: int) -> bytes:
        keys = sorted(self.items)
        end = start + (limit or len(keys))
        more = str(end) if end < len(keys) else ""
        metadata = _encode({"resourceVersion": str(self._version), "continue": more})
        items = b",".join(self.items[key] for key in keys[start:end])
        return b'{"metadata":%b,"items":[%b]}' % (metadata, items)

    def watch(self, version: int, watcher: Callable[[bytes], None]) -> None:
        self._send_changes()
        if missed := self._since(version):
            watcher(missed)
        self.watchers.add(watcher)

    def _send_changes(self) -> None:
        lines, self._sent = self._since(self._sent), self._version
        for watcher in self.watchers if lines else ():
            watcher(lines)

    def _since(self, version: int) -> bytes:
        first = bisect_right(self._changes, version, key=lambda change: change[0])
        return b"".join(line for _, line in self._changes[first:])


def _key(item: Object) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def _as_stored(given: Object) -> Object:
    """A copy with the API server's defaults and bookkeeping."""
    item: Object = msgspec.json.decode(_encode(given))
    apply_defaults(item, _NO_CLASSES)
    metadata, now = item["metadata"], now_in_seconds()
    if item["kind"] == "Pod":
        item["spec"] |= _POD_DEFAULTS
        for container in item["spec"]["containers"]:
            container |= _CONTAINER_DEFAULTS
        item["status"] = {"phase": "Pending", "qosClass": "Burstable"} | item.get("status", {})
    owned = {"metadata": {"labels": metadata.get("labels")}, "spec": item.get("spec")}
    manager = {"manager": "tessera", "operation": "Update", "time": now, "fieldsType": "FieldsV1"}
    metadata.setdefault("uid", str(uuid4()))
    metadata |= {"resourceVersion": "1", "generation": 1, "creationTimestamp": now}
    metadata["managedFields"] = [manager | {"fieldsV1": _field_set(owned)}]
    return item


def _field_set(value: object) -> Object:
    """Like the set of fields that a manager owns, in shape and size."""
    if isinstance(value, list):
        return {f"k:{i}": _field_set(each) for i, each in enumerate(value)}
    if isinstance(value, dict):
        return {f"f:{name}": _field_set(each) for name, each in value.items()}
    return {}
