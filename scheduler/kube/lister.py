"""Lists a collection a page at a time, retrying transient errors."""

import asyncio
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import msgspec

from scheduler.errors import InputError
from scheduler.kube.client import Client, Query
from scheduler.kube.errors import ApiError, DamagedReplyError, RequestError, UnreachableError
from scheduler.kube.pacing import Backoff

T = TypeVar("T")

PAGE_SIZE = 2000
_PAGE_SECONDS = 65
_PAGE_RETRIES = 10  # as in client-go
_RESTARTS = 2
_OBJECTS_PER_SLICE = 250


class Listing(NamedTuple, Generic[T]):
    items: list[T]
    resource_version: str


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None


async def list_collection(
    client: Client,
    path: str,
    read: Callable[[msgspec.Raw], T],
    *,
    selectors: Query | None = None,
    page_size: int = PAGE_SIZE,
    on_retry: Callable[[RequestError], None] = lambda error: None,
) -> Listing[T]:
    """Applies `read` to each object's JSON. Keeping that JSON would keep its page in memory.

    If the continue token expires the list starts again, so `read` may meet an object twice.
    """
    first_page = {**(selectors or {}), "limit": page_size}
    query, restarts = first_page, 0
    items: list[T] = []
    while True:
        try:
            page = await _get_page(client, path, query, on_retry)
        except ApiError as error:
            if error.status != 410 or restarts == _RESTARTS:
                raise
            query, items, restarts = first_page, [], restarts + 1
            continue
        items += await _read_page(page, read)
        if not page.metadata.next_page:
            return Listing(items, page.metadata.resource_version)
        query = first_page | {"continue": page.metadata.next_page}
        del page  # before the next one arrives


async def _get_page(
    client: Client, path: str, query: Query, on_retry: Callable[[RequestError], None]
) -> _Page:
    backoff, retries = Backoff(longest=1), 0
    while True:
        try:
            reply = await client.request("GET", path, query=query, seconds=_PAGE_SECONDS)
            return msgspec.json.decode(reply, type=_Page)
        except msgspec.DecodeError as error:
            raise DamagedReplyError(error) from None
        except RecursionError:
            raise InputError("an object is nested too deeply") from None
        except RequestError as error:
            if retries == _PAGE_RETRIES or not _worth_retrying(error, "continue" in query):
                raise
            retries += 1
            on_retry(error)
            await backoff.wait(error)


def _worth_retrying(error: RequestError, under_way: bool) -> bool:
    """On the first page, no connection or a refused login more likely means a wrong kubeconfig."""
    shut_out = isinstance(error, UnreachableError) or (
        isinstance(error, ApiError) and error.status == 401
    )
    return error.transient and (under_way or not shut_out)


async def _read_page(page: _Page, read: Callable[[msgspec.Raw], T]) -> list[T]:
    items = []
    for count, item in enumerate(page.items or (), 1):
        items.append(read(item))
        if count % _OBJECTS_PER_SLICE == 0:
            await asyncio.sleep(0)
    return items
