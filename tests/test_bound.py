"""The upper bound of a fill: never below what can be reached, and close to it."""

from functools import cache
from random import Random

import pytest

from scheduler import post_filter
from scheduler.lab import compare, packing, packing_program
from scheduler.lab.bound import is_bounded, upper_bounds
from scheduler.lab.manifests import scenario_of
from scheduler.lab.services import Services
from scheduler.lab.trace import Trace
from scheduler.loader.policy import PUBLISHED, Resolver
from scheduler.policies.gpu_cards import CARDS, GPU
from scheduler.sim.objects import ObjectSet
from tests.support.files import write
from tests.support.objects import configuration, node, pod
from tests.support.traces import openb, write_trace

OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
TAINT = {"key": "pool", "effect": "NoSchedule"}
SLACK = 1e-6


def gpu_node(name, cards, labels=None, **fields):
    item = node(name, labels, **fields)
    item["status"]["allocatable"][GPU] = str(1000 * cards)
    return item


def gpu_pod(name, milli, card=None, **fields):
    item = pod(name, **fields)
    item["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(milli)}
    if card is not None:
        item["metadata"]["annotations"] = {CARDS: str(card)}
    return item


def owned(item):
    item["metadata"]["ownerReferences"] = [OWNER]
    return item


def bounds(*objects, **options):
    scenario = scenario_of(ObjectSet(objects))
    return upper_bounds(scenario, scenario.pods, **options)


def most(*objects, **options):
    return pytest.approx(bounds(*objects, **options)["any_refused"])


def pods(count, make=pod, *arguments, **fields):
    return [make(f"p{i:03}", *arguments, **fields) for i in range(count)]


def reached(policies, key, **options):
    result = compare(policies, **{"seeds": 1, "jobs": 1, "progress": False} | options)
    return [row[key] for row in result.rows()]


def test_shares_are_packed_on_cards():
    assert most(gpu_node("n", 2), *pods(5, gpu_pod, 600)) == 60
    assert most(gpu_node("n", 2), *pods(5, gpu_pod, 600), gpu_pod("small", 399)) == 79.95
    assert most(gpu_node("a", 3), gpu_node("b", 3), *pods(5, gpu_pod, 2000)) == 400 / 6


def test_keeping_the_first_pods_costs_room():
    arrivals = [gpu_pod("a", 810), *pods(3, gpu_pod, 1000)]
    assert bounds(gpu_node("n", 2), *arrivals) == pytest.approx(
        {"any_refused": 100, "first_kept": 90.5}
    )
    # A pod that wants no GPU is kept too, and its CPU is then missing.
    arrivals = [pod("a", cpu="2"), *pods(3, gpu_pod, 1000, cpu="2")]
    assert bounds(gpu_node("n", 2), *arrivals) == pytest.approx(
        {"any_refused": 100, "first_kept": 50}
    )


def test_first_kept_is_left_out_if_it_cannot_be_or_the_fill_stops_short():
    assert list(bounds(gpu_node("n", 2), *pods(5, gpu_pod, 600))) == ["any_refused"]
    assert bounds(node("n"), *pods(3, cpu="1")) == pytest.approx({"any_refused": 75})
    assert upper_bounds(scenario_of(ObjectSet([node("n"), pod("p")])), []) == {"any_refused": 0}


def test_node_rules_and_pod_counts():
    nodes = [
        node("ssd", {"disk": "ssd"}),
        node("plain", pods="3"),
        node("tainted", taints=[TAINT]),
        node("cordoned", unschedulable=True),
    ]
    assert most(*nodes, *pods(20, cpu="1", nodeSelector={"disk": "ssd"})) == 25
    assert most(*nodes, *pods(20, cpu="1")) == 100 * 7 / 16
    assert most(*nodes, *pods(20, cpu="1", tolerations=[TAINT | {"operator": "Exists"}])) == 68.75
    assert most(*nodes, *pods(20, cpu="5")) == 0
    assert most(node("n", pods="4"), *pods(3, cpu="0", memory="0")) == 75


def test_running_pods_stay_unless_they_can_be_evicted():
    cluster = [node("n"), pod("running", cpu="1", nodeName="n")]
    assert most(*cluster, pod("p", cpu="4"), any_victim=False) == 25
    assert most(*cluster, pod("p", cpu="4", priority=1), any_victim=False) == 100
    assert most(*cluster, pod("p", cpu="4")) == 100
    assert most(*cluster, pod("p", cpu="4", priority=1, preemptionPolicy="Never")) == 25


def test_a_victim_moves_only_if_it_is_replaced():
    nodes = [node("a", {"disk": "ssd"}), node("b")]
    urgent = pod("urgent", cpu="4", priority=1, nodeSelector={"disk": "ssd"})
    assert most(*nodes, urgent, pod("running", cpu="2", nodeName="a")) == 50
    assert most(*nodes, urgent, owned(pod("running", cpu="2", nodeName="a"))) == 75


@pytest.mark.parametrize("any_victim", [False, True])
def test_an_overcommitted_node_keeps_what_it_has(any_victim):
    cluster = [node("a", unschedulable=True), node("b"), *pods(3, cpu="2", nodeName="a")]
    assert most(*cluster, pod("new", cpu="4"), any_victim=any_victim) == 125
    cluster = [gpu_node("a", 2), *pods(2, gpu_pod, 600, card=0, nodeName="a")]
    assert most(*cluster, gpu_pod("new", 800), any_victim=any_victim) == 100


def test_running_pods_hold_the_cards_that_they_name():
    running = [gpu_pod(f"r{card}", 300, card, nodeName="n") for card in (0, 1)]
    assert most(gpu_node("n", 2), *running, *pods(2, gpu_pod, 800), any_victim=False) == 30


def small_case(seed):
    """Nodes as (cards, CPU, pods, model), and pods as (GPU, CPU, model)."""
    chance = Random(seed)
    nodes = [
        (chance.randint(1, 2), chance.randint(4, 12), chance.randint(2, 5), chance.choice("AB"))
        for _ in range(chance.randint(1, 3))
    ]
    sizes = [0, 1000, 2000, *(chance.randint(1, 999) for _ in range(5))]
    arrivals = [
        (chance.choice(sizes), chance.randint(1, 3), chance.choice([None, None, None, "A"]))
        for _ in range(7)
    ]
    return nodes, [(sizes[-1], 1, None), *arrivals]


def best_by_search(nodes, arrivals, kept):
    """The most GPU over every choice of node and card, or -inf."""

    def card_choices(cards, milli):
        if milli > 1000:
            return [(0, 0)] if cards == (1000, 1000) else []
        fitting = [i for i, free in enumerate(cards) if free >= milli]
        return {tuple(sorted((*cards[:i], cards[i] - milli, *cards[i + 1 :]))) for i in fitting}

    @cache
    def best(number, state):
        if number == len(arrivals):
            return 0
        milli, cpu, wanted = arrivals[number]
        totals = [best(number + 1, state) if number >= kept else float("-inf")]
        for i, (cards, cores, places, model) in enumerate(state):
            if cores >= cpu and places and wanted in (None, model):
                for left in card_choices(cards, milli):
                    after = (*state[:i], (left, cores - cpu, places - 1, model), *state[i + 1 :])
                    totals.append(milli + best(number + 1, after))
        return max(totals)

    return best(0, tuple(((1000,) * cards, *rest) for cards, *rest in nodes))


@pytest.mark.parametrize(
    ("limits", "mean_gap"), [({}, 4), ({"nodes": 2, "pods": 4, "arcs": 8}, 15), ({"pods": 1}, 60)]
)
@pytest.mark.slow
def test_no_placement_beats_the_bounds(monkeypatch, limits, mean_gap):
    for module, name, key in (
        (packing, "MOST_NODE_CLASSES", "nodes"),
        (packing, "MOST_POD_CLASSES", "pods"),
        (packing_program, "MOST_ARCS", "arcs"),
    ):
        monkeypatch.setattr(module, name, limits.get(key, getattr(module, name)))
    gaps, keepable = [], 0
    for seed in range(50):
        nodes, arrivals = small_case(seed)
        found = bounds(
            *(
                gpu_node(f"n{i}", cards, {"model": model}, cpu=str(cpu), pods=str(places))
                for i, (cards, cpu, places, model) in enumerate(nodes)
            ),
            *(
                gpu_pod(
                    f"p{i}", milli, cpu=str(cpu), nodeSelector={"model": model} if model else {}
                )
                for i, (milli, cpu, model) in enumerate(arrivals)
            ),
        )
        capacity = 1000 * sum(cards for cards, *_ in nodes)
        gaps.append(found["any_refused"] - 100 * best_by_search(nodes, arrivals, 0) / capacity)
        totals = [sum(milli for milli, *_ in arrivals[: i + 1]) for i in range(len(arrivals))]
        kept = sum(total <= 0.95 * capacity for total in totals)
        if kept < len(arrivals) and (best := best_by_search(nodes, arrivals, kept)) >= 0:
            keepable += 1
            assert 100 * best / capacity - SLACK <= found["first_kept"], seed
            assert found["first_kept"] <= found["any_refused"] + SLACK, seed
    assert min(gaps) >= -SLACK
    assert sum(gaps) / len(gaps) < mean_gap
    assert keepable >= 10


def arriving(scenario, percent):
    return scenario.filling(percent, Random("arrivals 0"))


@pytest.mark.slow
def test_no_policy_beats_the_bound_on_a_trace_or_generated_services(tmp_path):
    files = write_trace(tmp_path)
    scenario = Trace.read(**files, timed=False).scenario(0, 130)
    bound = upper_bounds(scenario, arriving(scenario, 130))["any_refused"]
    assert bound - 15 < max(reached(PUBLISHED, "gpu_allocated", **files)) <= bound + SLACK

    scenario = Services(6).scenario(0, 120)
    bound = upper_bounds(scenario, arriving(scenario, 120))["any_refused"]
    shares = reached([], f"{scenario.scarce}_allocated", size=6, arrive=120)
    assert bound - 15 < max(shares) <= bound + SLACK


@post_filter
def evict_anyone(pod, nodes):
    return [each for running in nodes.pods for each in running if each.name.startswith("r")]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_no_policy_beats_the_bound_by_preempting(tmp_path, seed):
    chance = Random(seed)

    def any_pod(name, **fields):
        milli, cpu = chance.choice([300, 450, 700, 1000]), str(chance.randint(1, 2))
        return gpu_pod(name, milli, cpu=cpu, priority=chance.randrange(3), **fields)

    objects = [gpu_node(f"n{i}", chance.randint(1, 3), unschedulable=i == 3) for i in range(4)]
    running = [any_pod(f"r{i}", nodeName=f"n{chance.randrange(4)}") for i in range(7)]
    objects += [*map(owned, running[:4]), *running[4:], *(any_pod(f"p{i}") for i in range(6))]
    policies = ["default", "best-fit", evict_anyone]
    *usual, evicting = reached(policies, "gpu_allocated", manifests=[write(tmp_path, *objects)])
    assert max(usual) <= bounds(*objects, any_victim=False)["any_refused"] + SLACK
    assert evicting <= bounds(*objects)["any_refused"] + SLACK


def test_merged_classes_keep_the_bound_close(monkeypatch):
    chance = Random(0)
    objects = [gpu_node(f"n{i}", 2, cpu=f"{chance.randint(2000, 6000)}m") for i in range(20)]
    objects += [
        gpu_pod(f"p{i}", chance.randint(520, 900), cpu=f"{chance.randint(500, 3000)}m")
        for i in range(80)
    ]
    exact = bounds(*objects)["any_refused"]
    monkeypatch.setattr(packing, "MOST_NODE_CLASSES", 4)
    monkeypatch.setattr(packing, "MOST_POD_CLASSES", 30)
    assert exact <= bounds(*objects)["any_refused"] < exact + 5 < 90


def test_a_policy_without_the_usual_filters_is_not_bounded():
    def bounded(source):
        (profile,) = Resolver().resolve("policy", source).load().profiles.values()
        return is_bounded(profile, scenario_of(ObjectSet([gpu_node("n", 1), gpu_pod("p", 500)])))

    ignoring = {"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/foo"]}}
    assert bounded("default") and bounded("most-allocated") and bounded("fgd")
    assert not bounded(configuration({"pluginConfig": [ignoring]}))
    for plugin in ("TaintToleration", "gpu-cards"):
        assert not bounded(configuration({"plugins": {"filter": {"disabled": [{"name": plugin}]}}}))


@pytest.mark.slow
def test_the_bounds_of_openb():
    scenario = Trace.read(**openb("default"), timed=False).scenario(0, 130)
    assert upper_bounds(scenario, arriving(scenario, 130)) == pytest.approx(
        {"any_refused": 99.9, "first_kept": 96.5}, abs=0.3
    )
