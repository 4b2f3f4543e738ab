"""The hooks around a binding, in the live scheduler."""

import asyncio
import threading

import pytest

from scheduler import Stateful, Wait, permit, pre_bind, pre_enqueue, try_reserve
from tests.support.api_faults import after, refuse, throttle
from tests.support.objects import node, pod
from tests.support.waiting import eventually

POD = pod("p", cpu="3")


@pytest.fixture
def rolled_back():
    """A plugin, and the pods that it has been told to roll back."""
    names = []

    def undo(pod, node):
        names.append((pod.name, threading.current_thread().name))

    return try_reserve(lambda pod, node: None, name="seat", roll_back=undo), names


async def test_every_hook_runs_in_order_and_is_timed(api, start):
    calls = []

    class All(Stateful):
        def queue_sort(self, pod):
            return 0

        def pre_enqueue(self, pod, nodes):
            calls.append("PreEnqueue")

        def pre_filter(self, pod, nodes):
            calls.append("PreFilter")

        def post_filter(self, pod, nodes):
            calls.append("PostFilter")
            return nodes.pods[0]

        def try_reserve(self, pod, node):
            calls.append("Reserve")

        def roll_back(self, pod, node):
            calls.append("Unreserve")

        def permit(self, pod, node):
            calls.append("Permit")

        async def pre_bind(self, pod, node):
            calls.append("PreBind")

        def post_bind(self, pod, node):
            calls.append("PostBind")

    victim = pod("victim", cpu="3", nodeName="n", terminationGracePeriodSeconds=0)
    api.create(node("n"), victim, POD)
    api.intercept("create", "pods/binding", refuse(400))
    replica = await start(plugins=[All])
    await eventually(lambda: api.requests("delete", "pods"))
    if api.read(victim):
        api.delete(victim)
    await eventually(lambda: "PostBind" in calls)
    attempt = ["PreEnqueue", "PreFilter", "Reserve", "Permit", "PreBind"]
    assert calls[:3] == ["PreEnqueue", "PreFilter", "PostFilter"]
    assert calls[-12:] == [*attempt, "Unreserve", *attempt, "PostBind"]
    await replica.stop()
    for point in {"QueueSort", *calls}:
        for name, labels in (
            ("plugin_execution", {"plugin": "All"}),
            ("framework_extension_point", {}),
        ):
            series = f"scheduler_{name}_duration_seconds_count"
            assert replica.metric(series, extension_point=point, **labels), (series, point)


async def test_a_slow_pre_bind_keeps_its_room_and_holds_up_no_other_pod(api, start):
    released = threading.Event()

    @pre_bind
    async def slow(pod, node):
        while pod.name == "p" and not released.is_set():
            await asyncio.sleep(0.005)

    api.create(node("n"), POD, pod("q"), pod("rival", cpu="3"))
    await start(plugins=[slow])
    await eventually(lambda: api.node_of(pod("q")) and api.condition(pod("rival")))
    assert api.node_of(POD) is None
    released.set()
    await eventually(lambda: api.node_of(POD))


@pytest.mark.parametrize(
    ("failure", "text"),
    [(OSError("no route"), "OSError: no route"), (SystemExit(3), "SystemExit(3)")],
)
async def test_a_pre_bind_that_raises_is_rolled_back_and_reported(
    api, start, rolled_back, failure, text
):
    seat, names = rolled_back

    @pre_bind
    async def broken(pod, node):
        raise failure

    api.create(node("n"), POD)
    replica = await start(plugins=[seat, broken])
    condition = await eventually(lambda: api.condition(POD))
    assert condition["reason"] == "SchedulerError"
    assert "test_hooks.py" in condition["message"] and text in condition["message"]
    assert (names[0], api.requests("create", "pods/binding")) == (("p", "plugins"), [])
    assert replica.metric("tessera_plugin_errors_total", extension_point="PreBind")


