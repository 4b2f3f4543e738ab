"""Users' plugins run beside the event loop, and cannot hold it up."""

import threading

import pytest

from scheduler import scorer
from scheduler.live import worker
from tests.support.objects import node, pod
from tests.support.replica import holder
from tests.support.waiting import SECONDS, eventually, more_requests


@pytest.fixture
async def stuck_leader(api, start):
    """A leader whose plugin is scoring pod `p`, and the function that lets the plugin return."""
    entered, released = threading.Event(), threading.Event()

    @scorer
    def stuck(pod, nodes):
        entered.set()
        released.wait(2 * SECONDS)

    api.create(node("a"), node("b"), pod("p"))
    replica = await start(plugins=[stuck], elect=True)
    await eventually(entered.is_set)
    yield replica, released.set
    released.set()


async def test_a_plugin_chooses_the_node_in_its_own_thread(api, start):
    threads = set()

    @scorer
    def smallest(pod, nodes):
        threads.add(threading.current_thread().name)
        return -nodes.allocatable["cpu"]

    api.create(node("big", cpu="64"), node("small", cpu="2"), pod("p"))
    await start(plugins=[smallest])
    assert await eventually(lambda: api.node_of(pod("p"))) == "small"
    assert threads == {"plugins"}


async def test_the_lease_is_renewed_during_a_slow_decision(api, stuck_leader):
    _, release = stuck_leader
    await more_requests(api, "update", "leases")
    assert api.node_of(pod("p")) is None
    release()
    await eventually(lambda: api.node_of(pod("p")))


async def test_a_hung_plugin_is_named_and_the_lease_is_given_up(api, stuck_leader, monkeypatch):
    replica, release = stuck_leader
    monkeypatch.setattr(worker, "HUNG_SECONDS", 0.1)
    [problem] = await eventually(replica.service.liveness_problems)
    assert "plugin stuck has hung on pod default/p" in problem
    await eventually(lambda: holder(api) == "")
    monkeypatch.setattr(worker, "HUNG_SECONDS", SECONDS)
    release()
    await eventually(lambda: api.node_of(pod("p")))
    assert holder(api)
    assert replica.service.liveness_problems() == []
