"""Prints every command's flags, and its JSON answer on the files of the working directory."""

import json

from typer.main import get_command
from typer.testing import CliRunner

from scheduler.cli.main import app

PLACING = "-f snapshot.json --plugin plugins.py --config config.yaml"
QUESTIONS = [
    f"explain web {PLACING}",
    f"explain huge {PLACING}",
    f"explain reader {PLACING}",
    f"simulate -f worker.yaml {PLACING}",
    f"capacity --workload worker.yaml --node-template pool.yaml {PLACING}",
    f"drain-check --plan --force {PLACING}",
    "lint -f cluster.yaml -f worker.yaml",
    "snapshot -f cluster.yaml",
]


def answer(command):
    result = CliRunner().invoke(app, [*command.split(), "-o", "json"], catch_exceptions=False)
    return {"exit": result.exit_code, "json": json.loads(result.stdout)}


def flags(command, name="tessera"):
    """Each flag and argument of each command, with its default."""
    found = {
        f"{name} {flag}": str(each.default)
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
    }
    for word, subcommand in getattr(command, "commands", {}).items():
        found |= flags(subcommand, f"{name} {word}")
    return found


if __name__ == "__main__":
    answers = {command: answer(command) for command in QUESTIONS}
    print(json.dumps({"flags": flags(get_command(app)), "answers": answers}, indent=1))
