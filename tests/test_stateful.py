"""Plugins that keep state, the per-node form, entry points and the helper for unit tests."""

import random
from collections import Counter

import pytest

from scheduler import GpuCards, InputError, NodeArray, Stateful, node_filter, scorer
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.engine.events import BindFailed, ProfileChanged
from scheduler.engine.observer import Observer
from scheduler.framework.nodes import Nodes
from scheduler.policies.gpu_cards import CARDS, GPU, NO_CARD, ODD_REQUEST
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.driver import Driver
from tests.support.objects import node, pod


def gpu_node(name, cards):
    return make_node(name, cpu=64, resources={GPU: cards * 1000})


def gpu_pod(name, milli, cards=None, on="", **spec):
    made = pod(name, nodeName=on, **spec)
    made["spec"]["containers"][0]["resources"] = {"limits": {GPU: milli}, "requests": {GPU: milli}}
    made["metadata"]["annotations"] = {} if cards is None else {CARDS: cards}
    return made


def driven(*items, plugins=("gpu-cards",), **options):
    for item in items:
        if item["kind"] == "Node":
            item["status"]["allocatable"] = item["status"]["capacity"]
    return Driver(*items, plugins=plugins, **options)


def free_cards(driver, row=0):
    nodes = Nodes(driver.engine.cluster, None)
    return GpuCards.of(nodes).free(nodes)[row, :2].tolist()


class Counting(Stateful):
    def __init__(self):
        self.pods, self.labels = NodeArray(), Counter()

    def reserve(self, pod, node):
        self.pods[node] += 1
        self.labels[pod.labels["app"]] += 1

    def release(self, pod, node):
        self.pods[node] -= 1
        self.labels[pod.labels["app"]] -= 1

    def filter(self, pod, nodes):
        assert (self.pods[nodes] == nodes.requested["pods"]).all()
        some = nodes[nodes.requested["pods"] % 2 == 0]
        assert (self.pods[some] == some.requested["pods"]).all()
        yield "full", self.pods[nodes] >= 3


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_state_follows_every_change_and_every_what_if(seed):
    chance, driver = random.Random(seed), Driver(plugins=[Counting])
    for _ in range(150):
        name, where = f"p{chance.randrange(25)}", f"n{chance.randrange(5)}"
        spec = {"priority": chance.randrange(3), "nodeName": chance.choice(["", "", where])}
        match chance.randrange(8):
            case 0 | 1:
                driver.put(node(where, {"version": chance.choice("ab")}))
            case 2:
                driver.delete(node(where))
            case 3:
                driver.delete(pod(name))
            case 4:
                driver.engine.handle(BindFailed(driver.now, name, "refused"))
            case _:
                driver.put(pod(name, {"app": chance.choice("xy")}, **spec))
        assert not [e for e in driver.run(2) if isinstance(e, Report) and "Assert" in e.message]
        cluster = driver.engine.cluster
        counted = [each for each in cluster.pods.values() if cluster.node(each.node_name)]
        state = Counting.of(Nodes(cluster, None))
        assert +state.labels == Counter(each.labels["app"] for each in counted)


def test_two_half_free_cards_are_not_a_free_one():
    cluster = [gpu_node("a", 2), gpu_pod("x", 500, "0", "a"), gpu_pod("y", 500, "1", "a")]
    assert run_plugin(GpuCards, gpu_pod("p", 600), cluster).rejected == {"a": [NO_CARD]}
    assert run_plugin(GpuCards, gpu_pod("p", 1500), cluster).rejected == {"a": [ODD_REQUEST]}


@pytest.mark.parametrize(("milli", "cards"), [(300, "2"), (500, "1"), (900, "0"), (2000, "0,3")])
def test_a_share_takes_the_fullest_card_with_room(milli, cards):
    cluster = [gpu_node("a", 4), gpu_pod("x", 400, "1", "a"), gpu_pod("y", 700, "2", "a")]
    assert run_plugin("gpu-cards", gpu_pod("p", milli, "stale"), cluster).annotations == {
        CARDS: cards
    }


