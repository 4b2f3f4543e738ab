"""`compare`, its protocols and measures, and `tessera lab compare`."""

import csv
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from scheduler import InputError, NodeArray, Stateful, scorer
from scheduler.lab.intervals import estimate, student_t
from tests.support.generate import PREFERRED, ZONE
from tests.support.lab import manifests, quietly, repeatable
from tests.support.objects import configuration, node, node_affinity, pod, term
from tests.support.traces import write, write_trace

TIGHT_PACK = Path(__file__).parents[1] / "examples" / "tight_pack.py"


def lab(*arguments, cwd):
    command = [sys.executable, "-m", "scheduler", "lab", "compare", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=120)


@pytest.mark.parametrize(
    ("freedom", "point"),
    [(1, 12.706), (2, 4.303), (3, 3.182), (9, 2.262), (30, 2.042), (999, 1.962)],
)
def test_student_t_matches_the_tables(freedom, point):
    assert student_t(freedom) == pytest.approx(point, abs=0.001)


def test_intervals():
    assert estimate([1, 2, 3]) == {"mean": 2, "ci95": pytest.approx(4.303 / 3**0.5, abs=0.001)}
    assert estimate([5]) == {"mean": 5, "ci95": None}


def test_measures_of_a_known_placement(tmp_path):
    apart = {"podAntiAffinity": {PREFERRED: [{"weight": 3, "podAffinityTerm": term("web")}]}}
    rules = apart | node_affinity(ZONE, "In", "x", preferred=True)

    def web(name, on):
        return pod(name, {"app": "web"}, cpu="1", memory="1Gi", affinity=rules, nodeName=on)

    nodes = [node("a", {ZONE: "x"}), node("b", {ZONE: "y"}), node("c", {ZONE: "z"}, cpu="2")]
    files = manifests(
        tmp_path, *nodes, web("1", "a"), web("2", "a"), web("3", "b"), pod("big", cpu="3500m")
    )
    (row,) = repeatable(quietly(["default"], manifests=files, seeds=1))
    assert row == pytest.approx(
        {
            "policy": "default",
            "seed": 0,
            "cpu_allocated": 30,
            "memory_allocated": 12.5,
            "fragmentation": 70,
            "nodes_in_use": 2,
            "preferences_satisfied": 100 * (1 + 1 + 3) / 12,
            "zone_skew": 2,
            "worst_node_loss": 200 / 3,
            "unplaced": 1,
            "decision_ms": 0,
        }
    )


def test_a_cluster_with_nothing_pending_is_placed_afresh(tmp_path):
    pods = [pod(name, cpu="1", nodeName=name, schedulerName="default-scheduler") for name in "ab"]
    files = manifests(tmp_path, node("a"), node("b"), *pods)
    result = quietly(["default", "most-allocated"], manifests=files).to_dict()
    assert result["policies"]["default"]["nodes_in_use"] == {"mean": 2, "ci95": 0}
    assert result["differences"]["most-allocated"]["nodes_in_use"] == {"mean": -1, "ci95": None}


def test_preemption_takes_its_victims(tmp_path):
    stored = {"resourceVersion": "1"}
    pods = [pod("low", cpu="3", nodeName="a"), pod("high", cpu="3", priority=9)]
    pods = [each | {"metadata": each["metadata"] | stored} for each in pods]
    result = quietly(["default"], manifests=manifests(tmp_path, node("a"), *pods), placements=True)
    assert result.placements("default") == {"default/high": "a"}
    assert result.rows()[0]["evicted"] == 1


def test_a_fill_draws_pods_up_to_the_share_and_drops_what_does_not_fit(tmp_path):
    nodes = write(tmp_path / "n.csv", [["cpu_milli", "memory_mib", "gpu"], [9000, 9000, 4]])
    pods = write(tmp_path / "p.csv", [["cpu_milli", "memory_mib", "gpu_milli"], [1, 1, 600]])
    summary = quietly(["best-fit"], nodes=nodes, pods=pods).to_dict()["policies"]["best-fit"]
    curve = {int(k): each["mean"] for k, each in summary["gpu_allocation"].items()}
    assert list(curve) == list(range(131))
    assert [curve[k] for k in (0, 14, 15, 59, 60, 100, 130)] == [0, 0, 15, 45, 60, 60, 60]
    assert (summary["unplaced"]["mean"], summary["fragmentation"]["mean"]) == (4, 40)


