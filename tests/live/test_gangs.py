"""A gang's decision cannot hold up the event loop."""

import threading

from scheduler.engine.gang_cycle import GangCycle
from tests.support.devices import member
from tests.support.objects import node
from tests.support.waiting import SECONDS, eventually, more_requests


async def test_the_lease_is_renewed_during_a_small_gangs_decision(api, start, monkeypatch):
    entered, released, returned = threading.Event(), threading.Event(), threading.Event()
    decide = GangCycle.decide

    def slowly(*arguments):
        entered.set()
        released.wait(SECONDS)
        returned.set()
        return decide(*arguments)

    monkeypatch.setattr(GangCycle, "decide", slowly)
    api.create(node("n"), waiting := member("g", "p"))
    await start(elect=True)
    await eventually(entered.is_set)
    await more_requests(api, "update", "leases")
    assert not returned.is_set()
    released.set()
    await eventually(lambda: api.condition(waiting))
