"""How many requests may run at once."""

import asyncio

import pytest

from scheduler.kube import pacing
from scheduler.kube.pacing import SlowStart
from tests.support.waiting import eventually


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(pacing, "_PATIENCE_SECONDS", 3600)


async def most_at_once(slow_start, requests):
    running, seen = 0, []

    async def request():
        nonlocal running
        await slow_start.enter()
        running += 1
        seen.append(running)
        for _ in range(3):
            await asyncio.sleep(0)
        running -= 1
        slow_start.leave()

    await asyncio.gather(*(request() for _ in range(requests)))
    return max(seen)


async def test_only_a_long_burst_gets_more_connections(patient, monkeypatch):
    slow_start = SlowStart(4)
    assert await most_at_once(slow_start, 16) == 4
    assert await most_at_once(slow_start, 3000) == 96
    monkeypatch.setattr(pacing, "_BURST_SECONDS", -1)
    assert await most_at_once(slow_start, 16) <= 5


async def test_requests_that_hang_do_not_block_the_rest(monkeypatch):
    monkeypatch.setattr(pacing, "_PATIENCE_SECONDS", 0.001)
    slow_start = SlowStart(1)
    entering = [asyncio.create_task(slow_start.enter()) for _ in range(20)]
    await eventually(lambda: all(each.done() for each in entering))


@pytest.mark.parametrize("at_its_turn", [False, True])
async def test_a_cancelled_request_passes_its_turn_on(patient, at_its_turn):
    slow_start = SlowStart(1)
    await slow_start.enter()
    cancelled, following = (asyncio.create_task(slow_start.enter()) for _ in range(2))
    await asyncio.sleep(0)
    steps = [slow_start.leave, cancelled.cancel]
    for step in steps if at_its_turn else reversed(steps):
        step()
    await eventually(following.done)
    assert cancelled.cancelled()
