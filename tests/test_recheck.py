"""Whether a decision holds after the changes that arrived during it."""

import pytest

from scheduler import node_filter
from scheduler.engine.recheck import still_holds
from tests.support.driver import Driver
from tests.support.objects import (
    HOST,
    apart_from,
    beside,
    claim,
    local_volume,
    mounting,
    node,
    pod,
    waiting_class,
)

WEB = {"app": "web"}
POOL = {"pool": "web"}
OURS = pod("ours", WEB, cpu="3", priority=9, nodeSelector=POOL)
VICTIM = pod("victim", cpu="2", nodeName="a")
SPREAD = {
    "maxSkew": 1,
    "topologyKey": HOST,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": WEB},
}
DATA = [waiting_class("manual"), claim("data", "manual"), local_volume("disk", "manual", "a")]


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def terminating(item):
    return with_metadata(item, deletionTimestamp="2025-01-01T00:00:00Z")


def decided(*items, plugins=()):
    driver = Driver(node("a", POOL), node("b"), *items, plugins=plugins)
    return driver, driver.run()[-1]


@pytest.mark.parametrize("running", [[], [VICTIM]], ids=["bind", "evict"])
@pytest.mark.parametrize(
    ("change", "item", "holds"),
    [
        (Driver.put, pod("small", nodeName="a"), True),
        (Driver.put, node("c"), True),
        (Driver.delete, node("b"), True),
        (Driver.put, node("a"), False),
        (Driver.put, node("a", POOL, unschedulable=True), False),
        (Driver.put, node("a", POOL, taints=[{"key": "k", "effect": "NoSchedule"}]), False),
        (Driver.put, node("a", POOL, cpu="2"), False),
        (Driver.delete, node("a"), False),
        (Driver.put, pod("large", cpu="2", nodeName="a"), False),
        (Driver.put, pod("averse", nodeName="a", affinity=apart_from("web")), False),
        (Driver.put, pod("ours", nodeName="b"), False),
        (Driver.put, terminating(OURS), False),
        (Driver.put, with_metadata(OURS, labels={"scheduling.x-k8s.io/pod-group": "g"}), False),
        (Driver.delete, OURS, False),
    ],
)
def test_only_a_change_that_rules_the_node_out_undoes_a_decision(running, change, item, holds):
    driver, effect = decided(*running, OURS)
    change(driver, item)
    assert still_holds(driver.engine, effect) == holds


@pytest.mark.parametrize(
    ("change", "item"),
    [(Driver.delete, VICTIM), (Driver.put, terminating(VICTIM)), (Driver.put, node("b", POOL))],
)
def test_an_eviction_that_is_no_longer_needed_does_not_hold(change, item):
    driver, eviction = decided(VICTIM, OURS)
    change(driver, item)
    assert not still_holds(driver.engine, eviction)


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": apart_from("web")},
        {"affinity": beside("web")},
        {"topologySpreadConstraints": [SPREAD]},
        {"containers": [{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}]},
        {"volumes": mounting("data")},
    ],
)
@pytest.mark.parametrize("mode", ["ReadWriteOnce", "ReadWriteOncePod"])
def test_a_pod_is_not_in_its_own_way(spec, mode):
    storage = [
        each | {"spec": each["spec"] | {"accessModes": [mode]}} if "spec" in each else each
        for each in DATA
    ]
    driver, bind = decided(*storage, pod("ours", WEB, **spec))
    assert still_holds(driver.engine, bind)


def test_a_users_filter_is_not_asked_again_and_its_eviction_holds():
    calls = []

    @node_filter
    def alone(pod, nodes):
        calls.append(pod.name)
        yield "not alone", nodes.requested["pods"] > 0

    driver, eviction = decided(pod("small", nodeName="a"), OURS, plugins=[alone])
    calls.clear()
    assert [victim.name for victim in eviction.victims] == ["small"]
    assert still_holds(driver.engine, eviction)
    assert not calls
