"""Small comparisons in the lab."""

import json

from scheduler.lab import compare
from tests.support.traces import write


def quietly(*policies, **options):
    return compare(*policies, **{"seeds": 2, "jobs": 1, "progress": False} | options)


def manifests(tmp_path, *items):
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    return [tmp_path / "cluster.json"]


def repeatable(result):
    return [{**row, "decision_ms": 0} for row in result.rows()]


def jobs(tmp_path, rows, nodes=((1000, 1000),), more=()):
    """The options that replay pods given as CPU, arrival, duration and then `more` columns."""
    header = ["memory_mib", "cpu_milli", "creation_time", "duration", *more]
    return {
        "nodes": write(tmp_path / "n.csv", [["cpu_milli", "memory_mib"], *nodes]),
        "pods": write(tmp_path / "p.csv", [header, *([1, *row] for row in rows)]),
        "protocol": "replay",
    }
