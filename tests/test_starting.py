"""Signals and probes before a server has reached its cluster."""

import signal
import socket
import subprocess
import sys

import pytest
import requests
import yaml

from scheduler.live import service
from scheduler.loader.configuration import load_config
from scheduler.sandbox.processes import free_ports
from scheduler.telemetry.metrics import Metrics

# Stops at the import of a module, and says so.
STALLING = """
import sys, time

class Stall:
    def find_spec(self, name, *_):
        if name == {module!r}:
            print(flush=True)
            time.sleep(60)

sys.meta_path.insert(0, Stall())
from scheduler.__main__ import main
main()
"""


def started(*command):
    return subprocess.Popen(
        [sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


@pytest.mark.parametrize(
    ("command", "module", "code"),
    [("run", "typer", 0), ("run", "numpy", 0), ("extender", "numpy", 0), ("lint", "typer", 130)],
)
def test_sigterm_during_imports_ends_it_cleanly(command, module, code):
    with started(
        "-c", STALLING.format(module=module), command, "--kubeconfig", "absent"
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (code, b"")


@pytest.mark.parametrize(("command", "flag"), [("run", "--listen"), ("extender", "--probe-listen")])
@pytest.mark.slow
def test_until_the_cluster_answers_it_is_alive_but_has_not_started(tmp_path, command, flag):
    [port] = free_ports(1)
    with socket.create_server(("127.0.0.1", 0)) as silent, requests.Session() as session:
        cluster = {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        kubeconfig = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
        silent.settimeout(60)
        session.trust_env = False
        flags = "--kubeconfig", tmp_path / "config", flag, f"127.0.0.1:{port}"
        with started("-m", "scheduler", command, *flags) as process, silent.accept()[0]:
            paths = ("healthz", "startupz", "readyz", "bind")
            codes = [session.get(f"http://127.0.0.1:{port}/{each}").status_code for each in paths]
            process.send_signal(signal.SIGTERM)
            assert (codes, process.wait(30)) == ([200, 503, 503, 404], 0)


def test_a_slow_first_contact_is_no_wedged_loop(monkeypatch):
    monkeypatch.setattr(service, "WEDGED_SECONDS", 0)
    assert service.Service(load_config(), None, Metrics()).liveness_problems() == []
