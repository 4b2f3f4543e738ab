"""Only the holder of the Lease writes."""

import pytest

from tests.support.api_faults import refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node, pod
from tests.support.replica import ELECTION, LEASE, held_by, holder
from tests.support.waiting import eventually, more_requests

POD = pod("p", cpu="3")
BINDING = ("create", "pods/binding")

pytestmark = pytest.mark.usefixtures("lease_clock")


async def test_a_standby_is_ready_and_binds_only_after_taking_over(api, start, lease_clock):
    api.create(held_by("rival"), node("n"), POD)
    replica = await start(elect=True)
    await more_requests(api, "get", "leases")
    assert (api.requests(*BINDING), replica.metric("tessera_leader")) == ([], 0)
    lease_clock.now += ELECTION.duration
    await eventually(lambda: api.node_of(POD))
    assert holder(api) != "rival" and replica.metric("tessera_leader") == 1


async def test_a_new_leader_sees_the_last_leaders_binds_though_its_watch_lags(api, start):
    api.create(held_by("rival"), node("n"), POD, other := pod("q", cpu="3"))
    await start(elect=True)
    api.pause_watches("pods")
    api.bind(other, "n")
    api.patch(LEASE, held_by(""))
    assert "Insufficient cpu" in (await eventually(lambda: api.condition(POD))).get("message", "")
    assert api.requests(*BINDING) == []


@pytest.mark.parametrize(
    ("write", "cluster"),
    [
        (BINDING, [node("n"), POD]),
        (("patch", "pods/status"), [POD]),
        (("delete", "pods"), [node("n"), pod("low", cpu="4", nodeName="n", priority=-1), POD]),
    ],
    ids=["bind", "status", "eviction"],
)
async def test_writes_stop_at_the_renew_deadline(api, start, lease_clock, write, cluster):
    async def pass_the_deadline(request):
        lease_clock.now += ELECTION.renew_deadline
        api.patch(LEASE, held_by("rival"))
        api.intercept("get", "leases", refuse(503), times=ALWAYS)
        return await throttle()(request)

    api.create(*cluster)
    api.intercept(*write, pass_the_deadline)
    replica = await start(elect=True, wait=False)
    await eventually(lambda: api.requests(*write) and not replica.metric("tessera_leader"))
    await more_requests(api, "get", "leases")
    assert len(api.requests(*write)) == 1


async def test_a_replica_that_leads_again_decides_its_unfinished_binds_afresh(api, start):
    api.create(node("n"), POD)
    outage = api.intercept(*BINDING, throttle(), times=ALWAYS)
    replica = await start(elect=True)
    await more_requests(api, *BINDING)
    api.patch(LEASE, held_by("rival"))
    await eventually(lambda: not replica.metric("tessera_leader"))
    await more_requests(api, "get", "leases")
    outage.end()
    api.create(node("roomy", cpu="64"))
    await eventually(lambda: replica.metric("scheduler_cache_size", type="nodes") == 2)
    api.patch(LEASE, held_by(""))
    assert await eventually(lambda: api.node_of(POD)) == "roomy"


async def test_a_standby_carries_on_when_the_leader_stops(api, start):
    api.create(node("n"))
    leader = await start(elect=True)
    await eventually(lambda: leader.metric("tessera_leader"))
    standby = await start(elect=True)
    await leader.stop()
    api.create(POD)
    await eventually(lambda: standby.attempts("scheduled"))
    assert len(api.requests(*BINDING)) == 1
