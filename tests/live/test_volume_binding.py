"""A pod's claims are bound before the pod. The tests play the volume controller and provisioner."""

import pytest

from tests.support.api_faults import after, applied_then, hang_up, refuse, throttle
from tests.support.objects import (
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    pod,
    waiting_class,
)
from tests.support.waiting import eventually

CLAIM, VOLUME = claim("data", "slow"), local_volume("disk", "slow", "b")
POD = pod("p", volumes=mounting("data"))
SELECTED_NODE = "volume.kubernetes.io/selected-node"
PATCH_VOLUME = ("patch", "persistentvolumes")


@pytest.fixture
def static(api):
    api.create(node("a", cpu="64"), node("b"), waiting_class("slow"), VOLUME, CLAIM, POD)


@pytest.fixture
def dynamic(api):
    api.create(node("b"), waiting_class("slow", "disks.example.com"), CLAIM, POD)


def claim_ref(api):
    return api.read(VOLUME)["spec"].get("claimRef")


def selected_node(api):
    return api.read(CLAIM)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def complete_binding(api):
    assert api.requests("create", "pods/binding", "p") == []
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    api.patch(VOLUME, {"status": {"phase": "Bound"}})
    api.patch(CLAIM, {"metadata": completed, "spec": {"volumeName": "disk"}})


async def failure(api, text):
    await eventually(
        lambda: any(text in each["note"] for each in api.events(POD, "FailedScheduling"))
    )


async def test_a_volume_is_claimed_and_the_wait_holds_up_no_other_pod(api, start, static):
    await start()
    reference = await eventually(lambda: claim_ref(api))
    assert (reference["name"], reference["uid"]) == ("data", api.read(CLAIM)["metadata"]["uid"])
    annotations = api.read(VOLUME)["metadata"]["annotations"]
    assert annotations == {"pv.kubernetes.io/bound-by-controller": "yes"}
    other = api.create(pod("other"))
    await eventually(lambda: api.node_of(other))
    complete_binding(api)
    assert await eventually(lambda: api.node_of(POD)) == "b"
    assert len(api.requests(*PATCH_VOLUME)) == 1


@pytest.mark.parametrize(
    "fault", [throttle(), refuse(503), applied_then(hang_up)], ids=["429", "503", "lost"]
)
async def test_a_passing_fault_is_waited_out(api, start, static, fault):
    api.intercept(*PATCH_VOLUME, fault)
    replica = await start()
    await eventually(lambda: claim_ref(api))
    complete_binding(api)
    assert await eventually(lambda: api.node_of(POD)) == "b"
    assert replica.attempts("error") == 0


async def test_a_volume_that_another_claim_has_just_taken_is_left_to_it(api, start, static):
    theirs = {"namespace": "default", "name": "theirs", "uid": "their-uid"}
    api.intercept(*PATCH_VOLUME, after(lambda: api.patch(VOLUME, {"spec": {"claimRef": theirs}})))
    await start()
    await failure(api, 'pv "disk" is no longer available')
    assert (claim_ref(api), api.node_of(POD)) == (theirs, None)


async def test_a_provisioner_is_told_the_node(api, start, dynamic):
    await start()
    assert await eventually(lambda: selected_node(api)) == "b"
    api.create(VOLUME | {"spec": VOLUME["spec"] | {"claimRef": CLAIM["metadata"]}})
    complete_binding(api)
    assert await eventually(lambda: api.node_of(POD)) == "b"


async def test_a_provisioner_that_gives_up_frees_the_room(api, start, dynamic):
    # Or the pod might come back for the room first.
    await start(config=configuration(podInitialBackoffSeconds=600, podMaxBackoffSeconds=600))
    await eventually(lambda: selected_node(api))
    whole_node = api.create(pod("whole-node", cpu="4"))
    await eventually(lambda: api.condition(whole_node))
    api.patch(CLAIM, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    await failure(api, 'provisioning failed for PVC "data"')
    assert await eventually(lambda: api.node_of(whole_node)) == "b"
