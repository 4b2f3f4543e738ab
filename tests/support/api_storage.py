"""The scripted API server's objects, and the rules by which kube-apiserver changes them."""

import re
import uuid
from copy import deepcopy
from typing import NamedTuple

NOW = "2025-01-01T00:00:00Z"


class StatusError(Exception):
    """A refusal, which becomes a Status object."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code = code
        self.status = {"kind": "Status", "status": "Failure", "code": code, "message": message}


class Key(NamedTuple):
    resource: str
    namespace: str
    name: str


class Change(NamedTuple):
    version: int
    key: Key
    old: dict | None
    new: dict | None


class Storage:
    """Stored objects are never modified: a write replaces them."""

    def __init__(self, on_change):
        self.objects = {}
        self.history = []
        self.version = 1
        self.oldest_version = 0
        self._on_change = on_change

    def get(self, key):
        if key not in self.objects:
            raise StatusError(404, f'{key.resource} "{key.name}" not found')
        return deepcopy(self.objects[key])

    def create(self, key, item):
        if key in self.objects:
            raise StatusError(409, f'{key.resource} "{key.name}" already exists')
        defaults = {"uid": str(uuid.uuid4()), "creationTimestamp": NOW, "generation": 1}
        metadata = defaults | item["metadata"] | {"namespace": key.namespace or None}
        phase = {"status": {"phase": "Pending"}} if key.resource == "pods" else {}
        return self._write(key, merged(phase, item | {"metadata": metadata}))

    def update(self, key, item):
        old, sent = self.get(key), item["metadata"]
        if sent.get("resourceVersion") not in (None, old["metadata"]["resourceVersion"]):
            raise _conflict(key, "the object has been modified")
        if sent["uid"] != old["metadata"]["uid"]:
            raise StatusError(422, "metadata.uid: Invalid value: field is immutable")
        item = merged(item, {"metadata": {"resourceVersion": old["metadata"]["resourceVersion"]}})
        return old if item == old else self._write(key, item)

    def replace(self, key, item):
        self._check_uid(key, item["metadata"].get("uid"))
        return self.update(key, merged(item, {"metadata": {"uid": self.uid(key)}}))

    def patch(self, key, patch, *, strategic=False):
        return self.update(key, merged(self.get(key), patch, strategic=strategic))

    def delete(self, key, options):
        """A pod is first marked as terminating. One on a node stays so for its grace period."""
        item = self.get(key)
        self._check_uid(key, options.get("preconditions", {}).get("uid"))
        spec = item.get("spec", {})
        grace = options.get("gracePeriodSeconds", spec.get("terminationGracePeriodSeconds", 30))
        if key.resource == "pods":
            item = self.patch(key, {"metadata": {"deletionTimestamp": NOW}})
            if spec.get("nodeName") and grace:
                return item
        self._write(key, None)
        return item

    def bind(self, key, binding):
        """Like the real server, it does not check that the node exists or has room."""
        pod = self.get(key)
        self._check_uid(key, binding["metadata"].get("uid"))
        if pod["metadata"].get("deletionTimestamp"):
            raise _conflict(key, f"pod {key.name} is being deleted")
        if node := pod["spec"].get("nodeName"):
            raise _conflict(key, f'pod {key.name} is already assigned to node "{node}"')
        if pod["spec"].get("schedulingGates"):
            raise _conflict(key, f"pod {key.name} has non-empty .spec.schedulingGates")
        scheduled = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
        annotations = binding["metadata"].get("annotations")
        patch = {
            "metadata": {"annotations": annotations} if annotations else {},
            "spec": {"nodeName": binding["target"]["name"]},
            "status": {"conditions": [scheduled]},
        }
        self.patch(key, patch, strategic=True)
        return {"kind": "Status", "status": "Success", "code": 201}

    def uid(self, key):
        return self.get(key)["metadata"]["uid"]

    def check_unexpired(self, version):
        if version < self.oldest_version:
            raise StatusError(410, f"too old resource version: {version} ({self.oldest_version})")

    def _check_uid(self, key, uid):
        stored = self.objects.get(key, {}).get("metadata", {}).get("uid", "")
        if uid and uid != stored:
            raise _conflict(key, f"Precondition failed: UID in precondition: {uid}")

    def _write(self, key, item):
        if item and key.resource == "events":
            _validate_event(item)
        self.version += 1
        old, new = self.objects.pop(key, None), item and at_version(item, self.version)
        if new:
            self.objects[key] = new
        self.history.append(Change(self.version, key, old, new))
        self._on_change(self.history[-1])
        return deepcopy(new)


def at_version(item, version):
    return merged(item, {"metadata": {"resourceVersion": str(version)}})


def merged(target, patch, *, strategic=False):
    """A JSON merge patch. A strategic one merges conditions by their type."""
    if not isinstance(patch, dict):
        return deepcopy(patch)
    result = dict(target) if isinstance(target, dict) else {}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        elif strategic and field == "conditions":
            by_type = {each["type"]: each for each in result.get(field, ())}
            result[field] = list(merged(by_type, {each["type"]: each for each in value}).values())
        else:
            result[field] = merged(result.get(field), value, strategic=strategic)
    return result


def _conflict(key, why):
    return StatusError(409, f'Operation cannot be fulfilled on {key.resource} "{key.name}": {why}')


def _validate_event(event):
    if not re.fullmatch(r"[-\d]+T[:\d]+\.\d{6}Z", event["eventTime"]):
        raise StatusError(400, "eventTime needs six fractional digits")
    for field, is_valid in (
        ("metadata.name", len(event["metadata"]["name"]) <= 253),
        ("message", len(event["note"].encode()) <= 1024),
        ("series.count", event.get("series", {"count": 2})["count"] >= 2),
    ):
        if not is_valid:
            raise StatusError(422, f"{field}: Invalid value")
