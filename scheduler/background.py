"""Runs users' `async` hooks and feeds on threads of their own, where blocking harms no watch."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from typing import Any

from scheduler.framework.feeds import Feed

CLEAN_UP_SECONDS = 2.0
"""How long a cancelled hook may take to end before its pod is rolled back regardless."""


class RunningHook:
    def __init__(self, awaitable: Awaitable[Any]) -> None:
        self.outcome = _running_future()
        """Done only when the hook has ended, its `finally` blocks included."""
        self._cancelled = False
        _loop().call_soon_threadsafe(self._start, awaitable)

    def cancel(self) -> None:
        """The outcome is then None, whatever the hook raises."""
        self._cancelled = True
        # One turn later, so that the task has begun and can set the outcome.
        _loop().call_soon_threadsafe(_loop().call_soon, lambda: self._task.cancel())

    def _start(self, awaitable: Awaitable[Any]) -> None:
        self._task = asyncio.create_task(self._run(awaitable))

    async def _run(self, awaitable: Awaitable[Any]) -> None:
        try:
            self.outcome.set_result(await awaitable)
        except BaseException as error:
            if self._cancelled:
                self.outcome.set_result(None)
            else:
                self.outcome.set_exception(_harmless(error))


def timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"no result after {seconds:g} s")


class Fetcher:
    """A feed's own thread and event loop. It is a daemon, so a fetch that hangs delays no exit."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._wanted: SimpleQueue[Future[Any] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name=f"feed {feed.name}", daemon=True).start()

    def fetch(self) -> Future[Any]:
        self._wanted.put(outcome := _running_future())
        return outcome

    def close(self) -> None:
        self._wanted.put(None)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=_feed_loop) as runner:
            while outcome := self._wanted.get():
                try:
                    value = self._feed.function()
                    outcome.set_result(
                        runner.run(self._in_time(value)) if inspect.isawaitable(value) else value
                    )
                except BaseException as error:
                    outcome.set_exception(_harmless(error))

    async def _in_time(self, fetching: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(self._feed.timeout) as limit:
                return await fetching
        except TimeoutError as error:
            raise timed_out(self._feed.timeout) if limit.expired() else error from None


def _harmless(error: BaseException) -> Exception:
    """An exit or a cancellation would end the wrong thing, and no future carries StopIteration."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(repr(error)).with_traceback(error.__traceback__)


class _DaemonThreads(ThreadPoolExecutor):
    """For `asyncio.to_thread` and DNS. At exit, Python would wait for the usual pool's threads."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outcome = _running_future()

        def run() -> None:
            try:
                outcome.set_result(fn(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(_harmless(error))

        threading.Thread(target=run, daemon=True).start()
        return outcome


def _running_future() -> Future[Any]:
    """It cannot be cancelled under the thread that completes it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def _feed_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())
    return loop


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hooks", daemon=True).start()
    return loop
