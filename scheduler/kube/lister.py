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

PAGE_SIZE = 1000
_PAGE_SECONDS = 65
_PAGE_RETRIES = 10  # as in client-go
_RESTARTS = 2
_OBJECTS_PER_SLICE = 100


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

    The server prepares the next page while one is read. If the continue token expires the list
    starts again, so `read` may meet an object twice.
    """
    first_page = {**(selectors or {}), "limit": page_size}

    def fetch(query: Query) -> asyncio.Task[_Page]:
        return asyncio.create_task(_get_page(client, path, query, on_retry))

    coming, restarts = fetch(first_page), 0
    items: list[T] = []
    try:
        while True:
            try:
                page = await coming
            except ApiError as error:
                if error.status != 410 or restarts == _RESTARTS:
                    raise
                coming, items, restarts = fetch(first_page), [], restarts + 1
                continue
            if token := page.metadata.next_page:
                coming = fetch(first_page | {"continue": token})
            items += await _read_page(page, read)
            if not token:
                return Listing(items, page.metadata.resource_version)
    finally:
        coming.cancel()
        await asyncio.gather(coming, return_exceptions=True)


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
    for count, item in enumerate(page.items or ()):
        if count % _OBJECTS_PER_SLICE == 0:
            await asyncio.sleep(0)
        items.append(read(item))
    return items