@pytest.mark.parametrize(
    ("options", "wait", "unplaced"),
    [
        ({}, (90 + 130) / 3, 0),
        ({"speedup": 10}, (99 + 148) / 3, 0),
        ({"patience": 95}, (90 + 95) / 3, 1),
    ],
)
def test_a_replay_queues_pods_until_others_leave(tmp_path, options, wait, unplaced):
    nodes = write(tmp_path / "n.csv", [["cpu_milli", "memory_mib"], [1000, 1000]])
    header = ["cpu_milli", "memory_mib", "creation_time", "deletion_time"]
    pods = write(tmp_path / "p.csv", [header, [900, 1, 0, 100], [900, 1, 10, 60], [900, 1, 20, 70]])
    row = quietly(["default"], nodes=nodes, pods=pods, protocol="replay", **options).rows()[0]
    assert (row["wait_seconds"], row["unplaced"]) == (pytest.approx(wait), unplaced)


def test_the_generated_workload_holds_its_load_in_a_replay():
    result = quietly(["default"], size=15, protocol="replay", arrive=50).to_dict()["policies"]
    assert 35 < result["default"]["cpu_allocated"]["mean"] < 65
    assert len(result["default"]["cpu_allocation_over_time"]) == 101
    assert result["default"]["gpu_allocation"] == {}


def test_a_grid_sweeps_parameters_and_weights_of_the_policies_that_have_them():
    grid = {"cpu_share": [0, 1], "tight_pack.weight": [20]}
    result = quietly(["default", TIGHT_PACK], size=12, arrive=50, grid=grid).to_dict()
    names = [f"tight_pack[cpu_share={each},tight_pack.weight=20]" for each in (0, 1)]
    assert list(result["policies"]) == ["default", *names]
    assert result["definitions"][names[1]]["config"]["profiles"] == [
        {
            "plugins": {"score": {"enabled": [{"name": "tight_pack", "weight": 20}]}},
            "pluginConfig": [{"name": "tight_pack", "args": {"cpu_share": 1}}],
        }
    ]
    assert result["differences"][names[1]]["nodes_in_use"]["mean"] < 0


def test_a_grid_sweeps_the_load_and_each_load_has_its_own_baseline():
    policies = ["default", "most-allocated"]
    swept = quietly(policies, size=6, grid={"arrive": [30, 60]}, baseline="most-allocated")
    single, results = quietly(policies, size=6, arrive=60, baseline=policies[1]), swept.to_dict()
    assert list(results["differences"]) == ["default[arrive=30]", "default[arrive=60]"]
    for key in ("nodes_in_use", "cpu_allocation"):
        expected = single.to_dict()["differences"]["default"][key]
        assert results["differences"]["default[arrive=60]"][key] == expected
    assert results["sweep"]["default[arrive=60]"] == {
        "policy": "default",
        "point": {"arrive": 60},
        "baseline": "most-allocated[arrive=60]",
    }
    assert "Filled to 30, 60% of capacity" in str(swept)


def test_the_first_seed_moves_the_seeds():
    whole = quietly(["default"], size=4, seeds=3, placements=True)
    later = quietly(["default"], size=4, first_seed=1, placements=True)
    assert repeatable(later) == repeatable(whole)[1:]
    assert later.to_dict()["seeds"] == [1, 2]
    assert later.placements("default", 2) == whole.placements("default", 2)
    assert later.placements("default") == whole.placements("default", 1)


def counting():
    seen = []

    @scorer
    def learner(pod, nodes):
        seen.append(pod.name)
        return nodes.requested["cpu"]

    return learner, seen


@pytest.mark.slow
def test_with_one_job_a_plugin_keeps_what_it_learns_and_no_run_is_reused(tmp_path, caplog):
    counts = []
    for _ in range(2):
        learner, seen = counting()
        quietly([learner], size=3, out=tmp_path)
        counts.append(len(seen))
    assert counts[0] == counts[1] > 0
    assert "changes are lost" not in caplog.text


def test_with_one_job_a_plugin_need_not_be_picklable():
    lock, seen = threading.Lock(), []
    plugin = scorer(name="locked")(lambda pod, nodes: seen.append(lock.locked()) or 0)
    quietly([plugin], size=3)
    assert seen
    with pytest.raises(InputError, match=r"policy locked: .*pass jobs=1"):
        quietly([plugin], size=3, jobs=2)


