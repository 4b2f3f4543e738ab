"""A bind's outcomes, and what each does to the room that was reserved for it."""

import pytest

from scheduler.live.loop import BINDS_IN_FLIGHT
from tests.support.api_faults import Hold, after, applied_then, hang_up, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.waiting import eventually, more_requests

# Only one of these fits, so a reservation that is dropped too early or never shows at once.
FIRST, SECOND = pod("first", cpu="3"), pod("second", cpu="3")
BINDING = ("create", "pods/binding")


@pytest.fixture(autouse=True)
def one_node_and_two_pods(api):
    api.create(node("n"), FIRST, SECOND)


async def second_is_turned_away(api):
    await eventually(lambda: "Insufficient cpu" in api.condition(SECOND).get("message", ""))
    assert api.requests(*BINDING, "second") == []


async def test_a_pod_is_bound_by_its_uid_and_gets_an_event(api, start):
    replica = await start()
    [event] = await eventually(lambda: api.events(FIRST, "Scheduled"))
    assert event["note"] == "Successfully assigned default/first to n"
    [request] = api.requests(*BINDING)
    assert request.body["metadata"]["uid"] == api.read(FIRST)["metadata"]["uid"]
    assert (api.node_of(FIRST), replica.attempts("scheduled")) == ("n", 1)


async def test_the_room_is_reserved_while_the_bind_is_under_way(api, start):
    api.intercept(*BINDING, hold := Hold())
    await start()
    await second_is_turned_away(api)
    hold.release()
    assert await eventually(lambda: api.node_of(FIRST)) == "n"


@pytest.mark.parametrize("fault", [hang_up, refuse(500), refuse(504)], ids=["lost", "500", "504"])
async def test_a_bind_that_was_applied_though_the_reply_says_otherwise(api, start, fault):
    api.pause_watches("pods")  # so that only reading the pod can tell
    api.intercept(*BINDING, applied_then(fault))
    replica = await start()
    await eventually(lambda: api.events(FIRST, "Scheduled"))
    assert api.requests("get", "pods", "first")
    assert (replica.attempts("scheduled"), replica.attempts("error")) == (1, 0)
    await second_is_turned_away(api)


async def test_the_watch_settles_a_bind_when_the_pod_cannot_be_read(api, start):
    api.pause_watches("pods")
    api.intercept(*BINDING, applied_then(refuse(500)))
    api.intercept("get", "pods", refuse(503), times=ALWAYS)
    replica = await start()
    await more_requests(api, "get", "pods")
    assert replica.attempts("scheduled") == 0
    api.resume_watches("pods")
    await eventually(lambda: api.events(FIRST, "Scheduled"))
    await second_is_turned_away(api)


@pytest.mark.parametrize(
    "fault", [hang_up, refuse(504), throttle(), refuse(401)], ids=["lost", "504", "429", "401"]
)
async def test_a_bind_that_was_not_applied_is_sent_again_and_keeps_its_room(api, start, fault):
    outage = api.intercept(*BINDING, fault, name="first", times=ALWAYS)
    replica = await start()
    await more_requests(api, *BINDING, "first")
    await second_is_turned_away(api)
    outage.end()
    await eventually(lambda: api.events(FIRST, "Scheduled"))
    assert (api.node_of(FIRST), replica.attempts("error")) == ("n", 0)


async def test_a_refusal_does_not_free_the_room_while_an_earlier_bind_may_land(api, start):
    api.intercept(*BINDING, refuse(504))
    api.intercept(*BINDING, refuse(403), name="first", times=ALWAYS)
    replica = await start()
    await more_requests(api, *BINDING, "first", count=4)
    api.requests(*BINDING)[0].apply()
    await eventually(lambda: api.events(FIRST, "Scheduled"))
    await second_is_turned_away(api)
    assert replica.attempts("error") == 0


@pytest.mark.parametrize("code", [403, 404, 409, 500, 503])
async def test_a_definite_failure_frees_the_room(api, start, code):
    api.intercept(*BINDING, refuse(code, "not today"), name="first", times=ALWAYS)
    replica = await start()
    assert await eventually(lambda: api.node_of(SECOND)) == "n"
    assert replica.attempts("error") >= 1
    await eventually(
        lambda: any("not today" in each["note"] for each in api.events(FIRST, "FailedScheduling"))
    )


async def test_a_pod_that_someone_else_bound_elsewhere_frees_the_room(api, start):
    api.pause_watches("pods")
    api.intercept(*BINDING, after(lambda: api.bind(FIRST, "elsewhere")))
    replica = await start()
    await eventually(lambda: replica.attempts("error"))
    api.resume_watches("pods")
    assert await eventually(lambda: api.node_of(SECOND)) == "n"
    await replica.stop()
    assert [each.status for each in api.requests(*BINDING, "first")] == [409]
    assert api.events(FIRST, "Scheduled") == []


async def test_a_pod_deleted_under_its_bind_frees_the_room(api, start):
    api.intercept(*BINDING, after(lambda: api.delete(FIRST)))
    await start()
    assert await eventually(lambda: api.node_of(SECOND)) == "n"


async def test_a_new_pod_of_the_same_name_is_not_bound(api, start):
    def recreate():
        api.delete(FIRST)
        api.create(pod("first", cpu="9"))

    api.intercept(*BINDING, after(recreate))
    await start()
    assert await eventually(lambda: api.node_of(SECOND)) == "n"
    assert api.node_of(FIRST) is None


async def test_a_bind_is_not_sent_again_to_a_node_that_is_gone(api, start):
    outage = api.intercept(*BINDING, throttle(), times=ALWAYS)
    replica = await start()
    await more_requests(api, *BINDING)
    api.delete(node("n"))
    await eventually(lambda: replica.attempts("error"))
    outage.end()
    api.create(node("new"))
    assert await eventually(lambda: api.node_of(FIRST) or api.node_of(SECOND)) == "new"


async def test_a_full_window_is_refilled_as_binds_end(api, start, monkeypatch):
    monkeypatch.setattr("scheduler.kube.pacing._PATIENCE_SECONDS", 0.001)
    many = [pod(f"p{i}", cpu="1m", memory="1") for i in range(70)]
    api.create(*many)
    api.intercept(*BINDING, hold := Hold(), times=ALWAYS)
    await start()
    await eventually(lambda: len(hold.requests) == BINDS_IN_FLIGHT)
    hold.release()
    await eventually(lambda: all(api.events(each, "Scheduled") for each in many))
    assert len(api.requests(*BINDING)) == len(many) + 1
