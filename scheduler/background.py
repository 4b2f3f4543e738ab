"""Runs users' `async` hooks on an event loop of their own, where blocking harms no watch."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from functools import cache
from typing import Any


def start(awaitable: Awaitable[Any]) -> Future[Any]:
    """Cancelling the future cancels the hook."""

    async def run() -> Any:
        try:
            return await awaitable
        except (SystemExit, asyncio.CancelledError) as error:  # these would end the wrong thing
            raise RuntimeError(repr(error)).with_traceback(error.__traceback__) from None

    return asyncio.run_coroutine_threadsafe(run(), _loop())


def timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"no result after {seconds:g} s")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hooks", daemon=True).start()
    return loop
