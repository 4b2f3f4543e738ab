"""Results that are kept between decisions equal those of an engine that starts afresh."""

from random import Random

import numpy as np
import pytest

from scheduler.analysis.explain import explanation_of
from scheduler.cluster import row_cache
from scheduler.model.release import Release
from tests.support import objects
from tests.support.driver import Driver

GPU = "example.com/gpu"
LISTED = [{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": GPU, "weight": 2}]
SHAPE = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
STRATEGIES = [
    {"type": "LeastAllocated"},
    {"type": "MostAllocated", "resources": LISTED},
    {"type": "RequestedToCapacityRatio", "resources": LISTED, "requestedToCapacityRatio": SHAPE},
]
REQUESTS = [
    {"cpu": "700m", "memory": "1Gi"},
    {"cpu": "3", "memory": "300Mi", "resources": {GPU: 1}},
    {"cpu": 0, "memory": 0},
]


def make_node(name, resources, **amounts):
    node = objects.node(name, **amounts)
    node["status"]["allocatable"] |= resources
    return node


def make_pod(name, on="", resources=None, **amounts):
    pod = objects.pod(name, nodeName=on, **amounts)
    pod["spec"]["containers"][0]["resources"]["requests"] |= resources or {}
    return pod


def config_with(strategy):
    balanced = [{"name": each["name"]} for each in strategy.get("resources", ())]
    arguments = [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}},
        {"name": "NodeResourcesBalancedAllocation", "args": {"resources": balanced}},
    ]
    return {"profiles": [{"pluginConfig": arguments}]}


def some_node(name, random, memories):
    resources = {"pods": random.choice([3, 110]), GPU: random.choice([0, 2])}
    memory = random.choice(memories)
    return make_node(name, cpu=random.choice([2, 7, 32]), memory=memory, resources=resources)


def answers(driver, release):
    driver.engine.cluster.release = release
    found = [explanation_of(driver.decide(make_pod("new", **each))) for each in REQUESTS]
    return [(each.feasible, each.rejected, each.scores) for each in found]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda each: each["type"])
@pytest.mark.parametrize(
    ("memories", "release"),
    [(["9Gi", "64Gi"], Release(1, 34)), ([0, "9Gi", "1Pi"], Release(1, 36))],
)
def test_kept_results_follow_every_change(strategy, memories, release, monkeypatch):
    monkeypatch.setattr(row_cache, "_MAX_CHANGES", 12)
    random, config = Random(0), config_with(strategy)
    nodes = {name: some_node(name, random, memories) for name in "abcdefgh"}
    driver, pods = Driver(*nodes.values(), config=config), {}
    for turn in range(30):
        for _ in range(random.choice([0, 1, 1, 3, 8, 20])):
            name = f"pod-{random.randrange(25)}"
            if name in pods:
                driver.delete(pods.pop(name))
            else:
                node = random.choice(list(nodes))
                pods[name] = make_pod(name, on=node, **random.choice(REQUESTS))
                driver.put(pods[name])
        if turn % 7 == 6:
            name = random.choice("abcdefghij")
            nodes[name] = some_node(name, random, memories)
            driver.put(nodes[name])
        if turn == 17:
            driver.delete(nodes.pop("a"))
        fresh = Driver(*nodes.values(), *pods.values(), config=config)
        assert answers(driver, release) == answers(fresh, release), f"turn {turn}"
    assert all(
        len(feasible) > 1 and rejected for feasible, rejected, _ in answers(driver, release)[:2]
    )


def test_a_resource_that_nobody_had_requested_starts_to_count():
    driver = Driver(make_node("a", resources={GPU: 1}), make_node("b", resources={GPU: 1}))
    pod = make_pod("new", resources={GPU: 1})
    for _ in range(2):
        for _ in range(3):
            assert explanation_of(driver.decide(pod)).feasible == ["a", "b"]
        driver.put(holder := make_pod("holder", resources={GPU: 1}, on="a"))
        assert explanation_of(driver.decide(pod)).feasible == ["b"]
        driver.delete(holder)


def test_only_the_changed_rows_are_computed_again():
    cache, sizes, column = row_cache.RowCache(), [], np.zeros(100)

    def doubled(take):
        sizes.append(np.size(take(column)))
        return [take(column) * 2]

    for rows in ([], [], [], [7], range(10)):
        for row in rows:
            column[row] += 1
            cache.row_changed(row)
        assert cache.get("key", lambda: doubled)[0].tolist() == (column * 2).tolist()
    assert sizes == [100, 100, 1, 10]
