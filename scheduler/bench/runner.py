"""Runs a plan's cases one after another, so that none disturbs another."""

import asyncio
import logging
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from scheduler.bench.e2e_mode import Trial
from scheduler.bench.engine_mode import run_engine
from scheduler.bench.hard_cases import workload_class
from scheduler.bench.plan import Case, Plan
from scheduler.bench.results import Results, Run, Samples
from scheduler.bench.stages import ExistingStage, SandboxStage, Stage
from scheduler.errors import InputError, TesseraError
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.sandbox.binaries import find_binaries
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import Processes

logger = logging.getLogger(__name__)

OnRun = Callable[[Run, Samples], None]


def check_plan(plan: Plan) -> None:
    for case in plan.cases():
        workload = workload_class(case.workload)(case.workload, case.size, plan.seed)
        if workload.engine_only and case.mode == "e2e":
            raise InputError(f"{case.workload}: this runs only with --mode engine")
        if not plan.existing_cluster or case.mode == "engine":
            workload.check_size()
        elif workload.needs_own_cluster or case.size.nodes != plan.size.nodes:
            raise InputError(f"{case.workload}: this needs nodes, namespaces or owners of its own")


def run_plan(
    results: Results, on_run: OnRun, binaries: Path | None, cluster: CredentialSource | None
) -> None:
    """On a sandbox, unless `cluster` names an existing one."""
    plan = results.plan
    engine_cases, e2e_cases = ([c for c in plan.cases() if c.mode == m] for m in ("engine", "e2e"))
    folder = find_binaries(binaries) if e2e_cases and cluster is None else None
    # Repeats are outermost, so that a slow minute of the machine's does not fall on one case.
    for repeat in range(plan.engine_repeats):
        for case in engine_cases:
            on_run(*_in_a_fresh_process(plan, case, repeat))
    if e2e_cases:
        with _stage(plan, folder, cluster) as stage:
            asyncio.run(_run_end_to_end(stage, e2e_cases, results, on_run))


def _in_a_fresh_process(plan: Plan, case: Case, repeat: int) -> tuple[Run, Samples]:
    # The child inherits this, so that Ctrl-C reaches only us, and we end it.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pool = multiprocessing.get_context("spawn").Pool(1, _print_to_stderr)
    finally:
        signal.signal(signal.SIGINT, previous)
    with pool:
        workers = multiprocessing.active_children()
        outcome = pool.apply_async(run_engine, (plan, case, repeat))
        while not outcome.ready():
            if not all(each.is_alive() for each in workers):
                raise TesseraError(f"{case.workload}: the engine's process died; is memory short?")
            outcome.wait(0.5)
        return outcome.get()


def _print_to_stderr() -> None:
    """What a plugin prints must not mix with the results."""
    sys.stdout = sys.stderr


@contextmanager
def _stage(plan: Plan, binaries: Path | None, cluster: CredentialSource | None) -> Iterator[Stage]:
    if cluster is not None:
        with closing(Processes()) as processes:
            yield ExistingStage(plan, cluster, processes)
    else:
        assert binaries is not None
        with ControlPlane(binaries) as plane:
            yield SandboxStage(plan, plane)


async def _run_end_to_end(
    stage: Stage, cases: Sequence[Case], results: Results, on_run: OnRun
) -> None:
    plan = stage.plan
    async with Client(Login(stage.source)) as client:
        results.versions["kubernetes"] = (await client.get("/version"))["gitVersion"].lstrip("v")
        try:
            for case in cases:
                workload = workload_class(case.workload)(
                    case.workload, case.size, plan.seed, plan.template, stage.scope
                )
                logger.info("%s: creating %d running pods", case.workload, case.size.running)
                await stage.fill(client, workload)
                for repeat in range(plan.repeats):
                    for scheduler in stage.schedulers:
                        trial = Trial(stage, client, workload, case, scheduler, repeat)
                        await trial.perform()
                        on_run(trial.run, trial.samples)
                if case is not cases[-1]:
                    await stage.clear(client, workload, measured_only=False)
        finally:
            await stage.close(client)
