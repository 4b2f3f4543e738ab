"""`tessera run --policy P` places a GPU trace on a real control plane as the lab does."""

import pytest

from e2e.support.api import PODS, eventually
from scheduler.lab import compare
from tests.support.traces import as_objects, trace_rows, write


def assert_placed_as_in_the_lab(api, start, files, policy, seed=None, *, one_by_one=False):
    lab = compare([policy], **files, seeds=(seed or 0) + 1, jobs=1, placements=True, progress=False)
    expected = lab.placements(policy, seed or 0)
    nodes, pods = as_objects(files, expected)
    api.create(*nodes, *([] if one_by_one else pods))
    tessera = start("--policy", policy, *([] if seed is None else ["--seed", str(seed)]))
    for each in pods if one_by_one else ():
        api.create(each)
        api.wait_bound(each)
    eventually(lambda: all("nodeName" in each["spec"] for each in api.items(PODS)), 60)
    assert [each["spec"]["nodeName"] for each in api.items(PODS)] == list(expected.values())
    assert f"policy {policy}: scorers {policy}=1; ties first-by-seed" in tessera.log
    return len(pods)


@pytest.mark.parametrize(
    ("policy", "seed", "one_by_one"),
    [("fgd", None, True), ("low-waste", 2, False), ("random", 1, False)],
)
def test_a_generated_trace(api, start, tmp_path, policy, seed, one_by_one):
    nodes, pods = trace_rows(nodes=16)
    files = {"nodes": write(tmp_path / "n.csv", nodes), "pods": write(tmp_path / "p.csv", pods)}
    assert assert_placed_as_in_the_lab(api, start, files, policy, seed, one_by_one=one_by_one) > 30
