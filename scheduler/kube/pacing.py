"""When to send: backoff after failures, the optional rate limit, and how many at once."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from scheduler.kube.errors import RequestError

_MOST_REQUESTS = 96
_WAITS_PER_CONNECTION = 4
_PATIENCE_SECONDS = 0.25


class Backoff:
    def __init__(self, first: float = 0.1, longest: float = 5.0) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def reset(self) -> None:
        self._next = self._first

    async def wait(self, error: RequestError | None = None) -> None:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        await asyncio.sleep(max(delay, error.retry_after if error else 0) * random.uniform(1, 1.2))


class RateLimit:
    """A token bucket."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._burst = 1 / per_second, burst
        self._full_at = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._full_at = max(self._full_at, now) + self._interval
        if (delay := self._full_at - now - self._burst * self._interval) > 0:
            await asyncio.sleep(delay)


class SlowStart:
    """Lets more requests run at once as a burst goes on.

    Each needs a connection. A TLS handshake costs as much as several binds, so a short burst is
    better off sharing a few, while a long one gains from the server batching its writes.
    """

    def __init__(self, first: int) -> None:
        self._first = first
        self._allowed = asyncio.Semaphore(first)
        self._ceiling = asyncio.Semaphore(_MOST_REQUESTS)
        self._users = self._waits = 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        allowed, acquired = self._allowed, False
        self._users += 1
        try:
            acquired = await (self._wait() if allowed.locked() else allowed.acquire())
            async with self._ceiling:
                yield
        finally:
            self._users -= 1
            if acquired:
                allowed.release()
            if not self._users and self._waits:
                self._allowed, self._waits = asyncio.Semaphore(self._first), 0

    async def _wait(self) -> bool:
        """Waits briefly for a slot. False if none came: slow requests must not block the rest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._allowed.acquire()
            self._waits += 1
            if self._waits % _WAITS_PER_CONNECTION == 0:
                self._allowed.release()
            return True
        return False
