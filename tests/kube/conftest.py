import asyncio
from contextlib import suppress

import pytest

from scheduler.kube.client import Client
from scheduler.kube.login import Login


@pytest.fixture
async def client(credentials):
    async with Client(Login(credentials)) as opened:
        yield opened


@pytest.fixture
async def spawn(client):
    """Starts tasks. After the test it cancels them, and raises what they raised."""
    tasks = []

    def spawn(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield spawn
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
