"""Schedulers that die, freeze or hand over in the middle of a burst."""

import signal
import time

import pytest

from e2e.support.api import PODS, eventually
from e2e.support.tessera import ELECTED, LEASE, assert_sound
from tests.support.objects import apart_from, node, pod

SURPLUS = 20


@pytest.fixture
def burst(api, proxy):
    """Ten nodes that take exactly 100 of 120 pods, and a proxy that slows each bind."""
    api.create(*(node(f"n{i}", cpu="1") for i in range(10)))
    api.create(
        *(
            pod(f"p{i:03}", {"app": f"g{i // 10}"}, affinity=apart_from(f"g{i // 10}"))
            for i in range(120)
        )
    )
    proxy.intercept("POST", "/binding", lambda request: time.sleep(0.25), times=10**6)
    return lambda: eventually(lambda: api.items(PODS, fieldSelector="spec.nodeName!="))


def test_kill_and_restart(api, start, proxy, burst):
    first = start(through=proxy, wait=False)
    burst()
    first.kill()
    assert len(api.items(PODS, fieldSelector="spec.nodeName=")) > SURPLUS
    assert_sound(api, start(), pending=SURPLUS)


@pytest.fixture
def pair(api, start, proxy, burst):
    """A leader that has just begun to bind, and a warm standby whose pod watch is behind."""
    api.call(
        "POST",
        LEASE.rpartition("/")[0],
        {
            "metadata": {"name": "tessera"},
            "spec": {"holderIdentity": "test", "leaseDurationSeconds": 999},
        },
    )
    standby = start(through=proxy, config=ELECTED)
    proxy.disturb_watches("/pods", "silent")
    leader = start(through=proxy, config=ELECTED)
    assert not standby.leads and not leader.leads and proxy.count("POST", "/binding") == 0
    standby.process.send_signal(signal.SIGSTOP)
    api.call("PATCH", LEASE, {"spec": {"holderIdentity": ""}})
    burst()
    standby.process.send_signal(signal.SIGCONT)
    return leader, standby


def test_the_standby_catches_up_and_takes_over(api, pair):
    leader, standby = pair
    leader.kill()
    assert_sound(api, standby, pending=SURPLUS)
    assert standby.leads


def test_a_frozen_leader_binds_nothing_when_it_resumes(api, proxy, pair):
    leader, standby = pair
    leader.process.send_signal(signal.SIGSTOP)
    assert_sound(api, standby, pending=SURPLUS)
    binds = proxy.count("POST", "/binding")
    leader.process.send_signal(signal.SIGCONT)
    eventually(lambda: "lost the Lease" in leader.log)
    assert_sound(api, leader, pending=SURPLUS)
    assert proxy.count("POST", "/binding") == binds
    assert standby.leads and not leader.leads


def test_sigterm_finishes_binds_in_flight_and_releases_the_lease(api, start, proxy, burst):
    tessera = start("--leader-elect", through=proxy, wait=False)
    burst()
    tessera.process.terminate()
    assert tessera.process.wait(60) == 0
    bound = api.items(PODS, fieldSelector="spec.nodeName!=")
    events = api.items("/apis/events.k8s.io/v1/events", fieldSelector="reason=Scheduled")
    assert proxy.count("POST", "/binding") == len(bound) == len(events) < 100
    assert not api.get(LEASE)["spec"].get("holderIdentity")


def test_sigterm_keeps_the_lease_while_a_bind_is_in_doubt(api, start, proxy):
    api.create(node("n"), pod("p"))
    proxy.intercept("POST", "/binding", proxy.hang_up, times=10**6)
    tessera = start("--leader-elect", through=proxy)
    eventually(lambda: proxy.count("POST", "/binding"))
    tessera.process.terminate()
    assert tessera.process.wait(60) == 0
    assert api.get(LEASE)["spec"]["holderIdentity"]