@pytest.mark.parametrize("annotation", [None, "", "x", "0,1", "16", "-1"])
def test_a_pod_that_names_no_usable_card_is_given_one(annotation):
    driver = driven(gpu_node("a", 2), gpu_pod("x", 300, annotation, "a"))
    assert free_cards(driver) == [700, 1000]


def test_the_choice_outlasts_updates_and_a_failed_bind_releases_it():
    driver = driven(gpu_node("a", 2), gpu_pod("x", 600, "1", "a"), gpu_pod("p", 300))
    (bind,) = driver.run()
    assert (bind.annotations, bind.pod.annotations) == ({CARDS: "1"}, {CARDS: "1"})
    driver.delete(gpu_pod("x", 600))
    driver.put(gpu_pod("p", 300, labels={"new": "label"}))
    assert free_cards(driver) == [1000, 700]
    driver.engine.handle(BindFailed(driver.now, "p", "refused"))
    assert free_cards(driver) == [1000, 1000]


def test_preemption_frees_a_card_and_not_just_the_total():
    driver = driven(
        gpu_node("a", 2),
        gpu_pod("kept", 500, "0", "a", priority=9),
        gpu_pod("useless", 100, "0", "a"),
        gpu_pod("victim", 400, "1", "a"),
        gpu_pod("urgent", 1000, priority=5),
    )
    (eviction,) = [each for each in driver.run() if isinstance(each, Evict)]
    assert [each.name for each in eviction.victims] == ["victim"]
    assert free_cards(driver) == [400, 600]
    driver.delete(gpu_pod("victim", 400))
    assert [each.annotations for each in driver.run(2) if isinstance(each, Bind)] == [{CARDS: "1"}]


def test_a_scorer_that_is_switched_off_chooses_no_card_and_state_survives():
    driver = driven(gpu_node("a", 2), gpu_pod("x", 600, "1", "a"), plugins=["fgd"])
    state = GpuCards.of(Nodes(driver.engine.cluster, None))
    profile = driver.engine.config.rescored("tessera", [("NodeResourcesFit", 3, None)])
    driver.engine.handle(ProfileChanged(driver.now, profile))
    assert [(step.hook.name, step.weight) for step in profile.scorers] == [("NodeResourcesFit", 3)]
    assert [step.hook.name for step in profile.annotators] == ["gpu-cards"]
    assert GpuCards.of(Nodes(driver.engine.cluster, None)) is state


class Touchy(Stateful):
    def reserve(self, pod, node):
        self.last = int(pod.labels.get("number", "0"))

    def annotate(self, pod, node):
        return {"number": 1} if pod.name == "odd" else None


def test_a_failing_reserve_is_reported_and_holds_up_no_other_pod():
    class Noting(Observer):
        def plugin_failed(self, *failure):
            failures.append(failure)

    failures = []
    bad = pod("bad", {"number": "x"}, nodeName="a")
    driver = Driver(node("a"), bad, pod("p"), plugins=[Touchy], observer=Noting())
    assert driver.binds() == {"p": "a"}
    ((plugin, point, cause),) = failures
    line = Touchy.reserve.__code__.co_firstlineno + 1
    assert (plugin, point) == ("Touchy", "Reserve")
    assert cause.startswith(f"reserve of default/bad: {__file__}:{line}: ValueError")


def test_wrong_annotations_leave_the_pod_pending():
    (report,) = Driver(node("a"), pod("odd"), plugins=[Touchy]).run()
    assert report.reason == "SchedulerError"
    assert report.message.startswith(f'running "Touchy" reserve plugin: {__file__}:')


def test_parameters_belong_to_the_methods():
    with pytest.raises(InputError, match="plugin Wrong: __init__ takes no arguments"):

        class Wrong(Stateful):
            def __init__(self, size):
                self.size = size


def test_a_misspelt_method_is_refused():
    with pytest.raises(InputError, match="nothing calls scores; did you mean score"):

        class Wrong(Stateful):
            def scores(self, pod, nodes):
                return 1


