"""A tiny scheduler_perf file on both schedulers, for correctness only."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.bench.scheduler_perf.feature_gates import gate_flags
from scheduler.errors import InputError

ROOT = Path(__file__).parents[1]


def test_every_opcode_runs_on_both_schedulers(binaries, tmp_path):
    command = [sys.executable, "-m", "scheduler", "bench", "--out", tmp_path, "--labels", "-slow"]
    command += ["--scheduler-perf", ROOT / "e2e/scheduler_perf/tiny.yaml"]
    command += ["--plugin", ROOT / "examples/tight_pack.py"]
    printed = subprocess.check_output(command, text=True, timeout=300)
    assert "Every placement passed the independent check." in printed
    kube, tessera = runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert (kube["scheduler"], tessera["scheduler"]) == ("kube-scheduler", "tessera")
    for run in runs:
        assert (run["workload"], run["violations"]) == ("Tiny/2Nodes", [])
        assert (run["bound"], run["unbound"], run["scheduled_events"]) == (6, 0, 6)
        assert run["preempted"] == 4
        assert run["pods_per_second"] and run["cpu_seconds_per_pod"] and run["decision"]
    assert "--feature-gates=SchedulerQueueingHints=false" in kube["kube_scheduler_flags"]
    assert "tight_pack" in tessera["plugin_seconds_per_pod"]
    assert "Tiny/2Nodes" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        ({"Telepathy": True}, "unrecognized feature gate: Telepathy"),
        ({"AllAlpha": True}, "featureGates.AllAlpha: only its default, false, is supported"),
    ],
)
def test_a_feature_gate_is_refused_by_name(binaries, gates, message):
    with pytest.raises(InputError, match=message):
        gate_flags(gates, binaries / "kube-scheduler")
