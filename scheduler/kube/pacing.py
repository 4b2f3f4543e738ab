"""When to send: backoff after failures, the optional rate limit, and how many at once."""

import asyncio
import random
import time
from collections import deque

from scheduler.kube.errors import RequestError

_MOST_REQUESTS = 96
_WAITS_PER_CONNECTION = 16
_PATIENCE_SECONDS = 0.25
_BURST_SECONDS = 60.0  # by then, the connections that a burst opened may be closing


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

    Each needs a connection. A TLS handshake costs as much as dozens of writes, so a short burst is
    better off sharing a few, while a long one gains from the server batching its writes.
    """

    def __init__(self, first: int) -> None:
        self._first = self._allowed = first
        self._running = self._waits = 0
        self._raised_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._patience: asyncio.TimerHandle | None = None

    async def enter(self) -> None:
        """Waits for a request's turn, which `leave` must end."""
        if not self._running and time.monotonic() - self._raised_at > _BURST_SECONDS:
            self._allowed = self._first
        if self._running < self._allowed:
            self._running += 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._running -= 1
        if self._waiting:
            self._waits += 1
            if self._waits % _WAITS_PER_CONNECTION == 0:
                self._allow(self._allowed + 1)
            self._admit()

    def _allow(self, requests: int) -> None:
        self._allowed, self._raised_at = min(requests, _MOST_REQUESTS), time.monotonic()

    def _admit(self) -> None:
        while self._waiting and self._running < self._allowed:
            if not (turn := self._waiting.popleft()).cancelled():
                self._running += 1
                turn.set_result(None)
        if self._waiting and not self._patience:
            self._patience = asyncio.get_running_loop().call_later(
                _PATIENCE_SECONDS, self._double_if_slow, self._waits
            )
        elif self._patience and not self._waiting:
            self._patience.cancel()
            self._patience = None

    def _double_if_slow(self, earlier_waits: int) -> None:
        """Slow requests must not block the rest."""
        self._patience = None
        if self._waits - earlier_waits < self._allowed:
            self._allow(2 * self._allowed)
        self._admit()
