"""Outside data: how feeds are declared and found, what they wake, and their files."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from scheduler import (
    Change,
    InputError,
    Stateful,
    Wait,
    explain,
    feed,
    node_filter,
    permit,
    post_filter,
    pre_enqueue,
    pre_filter,
    scorer,
)
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.engine.events import FeedChanged
from scheduler.lab import compare
from scheduler.loader.configuration import load_config
from scheduler.loader.series import read_feeds
from scheduler.sim.simulation import Simulation
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.asking import ask, run, saved, workload
from tests.support.driver import Driver, record_of
from tests.support.files import invoke
from tests.support.objects import node, pod
from tests.support.replaying import replay
from tests.support.waiting import SECONDS

EXAMPLES = Path(__file__).parents[1] / "examples"
LOAD_AWARE, DATA = EXAMPLES / "load_aware.py", EXAMPLES / "outside-data"


@feed
def price():
    return None


@node_filter(local=True, retry_on=Change.NOTHING)
def affordable(pod, nodes):
    yield "node(s) were dear", price.by_node(nodes, 9) > 5


@pre_enqueue(retry_on=Change.NOTHING)
def while_priced(pod, nodes):
    return None if price.of(nodes) else "no prices"


@pre_filter(retry_on=Change.NOTHING)
def if_priced(pod, nodes):
    return None if price.of(nodes) else "no prices"


@post_filter(retry_on=Change.NOTHING)
def evict_if_priced(pod, nodes):
    return nodes.pods[0] if price.of(nodes) else None


@permit
def once_priced(pod, node):
    return None if price.of(node) else Wait("no prices", seconds=100)


@scorer(per_node=True)
def cheapest(pod, node):
    return -price.by_node(node, 9)


def tell(driver, value):
    driver.engine.handle(FeedChanged(driver.now, "price", value))


@pytest.mark.parametrize("plugin", [affordable, while_priced, if_priced, once_priced])
def test_a_new_value_reaches_the_pods_that_a_hook_holds_back(plugin):
    driver, other = (Driver(node("a"), pod("p"), plugins=[plugin]) for _ in range(2))
    assert driver.binds() == other.binds() == {}
    tell(driver, {"a": 1})
    assert (driver.binds(), other.binds()) == ({"p": "a"}, {})


def test_only_a_value_that_differs_wakes_and_only_users_pods():
    driver = Driver(node("a"), pod("p"), pod("huge", cpu="999"), plugins=[affordable])
    refilled = {"a": 7}

    def tried_after(value):
        tell(driver, value)
        return [each.pod.name for each in driver.run() if isinstance(each, Report)]

    assert tried_after({"a": 8}) == ["p", "huge"]
    assert tried_after({"a": 8}) == []
    assert tried_after(refilled) == tried_after(refilled) == tried_after(None) == ["p"]
    assert tried_after(None) == []


@pytest.mark.parametrize(("plugin", "priority"), [(affordable, 9), (evict_if_priced, 0)])
def test_a_new_value_can_allow_a_preemption(plugin, priority):
    full = node("a", cpu="1"), pod("low", cpu="1", nodeName="a")
    driver = Driver(*full, pod("p", cpu="1", priority=priority), plugins=[plugin])
    assert [type(each) for each in driver.run()] == [Report]
    tell(driver, {"a": 1})
    assert Evict in map(type, driver.run())


def test_a_new_value_does_not_open_a_scheduling_gate():
    gated = pod("p", cpu="1", schedulingGates=[{"name": "example.com/wait"}])
    full = node("a", cpu="1"), pod("low", cpu="1", nodeName="a")
    driver = Driver(*full, gated, plugins=[evict_if_priced])
    tell(driver, {"a": 1})
    assert driver.run() == []


def test_arrays_are_values_too():
    driver = Driver(node("a"), plugins=[affordable])
    for value in (np.arange(3), np.arange(4)):
        tell(driver, value)
        assert driver.engine.cluster.feeds["price"] is value


def test_the_vector_follows_the_data_and_the_nodes():
    driver = Driver(node("a"), node("b"), plugins=[affordable])

    def prices():
        nodes = driver.decide(pod("p")).nodes
        assert price.by_node(nodes, 0) is price.by_node(nodes, 0)
        return dict(zip(nodes.names, price.by_node(nodes, 0)))

    assert prices() == {"a": 0, "b": 0}
    tell(driver, {"a": 1, "b": float("nan"), "c": 3})
    assert prices() == {"a": 1, "b": 0}
    driver.delete(node("a"))
    driver.put(node("c"))
    assert prices() == {"b": 0, "c": 3}
    with pytest.warns(UserWarning, match="price has no node's name, only keys like 'B'"):
        tell(driver, {"B": 1})
        assert prices() == {"b": 0, "c": 0}


def simulation_of(plugin, values):
    config = load_config(None, [plugin]).with_series(read_feeds({"price": values}))
    simulation = Simulation(config, [record_of(node("a"))])
    simulation.submit(record_of(pod("p"))[1])
    return simulation


def test_time_stops_at_each_value_and_a_trial_takes_it_back():
    simulation = simulation_of(once_priced, [(60, None), (40, {"a": 1})])
    with simulation.trial():
        assert [simulation.now for each in simulation.settle() if isinstance(each, Bind)] == [40]
    assert (simulation.now, simulation.cluster.feeds) == (0, {"price": None})
    stops = []
    while simulation.advance(70):
        list(simulation.run())
        stops.append((simulation.now, simulation.cluster.feeds["price"]))
    assert stops == [(40, {"a": 1}), (60, None)]


def test_run_plugin_and_explain_take_the_data(caplog):
    nodes, prices = [make_node("a"), make_node("b")], {"a": 2, "b": 1}
    assert run_plugin(cheapest, make_pod(), nodes, feeds={"price": prices}).scores == {
        "a": 0,
        "b": 100,
    }
    assert explain(nodes, make_pod(), plugins=[cheapest], feeds={"price": prices}).node == "b"
    assert not caplog.records
    with pytest.raises(InputError, match=r"fetches nothing; pass feeds=\{'price'"):
        run_plugin(cheapest, make_pod(), nodes)
    with pytest.raises(InputError, match="price is not a dict by node name: 3"):
        run_plugin(cheapest, make_pod(), nodes, feeds={"price": 3})
    with pytest.raises(InputError, match="no plugin has a feed prise; they have price"):
        explain(nodes, make_pod(), plugins=[cheapest], feeds={"prise": prices})


async def fetched_async():
    return await asyncio.to_thread(str.lower, "FETCHED")


async def never_fetched():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("fetch", "timeout", "seen", "warning"),
    [
        (fetched_async, 30, "fetched", "was fetched once"),
        (lambda: asyncio.run(fetched_async()), 30, "fetched", "was fetched once"),
        (lambda: sys.exit(3), 30, "None", "test_feeds.py:"),
        (never_fetched, 0.01, "None", "no result after 0.01 s"),
    ],
)
def test_without_data_a_question_fetches_once_and_says_so(caplog, fetch, timeout, seen, warning):
    data = feed(name="data", timeout=timeout)(fetch)
    shown = pre_enqueue(name="shown")(lambda pod, nodes: str(data.of(nodes)))
    assert explain([make_node("a")], make_pod(), plugins=[shown, data]).message.endswith(seen)
    assert warning in caplog.text


def test_feeds_are_top_level_names_of_the_file_or_of_a_hooks_module(tmp_path, monkeypatch):
    class Thrifty(Stateful):
        def score(self, pod, nodes):
            return price.of(nodes)

    assert list(load_config(None, [Thrifty]).feeds) == ["price"]
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "tide_table.py").write_text(
        "from scheduler import feed\n@feed\ndef tide(): ...\n@feed\ndef unread(): ...\n"
    )
    (plugin := tmp_path / "sail.py").write_text(
        "from tide_table import tide\nfrom scheduler import scorer\n"
        "@scorer\ndef sail(pod, nodes): return tide.of(nodes)\n"
    )
    assert list(load_config(None, [plugin]).feeds) == ["tide"]


def test_any_other_feed_must_be_listed():
    local = feed(name="local")(lambda: 1)
    reader = scorer(name="reader")(lambda pod, nodes: local.by_node(nodes, 0))
    asked = make_pod(), [make_node("a")]
    with pytest.raises(InputError, match="nothing refreshes the feed local"):
        run_plugin(reader, *asked, feeds={"price": None})
    assert run_plugin([reader, local], *asked, feeds={"price": None, "local": {}}).node == "a"


def test_a_plugin_without_feeds_may_have_a_parameter_of_that_name(tmp_path):
    (plugin := tmp_path / "farm.py").write_text(
        "from scheduler import scorer\n@scorer(range=(0, 100))\n"
        "def farm(pod, nodes, *, feeds: int = 0): return [feeds]\n"
    )
    assert run_plugin(plugin, make_pod(), [make_node("a")], feeds=50).scores == {"a": 50}


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: feed(30), "by keyword"),
        (lambda: feed(lambda nodes: 1), "must take no arguments"),
        (lambda: feed(every="30s")(lambda: 1), "every must be a number of seconds"),
        (lambda: feed(every=30, expires=10)(lambda: 1), "expires must be more"),
        (lambda: load_config(None, [price]), "feed price comes with no hook"),
        (lambda: load_config(None, [cheapest, feed(name="price")(lambda: 1)]), "is in both"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return dict(zip(*read_feeds({"it": tmp_path / name})["it"][:2]))


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("a.csv", "Prices\nTime;Value\n60;-1,5\n\n0;2\n90;\n", {0: 2, 60: -1.5, 90: None}),
        ("a.csv", "n-1,time,N_1\n1,0,2\n,5,3\n", {0: {"n-1": 1, "N_1": 2}, 5: {"N_1": 3}}),
        ("a.json", '{"zones": ["x"]}', {0: {"zones": ["x"]}}),
    ],
)
def test_files(tmp_path, name, text, values):
    assert read(tmp_path, name, text) == values


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "when,value\n0,1\n", "a.csv: the header has no column time"),
        ("a.csv", "time,node,value\n0,a,1\n", "one column value, or one for each key"),
        ("a.csv", "time,a,a\n0,1,1\n", "a.csv:1: the column a appears twice"),
        ("a.csv", "time,a\n0,1\n5,high\n", "a.csv:3: a: 'high' is not a number"),
        ("a.csv", "time,a\n0,1\n0,2\n", "a.csv:3: time: 0 appears twice"),
        ("a.csv", "time,a\n2025-01-01 10:00,1\n", "a.csv:2: time: must be seconds since the start"),
        ("a.json", '{"a":\n}', "a.json:2: not JSON"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (["a.csv"], "feeds: must be a dict"),
        ({"price": [1, 2]}, r"feed price: a list must hold \(time, value\) pairs"),
        ({"price": [(0, 1), (-1, 1)]}, r"feed price\[1\]: time: must be seconds"),
        ({"price": "missing.csv"}, "missing.csv: No such file"),
        ({"price": threading.Lock()}, "feed price: must be plain data"),
        ({"price": 1, "prise": 1}, "no plugin has a feed prise; they have price"),
        ({}, "the lab fetches no feed, so that its results repeat; pass --feed price=FILE"),
    ],
)
def test_the_lab_refuses_bad_or_missing_data(feeds, message):
    with pytest.raises(InputError, match=message):
        compare(["default", cheapest], feeds=feeds, size=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["load"], "--feed load: expected NAME=FILE"),
        (["load=a.csv", "load=b.csv"], "--feed load: is given twice"),
        ([f"lode={DATA / 'load.csv'}"], "no plugin has a feed lode; they have load"),
    ],
)
def test_a_wrong_flag_is_refused(options, message):
    flags = [word for each in options for word in ("--feed", each)]
    with pytest.raises(InputError, match=message):
        run([node("a")], "simulate", "--plugin", LOAD_AWARE, *flags)


@pytest.mark.parametrize("question", ["simulate", "explain p", "capacity", "drain-check node-1"])
def test_each_question_takes_a_file_and_says_that_it_stays_at_time_0(tmp_path, question):
    flags = "--plugin", LOAD_AWARE, "--feed", f"load={DATA / 'load.csv'}"
    if question == "capacity":
        flags += "--workload", saved(tmp_path, workload("web", 1, cpu="1"))
    objects = [node("node-1"), node("node-2"), pod("p")]
    warnings = ask(objects, *question.split(), *flags)["warnings"]
    assert [each for each in warnings if "feed" in each] == [
        "The feed load has later values than that at time 0. Only a replay plays them all."
    ]


def test_a_saved_run_is_reused_only_for_the_same_data(tmp_path):
    objects = saved(tmp_path, node("n"), pod("p"))

    def saved_after(name, text):
        (file := tmp_path / name).write_text(text)
        options = f"-f {objects} --seeds 1 --jobs 1 --out {tmp_path} --feed load={file}".split()
        invoke("lab", "compare", "--policy", "default", LOAD_AWARE, *options)
        used = json.loads((tmp_path / "results.json").read_text())["feeds"]["load"]
        assert (used["file"], used["values"]) == (str(file), 1)
        return len(list((tmp_path / "runs-v1").iterdir()))

    assert saved_after("a.csv", "time,n\n0,0.5\n") == 2
    assert saved_after("renamed.csv", "Time;n\n0;0,50\n") == 2
    assert saved_after("a.csv", "time,n\n0,0.6\n") == 3  # `default` has no feed


def price_on(node):
    return price.by_node(node, 9)


def test_workers_get_the_data(tmp_path):
    """A pickled hook keeps only the names that it uses itself, and the feed is not among them."""
    indirect = scorer(name="indirect", per_node=True, range=(-9, 0))(lambda _, n: -price_on(n))
    result = compare(
        ["default", indirect],
        manifests=[saved(tmp_path, *map(node, "abcd"), pod("p"))],
        plugins=[price],
        feeds={"price": {"c": 1}},
        seeds=2,
        jobs=2,
        placements=True,
        progress=False,
    )
    assert [result.placements("indirect", seed) for seed in (0, 1)] == [{"default/p": "c"}] * 2


@pytest.mark.parametrize(
    ("times", "warned"), [((0, 200), False), ((0,), False), ((0, 50), True), ((1.7e9,), True)]
)
def test_a_replay_warns_of_a_series_on_another_clock(tmp_path, caplog, times, warned):
    replay(tmp_path, cheapest, [100], price=[(each, None) for each in times])
    assert ("the first pod arrives at 100 s" in caplog.text) == warned


@pytest.mark.parametrize("waiting", ["hang()", "await asyncio.to_thread(hang)"])
def test_a_fetch_that_hangs_does_not_keep_the_process_alive(waiting):
    script = f"""
import asyncio
from threading import Event
from scheduler import feed
from scheduler.background import Fetcher

def hang():
    started.set()
    Event().wait()

@feed
async def hung():
    {waiting}

started = Event()
Fetcher(hung).fetch()
started.wait()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=SECONDS)
