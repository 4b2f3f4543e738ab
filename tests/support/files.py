"""Writes objects to files, and runs commands on them in this process."""

import json
import logging
from unittest.mock import patch

from typer.testing import CliRunner

from scheduler.cli.main import app


def write(folder, *objects, name="objects.json"):
    path = folder / name
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1))
    return path


def invoke(*arguments, stdin=None):
    """Errors are raised: turning them into exit codes is the job of `main`."""
    # A command's log handler must not outlive the stream that it writes to.
    with patch.object(logging.getLogger(), "handlers", []):
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)


def snapshot_of(*items, release=None):
    for item in items:
        item["metadata"]["resourceVersion"] = "1"
    named = {"tessera.dev/kubernetes-version": release} if release else {}
    return {"kind": "List", "metadata": {"tessera.dev/snapshot": 1} | named, "items": items}
