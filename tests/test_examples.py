"""The example plugins do what the manual says, in `simulate` and in the lab alike."""

from collections import Counter
from pathlib import Path

import pytest

from scheduler import explain
from scheduler.engine.effects import Bind
from scheduler.lab import compare
from scheduler.loader.configuration import load_config
from scheduler.loader.series import read_feeds
from scheduler.sim.simulation import Simulation
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.asking import ask, running, saved, workload
from tests.support.driver import record_of
from tests.support.objects import node, pod

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def simulate(tmp_path):
    def simulate(example, objects, code=1):
        plugin = str(EXAMPLES / example)
        answer = ask(objects, "simulate", "--plugin", plugin, code=code)
        lab = compare(
            {"it": plugin},
            manifests=[saved(tmp_path, *objects)],
            seeds=1,
            jobs=1,
            placements=True,
            progress=False,
        )
        assert lab.placements("it", 0) == answer["placed"]
        return answer

    return simulate


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def test_shortest_job_first(simulate):
    jobs = [
        with_metadata(pod(name, cpu="2"), annotations={"example.com/expected-seconds": seconds})
        for name, seconds in {"a": "9000", "b": "600", "d": "30"}.items()
    ]
    answer = simulate("shortest_job_first.py", [node("n", cpu="6"), pod("c", cpu="2"), *jobs])
    assert list(answer["placed"]) == ["default/d", "default/b", "default/c"]


def test_fair_share(simulate):
    pods = [pod(f"p{i}", cpu="1", namespace=team) for team in "abc" for i in range(6)]
    ahead = pod("running", cpu="3", namespace="a", nodeName="n")
    answer = simulate("fair_share.py", [node("n", cpu="12"), ahead, *pods])
    assert Counter(name[0] for name in answer["placed"]) == {"a": 1, "b": 4, "c": 4}


def test_replicas_per_node(simulate):
    objects = [node("a"), node("b"), workload("web", 5), workload("api", 2)]
    answer = simulate("replicas_per_node.py", objects)
    assert list(answer["pending"]) == ["default/web-4"]
    assert "2 node(s) had 2 of its replicas" in answer["pending"]["default/web-4"]


def test_evict_youngest(simulate):
    def best_effort(name, on, day):
        labels, created = {"tier": "best-effort"}, f"2024-01-0{day}T00:00:00Z"
        item = running(name, on, owner=None, cpu="2")
        return with_metadata(item, labels=labels, creationTimestamp=created)

    objects = [
        *(node("a"), best_effort("old", "a", 1), best_effort("young", "a", 3)),
        *(node("b"), best_effort("middle", "b", 2), running("kept", "b", cpu="2")),
        pod("p", cpu="2"),
    ]
    answer = simulate("evict_youngest.py", objects, code=0)
    assert answer["placed"] == {"default/p": "a"}
    assert answer["preempted"] == {"default/young": "default/p"}


def test_start_together(simulate):
    def team(name, size):
        labels = {"team": name, "team-size": str(size)}
        return [pod(f"{name}{i}", labels, cpu="1") for i in range(size)]

    objects = [node("n"), *team("a", 2), *team("b", 3), pod("typo", {"team": "c"}, cpu="0")]
    answer = simulate("start_together.py", objects)
    assert sorted(answer["placed"]) == ["default/a0", "default/a1"]
    assert "timed out after 30 s: team b is not complete" in answer["pending"]["default/b0"]
    assert "a team needs the label team-size" in answer["pending"]["default/typo"]


def test_licences(simulate):
    licensed = [pod(f"cad{i}", {"licensed": "yes"}) for i in range(3)]
    answer = simulate("licences.py", [node("n"), *licensed, pod("other")])
    assert answer["pending"] == {
        "default/cad2": 'running Reserve plugin "licences": no licence seat is free'
    }


def test_load_aware(tmp_path, monkeypatch):
    plugin, subject = EXAMPLES / "load_aware.py", make_pod(cpu=1)
    nodes = [make_node(name, cpu=10) for name in ("idle", "warm", "hot", "unknown")]
    load = {"idle": 0.1, "warm": 0.5, "hot": 0.7}
    scores = run_plugin(plugin, subject, nodes, feeds={"load": load}).scores
    assert sorted(scores, key=scores.get) == ["unknown", "hot", "idle", "warm"]
    assert run_plugin(plugin, subject, nodes, feeds={"load": None}).scores == {}
    (file := tmp_path / "load.json").write_text('{"hot": 0.4}')
    for source in (str(file), file.as_uri()):
        monkeypatch.setenv("LOAD_SOURCE", source)
        assert explain(nodes, subject, plugins=[plugin]).node == "hot"


@pytest.mark.parametrize(
    ("deferrable", "carbon", "wait"),
    [
        ("true", [(0, 300), (600, 250), (900, 100)], 900),
        ("true", [(0, None), (50, 100)], 50),
        ("true", [(0, 300), (4000, 100)], 3000),
        ("false", 300, 0),
    ],
)
def test_clean_power(deferrable, carbon, wait):
    config = load_config(None, [EXAMPLES / "clean_power.py"])
    simulation = Simulation(
        config.with_series(read_feeds({"carbon": carbon})), [record_of(node("n"))]
    )
    simulation.submit(record_of(pod("p", {"deferrable": deferrable}))[1])
    while Bind not in map(type, list(simulation.run())):
        assert simulation.advance(5000)
    assert simulation.now == wait


def test_clean_power_fetches_one_number(tmp_path, monkeypatch):
    (file := tmp_path / "carbon").write_text("150\n")
    monkeypatch.setenv("CARBON_URL", file.as_uri())
    subject = make_pod(labels={"deferrable": "true"})
    assert explain([make_node("n")], subject, plugins=[EXAMPLES / "clean_power.py"]).node == "n"
