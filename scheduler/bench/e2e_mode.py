"""One scheduler on a real API server: a backlog first, and then pods at a steady rate."""

import asyncio
import time
from collections.abc import Sequence

from scheduler.bench.binding_watch import BindingWatch
from scheduler.bench.plan import Case
from scheduler.bench.programs import Started
from scheduler.bench.results import CEILING, KUBE_SCHEDULER, Run, Samples, Spread
from scheduler.bench.scrape import read_metrics
from scheduler.bench.stages import Stage
from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.kube.bulk import collection_of, create_all, for_each
from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.tasks import until_first_ends
from scheduler.live.process import tune_runtime
from scheduler.report.machine import OtherLoad, peak_memory


class Trial:
    def __init__(
        self,
        stage: Stage,
        client: Client,
        workload: BenchWorkload,
        case: Case,
        scheduler: str,
        repeat: int,
    ) -> None:
        self._stage, self._client, self._workload = stage, client, workload
        self._progress = BindingWatch(client, stage.scope)
        self._created = workload.pending()
        most = stage.plan.kube_pending.get(case.workload) if scheduler == KUBE_SCHEDULER else None
        # The rest waits for a scheduler that is not running, so that each has as much to list.
        self._pending = self._created[:most]
        self._arrivals = [] if scheduler == CEILING else workload.arrivals()
        for pod in self._pending + self._arrivals:
            pod["spec"]["schedulerName"] = stage.scheduler_name(scheduler)
        churn = workload.churn(f"{scheduler}-{repeat}")
        self._churn = churn[: len(churn) * len(self._pending) // len(self._created)]
        self.run = Run.of(case, scheduler, repeat)
        self.samples: Samples = []

    async def perform(self) -> None:
        """Leaves the cluster ready for the next trial."""
        stage, client, workload = self._stage, self._client, self._workload
        await create_all(client, workload.resource_claims())
        await stage.create_backlog(client, self._created)
        await until_first_ends(self._measure(), self._progress.run())
        if self.run.scheduler != CEILING:
            measured, nodes = self._pending + self._arrivals, self._progress.nodes
            self.run.violations += await stage.faults(
                client, workload, measured, nodes, self._churn
            )
        await stage.clear(client, workload, measured_only=True)
        await create_all(client, (each for each in self._churn if each["kind"] == "Pod"))

    async def _measure(self) -> None:
        run, progress = self.run, self._progress
        await progress.ready()
        tune_runtime()  # a collection here would show as the scheduler's latency
        others, began = OtherLoad(), time.perf_counter()
        with self._stage.started(run.scheduler) as started:
            if started:
                progress.read_cpu = started.cpu_seconds
            await self._backlog(started)
            self.samples += progress.record(run, len(self._pending), began)
            if run.scheduler == CEILING:
                run.seconds_to_first_binding = None
            elif started:
                read_metrics(run, await started.metrics())
            if self._arrivals:
                await self._steady_arrivals(started)
            if started and run.scheduler != CEILING:
                run.peak_memory_bytes = peak_memory(started.process.pid)
            run.other_load = others.share()

    async def _backlog(self, started: Started | None) -> None:
        bindings, interval = asyncio.Semaphore(0), len(self._pending) // (len(self._churn) + 1) + 1

        def on_binding(count: int) -> None:
            if count % interval == 0:
                bindings.release()

        async def change(item: Object) -> None:
            await bindings.acquire()
            path = f"{collection_of(item)}/{item['metadata']['name']}"
            if item["kind"] == "Pod":
                await self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
            else:
                patch = {"metadata": {"labels": item["metadata"]["labels"]}}
                await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH)

        self._progress.on_binding = on_binding
        churn = asyncio.create_task(for_each(self._churn, change, 2))
        try:
            await self._finished(self._pending, started)
            for _ in self._churn:
                bindings.release()
            await churn
        finally:
            churn.cancel()

    async def _steady_arrivals(self, started: Started | None) -> None:
        """Each pod is sent on time, whether or not the last has been answered."""
        sent_at: dict[str, float] = {}

        async def create(i: int, pod: Object) -> None:
            await asyncio.sleep(i / self._stage.plan.rate)
            sent_at[pod["metadata"]["name"]] = time.perf_counter()
            await self._client.request("POST", collection_of(pod), pod)

        cpu_before = self._progress.read_cpu()
        await asyncio.gather(*(create(i, pod) for i, pod in enumerate(self._arrivals)))
        await self._finished(self._arrivals, started)
        if cpu_before is not None and (cpu := self._progress.read_cpu()) is not None:
            self.run.cpu_seconds_per_arrival = (cpu - cpu_before) / len(self._arrivals)
        bound_at = self._progress.bound_at
        latencies = {name: bound_at[name] - at for name, at in sent_at.items() if name in bound_at}
        self.samples += ((name, "creation_to_binding", each) for name, each in latencies.items())
        self.run.creation_to_binding = Spread.of(list(latencies.values()))

    async def _finished(self, pods: Sequence[Object], started: Started | None) -> None:
        names = [pod["metadata"]["name"] for pod in pods]
        await self._progress.settled(names, started.check if started else lambda: None)
        await self._progress.events_stored()
