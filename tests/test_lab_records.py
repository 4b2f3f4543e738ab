"""The records of pods and decisions, the classes of pods, and users' own measures."""

from pathlib import Path

import pandas as pd
import pytest

from scheduler import InputError, node_filter
from tests.support.files import invoke
from tests.support.lab import jobs, manifests, quietly
from tests.support.objects import configuration, node, pod
from tests.support.traces import write, write_trace

EXAMPLES = Path(__file__).parents[1] / "examples"


@node_filter
def no_large_pods(pod, nodes):
    yield "large", nodes.allocatable["cpu"] * (pod.requests["tessera.dev/gpu-milli"] > 1000) > 0


def test_records_load_into_pandas_from_python_and_from_the_folder(tmp_path):
    pods = [pod("a", {"team": "=x"}, cpu="3"), pod("b", cpu="3"), pod("old", nodeName="n")]
    files = manifests(tmp_path, node("n"), *pods)
    result = quietly(["default"], manifests=files, seeds=1, out=tmp_path / "out")
    frame, saved = pd.DataFrame(result.pods()), pd.read_csv(tmp_path / "out" / "records.csv")
    assert list(frame) == list(saved)
    for each in (frame, saved):
        assert each[["name", "origin", "outcome", "requests.cpu"]].values.tolist() == [
            ["old", "start", "running", 100],
            ["a", "arrival", "running", 3000],
            ["b", "arrival", "unplaced", 3000],
        ]
        assert "Insufficient cpu" in each.reason[2]
    assert (frame["labels.team"][1], saved["labels.team"][1]) == ("=x", "'=x")
    again = quietly(["default"], manifests=files, seeds=1, out=tmp_path / "out")
    assert again.pods() == result.pods()


def test_what_was_not_kept_says_how_to_keep_it():
    result = quietly(["default"], size=2, records=False)
    with pytest.raises(ValueError, match="records=False"):
        result.pods()
    with pytest.raises(ValueError, match="scores=N"):
        result.scores()


def test_scores_have_the_best_nodes_of_each_decision_with_the_chosen_one_first(tmp_path):
    nodes = [node("small", cpu="2"), node("large", cpu="8"), node("medium", cpu="4")]
    files = manifests(tmp_path, *nodes, pod("a", cpu="1"), pod("b", cpu="5"))
    result = quietly([EXAMPLES / "tight_pack.py"], manifests=files, seeds=1, scores=2, alone=True)
    fields = ("decision", "name", "node", "chosen", "total", "scores.tight_pack")
    assert [tuple(map(row.get, fields)) for row in result.scores()] == [
        (0, "a", "small", True, 100, 100),
        (0, "a", "medium", False, 33, 33),
        (1, "b", "large", True, None, None),
    ]


def test_classes_add_up_to_the_whole(tmp_path):
    result = quietly(["best-fit"], **write_trace(tmp_path), seeds=1)
    sizes, (row,) = result.to_dict()["classes"]["size"], result.rows()
    assert list(sizes) == ["no GPU", "shared GPU", "1 GPU", "2 GPUs", "8 GPUs"]

    def total(key):
        return sum(each["best-fit"][key]["mean"] for each in sizes.values())

    assert total("arrived") == len(result.pods())
    assert total("arrived") - total("placed") == row["unplaced"]
    assert total("allocated") == pytest.approx(row["gpu_allocated"])


def test_a_replay_by_label(tmp_path):
    rows = [(900, 0, 100, "a"), (900, 0, 100, "b"), (10, 200, 0, "")]
    result = quietly(["default"], **jobs(tmp_path, rows, more=["label:team"]), seeds=1, by="team")
    teams = result.to_dict()["classes"]["team"]
    assert {name: each["default"]["wait_seconds"]["mean"] for name, each in teams.items()} == {
        "(none)": 0,
        "a": 0,
        "b": 100,
    }
    assert teams["b"]["default"]["allocated"]["mean"] == 45
    assert result.rows()[0]["fairness_by_team"] == pytest.approx(2.5**2 / (3 * 2.25))
    assert "Mean wait in seconds, by team" in str(result)


@pytest.mark.parametrize("baseline", ["fair", "greedy"])
@pytest.mark.slow
def test_a_gain_that_starves_a_class_draws_a_warning(tmp_path, baseline):
    size = ["cpu_milli", "memory_mib", "num_gpu"]
    trace = {
        "nodes": write(tmp_path / "n.csv", [size, *[[9000, 9000, 8]] * 20]),
        "pods": write(tmp_path / "p.csv", [size, *[[1, 1, 1]] * 9, [1, 1, 8]]),
    }
    policies = {"fair": "best-fit", "greedy": no_large_pods}
    result = quietly(policies, **trace, arrive=300, baseline=baseline)
    (warning,) = (each for each in result.to_dict()["warnings"] if each.startswith("greedy"))
    assert "than fair, but it places 0 pods of size '8 GPUs' against" in warning
    assert warning in str(result)


def test_equal_policies_draw_no_warning(tmp_path):
    result = quietly({"a": "best-fit", "b": "best-fit"}, **write_trace(tmp_path))
    assert result.to_dict()["warnings"] == []