@pytest.mark.parametrize("options", [{"jobs": 2}, {"jobs": None, "seeds": 1}])
def test_otherwise_each_run_has_a_copy_and_lost_changes_are_pointed_out(options):
    learner, seen = counting()
    steady = scorer(name="steady")(lambda pod, nodes: nodes.requested["cpu"])
    policies = [learner, steady] if options["jobs"] else [learner]
    (warning,) = (w for w in quietly(policies, size=3, **options).findings if "are lost" in w)
    assert warning.startswith("policy learner: ")
    assert seen == []


@pytest.mark.slow
def test_a_folder_loses_only_what_the_lab_wrote_there(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "mine.pdf").touch()
    quietly(["default"], size=2, out=tmp_path, scores=1)
    assert (tmp_path / "scores.csv").exists()
    quietly(["default"], size=2, out=tmp_path, records=False)
    assert not {"scores.csv", "records.csv"} & {each.name for each in tmp_path.iterdir()}
    assert (tmp_path / "figures" / "mine.pdf").exists()
    (tmp_path / "records.csv").write_text("mine")
    with pytest.raises(InputError, match=r"records\.csv is not the lab's"):
        quietly(["default"], size=2, out=tmp_path)


def test_a_name_a_configuration_and_a_grid_can_say_the_same():
    strategy = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    policies = {"x": "most-allocated", "y": configuration({"pluginConfig": [strategy]})}
    grid = {"NodeResourcesFit.scoringStrategy.type": ["MostAllocated"]}
    rows = repeatable(quietly(policies, size=8)) + repeatable(
        quietly(["default"], size=8, grid=grid)
    )
    rows = [{**row, "policy": ""} for row in rows]
    assert rows[:2] == rows[2:4] == rows[4:]
    assert rows[0] != rows[1]


def test_a_file_scores_alone_on_a_trace(tmp_path):
    (tmp_path / "mine.py").write_text("from scheduler.policies.best_fit import best_fit\n")
    policies, files = ["best-fit", tmp_path / "mine.py"], write_trace(tmp_path)
    alone, added = (
        quietly(policies, **files, alone=each, placements=True) for each in (None, False)
    )
    assert alone.placements("mine") == alone.placements("best-fit") != added.placements("mine")


def test_a_scorer_that_never_scores_is_pointed_out(caplog):
    quietly([scorer(name="forgetful")(lambda pod, nodes: None)], size=4)
    assert "policy forgetful: forgetful returned None for every pod" in caplog.text


@pytest.mark.slow
def test_a_pool_and_dask_give_what_one_process_gives(tmp_path):
    from distributed import LocalCluster

    @scorer
    def local_function(pod, nodes):
        return nodes.random.random(len(nodes))

    class LocalClass(Stateful):
        def __init__(self):
            self.seen = NodeArray()

        def reserve(self, pod, node):
            self.seen[node] += 1

        def score(self, pod, nodes, *, sign: int = 1):
            return sign * self.seen[nodes]

    policies, files = (
        ["fgd", "random", TIGHT_PACK, local_function, LocalClass],
        write_trace(tmp_path),
    )
    expected = repeatable(quietly(policies, **files))
    assert repeatable(quietly(policies, **files, jobs=2)) == expected
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    no_http = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback, **no_http) as cluster:
        assert repeatable(quietly(policies, **files, dask=cluster.scheduler_address)) == expected


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_and_an_edit_is_noticed(tmp_path):
    plugin, log, stop = tmp_path / "mine.py", tmp_path / "log", tmp_path / "stop"
    plugin.write_text(f"""
from pathlib import Path
from scheduler import Stateful

class Mine(Stateful):
    def __init__(self):
        log = Path({str(log)!r})
        if Path({str(stop)!r}).exists() and log.read_text() == "xx":
            raise KeyboardInterrupt
        log.write_text(log.read_text() + "x")

    def reserve(self, pod, node):
        pass
""")

    def runs_made(**options):
        log.write_text("")
        result = quietly([plugin], size=4, seeds=3, out=tmp_path / "out", **options)
        return len(log.read_text()), repeatable(result)

    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        runs_made()
    stop.unlink()
    (resumed, rows), (afresh, same) = runs_made(), runs_made(fresh=True)
    assert (resumed, afresh, rows) == (1, 3, same)
    plugin.write_text(plugin.read_text() + "# edited\n")
    assert runs_made()[0] == 3


