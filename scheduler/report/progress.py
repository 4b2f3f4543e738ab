"""A progress bar on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

OnProgress = Callable[[int, int], None]
"""Takes the steps done so far, and their total or 0 if that is unknown."""


@contextmanager
def showing_progress(
    what: str, without_terminal: OnProgress = lambda *_: None
) -> Iterator[OnProgress]:
    """The bar is erased when the block ends. A file or pipe gets no bar."""
    if not sys.stderr.isatty():
        yield without_terminal
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns, console = (what, BarColumn(), MofNCompleteColumn()), Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        bar.add_task(what, total=None)
        [task] = bar.tasks

        def show(done: int, total: int) -> None:
            task.completed, task.total = done, total or None

        yield show
