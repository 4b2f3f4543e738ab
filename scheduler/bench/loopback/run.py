"""Measures one `tessera run` on a backlog. This process is the server."""

import time
from contextlib import closing
from itertools import chain

import uvloop

from scheduler.bench import programs
from scheduler.bench.hard_cases import workload_for
from scheduler.bench.loopback.server import LoopbackServer
from scheduler.bench.plan import Case, Plan
from scheduler.bench.results import TESSERA, Run, Samples
from scheduler.bench.scrape import read_metrics
from scheduler.bench.settling import existing_objects
from scheduler.live.process import tune_runtime
from scheduler.report.machine import OtherLoad, peak_memory
from scheduler.sandbox.processes import Processes


def run_loopback(plan: Plan, case: Case, repeat: int) -> tuple[Run, Samples]:
    with closing(Processes()) as processes:
        return uvloop.run(_run(plan, case, repeat, processes))


async def _run(plan: Plan, case: Case, repeat: int, processes: Processes) -> tuple[Run, Samples]:
    run = Run.of(case, TESSERA, repeat)
    workload = workload_for(plan, case)
    existing, pending, churn = existing_objects(workload), workload.pending(), workload.churn()
    server = LoopbackServer(chain(existing, pending))
    progress, changes, every = server.progress, iter(churn), len(pending) // (len(churn) + 1) + 1
    made = []

    def on_binding(count: int) -> None:
        if count % every == 0 and (change := next(changes, None)):
            server.churn(change)
            made.append(change)

    progress.on_binding = on_binding
    tune_runtime()
    async with server.listening(processes.folder) as kubeconfig:
        others, began = OtherLoad(), time.perf_counter()
        with programs.tessera(plan, processes, kubeconfig, workload.scope) as started:
            progress.read_cpu = started.cpu_seconds
            await progress.settled([pod["metadata"]["name"] for pod in pending], started.check)
            await progress.events_stored()
            samples = progress.record(run, len(pending), began)
            run.other_load = others.share()
            run.peak_memory_bytes = peak_memory(started.process.pid)
            read_metrics(run, await started.metrics())
    run.violations += server.faults + workload.faults(existing, pending, progress.nodes, made)
    return run, samples
