"""Replays: means over time, repetitions, and what became of each pod."""

import json
import math
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler import Wait, permit, scorer
from scheduler.lab.resampling import resampled
from scheduler.lab.scenario import Timing
from scheduler.lab.setup import Setup
from tests.support.lab import jobs, quietly
from tests.support.traces import write

EXAMPLES = Path(__file__).parents[1] / "examples"
ZONES = "aab"
FIRST_FIT = scorer(name="first_fit", ties="first")(lambda pod, nodes: 0)
POD = st.tuples(
    st.sampled_from([100, 400, 900, 5000]),
    st.sampled_from(["", *range(0, 200, 10), 0.25, 77.5]),
    st.sampled_from(["", 0, 0.5, 10, 35, 300]),
    st.sampled_from([0, 0, 5]),
    st.sampled_from(["", "web", "db"]),
)


def cores_in_use(nodes):
    return nodes.requested["cpu"].sum() / 1000


def naive_state(running):
    """From the records of the running pods alone."""
    cpu = sum(pod["requests.cpu"] for pod in running)
    state = {
        "cpu_allocated": 100 * cpu / 3000,
        "memory_allocated": 100 * len(running) / 3000,
        "nodes_in_use": len({pod["node"] for pod in running}),
        "cores_in_use": cpu / 1000,
    }
    groups = defaultdict(list)
    for pod in running:
        groups[pod.get("labels.group")].append(pod["node"])
    if replicas := [nodes for name, nodes in groups.items() if name and len(nodes) > 1]:
        zones = [Counter(ZONES[int(node[-1])] for node in nodes) for nodes in replicas]
        state["zone_skew"] = fmean(abs(each["a"] - each["b"]) for each in zones)
        state["worst_node_loss"] = 100 * fmean(max(Counter(n).values()) / len(n) for n in replicas)
    return state


def naive_means(pods, start, end):
    times = {t for pod in pods for t in (pod["start"], pod["end"]) if t and start < t < end}
    areas, seconds = Counter(), Counter()
    for since, until in pairwise(sorted({start, end, *times})):
        started = [pod for pod in pods if pod["start"] is not None and pod["start"] <= since]
        running = [pod for pod in started if pod["end"] is None or pod["end"] > since]
        for name, value in naive_state(running).items():
            areas[name] += value * (until - since)
            seconds[name] += until - since
    return {name: areas[name] / seconds[name] for name in seconds}


@given(st.lists(POD, min_size=1, max_size=25), st.sampled_from([0, 20, 3600]))
def test_the_means_over_time_equal_a_naive_integration_of_the_records(rows, patience):
    with TemporaryDirectory() as folder:
        trace = jobs(Path(folder), [(100, 0, 1, 0, ""), *rows], more=["priority", "group"])
        write(
            trace["nodes"], [["cpu_milli", "memory_mib", "zone"], *([1000, 1000, z] for z in ZONES)]
        )
        result = quietly(["default"], **trace, seeds=1, patience=patience, measures=[cores_in_use])
    (row,), pods = result.rows(), result.pods()
    start, end = row["window_start"], row["window_end"]
    if start == end:
        return
    expected = naive_means(pods, start, end)
    names = (*expected, "zone_skew", "worst_node_loss")
    assert {name: row[name] for name in names if name in row} == pytest.approx(expected, abs=1e-9)
    curve, percent = result.to_dict()["policies"]["default"]["cpu_allocation_over_time"], end / 100
    for k in (0, 37, 100):
        within = naive_means(pods, max(k - 0.5, 0) * percent, min(k + 0.5, 100) * percent)
        assert curve[str(k)]["mean"] == pytest.approx(within["cpu_allocated"], abs=1e-6)


def bursts(count):
    """Busy for 90 seconds of each 100, and idle at every round time."""
    return [
        *((10, 100 * i, 1) for i in range(count + 1)),
        *((1000, 100 * i + 5, 90) for i in range(count)),
    ]