def test_a_subclass_inherits_options_and_stands_for_its_base(tmp_path):
    (tmp_path / "beside_it.py").write_text("HALF = 0.5\n")
    (tmp_path / "mine.py").write_text(
        "from scheduler import Stateful\nfrom beside_it import HALF\n"
        "class Base(Stateful, range=(0, 1)):\n    def score(self, pod, nodes): return HALF\n"
        "class Mine(Base): pass\n"
    )
    assert run_plugin(tmp_path / "mine.py", make_pod(), [make_node("a")]).scores == {"a": 50}


def test_a_nodes_amounts_behave_as_a_mapping():
    @node_filter(per_node=True)
    def looking(pod, node):
        assert ("cpu" in node.allocatable, "gpu" in node.allocatable) == (True, False)
        assert (node.requested.get("gpu", 7), node.requested["gpu"]) == (7, 0)
        return ",".join(sorted(node.requested)) or None

    assert run_plugin(looking, make_pod(), CLUSTER).rejected == {"b": ["cpu,memory,pods"]}


CLUSTER = [
    make_node("a", cpu=8, labels={"price": "3", "zone": "1"}),
    make_node("b", cpu=4, labels={"price": "1", "zone": "1"}),
    make_node("c", cpu=2),
    make_pod(cpu=1, labels={"app": "x"}, on="b"),
]


def test_the_per_node_form_scores_as_the_vector_form():
    def formula(pod, n, *, factor: float = 1):
        free = n.allocatable["cpu"] - n.requested["cpu"] + n.allocatable["none"]
        return free - factor * n.number("price", 9) + 700 * n.matching("app=x", "zone")

    vector, one_by_one = (
        run_plugin(scorer(per_node=each)(formula), make_pod(), CLUSTER, factor=100).scores
        for each in (False, True)
    )
    assert vector == one_by_one == {"a": 100, "b": 34, "c": 0}


def test_a_per_node_filter_returns_its_reason():
    @node_filter(per_node=True)
    def priced(pod, node):
        return None if node.has_label("price") else f"{node.name} had no price"

    assert run_plugin(priced, make_pod(), CLUSTER).rejected == {"c": ["c had no price"]}


@pytest.mark.parametrize(
    ("declare", "function", "cause"),
    [
        (scorer, lambda pod, node: node.labels["price"] and 1, "KeyError: 'price'"),
        (scorer, lambda pod, node: 1 if node.name == "a" else None, "None for b"),
        (scorer, lambda pod, node: float("nan"), "NaN"),
        (scorer, lambda pod, node: [1, 2], "shape"),
        (node_filter, lambda pod, node: True, "must return a reason or None"),
    ],
)
def test_a_failure_names_the_plugin_and_its_line(declare, function, cause):
    with pytest.raises(InputError, match=cause) as caught:
        run_plugin(declare(name="mine", per_node=True)(function), make_pod(), CLUSTER)
    assert "mine" in str(caught.value)
    assert f"{__file__}:{function.__code__.co_firstlineno}:" in str(caught.value)


def test_a_package_offers_a_plugin_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "offered.py").write_text(
        "from scheduler import scorer\n"
        "@scorer\ndef big(pod, nodes): return nodes.allocatable['cpu']\n"
        "@scorer\ndef not_offered(pod, nodes): return 1 / 0\n"
    )
    (tmp_path / "offered-1.dist-info").mkdir()
    (tmp_path / "offered-1.dist-info" / "METADATA").write_text("Name: offered\nVersion: 1\n")
    (tmp_path / "offered-1.dist-info" / "entry_points.txt").write_text(
        "[tessera.plugins]\nbig-first = offered:big\ngone = offered:missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run_plugin("big-first", make_pod(), CLUSTER).node == "a"
    with pytest.raises(InputError, match=r"plugin gone: .*AttributeError"):
        run_plugin("gone", make_pod(), CLUSTER)
    with pytest.raises(InputError, match="big-first"):
        run_plugin("big-frist", make_pod(), CLUSTER)


def test_the_helper_refuses_a_pod_on_a_node_that_is_not_there():
    with pytest.raises(InputError, match="there is no node B"):
        run_plugin("best-fit", make_pod(), [make_node("b"), make_pod(on="B")])
