"""`tessera sandbox` and `tessera demo`, as a user runs them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from e2e.support.api import eventually
from tests.support.generate import ZONE, make
from tests.support.objects import apart_from, claim, pod

TESSERA = [sys.executable, "-m", "scheduler"]


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen(
        [*TESSERA, *arguments], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def kubectl(binaries):
    with running("sandbox", "--nodes", "3") as sandbox:
        kubeconfig = Path(sandbox.stdout.readline().strip())

        def kubectl(*arguments, stdin=None):
            command = [
                binaries / "kubectl",
                "--kubeconfig",
                kubeconfig,
                "--cache-dir",
                kubeconfig.parent / "cache",
                *arguments,
            ]
            result = subprocess.run(
                command, input=json.dumps(stdin), capture_output=True, text=True, timeout=120
            )
            assert result.returncode == 0, result.stderr
            return result.stdout

        with running("run", "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0"):
            yield kubectl


def workload(kind, name, replicas, pod_spec=None, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, **pod_spec or {})["spec"]}
    common = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template,
    }
    return make("apps/v1", kind, name, "default", spec=common | spec)


def pods_of(kubectl, app):
    return json.loads(kubectl("get", "pods", "-l", f"app={app}", "-o", "json"))["items"]


def nodes_of(kubectl, app):
    return sorted(each["spec"].get("nodeName", "") for each in pods_of(kubectl, app))


def test_eight_anti_affine_replicas_on_three_nodes_bind_three(kubectl):
    kubectl(
        "apply", "-f", "-", stdin=workload("Deployment", "shy", 8, {"affinity": apart_from("shy")})
    )
    eventually(
        lambda: sum(bool(each["status"].get("conditions")) for each in pods_of(kubectl, "shy")) == 8
    )
    assert nodes_of(kubectl, "shy") == [""] * 5 + ["node-1", "node-2", "node-3"]
    kubectl("delete", "deployment", "shy", "--cascade=foreground")


def test_a_deployment_rolls_out_and_a_node_drains(kubectl):
    kubectl("apply", "-f", "-", stdin=workload("Deployment", "web", 6))
    kubectl("rollout", "status", "deployment/web")
    kubectl("set", "image", "deployment/web", "main=app:2")
    kubectl("rollout", "status", "deployment/web")
    kubectl("drain", "node-1")
    kubectl("rollout", "status", "deployment/web")
    eventually(lambda: set(nodes_of(kubectl, "web")) == {"node-2", "node-3"})
    assert [each["spec"]["containers"][0]["image"] for each in pods_of(kubectl, "web")] == [
        "app:2"
    ] * 6
    kubectl("uncordon", "node-1")


def test_a_statefulset_with_waiting_claims_and_zone_anti_affinity_comes_up(kubectl):
    rules = {"affinity": apart_from("db", ZONE)}
    kubectl(
        "apply",
        "-f",
        "-",
        stdin=workload(
            "StatefulSet", "db", 3, rules, volumeClaimTemplates=[claim("data", "standard")]
        ),
    )
    kubectl("rollout", "status", "statefulset/db")
    assert nodes_of(kubectl, "db") == ["node-1", "node-2", "node-3"]
    assert kubectl("get", "pvc", "-o", "jsonpath={.items[*].status.phase}") == "Bound Bound Bound"


def processes_mentioning(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path] * (text.encode() in path.read_bytes())
    return found


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_sandbox_leaves_nothing_behind(binaries, tmp_path, ending):
    own = tmp_path / "config"
    own.write_text("mine")
    environment = os.environ | {"KUBECONFIG": str(own)}
    with running("sandbox", "--binaries", binaries, env=environment) as sandbox:
        folder = Path(sandbox.stdout.readline().strip()).parent
        assert len(processes_mentioning(str(folder))) >= 3
        sandbox.send_signal(ending)
        assert sandbox.wait(30) == (0 if ending == signal.SIGINT else -ending)
    eventually(lambda: not processes_mentioning(str(folder)) and not folder.exists())
    assert own.read_text() == "mine"


def test_the_demo(binaries):
    output = subprocess.run(
        [*TESSERA, "demo"], stdout=subprocess.PIPE, text=True, check=True, timeout=120
    ).stdout
    assert "engine alone" not in output
    assert output.count(" Pending") == 2
    assert "5 node(s) didn't match pod anti-affinity rules" in output
    assert "inter_pod_required" in output
