"""Spots pods in a file that differ only in name, UID and node, to validate only one of them."""

from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct, structs

from scheduler.loader.entries import Entry
from scheduler.model.pod import Pod
from scheduler.model.syntax import is_subdomain


class _Parts(Struct, forbid_unknown_fields=True):
    apiVersion: Raw = Raw(b"0")
    kind: Raw = Raw(b"0")
    metadata: dict[str, Raw] = {}
    spec: dict[str, Raw] = {}
    status: Raw = Raw(b"0")


_decode_parts = msgspec.json.Decoder(_Parts).decode
_decode_text = msgspec.json.Decoder(str).decode
_EMPTY = Raw(b'""')


class Likeness:
    """`key` is equal for a pod and its replicas, or None if that cannot be told cheaply."""

    def __init__(self, entry: Entry) -> None:
        self.key: bytes | None = None
        if entry.kind != "Pod" or entry.stored or not isinstance(entry.data, Raw):
            return
        try:
            parts = _decode_parts(entry.data)
            self._node = _decode_text(parts.spec.pop("nodeName", _EMPTY))
            self._uid = _decode_text(parts.metadata.pop("uid", _EMPTY)) or entry.title
        except (msgspec.DecodeError, UnicodeError):
            return
        if not is_subdomain(entry.name) or not is_subdomain(self._node or "none"):
            return
        parts.metadata.pop("name", None)
        self._name = entry.name
        common = msgspec.json.encode(
            (parts, entry.namespace, bool(self._node), entry.from_snapshot)
        )
        self.key = blake2b(common, digest_size=16).digest()

    def copy_of(self, replica: Pod) -> Pod:
        return structs.replace(replica, name=self._name, uid=self._uid, node_name=self._node)
