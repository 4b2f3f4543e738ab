"""Gangs on a real API server, under the shipped role."""

import time
from pathlib import Path

import pytest
import yaml

from e2e.support.api import PODS, eventually, path_of
from e2e.support.proxy import reply
from e2e.support.tessera import ELECTED, assert_sound
from tests.support.devices import gang
from tests.support.objects import node, pod

CRD = yaml.safe_load((Path(__file__).parents[1] / "examples/gangs/crd.yaml").read_text())
GROUPS = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"


def install(api):
    api.create(CRD)
    eventually(lambda: api.request("GET", GROUPS).ok)


@pytest.fixture
def crd(plane, api):
    if not api.read(CRD):
        install(api)
    yield
    plane.erase("scheduling.x-k8s.io")


def bound(api):
    return sorted(
        each["metadata"]["name"] for each in api.items(PODS, fieldSelector="spec.nodeName!=")
    )


def test_the_crd_may_come_and_go_while_it_runs(api, start):
    if api.read(CRD):
        api.delete(CRD)
        eventually(lambda: not api.read(CRD))
    group, *members = gang("g", 2)
    api.create(node("n"), *members)
    tessera = start()
    api.wait_pending(members[0], "does not serve podgroups in scheduling.x-k8s.io/v1alpha1")
    install(api)
    api.create(group)
    assert_sound(api, tessera)
    api.call("DELETE", path_of(CRD))
    eventually(lambda: not api.read(CRD))
    assert api.wait_bound(api.create(pod("plain")))


def test_interleaved_gangs_start_whole_and_one_that_never_fits_delays_nobody(api, start, crd):
    (group_a, *a), (group_b, *b) = gang("a", 4, cpu="900m"), gang("b", 4, cpu="900m")
    hopeless = gang("hopeless", 20, cpu="500m")
    api.create(node("n"), group_a, group_b)
    tessera = start(config=ELECTED)
    api.create(*hopeless)
    api.wait_pending(hopeless[1], "8 of 20 members fit")
    api.create(*(each for pair in zip(a, b) for each in pair))
    for each in b:
        api.wait_pending(each, "gang default/b cannot start: 0 of 4 members fit")
        assert api.condition(each)["reason"] == "Unschedulable"
    assert api.wait_bound(api.create(pod("small")))
    assert_sound(api, tessera, pending=24)
    assert bound(api) == ["a-0", "a-1", "a-2", "a-3", "small"]
    for each in a:
        api.delete(each)
    assert_sound(api, tessera, pending=20)
    assert bound(api) == ["b-0", "b-1", "b-2", "b-3", "small"]


@pytest.mark.parametrize("fault", ["kill -9", "refusal"])
def test_the_rest_of_an_interrupted_gang_goes_first(api, start, proxy, crd, fault):
    api.create(node("n"), *gang("g", 4))
    stop = reply(403) if fault == "refusal" else lambda r: time.sleep(0.2) or proxy.hang_up(r)
    injected = proxy.intercept("POST", "g-3/binding", stop, times=10**6)
    tessera = start(through=proxy)
    eventually(lambda: len(bound(api)) == 3)
    if fault == "kill -9":
        tessera.kill()
    rival = api.create(pod("a-rival", cpu="1"))
    if fault == "kill -9":
        tessera = start()
    else:
        api.wait_pending(rival, "Insufficient cpu")
        injected["left"] = 0
    assert_sound(api, tessera, pending=1)
    assert bound(api) == ["g-0", "g-1", "g-2", "g-3"]
