"""`bench -f`: what it takes from a source, and its arithmetic. Nothing here is timed."""

import json

import pytest

from scheduler import InputError
from scheduler.bench.plan import PRESETS
from scheduler.bench.rules import report
from scheduler.bench.rules.cluster import Layout
from scheduler.bench.rules.results import (
    ClusterSize,
    Difference,
    Measurement,
    RuleCost,
    RuleResults,
)
from scheduler.bench.rules.rigs import EngineRig
from scheduler.bench.rules.scene import arrange
from scheduler.bench.rules.study import Study
from scheduler.sandbox.binaries import FOLDER_VARIABLE
from scheduler.sim.objects import ObjectSet
from tests.support.asking import run, running, spread, workload, zoned
from tests.support.generate import ZONE
from tests.support.objects import apart_from, beside

SMALL, LARGE = ClusterSize(6, 12), ClusterSize(30, 60)
CHART = [
    workload("web", 4, affinity=apart_from("web"), nodeSelector={"pool": "web"}),
    workload("cache", 2, affinity=beside("db")),
    workload("db", 3, "StatefulSet"),
    workload("agent", kind="DaemonSet", topologySpreadConstraints=spread("agent", "rack")),
]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("scheduler.bench.rules.run.can_plot", lambda: False)

    def bench(objects, *flags, code=0):
        result = run(objects, "bench", "--pending=12", "--out", tmp_path, *flags)
        assert result.exit_code == code, result.output
        return json.loads((tmp_path / "results.json").read_text()), result

    return bench


def scene_of(objects, size=SMALL):
    study = Study(source := ObjectSet(objects), limit=1)
    engine = EngineRig(PRESETS["small"], Layout(source, study).fixtures(size))
    return study, arrange(study, study.subjects[0], engine.simulation)


def test_a_chart_is_measured_at_two_sizes_on_the_engine_where_the_sandbox_cannot_run(
    bench, monkeypatch
):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    results, printed = bench(CHART, "--nodes=6", "--running=12")
    assert (results["format"], results["version"]) == ("tessera-bench-rules", 1)
    assert (results["mode"], results["violations"]) == ("engine", [])
    assert results["sizes"] == [{"nodes": 6, "running": 12}, {"nodes": 30, "running": 60}]
    assert {
        each["workload"]: [m["replicas"] for m in each["measurements"]]
        for each in results["workloads"]
    } == {
        "Deployment default/web": [4, 4],
        "Deployment default/cache": [2, 2],
        "DaemonSet default/agent": [6, 30],
    }
    assert results["without_rules"] == ["StatefulSet default/db"]
    assert printed.stdout.startswith(results["conclusion"])
    for warning in ("engine mode alone", "node affinity of Deployment default/web", "has rack"):
        assert warning in printed.stderr and warning in str(results["warnings"])


def test_a_snapshot_gives_the_size_and_one_workload_for_an_owners_pods(bench):
    pods = [running(f"web-{i}", f"n{i}", "web", affinity=apart_from("web")) for i in (1, 2, 3)]
    results, _ = bench([*zoned("aabb"), *pods], "--mode=engine", "--sweep-nodes=8")
    assert results["sizes"] == [{"nodes": 4, "running": 3}, {"nodes": 8, "running": 6}]
    [found] = results["workloads"]
    assert (found["workload"], found["measurements"][0]["replicas"]) == (
        "ReplicaSet default/web",
        3,
    )


def test_only_the_rules_differ_between_the_two_sides():
    _, scene = scene_of(CHART[:1])
    sides = [
        [*scene.running(with_rules=side), scene.incoming(0, with_rules=side)]
        for side in (True, False)
    ]
    assert len(sides[0]) == 4
    for with_rules, without in zip(*sides, strict=True):
        assert with_rules["spec"].pop("affinity") == apart_from("web")
        assert with_rules == without


