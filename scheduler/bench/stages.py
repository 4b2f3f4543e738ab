"""Where an end-to-end benchmark runs: a sandbox of its own, or one namespace of a real cluster."""

import asyncio
import json
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby

from scheduler.bench import programs
from scheduler.bench.plan import Plan
from scheduler.bench.programs import Started
from scheduler.bench.progress import STALL_SECONDS
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, TESSERA
from scheduler.bench.settling import existing_objects, settled_pods
from scheduler.bench.verify import device_faults, violations
from scheduler.bench.workloads import MEASURED, BenchWorkload, Object
from scheduler.errors import ClusterError, InputError
from scheduler.kube.bulk import create_all, list_all
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.errors import ApiError
from scheduler.model import kinds
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.etcd import Etcd
from scheduler.sandbox.processes import Processes

logger = logging.getLogger(__name__)

_CATCH_UP_SECONDS_PER_POD = 1e-4


class Stage(ABC):
    schedulers: tuple[str, ...]
    own_cluster: bool
    scope = "bench"

    def __init__(self, plan: Plan, source: CredentialSource, processes: Processes) -> None:
        self.plan, self.source, self.processes = plan, source, processes

    @abstractmethod
    async def fill(self, client: Client, workload: BenchWorkload) -> None:
        """Creates everything but the measured pods."""

    async def create_backlog(self, client: Client, pods: Sequence[Object]) -> None:
        await create_all(client, pods)

    @abstractmethod
    async def faults(
        self,
        client: Client,
        workload: BenchWorkload,
        measured: Sequence[Object],
        nodes: Mapping[str, str],
        churn: Sequence[Object],
    ) -> list[str]:
        """Checks a run in which the measured pods went to these nodes."""

    @abstractmethod
    async def clear(
        self, client: Client, workload: BenchWorkload, *, measured_only: bool
    ) -> None: ...

    @abstractmethod
    async def close(self, client: Client) -> None: ...

    @abstractmethod
    def scheduler_name(self, scheduler: str) -> str: ...

    def started(self, scheduler: str) -> AbstractContextManager[Started | None]:
        if scheduler != TESSERA:
            return nullcontext()
        kubeconfig = self.source.load().write_kubeconfig(self.processes.folder / "pinned")
        return programs.tessera(self.plan, self.processes, kubeconfig, self.scope)


class SandboxStage(Stage):
    schedulers = (KUBE_SCHEDULER, TESSERA, CEILING)
    own_cluster = True

    def __init__(self, plan: Plan, plane: ControlPlane) -> None:
        super().__init__(plan, CredentialSource(plane.kubeconfig), plane.processes)
        self._plane, self._etcd = plane, Etcd(plane.etcd_port)
        self._existing: list[Object] = []
        self._nodes = 0
        self._stored: dict[tuple[str, str], str] = {}
        """By key in etcd and scheduler name, each pod of a backlog as it was first stored."""

    async def fill(self, client: Client, workload: BenchWorkload) -> None:
        self._existing, self._nodes = existing_objects(workload), workload.size.nodes
        self._stored.clear()
        for _, items in groupby(self._existing, lambda item: item["kind"] == "Pod"):
            await create_all(client, items)

    async def create_backlog(self, client: Client, pods: Sequence[Object]) -> None:
        """The API server admits each pod once. Later runs put the same bytes back into etcd."""
        wanted = {(_key_in_etcd(pod), pod["spec"]["schedulerName"]): pod for pod in pods}
        known = {
            key: self._stored[key, name] for key, name in wanted if (key, name) in self._stored
        }
        if known:
            await asyncio.to_thread(self._etcd.write_all, known)
            # Many pods share a revision, and a watch that began within one would miss the rest.
            await _until_cached(client, next(reversed(known)))
        if new := {each: pod for each, pod in wanted.items() if each not in self._stored}:
            await create_all(client, new.values())
            values: dict[str, str] = {}
            for prefix in {key.rpartition("-")[0] for key, _ in new}:
                values |= self._etcd.read_all(prefix)
            self._stored |= {(key, name): values[key] for key, name in new}

    async def faults(
        self,
        client: Client,
        workload: BenchWorkload,
        measured: Sequence[Object],
        nodes: Mapping[str, str],
        churn: Sequence[Object],
    ) -> list[str]:
        claims = await list_all(client, kinds.RESOURCE_CLAIM) if workload.resource_claims() else ()
        return workload.faults(self._existing, measured, nodes, churn) + device_faults(
            claims, nodes
        )

    async def clear(self, client: Client, workload: BenchWorkload, *, measured_only: bool) -> None:
        if not measured_only:
            # A used etcd would slow the later workloads down with its history.
            await asyncio.to_thread(self._plane.start_afresh)
            return
        folders = (f"pods/{each['metadata']['name']}" for each in workload.namespaces())
        self._plane.erase(
            "events",
            "resourceclaims",
            *(f"{f}/{name}-" for f in folders for name in ("pending", "arriving")),
        )
        # kube-scheduler lists from the API server's cache.
        query: dict[str, str] = {"labelSelector": MEASURED, "resourceVersion": "0"}
        while True:
            await asyncio.sleep(_CATCH_UP_SECONDS_PER_POD * workload.size.pending)
            if not (await client.get(path_of(kinds.POD), query))["items"]:
                return

    async def close(self, client: Client) -> None:
        """Nothing needs deleting, because the whole sandbox is about to go."""

    def scheduler_name(self, scheduler: str) -> str:
        return f"{self.scope}-{KUBE_SCHEDULER}" if scheduler == KUBE_SCHEDULER else self.scope

    def started(self, scheduler: str) -> AbstractContextManager[Started | None]:
        if scheduler == KUBE_SCHEDULER:
            return programs.kube_scheduler(self.plan, self._plane, self.scheduler_name(scheduler))
        if scheduler == CEILING:
            return programs.ceiling(self._plane, self._nodes)
        return super().started(scheduler)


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
        objects = await _objects(client)
        _refuse_to_outrank(await self._admitted(client, workload.pending()[0]), objects)
        await create_all(client, settled_pods(workload, objects))

    async def faults(
        self,
        client: Client,
        workload: BenchWorkload,
        measured: Sequence[Object],
        nodes: Mapping[str, str],
        churn: Sequence[Object],
    ) -> list[str]:
        found = violations(await _objects(client), nodes)
        return found + workload.left_out(measured, nodes, has_room=False)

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


def _key_in_etcd(pod: Object) -> str:
    return "pods/{namespace}/{name}".format(**pod["metadata"])


async def _until_cached(client: Client, key: str) -> None:
    """Waits until the API server's cache has the pod with this key in etcd."""
    path = path_of(kinds.POD, *key.split("/")[1:])
    for _ in range(STALL_SECONDS * 10):
        try:
            await client.get(path, {"resourceVersion": "0"})
        except ApiError as error:
            if error.status != 404:
                raise
            await asyncio.sleep(0.1)
        else:
            return
    raise ClusterError(f"the API server has not seen {key} in etcd")


async def _objects(client: Client) -> list[Object]:
    return [
        item
        for kind in (kinds.NAMESPACE, kinds.NODE, kinds.POD)
        for item in await list_all(client, kind)
    ]


def _refuse_to_outrank(pod: Object, objects: list[Object]) -> None:
    """Either scheduler would evict a pod of lower priority to make room."""
    for other in (each for each in objects if each["kind"] == "Pod"):
        if other["spec"].get("priority", 0) < pod["spec"].get("priority", 0):
            name = "{namespace}/{name}".format(**other["metadata"])
            raise InputError(
                f"the benchmark's pods could preempt {name}, which has a lower priority"
            )
