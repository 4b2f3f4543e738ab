"""Preemption on a real API server."""

from e2e.support.api import eventually
from e2e.support.tessera import assert_sound
from tests.support.generate import make
from tests.support.objects import configuration, node, pod

HIGH = make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)
N, FULL = node("n"), pod("full", cpu="4", nodeName="n")


def test_preemption(api, start):
    api.create(HIGH, N)
    victim, spared = (
        api.create(pod("victim", cpu="3", nodeName="n")),
        api.create(pod("spared", nodeName="n")),
    )
    tessera = start()
    urgent = api.create(pod("urgent", cpu="3", priorityClassName="high"))

    eventually(lambda: "deletionTimestamp" in api.read(victim)["metadata"])
    assert api.condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    [event] = eventually(lambda: api.events(victim, "Preempted"))
    assert event["note"] == f"Preempted by pod {urgent['metadata']['uid']} on node n"
    eventually(lambda: api.read(urgent)["status"].get("nominatedNodeName") == "n")
    api.create(node("tiny", cpu="1"), pod("thief", cpu="3"))
    api.wait_pending(urgent, "not eligible due to a terminating pod on the nominated node")

    api.delete(victim)
    assert api.wait_bound(urgent) == "n"
    assert "deletionTimestamp" not in api.read(spared)["metadata"]
    assert tessera.metric("scheduler_preemption_victims_sum") == 1
    assert_sound(api, tessera, pending=1)


def test_preemption_can_be_disabled(api, start):
    api.create(HIGH, N, FULL)
    start(
        config=configuration(
            {"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}
        )
    )
    assert "preemption" not in api.wait_pending(api.create(pod("urgent", priorityClassName="high")))
    assert "deletionTimestamp" not in api.read(FULL)["metadata"]


def test_a_nominee_is_bound_although_its_twin_fits_nowhere(api, start):
    api.create(HIGH, N, FULL)
    tessera = start()
    first = api.create(pod("web-1", cpu="3", priorityClassName="high"))
    eventually(lambda: "deletionTimestamp" in api.read(FULL)["metadata"])
    eventually(lambda: api.read(first)["status"].get("nominatedNodeName") == "n")
    twin = api.create(pod("web-2", {"app": "web"}, cpu="3", priorityClassName="high"))
    api.wait_pending(twin, "Insufficient cpu")
    # This makes them twins, and has the nominee fail last.
    api.patch(first, {"metadata": {"labels": {"app": "web"}}})
    api.wait_pending(first, "terminating pod on the nominated node")

    api.delete(FULL)
    assert api.wait_bound(first) == "n"
    assert_sound(api, tessera, pending=1)


def test_pods_that_no_eviction_helps_evict_nobody_and_hold_nobody_up(api, start):
    api.create(HIGH, N, pod("pinned", cpu="2", nodeName="n", priorityClassName="high"))
    low = api.create(pod("low", cpu="1", nodeName="n"))
    api.create(*(pod(f"big{i}", cpu=f"{3000 + i}m", priorityClassName="high") for i in range(20)))
    ordinary = api.create(pod("ordinary"))
    tessera = start()
    assert api.wait_bound(ordinary) == "n"
    assert "deletionTimestamp" not in api.read(low)["metadata"]
    assert tessera.metric("scheduler_schedule_attempts_total", result="unschedulable") == 20


def test_a_victims_condition_names_its_generation(api, start):
    api.create(HIGH, N, FULL, pod("urgent", priorityClassName="high"))
    api.patch(FULL, {"spec": {"activeDeadlineSeconds": 600}})
    start()
    eventually(lambda: "deletionTimestamp" in api.read(FULL)["metadata"])
    assert api.condition(FULL, "DisruptionTarget")["observedGeneration"] == 2
