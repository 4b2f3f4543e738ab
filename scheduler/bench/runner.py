"""Runs a plan's cases one after another, so that none disturbs another."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from scheduler.bench.e2e_mode import Trial
from scheduler.bench.engine_mode import run_engine
from scheduler.bench.hard_cases import workload_class
from scheduler.bench.plan import Case, Plan
from scheduler.bench.results import Results, Run, Samples
from scheduler.bench.stages import ExistingStage, SandboxStage, Stage
from scheduler.errors import InputError
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.sandbox.binaries import find_binaries
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import Processes
from scheduler.workers import worker_pool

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
    """Runs every case. End-to-end ones use a sandbox, unless `cluster` names an existing one."""
    plan = results.plan
    engine_cases, e2e_cases = ([c for c in plan.cases() if c.mode == m] for m in ("engine", "e2e"))
    folder = find_binaries(binaries) if e2e_cases and cluster is None else None
    # Repeats are outermost, so that a slow minute of the machine's does not fall on one case.
    for repeat in range(plan.engine_repeats):
        for case in engine_cases:
            died = f"{case.workload}: the engine's process died; is memory short?"
            with worker_pool(1, if_one_dies=died) as fresh_process:
                outcome = fresh_process.submit(run_engine, plan, case, repeat).result()
            on_run(*outcome)
    if e2e_cases:
        with _stage(plan, folder, cluster) as stage:
            asyncio.run(_run_end_to_end(stage, e2e_cases, results, on_run))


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
