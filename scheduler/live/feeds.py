"""Keeps the plugins' feeds fresh, on every replica. No decision waits for a refresh."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from itertools import count
from typing import Any

from scheduler import background
from scheduler.engine.events import FeedChanged
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.feeds import Feed
from scheduler.kube.tasks import until_first_ends
from scheduler.live.context import Context

_FIRST_RETRY_SECONDS = 1.0
_FIRST_VALUE_SECONDS = 5.0


class Feeds:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unapplied: dict[str, Any] = {}
        """The values that arrived while the engine was busy."""
        self._has_unapplied = asyncio.Event()
        self._feeds = context.engine.config.feeds.values()
        self._tried = {feed: asyncio.Event() for feed in self._feeds}

    async def run(self, then: Callable[[], Awaitable[None]]) -> None:
        """`then` starts after the first fetches, so that a backlog is not placed without data."""
        refreshing = map(self._refresh_forever, self._feeds)
        await until_first_ends(self._apply_forever(), *refreshing, self._after_first_fetches(then))

    async def _after_first_fetches(self, then: Callable[[], Awaitable[None]]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_VALUE_SECONDS):
                for tried in self._tried.values():
                    await tried.wait()
        await then()

    async def _refresh_forever(self, feed: Feed) -> None:
        loop, metrics = asyncio.get_running_loop(), self._context.metrics
        fetched_at, retry_in = time.monotonic(), _FIRST_RETRY_SECONDS
        metrics.feed_age.labels(feed.name).set_function(lambda: time.monotonic() - fetched_at)
        expiry: asyncio.TimerHandle | None = None
        with closing(background.Fetcher(feed)) as fetcher:
            while True:
                started = time.monotonic()
                succeeded, value = await self._fetch(feed, fetcher)
                took = time.monotonic() - started
                self._tried[feed].set()
                metrics.fetches(feed.name, "success" if succeeded else "error").observe(took)
                if succeeded:
                    fetched_at, retry_in = time.monotonic(), _FIRST_RETRY_SECONDS
                    self._offer(feed.name, value)
                    if expiry:
                        expiry.cancel()
                    expiry = loop.call_later(feed.expires, self._offer, feed.name, None)
                    await asyncio.sleep(feed.every - took)
                else:
                    await asyncio.sleep(min(retry_in, feed.every))
                    retry_in *= 2

    async def _fetch(self, feed: Feed, fetcher: background.Fetcher) -> tuple[bool, Any]:
        """A plain function cannot be interrupted, so one that hangs is reported until it ends."""
        fetching = asyncio.wrap_future(fetcher.fetch())
        try:
            for timeouts in count():
                if (await asyncio.wait([fetching], timeout=feed.timeout))[0]:
                    break
                self._report(feed, background.timed_out((timeouts + 1) * feed.timeout))
        finally:
            fetching.cancel()
        error = fetching.exception()
        if error and not timeouts:
            self._report(feed, error)
        return (False, None) if error or timeouts else (True, fetching.result())

    def _report(self, feed: Feed, error: BaseException) -> None:
        cause = describe_failure_in(feed.function, error)
        self._context.metrics.plugin_failed(feed.name, "Feed", cause)

    def _offer(self, name: str, value: Any) -> None:
        self._unapplied[name] = value
        self._has_unapplied.set()

    async def _apply_forever(self) -> None:
        context = self._context
        while True:
            await self._has_unapplied.wait()
            await context.worker.wait_until_free()
            self._has_unapplied.clear()
            while self._unapplied:
                context.engine.handle(FeedChanged(time.monotonic(), *self._unapplied.popitem()))
            context.changed.set()
