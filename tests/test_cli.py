"""Exit codes and messages of commands that need no cluster."""

import json
import platform
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from scheduler.cli.main import app
from scheduler.sandbox.processes import free_ports
from scheduler.telemetry.terminal import printable


def tessera(*arguments):
    command = [sys.executable, "-m", "scheduler", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.fixture
def dead_cluster(tmp_path):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return ["--kubeconfig", tmp_path / "kubeconfig", "--listen", "127.0.0.1:0"]


def test_an_unreachable_cluster_gets_one_line(dead_cluster):
    result = tessera("run", *dead_cluster)
    assert result.returncode == 3
    [line] = result.stderr.splitlines()
    assert line.startswith("error: cannot reach https://127.0.0.1:")


@pytest.mark.slow
def test_json_logs_stay_json_and_debug_adds_the_traceback(dead_cluster):
    logged = json.loads(tessera("run", *dead_cluster, "--log-format", "json").stderr)
    assert logged["level"] == "error"
    assert "Traceback" in tessera("run", *dead_cluster, "--debug").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "absent.yaml"], "absent.yaml: No such file"),
        (["--plugin", "absent.py"], "absent.py: No such file"),
        (["--listen", "nonsense"], "is not HOST:PORT"),
        (["--context", "absent"], "absent"),
        (["--kubeconfig", "absent"], "absent: no such kubeconfig"),
    ],
)
@pytest.mark.slow
def test_bad_input_exits_2(dead_cluster, arguments, message):
    result = tessera("run", *dead_cluster, *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr


def test_the_demo_falls_back_to_the_engine_and_says_so(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    monkeypatch.delenv("TESSERA_BINARIES", raising=False)
    monkeypatch.setattr("scheduler.cli.demo.gather_warnings", lambda *level: None)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    assert "Running on the engine alone" in result.stdout
    assert "Why db-3 is Pending" in result.stdout


def test_users_text_cannot_control_the_terminal():
    assert printable("a\x1b[2J\nb é") == "a\\x1b[2J\\nb é"
