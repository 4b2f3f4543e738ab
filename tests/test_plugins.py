"""Users' plugins."""

from pathlib import Path

import numpy as np
import pytest

from scheduler import Change, Incurable, InputError, explain, node_filter, scorer
from tests.support.driver import Driver
from tests.support.generate import ZONE
from tests.support.objects import configuration, node, pod

TIGHT_PACK = Path(__file__).parents[1] / "examples" / "tight_pack.py"
CLUSTER = [
    node("a", {ZONE: "east", "price": "0.5"}),
    node("b", {ZONE: "east", "price": "dear"}),
    node("c", {ZONE: "west"}),
    node("cordoned", unschedulable=True),
    pod("web", {"app": "web"}, cpu="2", nodeName="a"),
    pod("db", {"app": "db"}, memory="4Gi", nodeName="b"),
    pod("far", {"app": "web"}, namespace="other", nodeName="c"),
]


def scores(plugin, name, config=None):
    result = explain(CLUSTER, pod("p"), config, plugins=[plugin])
    assert result.plugin_errors == {}
    return [each.get(name) for each in result.scores.values()]


def seen(read):
    values = []
    scores(scorer(lambda pod, nodes: values.append(read(pod, nodes))), "")
    return np.asarray(values[0]).tolist()


def test_a_file_adds_its_plugin_at_weight_one():
    assert scores(TIGHT_PACK, "tight_pack") == [100, 44, 0]


@pytest.mark.parametrize("spelling", ["cpu_share", "cpuShare"])
def test_the_configuration_sets_weight_and_parameters(spelling):
    profile = {
        "plugins": {"score": {"enabled": [{"name": "tight_pack", "weight": 3}]}},
        "pluginConfig": [{"name": "tight_pack", "args": {spelling: 0}}],
    }
    assert scores(TIGHT_PACK, "tight_pack", configuration(profile)) == [0, 300, 0]


@pytest.mark.parametrize(
    ("options", "returned", "expected"),
    [
        ({}, [-5, 24, 95], [0, 29, 100]),
        ({}, [True, False, True], [100, 0, 100]),
        ({}, [7, 7, 7], [0, 0, 0]),
        ({}, None, [None] * 3),
        ({"range": (0, 10)}, [2, 2.55, 5], [20, 25, 50]),
        ({"range": (0, 1)}, 0.5, [50] * 3),
    ],
)
def test_rescaling(options, returned, expected):
    assert scores(scorer(name="mine", **options)(lambda pod, nodes: returned), "mine") == expected


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (lambda pod, nodes: nodes.names, ["a", "b", "c"]),
        (lambda pod, nodes: nodes.label("price"), ["0.5", "dear", ""]),
        (lambda pod, nodes: nodes.has_label("price"), [True, True, False]),
        (lambda pod, nodes: nodes.number("price", default=9), [0.5, 9, 9]),
        (lambda pod, nodes: nodes.requested["cpu"] + pod.requests["cpu"], [2100, 200, 200]),
        (lambda pod, nodes: nodes.requested["pods"], [1, 1, 1]),
        (lambda pod, nodes: nodes.allocatable["x/gpu"] + pod.requests["x/gpu"], [0, 0, 0]),
        (lambda pod, nodes: nodes.matching({"app": "web"}), [1, 0, 0]),
        (lambda pod, nodes: nodes.matching("app in (web, db),!tier", per=ZONE), [2, 2, 0]),
        (lambda pod, nodes: nodes.matching("app!=web"), [0, 1, 0]),
        (lambda pod, nodes: nodes.matching({"matchLabels": {"app": "web"}}, per="rack"), [0, 0, 0]),
        (lambda pod, nodes: nodes.matching("app=web", namespaces=["other"]), [0, 0, 1]),
        (lambda pod, nodes: nodes.matching(pod.labels), [1, 1, 0]),
    ],
)
def test_the_view_holds_the_feasible_nodes(read, expected):
    assert seen(read) == expected


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda pod, nodes: 1 / 0, "ZeroDivisionError"),
        (lambda pod, nodes: [1, 2], "shape (2,) for 3 nodes"),
        (lambda pod, nodes: nodes.requested["x"] / nodes.allocatable["x"], "NaN"),
        (lambda pod, nodes: nodes.requested["cpu"].fill(0), "read-only"),
        (lambda pod, nodes: pod.labels.update(a="b"), "read-only"),
        (lambda pod, nodes: nodes.matching("app ~ web"), "not a label requirement"),
        (lambda pod, nodes: __import__("sys").exit(1), "SystemExit"),
    ],
)
def test_a_failing_scorer_is_skipped_and_named(function, cause):
    result = explain(CLUSTER, pod("p"), plugins=[scorer(name="bad")(function)])
    assert result.scores == explain(CLUSTER, pod("p")).scores
    assert cause in result.plugin_errors["bad"]
    assert "test_plugins.py:" in result.plugin_errors["bad"]


