"""The extender's overlay: both containers' command lines, under its own account."""

import json
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests
import yaml

from e2e.support.account import token
from e2e.support.api import eventually
from e2e.support.manifests import Container, render
from e2e.support.tessera import TESSERA
from scheduler.sandbox.processes import free_ports, kill
from tests.support.generate import make
from tests.support.objects import claim, mounting, node, pod, waiting_class

NAME, SHIPPED_ADDRESS = "tessera-extender", "127.0.0.1:8888"


@pytest.fixture
def objects(binaries):
    return render(binaries, "overlays/extender")


def caller_config(objects, folder):
    [flag] = Container(objects, folder, "kube-scheduler").local_args
    return yaml.safe_load(Path(flag.removeprefix("--config=")).read_text())


def test_the_configuration_is_the_printed_one_with_a_name_and_a_lease(objects, tmp_path):
    sidecar = Container(objects, tmp_path)
    assert f"--listen={SHIPPED_ADDRESS}" in sidecar.spec["args"]
    command = [*TESSERA, *sidecar.local_args, f"--listen={SHIPPED_ADDRESS}", "--print-config"]
    printed = yaml.safe_load(subprocess.check_output(command, timeout=60))
    assert caller_config(objects, tmp_path) == printed | {
        "profiles": [{"schedulerName": NAME}],
        "leaderElection": {"resourceNamespace": "kube-system", "resourceName": NAME},
    }


@pytest.fixture
def sidecar(plane, api, objects, tmp_path):
    """Runs both containers as processes, and yields a function that runs a probe of both."""
    api.create(*(o for o in objects if "Role" in o["kind"] or o["kind"] == "ServiceAccount"))
    kubeconfig = plane.write_kubeconfig(NAME, {"token": token(api, account=NAME)})
    port, probe_port, secure_port = free_ports(3)
    address, extender = f"127.0.0.1:{port}", Container(objects, tmp_path)
    caller = Container(objects, tmp_path, "kube-scheduler")
    config = caller_config(objects, tmp_path) | {
        "clientConnection": {"kubeconfig": str(kubeconfig)}
    }
    (tmp_path / "local.json").write_text(json.dumps(config).replace(SHIPPED_ADDRESS, address))

    def passes(probe):
        ours, theirs = (each.spec[probe]["httpGet"]["path"] for each in (extender, caller))
        return answers(f"http://127.0.0.1:{probe_port}{ours}") and answers(
            f"https://127.0.0.1:{secure_port}{theirs}"
        )

    def answers(url):
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env, session.verify = False, str(plane.authority.certificate)
            return session.get(url, timeout=30).ok
        return False

    with ExitStack() as stack:
        command = [*TESSERA, *extender.local_args, "--kubeconfig", kubeconfig, "--listen", address]
        command += ["--probe-listen", f"127.0.0.1:{probe_port}"]
        stack.callback(kill, plane.processes.start("sidecar", command))
        command = [
            plane.binaries / "kube-scheduler",
            f"--config={tmp_path / 'local.json'}",
            "--bind-address=127.0.0.1",
            f"--secure-port={secure_port}",
            f"--tls-cert-file={plane.serving[0]}",
            f"--tls-private-key-file={plane.serving[1]}",
            f"--authentication-kubeconfig={kubeconfig}",
            f"--authorization-kubeconfig={kubeconfig}",
        ]
        stack.callback(kill, plane.processes.start("caller", command))
        yield passes


def test_the_role_is_enough_to_bind_preempt_and_provision(plane, api, sidecar):
    api.create(make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100), node("n"))
    api.create(waiting_class("auto", "example.com/csi"), claim("data", "auto"))
    eventually(lambda: sidecar("readinessProbe"), what=plane.processes.log("sidecar").read_text)
    assert sidecar("startupProbe") and sidecar("livenessProbe")

    victim = api.create(pod("victim", cpu="3", schedulerName=NAME))
    api.wait_bound(victim)
    urgent = api.create(pod("urgent", cpu="3", schedulerName=NAME, priorityClassName="high"))
    eventually(lambda: "deletionTimestamp" in api.read(victim)["metadata"])
    api.delete(victim)
    assert api.wait_bound(urgent) == "n"
    eventually(lambda: api.events(urgent, "Scheduled"))
    api.create(pod("stateful", schedulerName=NAME, volumes=mounting("data")))
    eventually(lambda: "annotations" in api.read(claim("data", "auto"))["metadata"])

    for name in ("sidecar", "caller"):
        log = plane.processes.log(name).read_text()
        assert "forbidden" not in log.lower(), log
