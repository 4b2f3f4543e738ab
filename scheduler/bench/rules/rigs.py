"""Where a workload's pods are scheduled one at a time: on the engine, or on a sandbox."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

from scheduler.bench import programs
from scheduler.bench.engine_mode import Recorder
from scheduler.bench.plan import Plan
from scheduler.bench.programs import Started
from scheduler.bench.results import KUBE_SCHEDULER, TESSERA
from scheduler.bench.rules.scene import DoesNotFitError, place, record_of
from scheduler.bench.scrape import decision_totals, plugin_failures
from scheduler.bench.workloads import MEASURED, Object
from scheduler.errors import ClusterError
from scheduler.kube.bulk import create_all, for_each
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.errors import ApiError
from scheduler.kube.login import Login
from scheduler.kube.watch import Watch
from scheduler.loader.configuration import load_config
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation

_APPLY = "application/apply-patch+yaml"
_PATIENCE_SECONDS = 300  # a scheduler's first pod waits until it has listed the cluster


class Rig(Protocol):
    schedulers: tuple[str, ...]

    async def set_running(self, pods: Sequence[Object]) -> None:
        """Replaces the pods of the last call."""

    async def schedule(self, scheduler: str, pod: Object) -> str:
        """Creates the pod, and deletes it once it is bound. Returns its node."""

    async def decisions(self, scheduler: str) -> tuple[float, float]:
        """How many the scheduler has made, and their seconds."""

    def cpu_seconds(self, scheduler: str) -> float: ...

    async def plugin_failures(self) -> Iterable[str]: ...


class EngineRig:
    schedulers: tuple[str, ...] = (TESSERA,)

    def __init__(self, plan: Plan, objects: Iterable[Object]) -> None:
        self._recorder = Recorder()
        config = load_config(plan.config, plan.plugins)
        self.simulation = Simulation(
            config, ObjectSet(objects).records, seed=plan.seed, observer=self._recorder
        )
        self._running: list[Pod] = []
        self._cpu = 0.0

    async def set_running(self, pods: Sequence[Object]) -> None:
        for old in self._running:
            self.simulation.put(kinds.POD, old.uid, None)
        self._running = list(map(record_of, pods))
        self.simulation.add((kinds.POD, pod) for pod in self._running)

    async def schedule(self, scheduler: str, pod: Object) -> str:
        record, started = record_of(pod), time.process_time()
        try:
            return place(self.simulation, record)
        finally:
            self.simulation.put(kinds.POD, record.uid, None)
            self._cpu += time.process_time() - started

    async def decisions(self, scheduler: str) -> tuple[float, float]:
        samples = self._recorder.samples
        return len(samples), sum(seconds for *_, seconds in samples)

    def cpu_seconds(self, scheduler: str) -> float:
        return self._cpu

    async def plugin_failures(self) -> Iterable[str]:
        return self._recorder.failures.values()


class SandboxRig:
    """Both schedulers run throughout, each for the pods that name it."""

    schedulers: tuple[str, ...] = (KUBE_SCHEDULER, TESSERA)

    def __init__(self, client: Client, started: Iterable[Started]) -> None:
        self._client = client
        self._started = {each.name: each for each in started}
        self._running: Sequence[Object] = ()
        self._outcomes: dict[str, asyncio.Future[Pod]] = {}
        self.watch = Watch(client, kinds.POD, self._note, label_selector=MEASURED)

    async def set_running(self, pods: Sequence[Object]) -> None:
        old, self._running = self._running, pods
        await for_each((pod for pod in old if pod not in pods), self._delete)
        await create_all(self._client, (pod for pod in pods if pod not in old))

    async def schedule(self, scheduler: str, pod: Object) -> str:
        metadata = pod["metadata"] | {"labels": pod["metadata"]["labels"] | {MEASURED: "true"}}
        pod = pod | {"metadata": metadata, "spec": pod["spec"] | {"schedulerName": scheduler}}
        outcome = self._outcomes[metadata["name"]] = asyncio.Future()
        await create_all(self._client, [pod])
        for _ in range(_PATIENCE_SECONDS):
            await asyncio.wait([outcome], timeout=1)
            if outcome.done():
                break
            self._started[scheduler].check()
        else:
            raise ClusterError(f"{scheduler} decided nothing for {_PATIENCE_SECONDS} s")
        await self._delete(pod)
        if not (seen := outcome.result()).node_name and seen.condition:
            raise DoesNotFitError(f"{scheduler}: {seen.condition.message}")
        return seen.node_name

    async def decisions(self, scheduler: str) -> tuple[float, float]:
        return decision_totals(await self._started[scheduler].metrics())

    def cpu_seconds(self, scheduler: str) -> float:
        return self._started[scheduler].cpu_seconds() or 0.0

    async def plugin_failures(self) -> Iterable[str]:
        return plugin_failures(await self._started[TESSERA].metrics())

    async def _delete(self, pod: Object) -> None:
        path = path_of(kinds.POD, pod["metadata"]["namespace"], pod["metadata"]["name"])
        try:
            await self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
        except ApiError as error:
            if error.status != 404:  # the API server may have refused to create it
                raise

    def _note(self, _: str, pod: Pod | None) -> None:
        if pod and (pod.node_name or pod.condition) and pod.name in self._outcomes:
            self._outcomes.pop(pod.name).set_result(pod)


@asynccontextmanager
async def sandbox_rig(
    plan: Plan, plane: ControlPlane, fixtures: Sequence[Object], pods: Iterable[Object]
) -> AsyncIterator[SandboxRig]:
    async with Client(Login(CredentialSource(plane.kubeconfig))) as client:
        for namespace in (each for each in fixtures if each["kind"] == "Namespace"):
            # Applied, because the API server has some of its own, such as kube-system.
            path = path_of(kinds.NAMESPACE, name=namespace["metadata"]["name"])
            query = {"fieldManager": "tessera", "force": "true"}
            await client.request("PATCH", path, namespace, query=query, content_type=_APPLY)
        await create_all(client, (each for each in fixtures if each["kind"] != "Namespace"))
        await create_all(client, pods)
        with (
            programs.kube_scheduler(plan, plane, KUBE_SCHEDULER) as theirs,
            programs.tessera(plan, plane.processes, plane.kubeconfig, TESSERA) as ours,
        ):
            rig = SandboxRig(client, (theirs, ours))
            watching = asyncio.create_task(rig.watch.run())
            try:
                yield rig
            finally:
                watching.cancel()
                await asyncio.wait([watching])
