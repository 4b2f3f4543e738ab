"""Where an end-to-end benchmark runs: a sandbox of its own, or one namespace of a real cluster."""

import asyncio
import json
import logging
import secrets
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ssl import SSLContext

from scheduler.bench.plan import TEMPLATE, Plan
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, TESSERA
from scheduler.bench.settling import settled_pods
from scheduler.bench.workloads import MEASURED, BenchWorkload, Object
from scheduler.errors import ClusterError, InputError
from scheduler.kube.bulk import create_all, list_all
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.model import kinds
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import Processes, free_ports, kill

logger = logging.getLogger(__name__)

_UNLIMITED = {"qps": 5000, "burst": 5000}


@dataclass(frozen=True)
class Started:
    """A scheduler process that the benchmark has started."""

    process: subprocess.Popen[bytes]
    metrics_url: str
    tls: SSLContext | None = None


class Stage(ABC):
    schedulers: tuple[str, ...]
    own_cluster: bool
    scope = "bench"

    def __init__(self, plan: Plan, source: CredentialSource, processes: Processes) -> None:
        self.plan, self.source, self.processes = plan, source, processes

    @abstractmethod
    async def fill(self, client: Client, workload: BenchWorkload) -> None:
        """Creates everything but the measured pods."""

    @abstractmethod
    async def clear(
        self, client: Client, workload: BenchWorkload, *, measured_only: bool
    ) -> None: ...

    @abstractmethod
    async def close(self, client: Client) -> None: ...

    async def objects(self, client: Client) -> list[Object]:
        return [
            item
            for kind in (kinds.NAMESPACE, kinds.NODE, kinds.POD)
            for item in await list_all(client, kind)
        ]

    def scheduler_name(self, scheduler: str) -> str:
        return self.scope

    @contextmanager
    def started(self, scheduler: str) -> Iterator[Started | None]:
        if scheduler != TESSERA:
            yield None
            return
        config, [port] = self.processes.folder / "tessera.json", free_ports(1)
        config.write_text(json.dumps(self._tessera_config()))
        flags = {
            "kubeconfig": self.source.load().write_kubeconfig(config.with_suffix(".kubeconfig")),
            "config": config,
            "scheduler-name": self.scope,
            "listen": f"127.0.0.1:{port}",
            "seed": self.plan.seed,
        }
        command = [sys.executable, "-m", "scheduler", "run", "--no-leader-elect"]
        command += (f"--{name}={value}" for name, value in flags.items() if value is not None)
        command += (f"--plugin={path}" for path in self.plan.plugins)
        process = self.processes.start(TESSERA, command)
        try:
            yield Started(process, f"http://127.0.0.1:{port}/metrics")
        finally:
            kill(process)

    def _tessera_config(self) -> Object:
        header = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
        }
        connection = {**self.plan.config.get("clientConnection", {}), "kubeconfig": ""}
        return header | self.plan.config | {"clientConnection": connection}