@pytest.mark.parametrize("stopping", [False, True])
async def test_a_cancelled_pre_bind_cleans_up_before_the_roll_back(
    api, start, rolled_back, caplog, stopping
):
    seat, calls = rolled_back

    @pre_bind(timeout=600 if stopping else 0.02)
    async def stuck(pod, node):
        calls.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            calls.append("cleaned up")

    api.create(node("n"), POD)
    replica = await start(plugins=[seat, stuck])
    await eventually(lambda: calls)
    if stopping:
        await replica.stop()
    else:
        assert "no result after 0.02" in (await eventually(lambda: api.condition(POD)))["message"]
    assert calls[:3] == ["started", "cleaned up", ("p", "plugins")]
    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize("elect", [False, True])
async def test_stopping_rolls_back_a_waiting_pod_and_not_one_just_bound(
    api, start, rolled_back, elect
):
    seat, names = rolled_back
    waits = permit(lambda pod, node: Wait("later", seconds=600) if pod.name == "p" else None)
    api.create(node("n"), POD, pod("q"))
    api.intercept("create", "pods/binding", after(lambda: api.pause_watches("pods")))
    replica = await start(plugins=[seat, waits], elect=elect)
    await eventually(lambda: replica.attempts("scheduled"))
    await replica.stop()
    assert names == [("p", "plugins")]


async def test_a_pod_deleted_while_it_waits_is_rolled_back(api, start, rolled_back):
    seat, names = rolled_back
    api.create(node("n"), POD)
    replica = await start(plugins=[seat, permit(lambda pod, node: Wait("later", seconds=600))])
    await eventually(lambda: replica.metric("scheduler_cache_size", type="assumed_pods"))
    api.delete(POD)
    assert await eventually(lambda: names) == [("p", "plugins")]


@pytest.mark.parametrize("finalizer", [False, True])
async def test_a_pod_deleted_during_pre_bind_is_rolled_back_after_that_hook(
    api, start, rolled_back, finalizer
):
    (seat, calls), released = rolled_back, threading.Event()

    @pre_bind
    async def slow(pod, node):
        if pod.name == "p":
            calls.append("started")
            while not released.is_set():
                await asyncio.sleep(0.005)
            calls.append("ended")

    later = pre_bind(lambda pod, node: calls.append(pod.name), name="later")
    api.create(node("n"), POD)
    await start(plugins=[seat, slow, later])
    await eventually(lambda: calls)
    if finalizer:
        api.patch(POD, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
    else:
        api.delete(POD)
    api.create(successor := pod("q"))
    await eventually(lambda: api.node_of(successor))
    released.set()
    await eventually(lambda: ("p", "plugins") in calls)
    assert calls == ["started", "q", "ended", ("p", "plugins")]


async def test_stopping_rolls_back_a_pod_whose_binding_was_only_refused(
    api, start, rolled_back, monkeypatch
):
    refusals = []

    class Endless:
        async def wait(self, error):
            refusals.append(error)
            await asyncio.Event().wait()

    monkeypatch.setattr("scheduler.live.binding.Backoff", Endless)
    monkeypatch.setattr("scheduler.live.loop._DRAIN_SECONDS", 0)
    seat, names = rolled_back
    api.create(node("n"), POD)
    api.intercept("create", "pods/binding", throttle())
    replica = await start(plugins=[seat])
    await eventually(lambda: refusals)
    await replica.stop()
    assert names == [("p", "plugins")]


async def test_timers_fire_with_no_change_to_the_cluster(api, start):
    asked = []

    @pre_enqueue
    def once_more(pod, nodes):
        asked.append(nodes.now)
        return Wait("soon", until=nodes.now + 0.05) if len(asked) == 1 else None

    api.create(node("n"), POD)
    never = permit(lambda pod, node: Wait("alone", seconds=0.05))
    replica = await start(plugins=[once_more, never])
    await eventually(lambda: "timed out" in (api.condition(POD) or {}).get("message", ""))
    assert replica.metric("scheduler_permit_wait_duration_seconds_count", result="Unschedulable")