def test_the_example_measures_in_the_command(tmp_path):
    trace = jobs(tmp_path, [(1000, 0, 100), (1000, 0, 50), (0, 200, 0)])
    done = invoke(
        *("lab", "compare", "--policy", "default", "--protocol", "replay", "--seeds", "1"),
        *("--nodes", trace["nodes"], "--pods", trace["pods"], "--out", tmp_path / "out"),
        *("--measure", EXAMPLES / "lab" / "measures.py"),
    )
    assert "KILOWATTS" in done.stdout
    row = pd.read_csv(tmp_path / "out" / "runs.csv").iloc[0]
    assert (row.kilowatts, row.late_percent) == pytest.approx((0.126 * 0.75, 100 / 3))


@pytest.mark.slow
def test_an_edited_measure_is_not_reused(tmp_path):
    file = tmp_path / "mine.py"
    for value in (1, 2):
        file.write_text(f"def cost(pods):\n    return {value}\n")
        result = quietly(["default"], size=2, seeds=1, measures=file, out=tmp_path / "out")
        assert result.rows()[0]["cost"] == value


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ([lambda pods: 1], "<lambda>: needs a name"),
        ({"unplaced": lambda pods: 1}, "unplaced: that name is taken"),
        ({"cost": lambda run: 1}, "a function of `nodes` or of `pods`"),
        ({"cost": lambda nodes: nodes.requested["cpu"]}, "cost failed: .*one number"),
        ({"cost": lambda pods: float("nan")}, "returned nan"),
        ({"cost": lambda pods: 1 / 0}, r"records.py:\d+: ZeroDivisionError"),
        ([EXAMPLES / "tight_pack.py"], "has no function of `nodes`"),
    ],
)
def test_a_wrong_measure_is_refused(measures, message):
    with pytest.raises(InputError, match=message):
        quietly(["default"], size=2, measures=measures)


def test_a_policy_that_kills_jobs_does_not_win_unnoticed(tmp_path):
    rows = [(1000, 100 * i + late, 90, 5 * bool(late)) for i in range(10) for late in (0, 10)]
    patient = configuration({"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}})
    trace = jobs(tmp_path, rows, more=["priority"])
    result = quietly({"patient": patient, "killer": "default"}, **trace, by=["priority"], seeds=1)
    low = result.to_dict()["classes"]["priority"]["0"]
    assert [low["killer"][key]["mean"] for key in ("arrived", "placed", "lost")] == [10, 0, 10]
    assert [row["lost"] for row in result.rows()] == [0, 10]
    warnings = "\n".join(result.findings)
    assert "policy killer: Some pods were evicted for good" in warnings
    assert "killer has a shorter mean wait than patient, but" in warnings
    assert "it places 0 pods of priority '0' against 10" in warnings


def test_a_victim_whose_replacement_gives_up_is_lost(tmp_path):
    rows = [(1000, 0, 100, 0, "a"), (1000, 10, 9000, 5, "b")]
    trace = jobs(tmp_path, rows, more=["priority", "group"])
    [row] = quietly(["default"], **trace, patience=20, seeds=1).rows()
    assert (row["unplaced"], row["evicted"], row["lost"]) == (0, 1, 1)


def test_the_makespan_leaves_out_pods_that_run_from_the_start(tmp_path):
    trace = jobs(tmp_path, [(1, "", 5), (1, 1000, 10), (1, 1010, 10)])
    assert quietly(["default"], **trace, seeds=1).rows()[0]["makespan_seconds"] == 20


def test_every_seed_of_the_generator_fills_the_same_resource():
    results = quietly(["default"], size=3, seeds=5).to_dict()
    assert results["bound"]["resource"] == "cpu"
    assert all(name.endswith("CPU") for name in results["classes"]["size"])


def test_a_column_that_is_read_for_its_heading_alone_is_named(tmp_path):
    trace = jobs(tmp_path, [(1, 0, 1, 3)], more=["count"])
    assert "p.csv (with its count, duration) on n.csv: 3 pods" in str(quietly(["default"], **trace))
    trace = jobs(tmp_path, [(1, 0, 1, "high")], more=["priority"])
    with pytest.raises(InputError, match="--column priority=ignore"):
        quietly(["default"], **trace)
    assert quietly(["default"], **trace, columns={"priority": "ignore"}).rows()


def test_compressed_traces(tmp_path):
    trace = jobs(tmp_path, [(1, 0, 1)])
    frame = pd.read_csv(trace["pods"])
    frame.to_parquet(tmp_path / "p.parquet.gzip", compression="gzip")
    frame.to_csv(tmp_path / "p.csv.gz")
    assert quietly(["default"], **trace | {"pods": tmp_path / "p.parquet.gzip"}).rows()
    with pytest.raises(InputError, match="is compressed"):
        quietly(["default"], **trace | {"pods": tmp_path / "p.csv.gz"})


@pytest.mark.slow
def test_a_users_own_figure_stays(tmp_path, caplog):
    (mine := tmp_path / "figures" / "cpu_allocation.pdf").parent.mkdir()
    mine.write_text("mine")
    for _ in range(2):
        quietly(["default"], size=3, seeds=1, out=tmp_path)
    assert mine.read_text() == "mine"
    assert "is not the lab's, so it stays" in caplog.text
