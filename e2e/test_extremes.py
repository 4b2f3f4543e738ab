"""Objects that are legal and absurd, and queues that are long."""

import asyncio

from e2e.support.api import eventually
from e2e.support.tessera import ELECTED, assert_sound
from scheduler.kube.bulk import create_all
from scheduler.sandbox.cluster import connect
from tests.support.objects import node, node_affinity, pod


def test_one_extreme_object_never_stops_the_rest(api, start, proxy):
    def add_unknown_fields(request):
        response = proxy.forward(request)
        response.body = response.body.replace(b'"spec":{"', b'"spec":{"fromTheFuture":[null],"')
        return response

    api.create(node("a"), node("b"), pod("early"))
    proxy.intercept("GET", "limit=", add_unknown_fields, times=10**6)
    tessera = start(through=proxy)
    # The API server escapes each "<" as six bytes. Python does not, so the request stays small.
    bulky = pod("bulky")
    bulky["spec"]["containers"][0]["args"] = ["<" * 1_400_000]
    wordy = pod("wordy")
    wanted = {f"example.com/{'r' * 50}-{i}": "1" for i in range(30)}
    wordy["spec"]["containers"][0]["resources"] = {"limits": wanted}
    long_name = pod(".".join(["n" * 63] * 3 + ["n" * 37, "n" * 23]))
    api.create(
        bulky,
        wordy,
        long_name,
        pod("huge", memory="1e30"),
        pod("huge-and-bound", memory="1e30", nodeName="missing", schedulerName="other"),
        pod("required-high", affinity=node_affinity("cores", "Gt", "high")),
        pod("preferred-high", affinity=node_affinity("cores", "Gt", "high", preferred=True)),
        pod("ordinary"),
    )

    assert_sound(api, tessera, pending=4)
    api.wait_pending(pod("huge"), "2 Insufficient memory")
    api.wait_pending(pod("required-high"), "didn't match Pod's node affinity")
    api.wait_pending(pod("preferred-high"), "the value must be an integer")
    assert api.condition(pod("preferred-high"))["reason"] == "SchedulerError"
    assert len(long_name["metadata"]["name"]) == 253
    assert eventually(lambda: api.events(long_name, "Scheduled"))
    [event] = eventually(lambda: api.events(wordy, "FailedScheduling"))
    assert len(api.wait_pending(wordy)) > len(event["note"]) == 1024


def test_5000_hopeless_pods_starve_neither_a_good_one_nor_the_lease(plane, api, start):
    async def fill():
        async with connect(plane) as client:
            await create_all(client, (pod(f"p{i}", cpu=f"{9000 + i}m") for i in range(5000)))

    api.create(node("n"))
    asyncio.run(fill())
    tessera = start(config=ELECTED)
    for i in range(3):
        api.create(node(f"small-{i}", cpu="1"))  # wakes them all
        assert api.wait_bound(api.create(pod(f"good-{i}")))
    api.wait_pending(pod("p0"), "Insufficient cpu")
    assert "lost the Lease" not in tessera.log
    assert_sound(api, tessera, pending=5000)
