"""The PodScheduled condition of a pod that stays pending."""

import pytest

from tests.support.api_faults import Hold, after, hang_up, refuse, throttle
from tests.support.objects import node, pod
from tests.support.waiting import eventually

POD = pod("p", cpu="9")
STATUS = ("patch", "pods/status")


@pytest.fixture(autouse=True)
def a_pod_that_does_not_fit(api):
    api.create(node("n"), POD)


async def message(api, start):
    await eventually(lambda: api.condition(POD).get("message", "").startswith(start))


async def test_the_condition_and_an_event_say_why(api, start):
    api.patch(POD, {"status": {"conditions": [other := {"type": "Other", "status": "True"}]}})
    await start()
    await message(api, "0/1 nodes are available: 1 Insufficient cpu.")
    condition = api.condition(POD)
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert condition["observedGeneration"] == 1 and condition["lastTransitionTime"]
    assert api.condition(POD, "Other") == other
    [event] = await eventually(lambda: api.events(POD, "FailedScheduling"))
    assert event["note"] == condition["message"]


async def test_a_condition_that_is_right_already_is_not_written(api, start):
    first = await start()
    await message(api, "0/1")
    await first.stop()
    await start()
    await eventually(lambda: len(api.events(POD, "FailedScheduling")) == 2)
    assert len(api.requests(*STATUS)) == 1


async def test_a_new_message_keeps_the_time_of_the_transition(api, start):
    since = "2020-01-01T00:00:00Z"
    old = {"type": "PodScheduled", "status": "False", "message": "old", "lastTransitionTime": since}
    api.patch(POD, {"status": {"conditions": [old]}})
    await start()
    await message(api, "0/1")
    assert api.condition(POD)["lastTransitionTime"] == since


@pytest.mark.parametrize("fault", [throttle(), refuse(503), hang_up], ids=["429", "503", "lost"])
async def test_a_passing_fault_is_waited_out(api, start, fault):
    api.intercept(*STATUS, fault)
    await start()
    await message(api, "0/1")


async def test_a_conflict_is_written_again_over_the_new_version(api, start):
    api.intercept(*STATUS, after(lambda: api.patch(POD, {"metadata": {"labels": {"a": "b"}}})))
    await start()
    await message(api, "0/1")
    assert api.requests(*STATUS)[0].status == 409


async def test_a_late_write_does_not_mark_a_bound_pod_unschedulable(api, start):
    api.intercept(*STATUS, late := Hold())
    await start()
    [request] = await eventually(lambda: late.requests)
    api.create(node("big", cpu="16"))
    await eventually(lambda: api.node_of(POD))
    late.release()
    assert await eventually(lambda: request.status) == 409
    assert api.condition(POD)["status"] == "True"