def test_pods_that_a_required_affinity_needs_come_from_the_source_or_are_made_up():
    study, scene = scene_of(CHART[1:3])
    assert ([pod["metadata"]["labels"]["app"] for pod in scene.peers], study.stand_ins) == (
        ["db"] * 3,
        {},
    )
    assert len({pod["spec"]["nodeName"] for pod in scene.peers}) == 3
    study, scene = scene_of(CHART[1:2])
    assert scene.peers[0]["metadata"]["labels"] == {"app": "db"}
    assert "were made up" in next(study.warnings())


def test_replicas_that_do_not_fit_are_named(bench):
    crowded = workload("crowded", 5, affinity=apart_from("crowded", ZONE))
    results, _ = bench([crowded], "--mode=engine", "--nodes=6", "--sweep-nodes=")
    assert "with 3 of its 5 replicas, which is all that fit" in str(results["warnings"])


def test_a_workload_that_fits_nowhere_is_no_result(bench):
    torn = workload("torn", 2, affinity=beside("db") | apart_from("db", ZONE))
    results, _ = bench([torn], "--mode=engine", "--nodes=6", "--sweep-nodes=", code=1)
    assert "0/6 nodes are available" in results["not_measured"]["Deployment default/torn"]


def test_a_source_without_rules_says_so_and_an_empty_one_is_refused(bench):
    results, _ = bench([*zoned(), CHART[2]])
    assert results["sizes"] == [{"nodes": 3, "running": 12}, {"nodes": 1000, "running": 4000}]
    assert results["conclusion"].startswith("No workload has an inter-pod or spread rule")
    with pytest.raises(InputError, match="no workload and no Pod"):
        bench(zoned())


def test_a_size_past_the_limit_is_refused(bench):
    with pytest.raises(InputError, match="from 1 to 50,000"):
        bench(CHART, "--sweep-nodes=50001")


def test_the_limit_keeps_one_workload_of_each_form_of_rule():
    larger = workload("larger", 9, affinity=apart_from("larger"))
    study = Study(ObjectSet([*CHART[:3], larger]), limit=2)
    assert [app.labels["app"] for app in study.subjects] == ["larger", "cache"]
    assert study.not_measured == {
        "Deployment default/web": "beyond --limit 2; its rules are like those of "
        "Deployment default/larger"
    }


@pytest.mark.parametrize(
    ("costs", "proven"),
    [
        ([2] * 12, 2),
        ([2] * 11 + [-90], 2),
        ([2] * 10 + [-1] * 2, 0),
        ([-2] * 12, -2),
        ([0.25] * 12, 0),
        ([2] * 7, 0),
    ],
    ids=["clear", "an outlier", "disputed", "a saving", "under 5%", "too few rounds"],
)
def test_a_cost_counts_only_beyond_the_noise(costs, proven):
    assert Difference.of([10 + each for each in costs], [10] * len(costs)).proven_cost == proven


def test_the_ranking_and_the_conclusion():
    def cost(name, *milliseconds):
        times = (Difference.of([(1 + ms) / 1e3] * 12, [1e-3] * 12) for ms in milliseconds)
        columns = [(who, size) for who in results.schedulers for size in results.sizes]
        found = [Measurement(*column, 1, each, each, None) for column, each in zip(columns, times)]
        return RuleCost(name, [], found)

    results = RuleResults(
        seed=0,
        hardware={},
        versions={},
        schedulers=("kube-scheduler", "tessera"),
        sizes=[SMALL, LARGE],
        rounds=12,
        pods_per_batch=1,
    )
    results.workloads = [cost("a", 0, -0.5, 0, 0), cost("b", 2, 4, 0, 0), cost("c", 1, 9, 0, 0)]
    report.rank(results)
    assert [row[:4] for row in report.tables(results, details=False)[0].rows] == [
        ["1", "c", "+1", "+9"],
        ["2", "b", "+2", "+4"],
        ["3", "a", "within noise (< 0)", "-0.5"],
    ]
    assert report.conclusion(results) == (
        "The rules of c cost most: they slow each pod's decision in kube-scheduler by 1 ms on "
        "6 nodes and 9 ms on 30 nodes, and in Tessera by nothing measurable."
    )
