"""What `low-waste` prefers, and its results against `fgd`'s."""

import pytest

from scheduler.lab import compare
from tests.support.objects import configuration
from tests.support.traces import NODE_HEADER, POD_HEADER, openb, write

CORE = 1000


def place(tmp_path, nodes, pods, shapes):
    """Each pod's node, in order. Nodes are (name, cores, cards, model), pods (cores, milli)."""
    node_rows = [[name, cores * CORE, 2**20, cards, model] for name, cores, cards, model in nodes]
    pod_rows = [
        [f"p{i}", cores * CORE, 1, -(-gpu // 1000), min(gpu, 1000), "", i, 10_000]
        for i, (cores, gpu) in enumerate(pods)
    ]
    result = compare(
        ["low-waste"],
        nodes=write(tmp_path / "nodes.csv", [NODE_HEADER, *node_rows]),
        pods=write(tmp_path / "pods.csv", [POD_HEADER, *pod_rows]),
        config=configuration({"pluginConfig": [{"name": "low-waste", "args": {"shapes": shapes}}]}),
        protocol="replay", seeds=1, jobs=1, progress=False,
    )  # fmt: skip
    return [row["node"] for row in sorted(result.pods(), key=lambda row: row["arrival"])]


def shapes_of(*shares, cpu=CORE):
    return [{"cpu": cpu, "gpu": share} for share in shares]


@pytest.mark.parametrize(("large", "small"), [(600, 400), (730, 270), (555, 444)])
def test_a_gap_is_kept_for_the_share_that_fills_it(tmp_path, large, small):
    nodes = [(name, 64, 1, "A") for name in "abc"]
    pods = [(1, large), (1, 250), (1, small), (1, 250)]
    assert place(tmp_path, nodes, pods, shapes_of(large, small, 250)) == ["a", "b", "a", "b"]


def test_a_hungry_pod_goes_where_cpu_is_to_spare(tmp_path):
    nodes = [("lean", 32, 4, "A"), ("rich", 96, 4, "A")]
    placed = place(tmp_path, nodes, [(24, 1000), (24, 0), (1, 1000)], shapes_of(1000, cpu=10_000))
    assert placed == ["rich", "rich", "lean"]


def test_a_whole_node_is_kept_for_the_pod_that_needs_one(tmp_path):
    nodes = [("a-large", 96, 8, "A"), ("b-small", 96, 2, "A")]
    placed = place(tmp_path, nodes, [(1, 1000), (1, 500), (1, 8000)], shapes_of(500, 1000, 8000))
    assert placed == ["b-small", "b-small", "a-large"]


def test_a_whole_node_is_kept_before_any_pod_has_needed_one(tmp_path):
    nodes = [("a-large", 64, 8, "A"), ("b-small", 96, 2, "A"), ("c-small", 96, 2, "A")]
    assert place(tmp_path, nodes, [(1, 1000)] * 4 + [(1, 8000)], [])[-1] == "a-large"


def test_a_model_is_kept_for_the_pods_that_name_it(tmp_path):
    nodes = [("a", 96, 2, "T4"), ("b", 96, 2, "V100")]
    shapes = [{"cpu": CORE, "gpu": 1000}, {"cpu": CORE, "gpu": 1000, "models": ["T4"]}]
    assert place(tmp_path, nodes, [(1, 1000)] * 3, shapes) == ["b", "b", "a"]


@pytest.mark.parametrize(
    "shapes",
    [
        [],
        shapes_of(0),
        shapes_of(1),
        shapes_of(510),
        shapes_of(999),
        shapes_of(300, 2000, cpu=0),
        [{"cpu": 1, "gpu": 10}, {"cpu": 1, "gpu": 510, "weight": 2**31 - 1}],
        [{"cpu": 1, "gpu": 510}, {"cpu": 1, "gpu": 10, "weight": 2**31 - 1}],
        shapes_of(*range(1, 1000)),
        [{"cpu": cpu, "gpu": 2000} for cpu in range(500)],
    ],
)
@pytest.mark.slow
def test_any_shapes_give_finite_scores(tmp_path, shapes):
    nodes = [("a", 8, 4, "A"), ("b", 8, 4, "B"), ("no-gpu", 8, 0, "")]
    pods = [(1, 0), (0, 1), (1, 999), (1, 2000), (1, 333), (1, 1000)]
    assert None not in place(tmp_path, nodes, pods, shapes)


def against_fgd(trace, seeds):
    options = {"seeds": seeds, "records": False, "bound": False, "progress": False}
    return compare(["fgd", "low-waste"], **openb(trace), **options).to_dict()


@pytest.mark.published
@pytest.mark.parametrize("trace", ["default", "cpu250", "gpuspec33", "multigpu50"])
def test_it_is_ahead_of_fgd_and_starves_no_size(trace):
    results = against_fgd(trace, 10)
    gain = results["differences"]["low-waste"]["gpu_allocation"]
    assert gain["130"]["mean"] >= (0.3 if trace == "default" else 0)
    assert gain["90"]["mean"] + gain["90"]["ci95"] >= 0
    for size, by_policy in results["classes"]["size"].items():
        ours, theirs = (by_policy[name]["placed"]["mean"] for name in ("low-waste", "fgd"))
        assert ours >= 0.9 * theirs, size
