import os
import sys

import pytest

from scheduler.errors import TesseraError
from scheduler.report.progress import showing_progress
from scheduler.workers import worker_pool


def test_a_terminal_gets_a_bar_and_stdout_stays_the_results(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for total, count in ((7, "3/7"), (0, "3/?")):
        with showing_progress("Placing pods") as show:
            show(1, 5)
            show(3, total)
            print("answer")
        out, err = capsys.readouterr()
        assert out == "answer\n"
        assert "Placing pods" in err and count in err


def test_a_pipe_gets_no_bar_even_where_colour_is_forced(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    steps = []
    with showing_progress("Runs", lambda *step: steps.append(step)) as show:
        show(3, 7)
    assert (steps, *capsys.readouterr()) == ([(3, 7)], "", "")


def test_a_worker_that_dies_is_reported_in_the_callers_words():
    with (
        pytest.raises(TesseraError, match="it died"),
        worker_pool(1, if_one_dies="it died") as pool,
    ):
        assert pool.submit(os.getpid).result() != os.getpid()
        pool.submit(os._exit, 1).result()
