"""Where jobs run: in this process, in a pool of workers, or on a Dask cluster."""

import logging
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import cloudpickle
from msgspec import structs

from scheduler.errors import ClusterError, InputError
from scheduler.lab.definitions import state_of
from scheduler.lab.runs import Job, Run, perform
from scheduler.report.machine import cores
from scheduler.workers import worker_pool

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_DIED = "a worker died: memory is short, or a plugin ended it"
_LOST = (
    "It changed its variables, but each run has its own copy of them, so the changes are lost. "
    "To keep them, pass jobs=1."
)


class Ended(NamedTuple):
    run: Run
    reusable: bool
    """False if the run changed the caller's objects, or followed one that did."""


class Executors(NamedTuple):
    processes: int | None
    """None for one a core."""
    dask: str | None

    @property
    def in_process(self) -> bool:
        """Whether runs use the caller's own objects, so that a plugin can learn."""
        return self.processes == 1 and self.dask is None

    def perform(self, jobs: Sequence[Job]) -> Generator[Ended, None, None]:
        """Yields each job's run as it ends. Closing the iterator abandons the rest."""
        processes = min(self.processes or cores(), len(jobs))
        if self.in_process:
            yield from _in_process(jobs)
        elif not jobs or (processes == 1 and self.dask is None):
            for job in jobs:
                copy = cloudpickle.loads(cloudpickle.dumps((job.policy, job.measures)))
                yield _on_a_copy(replace(job, policy=copy[0], measures=copy[1]))
        else:
            workers = _dask(self.dask) if self.dask else worker_pool(processes, if_one_dies=_DIED)
            with workers as executor:
                for future in as_completed([executor.submit(_on_a_copy, job) for job in jobs]):
                    yield future.result()


def _in_process(jobs: Sequence[Job]) -> Iterator[Ended]:
    by_name = {job.policy.name: job for job in jobs}
    at_first = {name: state_of(job.policy, job.measures) for name, job in by_name.items()}
    for job in jobs:
        run, state = perform(job), state_of(job.policy, job.measures)
        yield Ended(run, state is not None and state == at_first[job.policy.name])


def _on_a_copy(job: Job) -> Ended:
    before, run = state_of(job.policy, job.measures), perform(job)
    if state_of(job.policy, job.measures) != before:
        run = structs.replace(run, warnings=[*run.warnings, _LOST])
    return Ended(run, reusable=True)


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--dask needs Dask: install tessera-scheduler[dask]") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--dask {address}: {error}") from None
    except OSError as error:
        raise ClusterError(f"cannot reach the Dask scheduler: {error}") from None
    with client:
        if not client.nthreads():
            logger.warning("the Dask cluster has no workers yet; waiting for some")
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise ClusterError(f"a Dask worker died: {error}") from None