class SandboxStage(Stage):
    schedulers = (KUBE_SCHEDULER, TESSERA, CEILING)
    own_cluster = True

    def __init__(self, plan: Plan, plane: ControlPlane) -> None:
        super().__init__(plan, CredentialSource(plane.kubeconfig), plane.processes)
        self._plane = plane

    async def fill(self, client: Client, workload: BenchWorkload) -> None:
        cluster = [*workload.namespaces(), *workload.nodes()]
        await create_all(client, [*cluster, *workload.owners()])
        running = (
            settled_pods(workload, cluster) if workload.name == TEMPLATE else workload.running()
        )
        await create_all(client, running)

    async def clear(self, client: Client, workload: BenchWorkload, *, measured_only: bool) -> None:
        if not measured_only:
            # A used etcd would slow the later workloads down with its history.
            await asyncio.to_thread(self._plane.start_afresh)
            return
        folders = (f"pods/{each['metadata']['name']}" for each in workload.namespaces())
        self._plane.erase(
            "events", *(f"{f}/{name}-" for f in folders for name in ("pending", "arriving"))
        )
        # kube-scheduler lists from the API server's cache.
        query = {"labelSelector": MEASURED, "resourceVersion": "0"}
        while (await client.get(path_of(kinds.POD), query))["items"]:
            await asyncio.sleep(0.2)

    async def close(self, client: Client) -> None:
        """Nothing needs deleting, because the whole sandbox is about to go."""

    @contextmanager
    def started(self, scheduler: str) -> Iterator[Started | None]:
        if scheduler != KUBE_SCHEDULER:
            with super().started(scheduler) as started:
                yield started
            return
        config, [port] = self.plan.kube_config, free_ports(1)
        [profile] = config.get("profiles") or [{}]
        process = self._plane.start_kube_scheduler(
            config
            | {
                "profiles": [profile | {"schedulerName": self.scope}],
                "clientConnection": _UNLIMITED | config.get("clientConnection", {}),
            },
            f"--secure-port={port}",
            f"--tls-cert-file={self._plane.serving[0]}",
            f"--tls-private-key-file={self._plane.serving[1]}",
            "--authorization-always-allow-paths=/metrics",
        )
        try:
            yield Started(process, f"https://127.0.0.1:{port}/metrics", self._plane.tls())
        finally:
            self._plane.stop(KUBE_SCHEDULER)


class ExistingStage(Stage):
    """kube-scheduler here is the cluster's own, so only what a watch can see of it is measured."""

    schedulers = (KUBE_SCHEDULER, TESSERA)
    own_cluster = False

    def __init__(self, plan: Plan, source: CredentialSource, processes: Processes) -> None:
        super().__init__(plan, source, processes)
        self.scope = f"tessera-bench-{secrets.token_hex(4)}"
        self._pods = path_of(kinds.POD, self.scope)
        self._namespace_created = False

    def scheduler_name(self, scheduler: str) -> str:
        return "default-scheduler" if scheduler == KUBE_SCHEDULER else self.scope

    async def fill(self, client: Client, workload: BenchWorkload) -> None:
        if not self._namespace_created:
            self._namespace_created = True
            logger.info("using the namespace %s on %s", self.scope, self.source.load().description)
            await create_all(client, workload.namespaces())
        objects = await self.objects(client)
        _refuse_to_outrank(await self._admitted(client, workload.pending()[0]), objects)
        await create_all(client, settled_pods(workload, objects))

    async def clear(self, client: Client, workload: BenchWorkload, *, measured_only: bool) -> None:
        query = {"labelSelector": MEASURED} if measured_only else {}
        await client.request(
            "DELETE", self._pods, {"gracePeriodSeconds": 1}, query=query, seconds=300
        )
        await client.request("DELETE", f"/api/v1/namespaces/{self.scope}/events", seconds=300)
        for _ in range(600):
            if not (await client.get(self._pods, query))["items"]:
                return
            await asyncio.sleep(0.5)
        raise ClusterError(f"pods in {self.scope} are still there after five minutes")

    async def close(self, client: Client) -> None:
        if self._namespace_created:
            await client.request("DELETE", path_of(kinds.NAMESPACE, name=self.scope))

    async def _admitted(self, client: Client, pod: Object) -> Object:
        """The pod as a dry run admits it. It retries until the namespace has a ServiceAccount."""
        for _ in range(50):
            try:
                reply = await client.request("POST", self._pods, pod, query={"dryRun": "All"})
                return dict(json.loads(reply))
            except ClusterError as error:
                if "serviceaccount" not in str(error):
                    raise
                await asyncio.sleep(0.2)
        raise ClusterError(f"the namespace {self.scope} got no default ServiceAccount")


def _refuse_to_outrank(pod: Object, objects: list[Object]) -> None:
    """Either scheduler would evict a pod of lower priority to make room."""
    for other in (each for each in objects if each["kind"] == "Pod"):
        if other["spec"].get("priority", 0) < pod["spec"].get("priority", 0):
            name = "{namespace}/{name}".format(**other["metadata"])
            raise InputError(
                f"the benchmark's pods could preempt {name}, which has a lower priority"
            )