@pytest.mark.parametrize(("count", "tolerance"), [(20, 0.02), (100, 1)])
def test_a_node_that_is_busy_nine_tenths_of_the_time_shows_that(tmp_path, count, tolerance):
    summary = quietly(["default"], **jobs(tmp_path, bursts(count))).to_dict()["policies"]["default"]
    assert summary["cpu_allocated"]["mean"] == pytest.approx(90, abs=tolerance)


@pytest.mark.parametrize(("count", "tolerance"), [(20, 1e-9), (200, 4)])
def test_fragmentation_is_weighted_by_time_too(tmp_path, count, tolerance):
    rows = [(600, 100 * i + 5, 90) for i in range(count + 1)]
    (row,) = quietly(["default"], **jobs(tmp_path, rows), seeds=1).rows()
    assert row["fragmentation"] == pytest.approx(0.9 * 40, abs=tolerance)


def test_each_pod_has_a_record_and_the_measures_follow_from_them(tmp_path):
    rows = [(900, 0, 100), (900, 10, 50), (900, 20, 10), (50, "", ""), (50, 200, 0)]
    result = quietly(["default"], **jobs(tmp_path, rows), seeds=1, patience=95)
    fields = ("name", "origin", "outcome", "arrival", "start", "end", "wait", "node", "attempts")
    assert [tuple(map(pod.get, fields)) for pod in result.pods()] == [
        ("pod-3", "start", "running", 0, 0, None, 0, "node-0", 1),
        ("pod-0", "arrival", "finished", 0, 0, 100, 0, "node-0", 1),
        ("pod-1", "arrival", "finished", 10, 100, 150, 90, "node-0", 2),
        ("pod-2", "arrival", "unplaced", 20, None, None, 95, None, 1),
        ("pod-4", "arrival", "finished", 200, 200, 200, 0, "node-0", 1),
    ]
    assert "1 Insufficient cpu" in result.pods()[3]["reason"]
    served = [1, 50 / 140, 0, 1]
    expected = {
        "unplaced": 1,
        "wait_seconds": (90 + 95) / 4,
        "completion_seconds": (100 + 140 + 0) / 3,
        "slowdown": (1 + 140 / 50 + 1) / 3,
        "makespan_seconds": 200,
        "fairness": sum(served) ** 2 / (4 * sum(each**2 for each in served)),
    }
    assert {key: result.rows()[0][key] for key in expected} == pytest.approx(expected)
    assert any("gave up" in each for each in result.to_dict()["warnings"])


def test_a_victims_replacement_starts_over_and_its_completion_counts_from_the_first(tmp_path):
    rows = [(900, 0, 100, 0, "job"), (900, 40, 10, 9, "")]
    result = quietly(["default"], **jobs(tmp_path, rows, more=["priority", "group"]), seeds=1)
    fields = ("name", "origin", "outcome", "start", "end")
    assert [tuple(map(pod.get, fields)) for pod in result.pods()] == [
        ("pod-0", "arrival", "evicted", 0, 40),
        ("pod-1", "arrival", "finished", 40, 50),
        ("pod-0", "replacement", "finished", 50, 150),
    ]
    (row,) = result.rows()
    assert (row["evicted"], row["completion_seconds"], row["wait_seconds"]) == (1, 80, 5)


def test_pods_that_arrive_together_are_sorted_and_measured_to_their_end(tmp_path):
    trace = jobs(tmp_path, [(1000, 7, 30), (500, 7, 20), (1000, 7, 10)])
    columns = {"duration": "annotation:example.com/expected-seconds"}
    policies = ["default", EXAMPLES / "shortest_job_first.py"]
    first, shortest = quietly(policies, **trace, columns=columns, seeds=1).rows()
    assert (first["wait_seconds"], shortest["wait_seconds"]) == pytest.approx((80 / 3, 40 / 3))
    assert (shortest["window_start"], shortest["window_end"]) == (7, 67)
    assert shortest["cpu_allocated"] == pytest.approx(100 * 50 / 60)


