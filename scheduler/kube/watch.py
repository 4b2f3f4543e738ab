"""Lists one kind of object and follows its changes, for as long as it runs."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Generic

import msgspec

from scheduler.errors import InputError
from scheduler.kube.client import Client, path_of
from scheduler.kube.errors import ApiError, DamagedReplyError, RequestError
from scheduler.kube.lister import list_collection
from scheduler.kube.pacing import Backoff
from scheduler.model import wire
from scheduler.model.groupings import key_of
from scheduler.model.kinds import Kind, R

logger = logging.getLogger(__name__)

# A frozen server is silent, and bookmarks are no heartbeat. So the server is asked to end each
# watch soon, and one that it does not end is dropped.
WATCH_SECONDS = (15, 25)
WATCH_GRACE_SECONDS = 5
MISSING_PERMISSION = "missing permission"


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_any = msgspec.json.Decoder(wire.Object).decode


class Watch(Generic[R]):
    """Calls `on_change(key, record)` for each object, with None for one that is gone."""

    def __init__(
        self,
        client: Client,
        kind: Kind[R],
        on_change: Callable[[str, R | None], None],
        *,
        field_selector: str = "",
        label_selector: str = "",
        on_current: Callable[[], None] = lambda: None,
    ) -> None:
        self._client, self.kind, self._on_change = client, kind, on_change
        self._on_current = on_current
        self.on_object: Callable[[str, msgspec.Raw], None] | None = None
        """Gets the JSON of each object that `on_change` then gets the record of."""
        selectors = {"fieldSelector": field_selector, "labelSelector": label_selector}
        self._query = {name: value for name, value in selectors.items() if value}
        self._decode = msgspec.json.Decoder(kind.wire_type).decode
        self._name = kind.resource
        self._known: set[str] = set()
        self._version = ""
        self._interrupted = self._current = False
        self._reported = ""
        self._following: asyncio.Task[None] | None = None
        self.problem: str | None = f"listing {kind.resource}"
        """None while the records are complete and changes are arriving."""

    def list_again(self) -> None:
        """Forces a re-list. Once `problem` is None again, every earlier write has been seen."""
        self._version, self.problem = "", f"listing {self.kind.resource}"
        if self._following:
            self._following.cancel()

    async def run(self) -> None:
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await self._following
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise

    async def _follow(self) -> None:
        backoff = Backoff(longest=3)
        while True:
            verb, started = "watch" if self._version else "list", time.monotonic()
            try:
                await (self._watch() if self._version else self._list())
            except RequestError as error:
                if verb == "watch" and time.monotonic() - started > WATCH_SECONDS[0]:
                    backoff.reset()
                await self._recover(verb, error, backoff)
            else:
                if verb == "watch" and self._version:
                    if time.monotonic() - started > 1:
                        backoff, self._reported = Backoff(longest=3), ""
                    else:
                        await backoff.wait()

    async def _recover(self, verb: str, error: RequestError, backoff: Backoff) -> None:
        self._note_fault(verb, error)
        self._interrupted = True
        if must_list_again(error):
            self._version = ""
        await backoff.wait(error)

    async def _list(self) -> None:
        keys, version = await list_collection(
            self._client,
            path_of(self.kind),
            lambda item: self._deliver(item)[0],
            selectors=self._query,
            on_retry=lambda error: self._note_fault("list", error),
        )
        self._forget(set(keys))
        self._version, self._interrupted = version, False

    def _forget(self, but: set[str]) -> None:
        for key in self._known - but:
            self._known.remove(key)
            self._on_change(key, None)

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query: dict[str, str | int] = {
            **self._query,
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        batches = self._client.stream(path_of(self.kind), query, seconds + WATCH_GRACE_SECONDS)
        async with aclosing(batches):
            async for lines in batches:
                if self._interrupted:
                    # Re-list after a failure, since a watch never says when it has caught up.
                    # Opening the watch first spares a failing server the cost of a list.
                    self._version = ""
                    return
                if self.problem or not self._current:
                    self.problem, self._current = None, True
                    self._on_current()
                for line in filter(None, lines):
                    self._handle(_parsed(_decode_event, line))
                await asyncio.sleep(0)

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            code = msgspec.json.decode(event.object, type=_Failure).code
            raise ApiError(code, bytes(event.object), {})
        if event.type == "BOOKMARK":
            self._version = _parsed(_decode_any, event.object).metadata.resource_version
        else:
            self._version = self._deliver(event.object, gone=event.type == "DELETED")[1]

    def _deliver(self, raw: msgspec.Raw, *, gone: bool = False) -> tuple[str, str]:
        """Returns the object's key and version. An unreadable object keeps its last record."""
        try:
            item = self._decode(raw)
            record = self.kind.read(item)
        except (msgspec.ValidationError, InputError) as error:
            metadata = _parsed(_decode_any, raw).metadata
            logger.error("cannot read %s %s: %s", self.kind.name, key_of(metadata), error)
            key = metadata.uid if self.kind.name == "Pod" else key_of(metadata)
            if not gone:
                return key, metadata.resource_version
        else:
            key, metadata = record.key, item.metadata
        (self._known.discard if gone else self._known.add)(key)
        if self.on_object and not gone:
            self.on_object(key, raw)
        self._on_change(key, None if gone else record)
        return key, metadata.resource_version

    def _note_fault(self, verb: str, error: RequestError) -> None:
        if isinstance(error, ApiError) and error.lacks_permission:
            self.problem = f"{MISSING_PERMISSION}: {verb} {self._name}"
        else:
            self.problem = f"cannot {verb} {self._name}: {error}"
        if self.problem != self._reported and not must_list_again(error):
            self._reported = self.problem
            logger.warning("%s", self.problem)


def must_list_again(error: RequestError) -> bool:
    """The version has expired, or is ahead of a server that was restored from a backup."""
    return isinstance(error, ApiError) and (
        error.status == 410 or "Too large resource version" in str(error)
    )


def _parsed(decode: Callable[[Any], Any], data: bytes | msgspec.Raw) -> Any:
    try:
        return decode(data)
    except msgspec.DecodeError as error:
        raise DamagedReplyError(error) from None
