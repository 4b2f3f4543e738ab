"""A preemption, from the victims' deletion to the preemptor's bind."""

import pytest

from tests.support.api_faults import after, applied_then, hang_up, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.waiting import eventually

VICTIMS = [pod(name, cpu="2", nodeName="n") for name in ("victim-a", "victim-b")]
URGENT = pod("urgent", cpu="4", priority=100)
DELETE = ("delete", "pods")


@pytest.fixture(autouse=True)
def a_full_node(api):
    api.create(node("n"), *VICTIMS, URGENT)


def is_terminating(api, victim):
    return "deletionTimestamp" in api.read(victim)["metadata"]


async def victims_end(api):
    await eventually(lambda: all(is_terminating(api, each) for each in VICTIMS))
    assert api.requests("create", "pods/binding") == []
    for each in VICTIMS:
        api.delete(each)


async def test_the_preemptor_is_nominated_and_bound_once_its_victims_have_ended(api, start):
    replica = await start()
    await eventually(lambda: api.read(URGENT)["status"].get("nominatedNodeName") == "n")
    for victim in VICTIMS:
        [event] = await eventually(lambda victim=victim: api.events(victim, "Preempted"))
        assert event["related"]["name"] == "urgent"
        assert api.condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    await victims_end(api)
    assert await eventually(lambda: api.node_of(URGENT)) == "n"
    assert len(api.requests(*DELETE)) == replica.metric("scheduler_preemption_victims_sum") == 2


@pytest.mark.parametrize(
    "fault", [throttle(), refuse(503), applied_then(hang_up)], ids=["429", "503", "lost"]
)
async def test_a_passing_fault_does_not_break_a_preemption_off(api, start, fault):
    api.intercept(*DELETE, fault)
    replica = await start()
    await victims_end(api)
    assert await eventually(lambda: api.node_of(URGENT)) == "n"
    assert replica.metric("scheduler_preemption_victims_count") == 1


@pytest.mark.parametrize("write", [("patch", "pods/status"), DELETE])
async def test_a_new_pod_with_a_victims_name_is_spared(api, start, write):
    def recreate():
        api.delete(VICTIMS[0])
        api.create(pod("victim-a", nodeName="elsewhere"))

    api.intercept(*write, after(recreate), name="victim-a")
    await start()
    await eventually(lambda: api.requests(*write, "victim-a") and is_terminating(api, VICTIMS[1]))
    api.delete(VICTIMS[1])
    assert await eventually(lambda: api.node_of(URGENT)) == "n"
    assert not is_terminating(api, VICTIMS[0])
    assert api.condition(VICTIMS[0], "DisruptionTarget") == {}


async def test_a_refused_deletion_is_reported_and_ends_the_nomination(api, start):
    api.intercept(*DELETE, refuse(403, "a webhook says no"), times=ALWAYS)
    await start()
    await eventually(
        lambda: (
            "a webhook says no" in api.condition(URGENT).get("message", "")
            and "nominatedNodeName" not in api.read(URGENT)["status"]
        )
    )
