"""Whole objects in bulk, for filling and inspecting a test cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from scheduler.kube.client import Client, path_of, resource_path
from scheduler.kube.lister import list_collection
from scheduler.model.kinds import Kind

T = TypeVar("T")


async def for_each(
    items: Iterable[T], act: Callable[[T], Awaitable[object]], width: int = 16
) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    workers = [asyncio.create_task(work()) for _ in range(width)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()


def collection_of(item: Mapping[str, Any]) -> str:
    """The path to which an object is posted. A namespaced one must name its namespace."""
    kind = item["kind"].lower()
    plural = (
        kind[:-1] + "ies" if kind.endswith("y") else kind + ("es" if kind.endswith("s") else "s")
    )
    return resource_path(item["apiVersion"], plural, item["metadata"].get("namespace") or "")


async def create_all(client: Client, items: Iterable[Mapping[str, Any]]) -> None:
    await for_each(items, lambda item: client.request("POST", collection_of(item), item))


async def list_all(client: Client, kind: Kind[Any]) -> list[dict[str, Any]]:
    listing = await list_collection(client, path_of(kind), msgspec.json.decode)
    return [{"apiVersion": kind.api_version, "kind": kind.name, **item} for item in listing.items]
