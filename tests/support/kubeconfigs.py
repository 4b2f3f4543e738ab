"""Kubeconfig files and exec plugins."""

import json
import os
from contextlib import suppress
from pathlib import Path

import yaml

EXEC_VERSION = "client.authentication.k8s.io/v1"
PROXY_VARIABLES = [
    case(f"{name}_proxy")
    for name in ("http", "https", "all", "no")
    for case in (str.lower, str.upper)
]


def kubeconfig(path, namespace=None, **entries):
    """Each `name=(cluster, user)` gives a context, cluster and user. The first is current."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(entries)),
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}
            for name in entries
        ],
        "clusters": [{"name": name, "cluster": each[0]} for name, each in entries.items()],
        "users": [{"name": name, "user": each[1]} for name, each in entries.items()],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(json.loads(json.dumps(config, default=os.fspath))))
    return path


def plugin(script, **settings):
    """A user whose exec plugin is a shell script."""
    command = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": EXEC_VERSION, **command, **settings}}


def printing(**status):
    return json.dumps({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status})


def giving(**status):
    return plugin('printf %s "$REPLY"', env=[{"name": "REPLY", "value": printing(**status)}])


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False
