"""Help, answers and errors as a terminal or a pipe gets them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from scheduler.cli.main import app
from scheduler.errors import InputError
from scheduler.loader.formats import documents
from scheduler.report.text import table_lines
from tests.support.files import invoke

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = ("-f", EXAMPLES / "questions/nodes.yaml", "-f", EXAMPLES / "questions/crowded.yaml")
COMMANDS = ["", *get_command(app).commands, "lab compare"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_no_python(command):
    text = invoke(*command.split(), "--help").stdout
    assert "Examples:" in text
    assert not re.search(r"<\w|x>=|[a-z]\.\.\.$", text, re.M)


def test_the_first_help_lists_every_command():
    assert set(re.findall(r"^  ([a-z-]+)  ", invoke("--help").stdout, re.M)) >= set(COMMANDS[1:-1])


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize(
    "command",
    ["explain report", "simulate", "drain-check --plan", f"lint -f {EXAMPLES}/lint/mistakes.yaml"],
)
def test_an_answer_fits_the_terminal_and_loses_nothing(monkeypatch, command, width):
    whole = invoke(*command.split(), *FILES).stdout
    monkeypatch.setenv("COLUMNS", str(width))
    fitted = invoke(*command.split(), *FILES).stdout
    assert max(map(len, fitted.splitlines())) <= width < max(map(len, whole.splitlines()))
    assert all(fitted.count(letter) >= whole.count(letter) for letter in set(whole) - {" "})


def test_columns_that_do_not_fit_follow_below_with_their_names():
    lines = list(table_lines(("POLICY", "A" * 12, "B" * 12), [("fgd", 1, 2)], 30))
    assert [line.split() for line in lines] == [
        *(["POLICY", "A" * 12], ["fgd", "1"], []),
        *(["POLICY", "B" * 12], ["fgd", "2"]),
    ]


@pytest.mark.parametrize("cause", ["Broken pipe", "No space left on device"])
def test_output_that_cannot_be_written_is_a_plain_error(cause):
    if cause == "Broken pipe":
        reading, stdout = os.pipe()
        os.close(reading)
    elif Path("/dev/full").exists():
        stdout = os.open("/dev/full", os.O_WRONLY)
    else:
        pytest.skip("there is no /dev/full")
    command = [sys.executable, "-m", "scheduler", "snapshot", *FILES]
    result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    os.close(stdout)
    assert (result.returncode, result.stderr) == (2, f"error: cannot write the output: {cause}\n")


def test_endless_input_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(documents, "MAX_YAML_BYTES", 2**20)
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE, text=True) as endless:
        monkeypatch.setattr(sys, "stdin", endless.stdout)
        with pytest.raises(InputError, match="<stdin>: is larger than"):
            documents.read_text(None)
