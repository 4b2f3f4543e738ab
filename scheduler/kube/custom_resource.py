"""Follows the objects of a custom resource whose CRD may be installed or removed at any time.

kopf's events only trigger a list, because kopf reports neither the end of its first list nor a
deletion that it missed. A periodic resync covers those.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from scheduler.errors import InputError
from scheduler.kube.client import Client, resource_path
from scheduler.kube.errors import ApiError, DamagedReplyError, RequestError
from scheduler.kube.kopf_watch import Resource, watch_with_kopf
from scheduler.kube.lister import list_collection
from scheduler.kube.login import Login
from scheduler.kube.pacing import Backoff
from scheduler.model.strict import convert

logger = logging.getLogger(__name__)

T = TypeVar("T")

DISCOVERY_SECONDS = 5.0
RESYNC_SECONDS = 15.0
_PAUSE_SECONDS = 0.1  # lets a run of changes share one list


class CustomResource(Generic[T]):
    def __init__(self, client: Client, login: Login, resource: Resource, item: type[T]) -> None:
        self._client, self._login, self._resource, self._item = client, login, resource, item
        self._api_version = f"{resource.group}/{resource.version}"
        self._stale = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._warned: dict[str, str] = {}
        self._served = False
        self.answered = False
        """Whether the cluster has given the objects, or said that it has none or will not."""

    def path(self, name: str = "") -> str:
        return resource_path(self._api_version, self._resource.plural, name=name)

    def list_again(self) -> None:
        self.answered = False
        self._stale.set()

    async def follow(self, on_list: Callable[[list[T]], Awaitable[None]]) -> None:
        """Calls `on_list` with all the objects after each change and resync, retrying failures."""
        backoff = Backoff(0.5)
        try:
            while True:
                self._stale.clear()
                try:
                    items = await self._list()
                    self.answered = True
                    await self._set_watching(self._served)
                    await on_list(items)
                except (RequestError, InputError) as error:
                    self._warn("sync", _describe(error))
                    if isinstance(error, RequestError) and error.transient:
                        await backoff.wait(error)
                        continue
                    self.answered = True
                else:
                    self._warned.pop("sync", None)
                backoff.reset()
                await asyncio.sleep(_PAUSE_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(
                        RESYNC_SECONDS if self._watching else DISCOVERY_SECONDS
                    ):
                        await self._stale.wait()
        finally:
            await self._set_watching(False)

    async def _list(self) -> list[T]:
        try:
            # Discovery needs no RBAC, so a role that predates the resource gets no 403.
            if not self._served:
                await self._client.request("GET", f"/apis/{self._api_version}")
                self._served = True
            listing = await list_collection(
                self._client,
                self.path(),
                self._read,
                on_retry=lambda error: self._warn("sync", _describe(error)),
            )
        except ApiError as error:
            if error.status == 403:
                self._served = False
            if error.status != 404:
                raise
            self._served = False
            return []
        return listing.items

    def _read(self, raw: msgspec.Raw) -> T:
        try:
            item = msgspec.json.decode(raw)
            return convert(item, self._item, item["metadata"]["name"])
        except (msgspec.DecodeError, KeyError, TypeError) as error:
            raise DamagedReplyError(error) from None
        except RecursionError:
            raise InputError("one of them is nested too deeply") from None

    async def _set_watching(self, wanted: bool) -> None:
        if wanted and not self._watching:
            self._watching = asyncio.create_task(self._watch())
        elif self._watching and not wanted:
            watching, self._watching = self._watching, None
            watching.cancel()
            await asyncio.wait([watching])

    async def _watch(self) -> None:
        reason = await watch_with_kopf(self._login, self._resource, self._stale.set)
        # Time for a list to find that the definition was removed, which needs no warning.
        self._stale.set()
        await asyncio.sleep(DISCOVERY_SECONDS)
        self._warn("watch", reason)
        self._watching = None
        self._stale.set()

    def _warn(self, verb: str, reason: str) -> None:
        if self._warned.get(verb) != reason:
            self._warned[verb] = reason
            logger.warning("cannot %s %s: %s", verb, self._resource.plural, reason)


def _describe(error: Exception) -> str:
    lacks_permission = isinstance(error, ApiError) and error.lacks_permission
    return f"missing permission: {error}" if lacks_permission else str(error)
