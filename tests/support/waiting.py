"""Waiting for a condition, on the event loop."""

import asyncio
import time

SECONDS = 30
"""This limit only ends a test that has failed."""


async def eventually(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {SECONDS} s"
        await asyncio.sleep(0.005)
    return value


async def result_of(awaitable):
    return await asyncio.wait_for(asyncio.shield(awaitable), SECONDS)


async def more_requests(api, verb, resource, name=None, count=3):
    """Gives a client that keeps retrying or renewing time to do what it must not."""
    before = len(api.requests(verb, resource, name))
    await eventually(lambda: len(api.requests(verb, resource, name)) >= before + count)
