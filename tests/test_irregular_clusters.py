"""Preemption, counts and taints where no two pods or nodes are alike."""

import gc
import itertools
import random
import tracemalloc

import numpy as np
import pytest

from scheduler import Stateful, explain
from scheduler.bench.hard_cases import Jobs
from scheduler.bench.plan import Size
from scheduler.cluster import group_counts
from scheduler.cluster.postings import Postings
from scheduler.cluster.vectors import stable_order
from scheduler.model import sharing
from tests.support.driver import Driver, record_of
from tests.support.generate import HOST, REQUIRED, make
from tests.support.objects import apart_from, beside, configuration, node, pod
from tests.support.work import lines_run

WEB = {"app": "web"}


def budget(name, allowed, **labels):
    spec, status = {"selector": {"matchLabels": labels}}, {"disruptionsAllowed": allowed}
    return make("policy/v1", "PodDisruptionBudget", name, "default", spec=spec, status=status)


def full_cluster(size, allowed=9):
    """Each node has a pod that cannot be preempted, and three that can."""
    yield budget("all", allowed, tier="low")
    for i in range(size):
        yield node(f"n{i}")
        yield pod(f"pinned{i}", WEB, cpu="1", nodeName=f"n{i}", priority=99)
        for j in range(3):
            labels = {"tier": "low", "name": f"low{i}-{j}"}
            yield pod(labels["name"], labels, cpu="1", nodeName=f"n{i}")


