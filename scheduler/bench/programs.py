"""Starts the programs that a benchmark measures, and reads what they have used."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext

import aiohttp

from scheduler.bench.plan import Plan
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, TESSERA
from scheduler.errors import ClusterError
from scheduler.report.machine import cpu_seconds
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import Processes, free_ports, kill

_UNLIMITED = {"qps": 5000, "burst": 5000}
_START_SECONDS = 120
_CONFIG_HEADER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
}


@dataclass(frozen=True)
class Started:
    """A process that the benchmark has started."""

    name: str
    process: subprocess.Popen[bytes]
    processes: Processes
    metrics_url: str = ""
    tls: SSLContext | None = None

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ClusterError(f"{self.name} stopped: {self.processes.log_tail(self.name)}")

    def cpu_seconds(self) -> float | None:
        return cpu_seconds(self.process.pid)

    async def ready(self) -> None:
        """Waits until the scheduler has listed the cluster."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check()
            with suppress(aiohttp.ClientError):
                if await self._get(self.metrics_url.removesuffix("metrics") + "readyz") == "ok":
                    return
            await asyncio.sleep(0.05)
        words = self.processes.log_tail(self.name)
        raise ClusterError(f"{self.name} was not ready in {_START_SECONDS} s: {words}")

    async def metrics(self) -> str:
        return await self._get(self.metrics_url)

    async def _get(self, url: str) -> str:
        async with (
            aiohttp.ClientSession() as session,
            session.get(url, ssl=self.tls or True) as reply,
        ):
            return await reply.text()


@contextmanager
def tessera(
    plan: Plan, processes: Processes, kubeconfig: Path, name: str, *more_flags: str
) -> Iterator[Started]:
    """`tessera run`, for the pods whose `schedulerName` is `name`."""
    config, [port] = processes.folder / "tessera.json", free_ports(1)
    connection = {**plan.config.get("clientConnection", {}), "kubeconfig": ""}
    config.write_text(json.dumps(_CONFIG_HEADER | plan.config | {"clientConnection": connection}))
    flags = {
        "kubeconfig": kubeconfig,
        "config": config,
        "scheduler-name": name,
        "listen": f"127.0.0.1:{port}",
        "seed": plan.seed,
    }
    arguments = ["scheduler", "run", "--no-leader-elect", *more_flags]
    arguments += (f"--{flag}={value}" for flag, value in flags.items())
    arguments += (f"--plugin={path}" for path in plan.plugins)
    with _module(TESSERA, processes, arguments) as process:
        yield Started(TESSERA, process, processes, f"http://127.0.0.1:{port}/metrics")


@contextmanager
def ceiling(plane: ControlPlane, nodes: int) -> Iterator[Started]:
    arguments = ["scheduler.bench.ceiling", str(plane.kubeconfig), str(nodes)]
    with _module(CEILING, plane.processes, arguments) as process:
        yield Started(CEILING, process, plane.processes)


@contextmanager
def kube_scheduler(plan: Plan, plane: ControlPlane, name: str, *flags: str) -> Iterator[Started]:
    config, [port] = plan.kube_config, free_ports(1)
    [profile] = config.get("profiles") or [{}]
    process = plane.start_kube_scheduler(
        config
        | {
            "profiles": [profile | {"schedulerName": name}],
            "clientConnection": _UNLIMITED | config.get("clientConnection", {}),
        },
        f"--secure-port={port}",
        f"--tls-cert-file={plane.serving[0]}",
        f"--tls-private-key-file={plane.serving[1]}",
        "--authorization-always-allow-paths=/metrics,/readyz",
        *flags,
    )
    try:
        url = f"https://127.0.0.1:{port}/metrics"
        yield Started(KUBE_SCHEDULER, process, plane.processes, url, plane.tls())
    finally:
        plane.stop(KUBE_SCHEDULER)


@contextmanager
def _module(
    name: str, processes: Processes, arguments: Sequence[str]
) -> Iterator[subprocess.Popen[bytes]]:
    process = processes.start(name, [sys.executable, "-m", *arguments])
    try:
        yield process
    finally:
        kill(process)
