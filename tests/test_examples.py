"""The example plugins do what the manual says, in `simulate` and in the lab alike."""

from collections import Counter
from pathlib import Path

import pytest

from scheduler.lab import compare
from tests.support.asking import ask, running, saved, workload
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
