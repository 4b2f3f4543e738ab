"""Runs one policy on one seed, in this process or in a pool of workers."""

import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cloudpickle
from msgspec import Struct

from scheduler.errors import ClusterError, InputError
from scheduler.framework.feeds import Series
from scheduler.lab.protocols import Curves, Measures, Protocol
from scheduler.lab.scenario import ScenarioSource
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.loader.policy import Policy
from scheduler.model.release import Release
from scheduler.workers import worker_pool

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_DIED = "a worker died: memory is short, or a plugin ended it"


class Run(Struct, frozen=True):
    key: str
    """A digest of everything that the run depends on."""
    measures: Measures
    curves: Curves
    placements: dict[str, str] | None = None
    idle_scorers: list[str] = []
    warnings: list[str] = []


@dataclass(frozen=True)
class Job:
    key: str
    workload: ScenarioSource
    protocol: Protocol
    policy: Policy
    seed: int
    keep_placements: bool
    release: Release
    series: Mapping[str, Series]


def perform(job: Job) -> Run:
    scenario = job.workload.scenario(job.seed, job.protocol.drawn)
    config = replace(job.policy.load(), release=job.release, series=job.series)
    simulation = ScenarioRun(config, scenario, job.seed)
    try:
        measures, curves = job.protocol.perform(simulation, job.seed)
    except InputError as error:
        raise InputError(f"policy {job.policy.name}, seed {job.seed}: {error}") from None
    placements = simulation.placements if job.keep_placements else None
    return Run(
        job.key, measures, curves, placements, simulation.idle_scorers(), list(simulation.warnings)
    )


def perform_all(
    jobs: Sequence[Job], processes: int, dask: str | None
) -> Generator[Run, None, None]:
    """Yields each job's run as it ends. Closing the iterator abandons the rest."""
    if not jobs or (dask is None and min(processes, len(jobs)) == 1):
        # A copy, as a worker would get: no run may see what another left in a function's globals.
        for job in jobs:
            yield perform(replace(job, policy=cloudpickle.loads(cloudpickle.dumps(job.policy))))
        return
    workers = _dask(dask) if dask else worker_pool(min(processes, len(jobs)), if_one_dies=_DIED)
    with workers as executor:
        for future in as_completed([executor.submit(perform, job) for job in jobs]):
            yield future.result()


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
