"""Runs a plan's cases one after another, so that none disturbs another."""

import asyncio
import logging
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from scheduler.bench.e2e_mode import Trial
from scheduler.bench.engine_mode import run_engine
from scheduler.bench.fallback import sandbox_if_possible
from scheduler.bench.hard_cases import workload_for
from scheduler.bench.output import Output
from scheduler.bench.plan import DEVICE_WORKLOADS, Case, Plan
from scheduler.bench.results import CEILING, Run, Samples
from scheduler.bench.stages import ExistingStage, SandboxStage, Stage
from scheduler.errors import InputError
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.report.machine import OtherLoad
from scheduler.sandbox.processes import Processes
from scheduler.workers import worker_pool

logger = logging.getLogger(__name__)


def check_plan(plan: Plan) -> None:
    if "loopback" in plan.modes and "e2e" not in plan.modes and not find_spec("trustme"):
        raise InputError("the loopback server needs an extra: install tessera-scheduler[sandbox]")
    for case in plan.cases():
        workload = workload_for(plan, case)
        if workload.engine_only and case.mode != "engine":
            raise InputError(f"{case.workload}: this runs only with --mode engine")
        if case.workload in DEVICE_WORKLOADS and case.mode == "loopback":
            raise InputError(f"{case.workload}: the loopback server has no resource claims")
        if not plan.existing_cluster or case.mode == "engine":
            workload.check_size()
        elif workload.needs_own_cluster or case.size.nodes != plan.size.nodes:
            raise InputError(f"{case.workload}: this needs nodes, namespaces or owners of its own")


def run_plan(output: Output, binaries: Path | None, cluster: CredentialSource | None) -> None:
    """Runs every case. End-to-end ones use a sandbox, unless `cluster` names an existing one."""
    results = output.results
    plan = results.plan
    if cluster is not None:
        with closing(Processes()) as processes:
            asyncio.run(_run_end_to_end(ExistingStage(plan, cluster, processes), output))
    elif "e2e" in plan.modes:
        with sandbox_if_possible(binaries, output.warn if len(plan.modes) > 1 else None) as plane:
            if plane:
                asyncio.run(_run_end_to_end(SandboxStage(plan, plane), output))
            else:
                results.plan = plan = structs.replace(
                    plan, modes=("engine",), sweep_modes=("engine",)
                )
    cases = [case for case in plan.cases() if case.mode != "e2e"]
    # Repeats are outermost, so that a slow minute of the machine's does not fall on one case.
    for repeat in range(max(plan.repeats, plan.engine_repeats)):
        for case in cases:
            if repeat < plan.repeats_of(case):
                output.add(*_run_alone(plan, case, repeat))


def schedulers_of(stage: type[Stage], plan: Plan, case: Case) -> list[str]:
    """A shortened backlog does not load the API server, and the ceiling writes no claims."""
    sustained = case.size.pending == plan.size.pending and case.workload not in DEVICE_WORKLOADS
    return [each for each in stage.schedulers if sustained or each != CEILING]


def _run_alone(plan: Plan, case: Case, repeat: int) -> tuple[Run, Samples]:
    if case.mode == "loopback":
        from scheduler.bench.loopback.run import run_loopback  # it needs the sandbox extra

        return run_loopback(plan, case, repeat)
    died = f"{case.workload}: the engine's process died; is memory short?"
    with worker_pool(1, if_one_dies=died) as fresh_process:
        others = OtherLoad()
        run, samples = fresh_process.submit(run_engine, plan, case, repeat).result()
        run.other_load = others.share()
    return run, samples


async def _run_end_to_end(stage: Stage, output: Output) -> None:
    plan = stage.plan
    cases = [case for case in plan.cases() if case.mode == "e2e"]
    async with Client(Login(stage.source)) as client:
        version = (await client.get("/version"))["gitVersion"]
        output.results.versions["kubernetes"] = version.lstrip("v")
        try:
            for case in cases:
                workload = workload_for(plan, case, stage.scope)
                logger.info("%s: creating %d running pods", case.workload, case.size.running)
                await stage.fill(client, workload)
                for repeat in range(plan.repeats_of(case)):
                    for scheduler in schedulers_of(type(stage), plan, case):
                        trial = Trial(stage, client, workload, case, scheduler, repeat)
                        await trial.perform()
                        output.add(trial.run, trial.samples)
                if case is not cases[-1]:
                    await stage.clear(client, workload, measured_only=False)
        finally:
            await stage.close(client)
