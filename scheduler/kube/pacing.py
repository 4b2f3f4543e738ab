"""When to send: backoff after failures, and the optional rate limit."""

import asyncio
import random
import time

from scheduler.kube.errors import RequestError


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