def test_a_filters_reasons_reach_the_message():
    @node_filter
    def picky(pod, nodes):
        yield Incurable("node(s) were in the east"), nodes.label(ZONE) == "east"
        yield "node(s) were in use", nodes.requested["pods"] > 0

    result = explain(CLUSTER, pod("p"), plugins=[picky])
    assert result.rejected["a"] == ["node(s) were in the east", "node(s) were in use"]
    assert result.message.startswith(
        "0/4 nodes are available: 1 node(s) were unschedulable, 2 node(s) were in the east, "
        "3 node(s) were in use."
    )


def test_preemption_satisfies_a_users_filter_too():
    @node_filter
    def no_web(pod, nodes):
        yield "web is here", nodes.matching("app=web") > 0

    result = explain(CLUSTER, pod("p", priority=1, nodeSelector={"price": "0.5"}), plugins=[no_web])
    assert (result.nominated_node, result.victims) == ("a", ["default/web"])


@pytest.mark.parametrize("returned", [[("why", [1, 0, 1, 0])], [("why", [True])], ["why"], 5])
def test_a_failing_filter_holds_back_only_that_pod(returned):
    broken = node_filter(name="broken")(lambda pod, nodes: returned if pod.name == "p" else None)
    report, bind = Driver(*CLUSTER, pod("p"), pod("q"), plugins=[broken]).run()
    assert (report.reason, bind.pod.name) == ("SchedulerError", "q")
    assert report.message.startswith('running "broken" filter plugin: ')


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:\n", r"mine.py:1: SyntaxError"),
        ("\nimport missing_module\n", r"mine.py:2: ModuleNotFoundError"),
        ("raise SystemExit\n", r"mine.py:1: SystemExit"),
        ("def f(pod, nodes): pass\n", "no function is marked @scorer"),
        ("from scheduler import scorer\n@scorer\ndef f(nodes): pass\n", r"must take \(pod, nodes"),
        (
            "from scheduler import scorer\n@scorer\ndef NodePorts(p, n): pass\n",
            "name of a built-in",
        ),
        ("from scheduler import scorer\n@scorer\ndef f(p, n, *, k): pass\n", r"args.k: required"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        explain(CLUSTER, pod("p"), plugins=[tmp_path / "mine.py"])


def test_a_retry_rule_that_raises_only_costs_an_attempt():
    @node_filter(retry_on=Change.POD_ADDED, retry_if=lambda pod, nodes, change: 1 / 0)
    def lonely(pod, nodes):
        yield "no friend", nodes.matching("app=friend") == 0

    driver = Driver(node("n"), pod("p"), plugins=[lonely])
    assert driver.binds() == {}
    driver.put(pod("friend", {"app": "friend"}, nodeName="n"))
    assert driver.binds() == {"p": "n"}


def test_arguments_work_beside_annotations_that_only_a_type_checker_can_read():
    @scorer(range=(0, 1))
    def typed(pod: "Unknown", nodes, *, level: "float" = 0):  # noqa: F821
        return level

    config = configuration({"pluginConfig": [{"name": "typed", "args": {"level": 1}}]})
    assert scores(typed, "typed", config) == [100] * 3
