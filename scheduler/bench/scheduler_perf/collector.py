"""Measures a scheduler while a workload collects metrics."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from scheduler.bench.programs import Started
from scheduler.bench.results import Samples, Spread
from scheduler.bench.scheduler_perf.history import NEVER, History, Life
from scheduler.bench.scheduler_perf.results import PerfRun
from scheduler.bench.scrape import read_metrics
from scheduler.report.machine import peak_memory


@dataclass(frozen=True)
class _Collection:
    namespaces: Sequence[str]
    labels: Mapping[str, str]
    began: float
    cpu_before: float


class Collector:
    """Fills in the run's figures. Those of several collections are added up."""

    def __init__(self, run: PerfRun, history: History, scheduler: Started) -> None:
        self._run, self._history, self._scheduler = run, history, scheduler
        self._open: _Collection | None = None
        self._metrics_before = ""
        self._bound: list[Life] = []
        self._intervals = 0
        self._seconds = self._binding_seconds = self._cpu = 0.0
        self._rates: list[float] = []
        self.samples: Samples = []

    async def start(self, namespaces: Sequence[str], labels: Mapping[str, str]) -> None:
        # Before reading the CPU time, which would otherwise include the answer to this.
        self._metrics_before = self._metrics_before or await self._scheduler.metrics()
        self._open = _Collection(namespaces, labels, time.perf_counter(), self._cpu_so_far())

    def bound_since_start(self) -> list[Life]:
        assert self._open
        began = self._open.began
        return [p for p in self._selected() if p.created < p.bound and began < p.bound_at < NEVER]

    async def stop(self) -> None:
        """Does nothing if no collection is under way."""
        if self._open is None:
            return
        self._cpu += self._cpu_so_far() - self._open.cpu_before
        if pods := self.bound_since_start():
            bindings = [pod.bound_at for pod in pods]
            events = [self._history.event_at.get(pod.metadata.uid, 0) for pod in pods]
            self._intervals += len(pods) - 1
            self._binding_seconds += max(bindings) - min(bindings)
            # Not from the first binding: preemption can do much of its work before that.
            first_sent = min(self._history.sent_at.get(pod.metadata.uid, 0) for pod in pods)
            self._seconds += max(bindings + events) - max(first_sent, self._open.began)
            self._rates += sampled_rates([at - self._open.began for at in bindings])
            self._bound += pods
        self._run.unbound += sum(pod.bound == pod.terminating == NEVER for pod in self._selected())
        self._open = None

    async def finish(self) -> None:
        run, history, bound = self._run, self._history, len(self._bound)
        run.bound = bound
        run.preempted = sum(pod.preempted for pod in history.pods.values())
        run.scheduled_events = sum(pod.metadata.uid in history.event_at for pod in self._bound)
        run.pods_per_second = bound / self._seconds if bound else None
        if self._intervals:
            run.bindings_per_second = self._intervals / self._binding_seconds
        run.sampled_pods_per_second = Spread.of(self._rates)
        run.cpu_seconds_per_pod = self._cpu / bound if bound else None
        run.peak_memory_bytes = peak_memory(self._scheduler.process.pid)
        self.samples += (
            (pod.name, "creation_to_binding", pod.bound_at - history.sent_at[pod.metadata.uid])
            for pod in self._bound
            if pod.metadata.uid in history.sent_at
        )
        run.creation_to_binding = Spread.of([seconds for *_, seconds in self.samples])
        read_metrics(run, await self._scheduler.metrics(), since=self._metrics_before)

    def _selected(self) -> Iterator[Life]:
        assert self._open
        for namespace in dict.fromkeys(self._open.namespaces):
            yield from self._history.selected(namespace, self._open.labels)

    def _cpu_so_far(self) -> float:
        return self._scheduler.cpu_seconds() or 0.0


def sampled_rates(bindings: Sequence[float]) -> list[float]:
    """Pods bound in each second, as upstream samples them, from their times since the start.

    The first second with a binding and the last are left out, as they are only partly used.
    Seconds with none share the pods of the next second that has some.
    """
    by_second = Counter(map(int, bindings))
    seconds = sorted(by_second)[:-1]
    return [
        by_second[second] / (second - previous)
        for previous, second in pairwise(seconds)
        for _ in range(second - previous)
    ]
