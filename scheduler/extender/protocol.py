"""kube-scheduler's extender requests, read into records.

Go matches the envelope's keys in either case, and sends null for those that it does not use.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from scheduler.errors import InputError
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind, R
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.strict import convert

T = TypeVar("T")

_NULL = Raw(b"null")


class NoAnswerError(Exception):
    """The request is well formed, but cannot be met."""


@dataclass(frozen=True)
class Candidates:
    """A request to filter or prioritize."""

    pod: Pod
    names: list[str]
    nodes: list[Node]
    """Empty if the caller sent only names."""
    as_sent: dict[str, Raw] | None
    """Each node's JSON, for the reply."""


@dataclass(frozen=True)
class Victims:
    uids: list[str]
    broken_budgets: int


@dataclass(frozen=True)
class Preemption:
    pod: Pod
    victims: dict[str, Victims]
    """By node."""


@dataclass(frozen=True)
class Binding:
    name: str
    namespace: str
    uid: str
    node: str


class _Envelope:
    def __init__(self, data: bytes | Raw, path: str = "") -> None:
        fields = _decode(data, dict[str, Raw], path or "the body")
        self._prefix = f"{path}." if path else ""
        self._fields = {key.lower(): raw for key, raw in fields.items() if raw != _NULL}

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._fields

    def raw(self, key: str) -> Raw:
        if key not in self:
            raise InputError(f"{self._prefix}{key}: required")
        return self._fields[key.lower()]

    def get(self, key: str, to: type[T], default: T) -> T:
        return _decode(self.raw(key), to, self._prefix + key) if key in self else default

    def text(self, key: str) -> str:
        if value := self.get(key, str, ""):
            return value
        raise InputError(f"{self._prefix}{key}: required")


def read_candidates(body: bytes) -> Candidates:
    request = _Envelope(body)
    pod = _record(kinds.POD, request.raw("Pod"), "Pod")
    if "Nodes" not in request:
        if "NodeNames" not in request:
            raise InputError("Nodes or NodeNames: required")
        return Candidates(
            pod, list(dict.fromkeys(request.get("NodeNames", list[str], []))), [], None
        )
    nodes, as_sent = {}, {}
    for i, raw in enumerate(_Envelope(request.raw("Nodes"), "Nodes").get("items", list[Raw], [])):
        node = _record(kinds.NODE, raw, f"Nodes.items[{i}]")
        nodes[node.name], as_sent[node.name] = node, raw
    return Candidates(pod, list(nodes), list(nodes.values()), as_sent)


def read_preemption(body: bytes) -> Preemption:
    request = _Envelope(body)
    pod = _record(kinds.POD, request.raw("Pod"), "Pod")
    for key in ("NodeNameToMetaVictims", "NodeNameToVictims"):
        if key in request:
            by_node = request.get(key, dict[str, Raw], {}).items()
            return Preemption(pod, {node: _victims(raw, f"{key}.{node}") for node, raw in by_node})
    raise InputError("NodeNameToVictims or NodeNameToMetaVictims: required")


def read_binding(body: bytes) -> Binding:
    return Binding(*map(_Envelope(body).text, ("PodName", "PodNamespace", "PodUID", "Node")))


def _victims(data: Raw, path: str) -> Victims:
    victims, uids = _Envelope(data, path), []
    for i, raw in enumerate(victims.get("Pods", list[Raw], [])):
        where = f"{path}.Pods[{i}]"
        pod = _Envelope(raw, where)
        if "metadata" in pod:
            pod = _Envelope(pod.raw("metadata"), f"{where}.metadata")
        uids.append(pod.text("UID"))
    return Victims(uids, victims.get("NumPDBViolations", int, 0))


def _record(kind: Kind[R], raw: Raw, path: str) -> R:
    item: wire.Object
    try:
        item = _decode(raw, kind.wire_type, path)
    except InputError:  # the slow way allows nulls, and names the field
        item = convert(_decode(raw, dict[str, Any], path), kind.wire_type, path)
    if not item.metadata.name:
        raise InputError(f"{path}.metadata.name: required")
    try:
        return kind.read(item)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _decode(data: bytes | Raw, to: type[T], path: str) -> T:
    try:
        return msgspec.json.decode(data, type=to)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
