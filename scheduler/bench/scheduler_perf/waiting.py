"""Waits for pods to reach a stage, and gives up when the scheduler gets nowhere."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from scheduler.bench.scheduler_perf.history import NEVER, History, Life
from scheduler.errors import TesseraError

logger = logging.getLogger(__name__)

T = TypeVar("T")

STALL_SECONDS = 60.0
_EVENT_STALL_SECONDS = 15.0
_POLL_SECONDS = 0.02
STAGES: dict[str, Callable[[Life], bool]] = {
    "Scheduled": lambda pod: pod.bound != NEVER,
    "Attempted": lambda pod: pod.attempted,
}


class StuckError(TesseraError):
    """Pods that an op waits for have stopped getting anywhere."""


class Waiter:
    """`check` runs all along, and raises if there is no point in waiting."""

    def __init__(self, history: History, check: Callable[[], None]) -> None:
        self._history, self._check = history, check
        self._without_event: set[Life] = set()

    async def until_seen(self, uids: Sequence[str]) -> list[Life]:
        if await self._all(uids, self._history.pods.__contains__, STALL_SECONDS):
            raise StuckError(f"the watch showed no new pod for {STALL_SECONDS:g} s")
        return [self._history.pods[uid] for uid in uids]

    async def until(self, stage: str, pods: Sequence[Life], deadline: float = NEVER) -> None:
        """Waits until each has reached the stage or is being deleted, or until the deadline."""
        reached = STAGES[stage]
        left = await self._all(
            pods, lambda pod: reached(pod) or pod.terminating != NEVER, STALL_SECONDS, deadline
        )
        if left and time.perf_counter() < deadline:
            raise StuckError(
                f"{len(left)} of {len(pods)} pods, such as {left[0].name}, are not "
                f"{stage.lower()}, and nothing has moved for {STALL_SECONDS:g} s"
            )

    async def until_events(self, pods: Iterable[Life]) -> None:
        """Waits for the Scheduled Events of those that the scheduler has bound."""
        if left := await self._all(self.owed_events(pods), self._has_event, _EVENT_STALL_SECONDS):
            logger.warning("%d Scheduled Events never came", len(left))
            self._without_event.update(left)

    def owed_events(self, pods: Iterable[Life]) -> list[Life]:
        return [p for p in pods if p.created < p.bound < NEVER and not self._has_event(p)]

    def _has_event(self, pod: Life) -> bool:
        return pod.metadata.uid in self._history.event_at or pod in self._without_event

    async def _all(
        self, items: Iterable[T], done: Callable[[T], bool], stall: float, deadline: float = NEVER
    ) -> list[T]:
        """Returns those that are not done when it gives up. A poll looks at few of them."""
        waiting, began = deque(items), time.perf_counter()
        while waiting:
            if done(waiting[0]):
                waiting.popleft()
                continue
            self._check()
            if time.perf_counter() > min(deadline, max(began, self._history.last_progress) + stall):
                break
            await asyncio.sleep(_POLL_SECONDS)
        return [each for each in waiting if not done(each)]
