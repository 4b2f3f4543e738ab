"""Leader election, on a clock that the test owns."""

import pytest

from scheduler.kube.lease import Lease
from tests.support.api_faults import Hold, after, applied_then, hang_up, refuse
from tests.support.api_server import ALWAYS
from tests.support.replica import ELECTION, LEASE, held_by, holder
from tests.support.waiting import eventually, more_requests, result_of

READ, WRITE = ("get", "leases"), ("update", "leases")


@pytest.fixture
def lease(client, lease_clock):
    return Lease(client, ELECTION)


@pytest.fixture
async def keeping(lease, spawn):
    await result_of(lease.acquire())
    return spawn(lease.keep())


async def test_the_first_candidate_creates_the_lease(api, lease):
    await result_of(lease.acquire())
    spec = api.read(LEASE)["spec"]
    assert lease.held
    assert (spec["holderIdentity"], spec["leaseDurationSeconds"]) == (lease.identity, 150)


async def test_renewals_move_the_deadline(api, lease, keeping, lease_clock):
    first = api.read(LEASE)["spec"]
    for _ in range(3):
        lease_clock.now += ELECTION.renew_deadline * 0.4
        await more_requests(api, *WRITE)
    latest = api.read(LEASE)["spec"]
    assert lease.held and not keeping.done()
    assert latest["renewTime"] != first["renewTime"]
    assert latest == first | {"renewTime": latest["renewTime"]}


@pytest.mark.parametrize("verb", ["create", "update"])
async def test_the_loser_of_a_race_does_not_lead(api, lease, spawn, verb, caplog):
    if verb == "create":
        api.intercept(verb, "leases", after(lambda: api.create(held_by("rival"))))
    else:
        api.create(held_by(""))
        api.intercept(verb, "leases", after(lambda: api.patch(LEASE, held_by("rival"))))
    spawn(lease.acquire())
    await more_requests(api, *READ)
    assert [each.status for each in api.requests(verb, "leases")] == [409]
    assert (lease.held, holder(api), caplog.messages) == (False, "rival", [])


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_lease_is_taken_once_unchanged_for_its_own_duration(
    api, lease, spawn, lease_clock, deleted
):
    api.create(held_by("rival", leaseDurationSeconds=400, leaseTransitions=6))
    acquiring = spawn(lease.acquire())
    await more_requests(api, *READ)
    if deleted:
        api.delete(LEASE)
    lease_clock.now += 399
    await more_requests(api, *READ)
    assert not lease.held
    lease_clock.now += 2
    await result_of(acquiring)
    assert holder(api) == lease.identity
    assert api.read(LEASE)["spec"].get("leaseTransitions") == (None if deleted else 7)


async def test_a_rival_that_renews_keeps_the_lease_whatever_its_clock_says(
    api, lease, spawn, lease_clock
):
    api.create(held_by("rival"))
    spawn(lease.acquire())
    for second in range(3):
        api.patch(LEASE, {"spec": {"renewTime": f"1999-01-01T00:00:0{second}.000000Z"}})
        await more_requests(api, *READ)
        lease_clock.now += ELECTION.duration - 1
    await more_requests(api, *READ)
    assert (lease.held, holder(api)) == (False, "rival")


@pytest.mark.parametrize(
    "fault", [refuse(503), refuse(409), applied_then(hang_up)], ids=["503", "409", "lost"]
)
async def test_failing_renewals_end_the_lead_at_the_deadline(
    api, lease, keeping, lease_clock, fault
):
    api.intercept(*WRITE, fault, times=ALWAYS)
    await more_requests(api, *WRITE)
    lease_clock.now += ELECTION.renew_deadline - 1
    await more_requests(api, *WRITE)
    assert lease.held
    lease_clock.now += 1
    assert not lease.held
    await result_of(keeping)


async def test_the_deadline_counts_from_when_the_write_was_sent(api, lease, spawn, lease_clock):
    api.intercept("create", "leases", slow := Hold())
    acquiring = spawn(lease.acquire())
    await eventually(lambda: slow.requests)
    lease_clock.now += ELECTION.renew_deadline - 1
    slow.release()
    await result_of(acquiring)
    lease_clock.now += 1
    assert not lease.held


async def test_a_renewal_that_succeeds_after_the_deadline_is_too_late(
    api, lease, keeping, lease_clock
):
    outage = api.intercept(*WRITE, refuse(503), times=ALWAYS)
    await more_requests(api, *WRITE)
    lease_clock.now += ELECTION.renew_deadline - 1
    await more_requests(api, *WRITE)
    outage.end()
    api.intercept(*WRITE, slow := Hold())
    await eventually(lambda: slow.requests)
    lease_clock.now += 2
    slow.release()
    await result_of(keeping)
    assert not lease.held


async def test_a_leader_that_finds_another_holder_stops_at_once(api, lease, keeping):
    api.patch(LEASE, held_by("rival"))
    await result_of(keeping)
    assert (lease.held, holder(api)) == (False, "rival")


async def test_a_released_lease_is_taken_at_once(api, client, lease):
    await result_of(lease.acquire())
    await lease.release()
    assert (lease.held, holder(api)) == (False, "")
    await result_of((standby := Lease(client, ELECTION)).acquire())
    assert holder(api) == standby.identity


async def test_releasing_leaves_a_rivals_lease_alone(api, lease):
    await result_of(lease.acquire())
    api.patch(LEASE, held_by("rival"))
    await lease.release()
    assert holder(api) == "rival"
