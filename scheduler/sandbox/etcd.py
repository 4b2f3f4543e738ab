"""Reads and writes the API server's objects straight in etcd, which is far faster."""

import http.client
import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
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

    def read_all(self, prefix: str) -> dict[str, str]:
        values: dict[str, str] = {}
        span = _span(prefix) | {"limit": _KEYS_PER_CALL}
        while page := self._call("range", span).get("kvs"):
            values |= {_decoded(each["key"]): each["value"] for each in page}
            span["key"] = _encoded(_decoded(page[-1]["key"]) + "\0")
        return values

    def write_all(self, values: Mapping[str, str]) -> None:
        puts = [{"requestPut": {"key": _encoded(k), "value": v}} for k, v in values.items()]
        for i in range(0, len(puts), _KEYS_PER_CALL):
            self._call("txn", {"success": puts[i : i + _KEYS_PER_CALL]})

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
