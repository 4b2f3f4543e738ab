"""What `stop` finishes, and what it leaves."""

import asyncio

import pytest

from scheduler.errors import ClusterError
from scheduler.live import loop
from tests.support.api_faults import Hold, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.replica import Replica, held_by, holder
from tests.support.waiting import eventually, more_requests, result_of

POD = pod("p")
BINDING = ("create", "pods/binding")


async def test_a_bind_in_flight_ends_before_the_lease_is_released(api, start):
    api.create(node("n"), POD)
    api.intercept(*BINDING, bind := Hold())
    replica = await start(elect=True)
    await eventually(lambda: bind.requests)
    replica.service.stop()
    api.create(pod("too-late"))
    await more_requests(api, "update", "leases")
    assert holder(api) and not replica.running.done()
    bind.release()
    await result_of(replica.running)
    assert (api.node_of(POD), api.node_of(pod("too-late")), holder(api)) == ("n", None, "")
    assert api.events(POD, "Scheduled")


async def test_the_lease_is_left_to_expire_while_a_bind_may_still_land(api, start, monkeypatch):
    monkeypatch.setattr(loop, "_DRAIN_SECONDS", 0.05)
    api.create(node("n"), POD)
    api.intercept(*BINDING, refuse(504), times=ALWAYS)
    replica = await start(elect=True)
    await more_requests(api, *BINDING)
    await replica.stop()
    assert holder(api)


async def test_waiting_events_are_written_after_the_lease_is_released(api, start):
    api.create(node("n"), *(pod(f"p{i}") for i in range(20)))
    api.intercept("create", "events", events := Hold(), times=ALWAYS)
    replica = await start(elect=True)
    await eventually(lambda: replica.attempts("scheduled") == 20)
    replica.service.stop()
    await eventually(lambda: holder(api) == "")
    events.release()
    await result_of(replica.running)
    assert (len(api.items("events")), replica.metric("tessera_events_dropped_total")) == (20, 0)


async def test_a_refused_event_is_counted_and_holds_up_nothing(api, start):
    api.create(node("n"), POD)
    api.intercept("create", "events", refuse(403))
    replica = await start()
    await eventually(lambda: api.node_of(POD))
    await replica.stop()
    assert replica.metric("tessera_events_dropped_total") == 1


async def test_a_standby_stops_without_touching_the_lease(api, start):
    api.create(held_by("rival"))
    await (await start(elect=True)).stop()
    assert api.requests("update", "leases") == []


@pytest.mark.parametrize(
    "unanswered", [("create", "selfsubjectaccessreviews"), ("get", "/version"), ("list", "pods")]
)
async def test_a_silent_server_does_not_hold_up_a_stop_during_the_start(api, start, unanswered):
    api.intercept(*unanswered, silence := Hold(), times=ALWAYS)
    replica = await start(wait=False)
    await eventually(lambda: silence.requests)
    await replica.stop()
    assert api.requests("watch", "pods") == []


@pytest.mark.parametrize("elect", [False, True])
async def test_no_task_or_connection_is_left(api, start, elect):
    before = asyncio.all_tasks()
    api.create(node("n"), POD, pod("too-big", cpu="9"))
    api.intercept("patch", "pods/status", throttle(retry_after=60))
    replica = await start(elect=elect)
    await eventually(lambda: api.requests("patch", "pods/status"))
    await eventually(lambda: api.events(POD, "Scheduled"))
    await replica.stop()
    # The server has a task for each connection, until it notices that the client has closed it.
    await eventually(lambda: asyncio.all_tasks() == before)


async def test_refused_credentials_end_the_run(api, credentials):
    api.intercept("create", "selfsubjectaccessreviews", refuse(401), times=ALWAYS)
    replica = Replica(credentials)
    await eventually(replica.running.done)
    with pytest.raises(ClusterError, match="refuses these credentials"):
        await replica.stop()