def test_a_pod_that_waits_for_its_permit_has_not_started(tmp_path):
    @permit
    def later(pod, node):
        return Wait("too early", seconds=50) if pod.name == "pod-0" else None

    trace = jobs(tmp_path, [(500, 0, 10), (1, 100, 0)])
    result = quietly([later], **trace, seeds=1, patience=30)
    assert result.pods()[0]["outcome"] == "unplaced"
    assert result.rows()[0]["cpu_allocated"] == 0


def busy_trace(tmp_path, count):
    random, now, rows = Random(0), 0, []
    for _ in range(count):
        now += random.randrange(20)
        rows.append((random.choice([200, 500, 800]), now, random.randrange(5, 60)))
    return jobs(tmp_path, rows, nodes=[(1000, 1000)] * 3)


@pytest.mark.slow
def test_each_seed_replays_another_trace_and_seed_0_the_given_one(tmp_path):
    trace = busy_trace(tmp_path, 120)
    result = quietly([FIRST_FIT, "best-fit"], **trace, seeds=3)

    def arrivals(policy, seed):
        return [(pod["arrival"], pod["requests.cpu"]) for pod in result.pods(policy, seed)]

    given = [line.split(",") for line in trace["pods"].read_text().split()[1:]]
    assert arrivals("first_fit", 0) == [(int(each[2]), int(each[1])) for each in given]
    assert arrivals("first_fit", 1) == arrivals("best-fit", 1) != arrivals("first_fit", 2)
    assert len({pod["name"] for pod in result.pods("best-fit", 1)}) == len(arrivals("best-fit", 1))
    assert result.to_dict()["seeds_vary"] == "workload"
    assert result.to_dict()["policies"]["first_fit"]["wait_seconds"]["ci95"] > 0


def test_a_trace_too_short_to_resample_is_one_observation(tmp_path):
    result = quietly([FIRST_FIT, "default"], **busy_trace(tmp_path, 30), seeds=3)
    difference = result.to_dict()["differences"]["default"]["nodes_in_use"]
    assert difference["mean"] > 0
    assert difference["ci95"] is None
    assert "only ties vary" in str(result)
    assert not any(line.endswith(" *") or " *  " in line for line in str(result).splitlines())


@pytest.mark.slow
def test_the_queueing_tutorial_runs_as_written(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "queueing.md").read_text()
    script = "".join(re.findall("```sh\n(.*?)```", page, re.S))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    for table in re.search("tables:\n\n```\n(.*?)```", page, re.S)[1].split("\n\n"):
        assert table in shown
    assert "Warning" not in shown
    results = json.loads((tmp_path / "lab-results" / "results.json").read_text())
    wait = results["differences"]["sjf"]["wait_seconds"]
    assert wait["mean"] + wait["ci95"] < 0


def test_seeds_that_all_agree_get_no_star(tmp_path):
    trace = jobs(tmp_path, [(100, 0, 0)], nodes=[(1000, 10)] * 4) | {"protocol": "fill"}
    text = str(quietly(["default", "most-allocated"], **trace, arrive=20, seeds=3))
    assert "-3.00 ± 0.00" in text
    assert "-3.00 ± 0.00 *" not in text


@pytest.mark.parametrize("arrival", [float, lambda i: i**2, lambda i: 0, lambda i: i // 150])
def test_resampling_keeps_the_mean_work_and_the_pods_that_run_from_the_start(tmp_path, arrival):
    (pod,) = Setup.read(**jobs(tmp_path, [(1, 0, 1)])).scenario(0).pods
    first = [(pod, Timing(0, math.inf, True))]
    pods = [(pod, Timing(arrival(i), i)) for i in range(300)]
    draws = [resampled(first + pods, Random(seed)) for seed in range(100)]
    assert all(each[0] == first[0] and min(t.arrival for _, t in each) == 0 for each in draws)
    work = [sum(times.lifetime for _, times in each[1:]) for each in draws]
    assert fmean(work) == pytest.approx(sum(range(300)), rel=0.02)
    assert len(set(work)) > 50