@pytest.mark.parametrize(
    ("marker", "body", "cause"),
    [
        ("scorer", "return 1 / 0", ":4: ZeroDivisionError"),
        ("scorer", "return [1, 2]", r":2: ValueError: returned shape \(2,\)"),
        ("scorer", "return nodes.requested['none'] / 0", ":2: ValueError: .* NaN"),
        ("node_filter", "yield 'no', [1]", ":2: ValueError: rejected must be"),
    ],
)
def test_a_failing_plugin_is_fatal(tmp_path, marker, body, cause):
    plugin = tmp_path / "bad.py"
    plugin.write_text(f"from scheduler import *\n@{marker}\ndef broken(pod, nodes):\n    {body}\n")
    with pytest.raises(InputError, match=f"policy bad, seed 0: .*broken.*bad.py{cause}"):
        quietly([plugin], size=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": ["best_fit"]}, "no policy best_fit.*best-fit"),
        ({"policies": ["missing.py"]}, "missing.py: No such file"),
        (
            {"policies": [configuration({"schedulerName": "a"}, {"schedulerName": "b"})]},
            "one profile",
        ),
        ({"policies": [TIGHT_PACK], "grid": {"cpu_shar": [1]}}, "cpu_shar: no policy.*cpu_share"),
        ({"policies": [TIGHT_PACK], "grid": {"cpu_share": ["x"]}}, r"cpu_share=x\]: .*cpu_share"),
        ({"policies": [TIGHT_PACK], "grid": {"weight": [0]}}, "0 is not a whole number above 0"),
        ({"policies": [TIGHT_PACK], "grid": {"alpha": [1]}}, r"after a \* in the def"),
        ({"policies": [TIGHT_PACK], "grid": {"weight": [1], "tight_pack.weight": [2]}}, "the same"),
        ({"policies": [TIGHT_PACK], "grid": {"weight": 1}}, "needs a list"),
        ({"seeds": range(3)}, "seeds: must be a whole number"),
        ({"baseline": "fgd"}, "fgd is not compared"),
        ({"nodes": "n.csv", "size": None}, "both its nodes and its pods"),
        ({"speedup": 2}, "replay of a trace only"),
        ({"seeds": 0}, "seeds: must be"),
        ({"first_seed": -1}, "first_seed: must be from 0"),
        ({"scores": True}, "scores: must be the number of nodes"),
        ({"by": ["ap"]}, "no pod has the label ap.*app"),
        ({"columns": {"a": "label"}}, "applies to a trace only"),
        ({"grid": {"arrive": [50, 0]}}, "arrive: must be a whole percentage"),
        ({"grid": {"arrive": ["high"]}}, "grid arrive: must be numbers"),
        ({"grid": {"arrive": [50], "speedup": [2]}}, "one of arrive and speedup"),
        ({"grid": {"speedup": [2]}}, "replay of a trace only"),
    ],
)
def test_wrong_choices_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        quietly(**{"size": 3} | options)


@pytest.mark.slow
def test_the_command_writes_every_format_and_names_stay_text(tmp_path):
    files, name = write_trace(tmp_path), "=<b>$x$"
    (tmp_path / f"{name}.py").write_text(TIGHT_PACK.read_text() + "print('noise')\n")
    trace = ["--nodes", files["nodes"], "--pods", files["pods"], "--seeds", 2]
    done = lab("--policy", "fgd", f"{name}.py", *trace, "--arrive", 130, "-o", "json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results, out = json.loads(done.stdout), tmp_path / "lab-results"
    assert (results["format"], results["version"]) == ("tessera-lab", 1)
    assert results == json.loads((out / "results.json").read_text())
    assert set(results["policies"][name]["gpu_allocation"]["100"]) == {"mean", "ci95"}
    with (out / "runs.csv").open() as file:
        assert [row["policy"] for row in csv.DictReader(file)] == ["fgd"] * 2 + [f"'{name}"] * 2
    report = (out / "report.html").read_text()
    assert "<svg" in report
    assert "<b>" not in report
    again = lab("--policy", f"fgd,{name}.py", *trace, cwd=tmp_path)
    assert "Resuming with 4 of 4 runs" in again.stderr
    assert "GPU AT 130%" in again.stdout
