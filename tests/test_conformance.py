"""Decisions recorded from kube-scheduler 1.34.3. tests/conformance/README.md has the format."""

import gzip
import json
from pathlib import Path

import pytest

from scheduler import explain

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parent / "conformance").glob("*.jsonl.gz"))
    for line in gzip.decompress(path.read_bytes()).splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_decision_equals_kube_schedulers(case):
    result = explain(case["objects"], case["pod"], case["config"]).to_dict()
    expected = case["expect"]
    if "held" in case["tags"]:
        assert result["reason"] == "SchedulingGated"
        assert "resourceclaim" in result["message"].lower()
        assert result["feasible"] == expected["feasible"] == []
        return

    assert {field: result[field] for field in expected} == expected
    nodes = {each["metadata"]["name"] for each in case["objects"] if each["kind"] == "Node"}
    assert set(result["rejected"]) == nodes - set(result["feasible"])
    if result["totals"]:
        assert result["totals"][result["node"]] == max(result["totals"].values())
