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
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.timestamps import now_in_microseconds
from scheduler.model.pod import Pod

logger = logging.getLogger(__name__)

CONNECTIONS = 8
MAX_WAITING = 50_000
_MAX_YIELDING = 5000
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
        self._ready: asyncio.Queue[None] = asyncio.Queue()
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
        if key not in self._waiting:
            if len(self._waiting) >= MAX_WAITING:
                self._on_dropped()
                return
            self._ready.put_nowait(None)
        self._waiting[key] = event
        # Nobody waits to hear of a success, so failures go first.
        self._waiting.move_to_end(key, last=reason == "Scheduled")

    def forget(self, uid: str) -> None:
        """Drops the series of a pod that has been deleted."""
        for reason in _TYPE_AND_ACTION:
            self._series.pop((uid, reason), None)

    async def run(self) -> None:
        await until_first_ends(*(self._write_forever() for _ in range(CONNECTIONS)))

    async def flush(self) -> None:
        await self._ready.join()

    async def _write_forever(self) -> None:
        while True:
            await self._ready.get()
            while self._yielding():
                await asyncio.sleep(0.05)
            await self._write_with_retries(self._waiting.popitem(last=False)[1])
            self._ready.task_done()

    def _yielding(self) -> bool:
        first = next(iter(self._waiting.values()))
        return (
            first.reason == "Scheduled" and len(self._waiting) < _MAX_YIELDING and self.must_yield()
        )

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
