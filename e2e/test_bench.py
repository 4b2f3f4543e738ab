"""A tiny benchmark, for correctness only."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.support.api import eventually
from tests.support.asking import workload
from tests.support.files import invoke, write
from tests.support.generate import make
from tests.support.objects import apart_from, beside, node, pod

EXAMPLES = Path(__file__).parents[1] / "examples"
TINY = ["--running=40", "--groups=10", "--pending=50", "--arrivals=3", "--repeats=1"]


def bench(*arguments):
    command = [sys.executable, "-m", "scheduler", "bench", *TINY, *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=300
    ).stdout


def test_both_modes_and_every_output(binaries, tmp_path, pytestconfig):
    printed = bench(
        "-w",
        "mixed",
        "--template",
        EXAMPLES / "bench-template.yaml",
        "--plugin",
        EXAMPLES / "tight_pack.py",
        "--nodes=12",
        "--sweep-nodes=24",
        "--kube-scheduler-pending=20",
        "--out",
        tmp_path,
    )
    assert "Every placement passed the independent check." in printed
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["format"], results["version"]) == ("tessera-bench", 1)
    assert results["versions"]["kubernetes"].startswith(pytestconfig.getoption("kubernetes"))
    assert len(results["runs"]) == 2 * (2 + 3)
    for run in results["runs"]:
        theirs = run["scheduler"] == "kube-scheduler"
        assert run["pods_per_second"]
        assert run["bound"] + run["unbound"] == (20 if theirs else 50)
        assert run["mode"] == "engine" or run["scheduled_events"] == run["bound"]
        if run["scheduler"] != "ceiling":
            assert (run["violations"], run["unbound"]) == ([], run["workload"] == "mixed")
            assert run["decision"]["mean"] and run["peak_memory_bytes"]
            assert ("tight_pack" in run["plugin_seconds_per_pod"]) == (
                run["scheduler"] == "tessera"
            )
    with (tmp_path / "samples.csv").open() as samples:
        assert {row["measure"] for row in csv.DictReader(samples)} == {
            "decision",
            "start_to_binding",
            "creation_to_binding",
        }
    report = (tmp_path / "report.html").read_text()
    assert report.count("<svg") == 4 and " src=" not in report


def test_an_existing_cluster_is_left_as_it_was(binaries, tmp_path):
    command = [sys.executable, "-m", "scheduler", "sandbox", "--nodes=12", "--default-scheduler"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            kubeconfig = Path(sandbox.stdout.readline().strip())
            kubectl = [binaries / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", tmp_path]
            pending = json.dumps(pod("waiting", schedulerName="none")).encode()
            subprocess.run([*kubectl, "create", "-f", "-"], input=pending, check=True)
            flags = ["--existing-cluster", "--kubeconfig", kubeconfig, "--mode=e2e", "-o", "json"]
            results = json.loads(bench("-w", "required", *flags, "--out", tmp_path))
            assert [
                (run["scheduler"], run["bound"], run["violations"]) for run in results["runs"]
            ] == [
                ("kube-scheduler", 50, []),
                ("tessera", 50, []),
            ]
            assert results["plan"]["size"]["nodes"] == 12
            eventually(
                lambda: b"bench" not in subprocess.check_output([*kubectl, "get", "ns,pods", "-A"]),
                90,
            )
        finally:
            sandbox.terminate()


def test_an_existing_cluster_is_refused_if_its_pods_could_be_preempted(plane, api, tmp_path):
    api.create(node("n"), make("scheduling.k8s.io/v1", "PriorityClass", "filler", value=-1))
    api.create(pod("filler", nodeName="n", priorityClassName="filler"))
    with pytest.raises(subprocess.CalledProcessError, match="exit status 2"):
        bench("--existing-cluster", "--kubeconfig", plane.kubeconfig, "--out", tmp_path)
    assert len(api.items("/api/v1/pods")) == 1


def test_rules_are_measured_on_both_schedulers(binaries, tmp_path):
    source = write(tmp_path, workload("web", 3, affinity=apart_from("web") | beside("db")))
    flags = ["--nodes=6", "--running=6", "--sweep-nodes=", "--pending=12", "-o", "json"]
    results = json.loads(invoke("bench", "-f", source, *flags, "--out", tmp_path).stdout)
    assert (results["mode"], results["violations"], results["not_measured"]) == ("e2e", [], {})
    [web] = results["workloads"]
    assert [each["scheduler"] for each in web["measurements"]] == ["kube-scheduler", "tessera"]
    for each in web["measurements"]:
        assert each["replicas"] == 3
        assert each["decision"]["with_rules"] and each["decision"]["without_rules"]
    assert (tmp_path / "report.html").read_text().count("<svg") == 1
