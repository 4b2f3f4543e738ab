"""Serves a workload on the reference cluster, for a `tessera run` under a profiler.

Usage: python -m scheduler.bench.loopback [WORKLOAD]
"""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from scheduler.bench.hard_cases import workload_for
from scheduler.bench.loopback.server import LoopbackServer
from scheduler.bench.plan import HARD_WORKLOADS, PRESETS, WORKLOADS, Case
from scheduler.bench.settling import existing_objects
from scheduler.live.process import tune_runtime


async def serve(name: str, folder: Path) -> None:
    plan = PRESETS["reference"]
    workload = workload_for(plan, Case("loopback", name, plan.size))
    pending = workload.pending()
    server = LoopbackServer([*existing_objects(workload), *pending])
    tune_runtime()
    async with server.listening(folder) as kubeconfig:
        flags = f"--no-leader-elect --scheduler-name {workload.scope} --kubeconfig {kubeconfig}"
        print(f"tessera run {flags}", flush=True)
        await server.progress.settled([pod["metadata"]["name"] for pod in pending], lambda: None)
        await server.progress.events_stored()
        print(f"{len(server.progress.bound_at)} pods are bound. Ctrl-C ends this.", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "plain"
    if chosen not in WORKLOADS + HARD_WORKLOADS:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        uvloop.run(serve(chosen, Path(scratch)))
