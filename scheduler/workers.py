"""Pools of worker processes, for the lab's runs and the benchmark's."""

import signal
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from scheduler.errors import TesseraError


@contextmanager
def worker_pool(processes: int, *, if_one_dies: str) -> Iterator[Executor]:
    """Fresh interpreters, which are killed when the block ends. `if_one_dies` words the error."""
    # Unlike the standard library's, it takes a notebook's functions and needs no `__main__` guard.
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(processes, initializer=_prepare_worker)
    try:
        yield executor
    except BrokenExecutor:
        raise TesseraError(if_one_dies) from None
    finally:
        executor.shutdown(kill_workers=True)


def _prepare_worker() -> None:
    """Ctrl-C is for the parent, and what a plugin prints must not mix with the results."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
