"""Feeds are refreshed beside the decisions, and hold up none."""

import asyncio
import threading
from functools import partial

import aiohttp
import pytest

from scheduler import Change, feed, node_filter, pre_enqueue, scorer
from scheduler.extender.endpoint import Endpoint
from scheduler.extender.engine import for_extender
from scheduler.extender.service import Extender
from scheduler.live import feeds
from scheduler.loader.configuration import load_config
from tests.support.objects import node, pod
from tests.support.replaying import replay
from tests.support.replica import held_by, holder
from tests.support.waiting import SECONDS, eventually

FETCHES, ERRORS = "tessera_feed_fetch_duration_seconds_count", "tessera_plugin_errors_total"


@pytest.fixture
def released(monkeypatch):
    monkeypatch.setattr(feeds, "_FIRST_VALUE_SECONDS", 0.05)
    yield (event := threading.Event())
    event.set()


def only_where(chosen):
    @node_filter
    def only_chosen(pod, nodes):
        yield "node(s) were not chosen", nodes.names != (chosen.of(nodes) or "fallback")

    return [only_chosen, chosen]


async def test_live_and_a_replay_agree(api, start, tmp_path):
    """Each pod arrives while no node is cheap, and is let in by the next value."""
    dear = {"a": 8, "b": 9}
    values = [dear, {"a": 3, "b": 1}, dear, {"a": 2, "b": 4}]
    current = [dear]
    price = feed(every=0.01, expires=SECONDS, name="price")(lambda: current[-1])

    @pre_enqueue(retry_on=Change.NOTHING)
    def when_cheap(pod, nodes):
        return None if price.by_node(nodes, 9).min() < 5 else "dear"

    @scorer(name="when_cheap", range=(-9, 0))
    def cheapest(pod, nodes):
        return -price.by_node(nodes, 9)

    api.create(node("a"), node("b"))
    replica, live = await start(plugins=[when_cheap, cheapest, price]), {}
    for name, cheap in (("p0", values[1]), ("p1", values[3])):
        current.append(dear)
        await eventually(lambda: replica.service.engine.cluster.feeds["price"] == dear)
        api.create(subject := pod(name))
        await eventually(lambda: replica.metric("scheduler_pending_pods", queue="gated"))
        current.append(cheap)
        live[f"default/{name}"] = await eventually(partial(api.node_of, subject))
    series = [(100 * i, value) for i, value in enumerate(values)]
    lab = replay(tmp_path, when_cheap, [10, 230], plugins=[cheapest, price], price=series)
    assert live == lab.placements("it") == {"default/p0": "b", "default/p1": "a"}
    assert lab.rows()[0]["wait_seconds"] == (90 + 70) / 2


async def test_a_backlog_is_placed_with_the_first_value(api, start):
    @feed
    async def chosen():
        await asyncio.sleep(0.3)
        return "b"

    api.create(node("fallback"), node("b"), subject := pod("early"))
    await start(plugins=only_where(chosen))
    assert await eventually(partial(api.node_of, subject)) == "b"


async def test_a_fetch_that_hangs_holds_up_nothing(api, start, released):
    calls = []

    @feed(every=0.01)
    async def chosen():
        calls.append(threading.current_thread().name)
        released.wait(2 * SECONDS)

    other = feed(every=0.01, name="other")(lambda: 1)
    api.create(node("b"), node("fallback"), pod("p"))
    replica = await start(plugins=[*only_where(chosen), other], elect=True)
    assert await eventually(lambda: api.node_of(pod("p"))) == "fallback"
    await eventually(lambda: replica.metric(FETCHES, feed="other", result="success") > 3)
    await replica.stop()
    assert calls == ["feed chosen"]
    assert not holder(api)


async def test_a_fetch_past_its_timeout_is_an_error_and_is_not_used(api, start, released):
    answers = iter(["late"])

    @feed(every=0.01, expires=SECONDS, timeout=0.02)
    def chosen():
        return released.wait(SECONDS) and next(answers)

    replica = await start(plugins=only_where(chosen))
    await eventually(lambda: replica.metric(ERRORS, plugin="chosen", extension_point="Feed") > 1)
    released.set()
    await eventually(lambda: replica.metric(FETCHES, result="error") > 1)
    assert replica.service.engine.cluster.feeds == {"chosen": None}


async def test_a_standby_keeps_the_last_value_through_failures(api, start):
    answers = ["b"]
    chosen = feed(every=0.01, expires=2 * SECONDS, name="chosen")(lambda: answers.pop())
    api.create(held_by("another"))
    replica = await start(plugins=only_where(chosen), elect=True)
    await eventually(lambda: replica.metric(ERRORS, plugin="chosen") > 2)
    assert replica.service.engine.cluster.feeds == {"chosen": "b"}
    assert replica.metric("tessera_feed_age_seconds", feed="chosen") > 0
    assert replica.metric("tessera_leader") == 0


async def test_a_value_that_expires_wakes_a_gated_pod(api, start):
    held = threading.Event()

    @feed(every=0.01, expires=0.05)
    def closed():
        if held.is_set():
            raise OSError("down")
        return True

    @pre_enqueue
    def gate(pod, nodes):
        if closed.of(nodes):
            held.set()
        return None if held.is_set() and not closed.of(nodes) else "closed"

    api.create(node("a"), pod("p"))
    await start(plugins=[gate, closed])
    assert await eventually(lambda: api.node_of(pod("p"))) == "a"


async def test_the_extender_answers_from_its_feeds(api, credentials, caplog, released):
    @feed
    def chosen():
        return released.wait(SECONDS) and "b"

    caplog.set_level("INFO", "scheduler.extender")
    api.create(node("b"), node("fallback"))
    config = for_extender(load_config(None, only_where(chosen)))
    extender = Extender(config, credentials, Endpoint("127.0.0.1", 0, None, None, None))
    running = asyncio.create_task(extender.run())
    threading.Thread(target=extender.worker.serve, daemon=True).start()
    try:
        [url] = await eventually(lambda: [r.args[0] for r in caplog.records if "serving" in r.msg])
        async with aiohttp.ClientSession(url) as session:

            async def passed():
                request = {"Pod": pod("p"), "NodeNames": ["b", "fallback"]}
                return (await (await session.post("/filter", json=request)).json())["NodeNames"]

            await eventually(lambda: not extender._informers.problems())
            assert await passed() == ["fallback"]
            released.set()
            await eventually(lambda: extender._engine.cluster.feeds["chosen"])
            assert await passed() == ["b"]
            assert "tessera_feed_age_seconds" in await (await session.get("/metrics")).text()
    finally:
        extender.stop()
        await running
        extender.worker.close()
