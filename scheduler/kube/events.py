"""Writes Events about pods. They give way to bindings, and repeats are folded into a series."""

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.timestamps import now_in_microseconds
from scheduler.model.pod import Pod

logger = logging.getLogger(__name__)

MAX_WAITING = 50_000
_MOST_WRITERS = 64  # as many as binds, or a long backlog's Events would pile up and be dropped
_POLL_SECONDS = 0.05
_MAX_YIELDING = 5000
_WAITING_PER_WRITER = 40
_MAX_SERIES = 20_000
_SERIES_SECONDS = 300.0
_MAX_TRIES = 10
_NOTE_BYTES = 1024

_TYPE_AND_ACTION = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
    "SchedulingConflict": ("Warning", "Binding"),
}

_Key = tuple[str, str]


@dataclass(slots=True)
class _Event:
    pod: Pod
    reason: str
    note: str
    related: Pod | None
    time: str
    name: str
    count: int = 1
    created: bool = False
    queued_at: float = 0.0


class EventWriter:
    """A repeated Event becomes a series, updated at its second occurrence and then rarely."""

    def __init__(self, client: Client, on_dropped: Callable[[], None]) -> None:
        self._client, self._on_dropped = client, on_dropped
        self._waiting: OrderedDict[_Key, _Event] = OrderedDict()
        self._series: OrderedDict[_Key, _Event] = OrderedDict()
        self._changed, self._flushed = asyncio.Event(), asyncio.Event()
        self._under_way = 0
        self._yielding = False
        self.must_yield: Callable[[], bool] = lambda: False
        """While this returns True, `Scheduled` Events are held back, unless too many are."""
        self._host = socket.gethostname()

    def record(self, pod: Pod, reason: str, note: str, related: Pod | None = None) -> None:
        key, now = (pod.uid, reason), time.monotonic()
        event = self._series.get(key)
        if event is not None and event.note == note:
            event.count += 1
            if event.count > 2 and now - event.queued_at < _SERIES_SECONDS:
                return
        else:
            name = f"{pod.name[:230].rstrip('.-')}.{time.time_ns():x}"
            event = _Event(pod, reason, note, related, now_in_microseconds(), name)
            if _TYPE_AND_ACTION[reason][0] == "Warning":
                self._series[key] = event
                if len(self._series) > _MAX_SERIES:
                    self._series.popitem(last=False)
        event.queued_at = now
        if len(self._waiting) >= MAX_WAITING and key not in self._waiting:
            self._on_dropped()
            return
        if not (self._yielding and self._waiting and reason == "Scheduled" and self.must_yield()):
            self._changed.set()
        self._flushed.clear()
        self._waiting[key] = event
        # Nobody waits to hear of a success, so failures go first.
        self._waiting.move_to_end(key, last=reason == "Scheduled")

    def forget(self, uid: str) -> None:
        """Drops the series of a pod that has been deleted."""
        for reason in _TYPE_AND_ACTION:
            self._series.pop((uid, reason), None)

    async def run(self) -> None:
        """Starts a writer for each Event that may go. One ends when no other Event may."""
        loop, writers = asyncio.get_running_loop(), set[asyncio.Task[None]]()
        try:
            while True:
                self._changed.clear()
                for ended in [each for each in writers if each.done()]:
                    writers.remove(ended)
                    ended.result()
                self._yielding = self.must_yield()
                while event := self._take():
                    writers.add(loop.create_task(self._write_from(event)))
                if not (self._waiting or writers):
                    self._flushed.set()
                # Nothing says when `must_yield` changes.
                timer = loop.call_later(_POLL_SECONDS, self._changed.set) if self._waiting else None
                await self._changed.wait()
                if timer:
                    timer.cancel()
        finally:
            for writer in writers:
                writer.cancel()
            await asyncio.gather(*writers, return_exceptions=True)

    async def flush(self) -> None:
        await self._flushed.wait()

    def _take(self) -> _Event | None:
        """The next Event, if one more may be under way.

        The more Events are held back beyond `_MAX_YIELDING`, the more are written beside the binds.
        Each of those needs a connection of its own, while later they can use the binds'.
        """
        waiting = self._waiting
        if not waiting or self._under_way >= _MOST_WRITERS:
            return None
        overdue = len(waiting) - _MAX_YIELDING >= self._under_way * _WAITING_PER_WRITER
        if self._yielding and not overdue and next(iter(waiting))[1] == "Scheduled":
            return None
        self._under_way += 1
        return waiting.popitem(last=False)[1]

    async def _write_from(self, event: _Event | None) -> None:
        try:
            while event:
                await self._write_with_retries(event)
                self._under_way -= 1
                event = self._take()
        finally:
            self._changed.set()

    async def _write_with_retries(self, event: _Event) -> None:
        backoff = Backoff()
        for _ in range(_MAX_TRIES):
            try:
                return await self._write(event)
            except RequestError as error:
                status = error.status if isinstance(error, ApiError) else None
                if status == 409:  # an earlier write did arrive, perhaps without the series
                    event.created = True
                    if event.count == 1:
                        return None
                elif status == 404 and event.created:  # it has expired
                    event.created = False
                elif error.transient:
                    await backoff.wait(error)
                else:
                    logger.debug("cannot write an Event on %s: %s", event.pod.full_name, error)
                    break
        return self._on_dropped()

    async def _write(self, event: _Event) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{event.pod.namespace}/events"
        body: dict[str, Any] = {}
        if event.count > 1:
            body["series"] = {"count": event.count, "lastObservedTime": now_in_microseconds()}
        if event.created:
            await self._client.request(
                "PATCH", f"{path}/{event.name}", body, content_type=MERGE_PATCH
            )
            return
        controller = (event.related or event.pod).spec.scheduler_name[:63].rstrip(".-")
        event_type, action = _TYPE_AND_ACTION[event.reason]
        body |= {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": event.name},
            "eventTime": event.time,
            "reportingController": controller,
            "reportingInstance": f"{controller}-{self._host}"[:128],
            "type": event_type,
            "action": action,
            "reason": event.reason,
            "note": _truncated(event.note),
            "regarding": _reference(event.pod),
            "related": _reference(event.related) if event.related else None,
        }
        await self._client.request("POST", path, body)
        event.created = True


def _reference(pod: Pod) -> dict[str, str]:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
    }


def _truncated(note: str) -> str:
    encoded, ellipsis = note.encode(), " ..."
    if len(encoded) <= _NOTE_BYTES:
        return note
    return encoded[: _NOTE_BYTES - len(ellipsis)].decode(errors="ignore") + ellipsis