def examining(count):
    args = {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": count}
    return configuration({"pluginConfig": [{"name": "DefaultPreemption", "args": args}]})


def work_of(driver, item):
    subject, profile = record_of(item)[1], driver.engine.config.profiles["tessera"]
    for _ in range(2):  # results are cached from their second use
        driver.engine.decide(subject, profile)
    return lines_run(lambda: driver.engine.decide(subject, profile))


@pytest.mark.parametrize(
    ("allowed", "spec", "outcome"),
    [
        (9, {"cpu": "3500m"}, "nodes are available: 60 Insufficient cpu."),
        (9, {"affinity": apart_from("web")}, "60 node(s) didn't match pod anti-affinity rules."),
        (9, {"cpu": "2"}, ""),
        (0, {"cpu": "2"}, ""),
        (1, {"cpu": "2"}, ""),
    ],
)
def test_preemption_runs_the_same_python_whatever_the_clusters_size(allowed, spec, outcome):
    small, large = (Driver(*full_cluster(size, allowed), config=examining(4)) for size in (20, 60))
    subject = pod("p", priority=9, **spec)
    decision = large.decide(subject)
    assert decision.message.endswith(outcome)
    assert len(decision.post_filter.victims) == (0 if outcome else 2)
    assert work_of(small, subject) == work_of(large, subject)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_goes_on_until_a_node_breaks_no_budget(seed):
    free = [pod(f"low{seed * 7}-{j}", cpu="1", nodeName=f"n{seed * 7}") for j in range(2)]
    driver = Driver(*full_cluster(40, allowed=0), *free, config=examining(3))
    victims = driver.decide(pod("p", cpu="2", priority=9)).post_filter.victims
    assert {each.name for each in victims} == {each["metadata"]["name"] for each in free}


@pytest.mark.parametrize("seed", range(20))
def test_a_short_search_breaks_a_budget_only_if_a_full_one_does(seed):
    rng, allowed = random.Random(seed), {"spent": 0, "one": 1}
    tiers = {f"{i}-{j}": rng.choice(["spent"] * 3 + ["one"] * 2) for i in range(20) for j in "abcd"}
    tiers |= dict.fromkeys(rng.sample(sorted(tiers), 2), "free")
    items = [budget(tier, count, tier=tier) for tier, count in allowed.items()]
    items += [node(f"n{i}") for i in range(20)]
    items += [pod(k, {"tier": v}, cpu="1", nodeName=f"n{k[:-2]}") for k, v in tiers.items()]

    def breaks_a_budget(examined):
        decision = Driver(*items, config=examining(examined)).decide(pod("p", cpu="2", priority=9))
        evicted = [tiers[each.name] for each in decision.post_filter.victims]
        assert len(evicted) == 2
        return any(evicted.count(tier) > count for tier, count in allowed.items())

    assert breaks_a_budget(2) == breaks_a_budget(20)


def test_a_users_filter_is_shown_only_as_many_nodes_as_the_settings_ask():
    released = set()

    class Watcher(Stateful):
        def filter(self, pod, nodes):
            return ()

        def release(self, pod, node):
            released.add(node.name)

    driver = Driver(*full_cluster(30), config=examining(4), plugins=[Watcher])
    assert not driver.decide(pod("hopeless", cpu="3500m", priority=9)).post_filter.victims
    assert not released
    assert driver.decide(pod("p", cpu="2", priority=9)).post_filter.victims
    assert len(released) == 4


def test_a_host_port_is_free_only_when_both_its_holders_are_gone():
    def listening(name, **spec):
        item = pod(name, **spec)
        item["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return item

    driver = Driver(node("n"), listening("a", nodeName="n"), listening("b", nodeName="n"))
    victims = driver.decide(listening("p", priority=9)).post_filter.victims
    assert {each.name for each in victims} == {"a", "b"}


def test_a_budget_follows_its_selector_and_its_pods_labels():
    driver = Driver(
        *map(node, "ab"),
        pod("x", {"app": "x"}, cpu="4", nodeName="a"),
        pod("y", {"app": "y"}, cpu="4", nodeName="b"),
    )
    for change, victim in (
        ([budget("b", 0, app="x")], "y"),
        ([budget("b", 0, app="y")], "x"),
        ([pod("x", {"app": "y"}, cpu="4", nodeName="a"), pod("y", cpu="4", nodeName="b")], "y"),
    ):
        driver.put(*change)
        assert driver.decide(pod("p", priority=9)).post_filter.victims[0].name == victim


@pytest.mark.parametrize(
    ("first", "second", "victim"),
    [
        ("2020-01-01T12:00:00+02:00", "2020-01-01T11:00:00Z", "second"),
        (None, "2020-01-01T11:00:00Z", "first"),
        (None, "2999-01-01T00:00:00Z", "second"),
    ],
)
def test_the_victim_is_the_pod_that_started_last(first, second, victim):
    running = [
        pod(name, cpu="2", nodeName="n") | {"status": {"startTime": started} if started else {}}
        for name, started in (("first", first), ("second", second))
    ]
    subject = pod("p", cpu="2", priority=9)
    assert explain([node("n"), *running], subject).victims == [f"default/{victim}"]


def test_counts_that_are_read_once_make_way_and_those_in_use_stay(monkeypatch):
    monkeypatch.setattr(group_counts, "MAX_READ_ONCE", 3)
    driver, serial = Driver(node("n")), itertools.count()

    def read(*apps):
        for app in apps:  # a pod that leads its own group asks for the count twice
            driver.decide(pod("p", {"app": app}, affinity=beside(app)))
            driver.put(pod(f"other-{next(serial)}", cpu="1m", nodeName="n"))
        return len(driver.simulation.cluster.groups)

    assert read("busy", "busy", *"abcdef") == 1 + 3
    # More selectors in turn than may be kept on trial: the second round keeps them all.
    assert read(*"abcdef") == 1 + 6


def test_tenants_cost_the_same_however_many_pods_have_labels_of_their_own(monkeypatch):
    monkeypatch.setattr(group_counts, "MAX_ENTRIES", 1)  # so that every count is built anew

    def avoiding_others(tenant):
        others = [
            {"key": "tenant", "operator": "Exists"},
            {"key": "tenant", "operator": "NotIn", "values": [tenant]},
        ]
        rule = {"topologyKey": HOST, "labelSelector": {"matchExpressions": others}}
        return pod("p", {"tenant": tenant}, affinity={"podAntiAffinity": {REQUIRED: [rule]}})

    def work(pods):
        running = (
            pod(
                f"r{i}",
                {"tenant": f"t{i % 4}", "name": f"r{i}"},
                cpu="1m",
                memory="1",
                nodeName=f"n{i % 4}",
            )
            for i in range(pods)
        )
        driver = Driver(*(node(f"n{i}", pods="999") for i in range(4)), *running)
        assert driver.decide(avoiding_others("t1")).node == "n1"
        subject = avoiding_others("t2")
        return lines_run(lambda: driver.decide(subject))

    work(40)
    assert work(200) < work(40) + 10


def test_a_taint_on_each_node_costs_a_pod_only_the_one_that_it_tolerates():
    def own_taint(i):
        return [{"key": "dedicated", "value": f"n{i}", "effect": "NoSchedule"}]

    def work(size):
        driver = Driver(*(node(f"n{i}", taints=own_taint(i)) for i in range(size)))
        assert driver.decide(pod("p", tolerations=own_taint(1))).node == "n1"
        subject, profile = (
            record_of(pod("p", tolerations=own_taint(2)))[1],
            driver.engine.config.profiles["tessera"],
        )
        return lines_run(lambda: driver.engine.decide(subject, profile))

    assert work(10) == work(100)


def test_a_jobs_pod_takes_under_three_kilobytes(monkeypatch):
    """It counts allocations, which are the same on every run. The benchmark has the real figure."""
    monkeypatch.setattr(sharing, "_MAX_SEEN_ONCE", 50, raising=False)
    workload = Jobs("jobs", Size(nodes=40, running=1200, groups=1, pending=0, arrivals=0), 0)
    driver = Driver(*workload.nodes())
    tracemalloc.start()
    try:
        for each in workload.running():
            driver.put(each)
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    # The interpreter's table of interned text may grow at any time, by one large block.
    held = sum(each.size for each in snapshot.traces if each.size < 200_000)
    assert held / 1200 < 3000


@pytest.mark.parametrize("seed", range(3))
def test_postings_hold_the_same_slots_in_each_of_their_forms(seed):
    draw, postings, expected = random.Random(seed), Postings(), set()
    for span, target in ((300, 250), (3000, 400), (10**5, 420), (10**5, 0), (200, 150), (200, 0)):
        while len(expected) != target:
            if len(expected) > target:
                postings.remove("key", slot := draw.choice(sorted(expected)))
                expected.remove(slot)
            elif (slot := draw.randrange(span)) not in expected:
                postings.add("key", slot)
                expected.add(slot)
        assert set(postings.slots("key").tolist()) == expected
        assert set(postings.having_any(["key", "other"], 10**5).nonzero()[0].tolist()) == expected
    assert not postings


@pytest.mark.parametrize("spans", [(3,), (5, 1, 7), (2**13, 2**32, 2**39, 2**20)])
def test_the_quick_sort_equals_numpys(spans):
    draw = np.random.default_rng(0)
    keys = [draw.choice(draw.integers(-span // 2, span // 2 + 1, 4), 500) for span in spans]
    assert stable_order(*keys).tolist() == np.lexsort(keys[::-1]).tolist()
