"""Creates and deletes a run's objects, of any kind that the API server serves."""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from scheduler.bench.scheduler_perf.history import NEVER, History
from scheduler.bench.scheduler_perf.templates import Object
from scheduler.errors import InputError
from scheduler.kube.bulk import for_each
from scheduler.kube.client import Client, Query, resource_path
from scheduler.kube.errors import ApiError
from scheduler.model import wire

_WRITERS = 30  # as upstream
_DISCOVERY_TRIES = 20
_decode_object = msgspec.json.Decoder(wire.Object).decode


class _Resource(NamedTuple):
    plural: str
    namespaced: bool


class Objects:
    def __init__(self, client: Client, history: History) -> None:
        self.nodes_and_namespaces: list[Object] = []
        """As the API server stored them, the deleted ones too."""
        self.node_since: dict[str, float] = {}
        """The revision since which each node has existed, or NEVER once it is deleted."""
        self._client, self._history = client, history
        self._resources: dict[tuple[str, str], _Resource] = {}

    async def create_all(self, items: Iterable[Object], namespace: str = "") -> list[str]:
        """Returns the UIDs of the pods among them."""
        uids = []

        async def create(item: Object) -> None:
            sent_at = time.perf_counter()
            uid = (await self.create(item, namespace)).uid
            if item["kind"] == "Pod":
                self._history.sent_at[uid] = sent_at
                uids.append(uid)

        await for_each(items, create, _WRITERS)
        return uids

    async def create(self, item: Object, namespace: str = "") -> wire.Metadata:
        """A kind that has no namespaces leaves `namespace` out."""
        path = await self._path(item, namespace)
        try:
            reply = await self._client.request(
                "POST", path, item, query={"fieldValidation": "Strict"}, seconds=60
            )
        except ApiError as error:
            if error.transient:
                raise
            raise InputError(f"the API server refuses the {item['kind']}: {error}") from None
        metadata = _decode_object(reply).metadata
        if item["kind"] in ("Node", "Namespace"):
            self.nodes_and_namespaces.append(msgspec.json.decode(reply))
        if item["kind"] == "Node":
            self.node_since[metadata.name] = int(metadata.resource_version)
        return metadata

    async def delete(self, item: Object, namespace: str, name: str = "", **query: str) -> None:
        """Deletes the named object of the item's kind, or all that the query selects."""
        if item["kind"] == "Node":
            self.node_since[name] = NEVER
        await self._unless_missing("DELETE", await self._path(item, namespace, name), query)

    async def ensure_namespace(self, name: str) -> None:
        if found := await self._unless_missing("GET", resource_path("v1", "namespaces", name=name)):
            self.nodes_and_namespaces.append(msgspec.json.decode(found))
        else:
            await self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    async def is_namespaced(self, item: Object) -> bool:
        return (await self._resource(item)).namespaced

    async def _path(self, item: Object, namespace: str, name: str = "") -> str:
        plural, namespaced = await self._resource(item)
        return resource_path(item["apiVersion"], plural, namespace if namespaced else "", name)

    async def _resource(self, item: Object) -> _Resource:
        """Asks for a while, because an earlier op may only just have defined the kind."""
        version, kind = item["apiVersion"], item["kind"]
        for attempt in range(_DISCOVERY_TRIES):
            if (version, kind) in self._resources:
                return self._resources[version, kind]
            await asyncio.sleep(0.25 if attempt else 0)
            if reply := await self._unless_missing("GET", resource_path(version, "").rstrip("/")):
                self._resources |= {
                    (version, each["kind"]): _Resource(each["name"], each["namespaced"])
                    for each in msgspec.json.decode(reply)["resources"]
                    if "/" not in each["name"]
                }
        raise InputError(f"the API server has no {kind} in {version}")

    async def _unless_missing(self, method: str, path: str, query: Query | None = None) -> bytes:
        try:
            return await self._client.request(method, path, query=query, seconds=600)
        except ApiError as error:
            if error.status != 404:
                raise
            return b""
