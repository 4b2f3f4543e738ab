"""Reads and writes the API server's objects straight in etcd, which is far faster."""

import http.client
import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from scheduler.errors import ClusterError

_KEYS_PER_CALL = 128  # the most in a transaction, and few enough for the 4 MiB of a reply


class Etcd:
    """Keys are given without `/registry/`. Values are opaque."""

    def __init__(self, port: int) -> None:
        self._port = port

    def erase(self, prefix: str) -> None:
        self._call("deleterange", _span(prefix))

    def revision(self) -> int:
        """It goes up by one with each write."""
        return int(self._call("range", {"key": _encoded("")})["header"]["revision"])

    def erase_created_after(self, revision: int) -> None:
        query = _span("") | {"min_create_revision": revision + 1, "keys_only": True}
        found = self._call("range", query).get("kvs", ())
        self._apply([{"requestDeleteRange": {"key": each["key"]}} for each in found])

    def read_all(self, prefix: str) -> dict[str, str]:
        values: dict[str, str] = {}
        span = _span(prefix) | {"limit": _KEYS_PER_CALL}
        while page := self._call("range", span).get("kvs"):
            values |= {_decoded(each["key"]): each["value"] for each in page}
            span["key"] = _encoded(_decoded(page[-1]["key"]) + "\0")
        return values

    def write_all(self, values: Mapping[str, str]) -> None:
        self._apply([{"requestPut": {"key": _encoded(k), "value": v}} for k, v in values.items()])

    def _apply(self, writes: Sequence[object]) -> None:
        for i in range(0, len(writes), _KEYS_PER_CALL):
            self._call("txn", {"success": writes[i : i + _KEYS_PER_CALL]})

    def _call(self, verb: str, body: object) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as etcd:
            etcd.request("POST", f"/v3/kv/{verb}", json.dumps(body))
            reply = etcd.getresponse()
            if reply.status != 200:
                raise ClusterError(f"etcd refused a {verb}: {reply.read(200).decode()}")
            return json.load(reply)


def _span(prefix: str) -> dict[str, object]:
    return {"key": _encoded(prefix), "range_end": _encoded(prefix + "\x7f")}


def _encoded(key: str) -> str:
    return b64encode(f"/registry/{key}".encode()).decode()


def _decoded(key: str) -> str:
    return b64decode(key).decode().removeprefix("/registry/")
