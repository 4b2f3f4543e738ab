"""Runs the engine so that a user's plugin cannot hold up the event loop."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import takewhile
from queue import SimpleQueue
from types import FrameType
from typing import Any, TypeVar

from scheduler.framework.config import Config
from scheduler.live.hangs import describe_hang, plugin_frames

logger = logging.getLogger(__name__)

T = TypeVar("T")

HUNG_SECONDS = 15.0
# The loop stands still this long for a call. Two threads that take turns are as quick as one,
# while two that compete for the GIL are not.
PATIENCE_SECONDS = 0.01
_SAMPLE_SECONDS = 0.1


class Worker:
    """Calls go to the main thread, one at a time, or run on the loop if they are sure to be quick.

    The loop may touch the engine only while `busy` is False.
    """

    def __init__(self, config: Config) -> None:
        self._plugins = [each for each in config.registry.values() if not each.builtin]
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._returned = asyncio.Event()
        self.busy = False
        self.hung = asyncio.Event()
        self._hang = ""
        self._serving_thread = threading.main_thread()

    def problems(self) -> list[str]:
        return [self._hang] if self.hung.is_set() else []

    def serve(self) -> None:
        """Runs the calls on this thread, until `close`."""
        self._serving_thread = threading.current_thread()
        while call := self._calls.get():
            function, outcome = call
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

    def close(self) -> None:
        self._calls.put(None)

    async def wait_until_free(self) -> None:
        while self.busy:
            await self._returned.wait()

    async def call(
        self,
        function: Callable[[], T],
        if_slow: Callable[[], None] | None = None,
        *,
        lengthy: bool = False,
    ) -> T:
        """Runs a function on the worker, and `if_slow` if that outlasts the loop's patience.

        A `lengthy` one may take its time in our own code, as a gang's decision does.
        """
        await self.wait_until_free()
        if not (self._plugins or lengthy):
            return function()
        outcome: Future[T] = Future()
        self._calls.put((function, outcome))
        try:
            outcome.exception(PATIENCE_SECONDS)
        except TimeoutError:
            self._leave_running(outcome, lengthy)
            if if_slow:
                if_slow()
            await self._returned.wait()
        return outcome.result()

    def _leave_running(self, outcome: Future[Any], lengthy: bool) -> None:
        loop = asyncio.get_running_loop()
        watchdog = asyncio.create_task(self._watch_for_a_hang(lengthy))
        self.busy = True
        self._returned.clear()

        def on_return() -> None:
            watchdog.cancel()
            if self.hung.is_set():
                logger.info("the call that hung has returned")
            self.hung.clear()
            self.busy = False
            self._returned.set()

        def notify(_: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(on_return)

        outcome.add_done_callback(notify)

    async def _watch_for_a_hang(self, lengthy: bool) -> None:
        """Times each call of a hook by its frame: a decision may make many that are only slow."""
        first_seen: dict[FrameType | None, float] = {}
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            stack, now = _stack(self._serving_thread), time.monotonic()
            hook = next(iter(plugin_frames(stack)), None)
            if hook or lengthy:
                first_seen.pop(None, None)
            if now - first_seen.setdefault(hook, now) >= HUNG_SECONDS:
                break
        self._hang = describe_hang(stack, self._plugins, HUNG_SECONDS)
        logger.error("%s", self._hang)
        self.hung.set()


def _stack(thread: threading.Thread) -> list[FrameType]:
    """The frames of the call under way, outermost first."""
    innermost = sys._current_frames()[thread.ident or 0]
    frames = (frame for frame, _ in traceback.walk_stack(innermost))
    return list(takewhile(lambda frame: frame.f_code is not Worker.serve.__code__, frames))[::-1]
