"""How pods arrive in a run: filling the cluster, or coming and going in time."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from itertools import count
from random import Random
from statistics import fmean
from typing import Literal

import numpy as np
from msgspec import Struct

from scheduler.lab.measures import quality, usage
from scheduler.lab.scenario import successor_of
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.model.pod import Pod

Measures = dict[str, float]
Curves = dict[str, list[float]]
"""A value for each percent, from 0: of capacity arrived, or of a replay's time."""

_MEAN_LIFETIME, _MEAN_ABSENCE, _REPLAY_SECONDS = 3600.0, 900.0, 7200.0
_PRESENCE = _MEAN_LIFETIME / (_MEAN_LIFETIME + _MEAN_ABSENCE)
_QUALITY_EVERY = 5
"""Percent of a replay's time."""


class Protocol(Struct, frozen=True):
    name: Literal["fill", "replay"]
    arrive: int | None
    """A percentage of capacity. None takes the workload as it is."""
    speedup: float
    patience: float

    @property
    def drawn(self) -> float:
        """The percentage of capacity that the workload's pods should add up to."""
        return (self.arrive or 100) / (_PRESENCE if self.name == "replay" else 1)

    def describe(self) -> str:
        if self.name == "fill":
            return f"Filled to {self.arrive}% of capacity" if self.arrive else "Placed as given"
        pace = f"a load of {self.arrive}%" if self.arrive else f"{self.speedup:g} times its speed"
        return f"Replayed at {pace}; a pod waits up to {self.patience:g} s"

    def perform(self, simulation: ScenarioRun, seed: int) -> tuple[Measures, Curves]:
        random = Random(f"arrivals {seed}")
        if self.name == "replay":
            measures, curves = _Replay(simulation, self.patience).perform(
                self._timed(simulation, random)
            )
        elif self.arrive:
            measures, curves = _fill(simulation, self.arrive, random)
        else:
            measures, curves = _place_as_given(simulation), {}
        if simulation.evicted:
            measures["evicted"] = simulation.evicted
        seconds = simulation.recorder.seconds
        return measures | ({"decision_ms": 1000 * fmean(seconds)} if seconds else {}), curves

    def _timed(self, simulation: ScenarioRun, random: Random) -> Iterator[tuple[Pod, float, float]]:
        """Each pod, with its arrival and lifetime."""
        scenario = simulation.scenario
        if self.arrive is None:
            assert scenario.times is not None
            for pod, (arrival, lifetime, _) in zip(scenario.pods, scenario.times):
                yield pod, arrival / self.speedup, lifetime
            return
        # Each pod comes and goes by itself, so a service never has more than its replicas. The
        # periods have no memory, so the run starts in its steady state.
        pods = scenario.filling(self.drawn, random)
        numbers = count(len(pods))  # lower ones name the copies among them
        for pod in pods:
            now = 0.0 if random.random() < _PRESENCE else random.expovariate(1 / _MEAN_ABSENCE)
            while now < _REPLAY_SECONDS:
                lifetime = random.expovariate(1 / _MEAN_LIFETIME)
                yield successor_of(pod, next(numbers)) if now else pod, now, lifetime
                now += lifetime + random.expovariate(1 / _MEAN_ABSENCE)


def _place_as_given(simulation: ScenarioRun) -> Measures:
    """Places the pods as a scheduler would that starts with all of them pending."""
    pods = simulation.scenario.pods
    for pod in pods:
        simulation.submit(pod)
    simulation.record(simulation.settle())
    return quality(simulation) | {"unplaced": simulation.never_bound(pods)}


def _fill(simulation: ScenarioRun, percent: int, random: Random) -> tuple[Measures, Curves]:
    """Adds pods one by one. One that fits nowhere is dropped, and still counts as arrived."""
    scenario = simulation.scenario
    pods = scenario.filling(percent, random)
    if simulation.profile.users_steps("queueSort"):
        simulation.warn("A fill has one pod at a time, so a queue sort has no say. Try a replay.")
    simulation.record(simulation.settle())
    steps = [usage(simulation)]
    for pod in pods:
        simulation.arrive(pod)
        # A pod that waits for its permit keeps its node, as it may be waiting for the next pods.
        simulation.record(simulation.settle(permits=False))
        if pod.uid not in simulation.cluster.pods:
            simulation.delete(pod)
        steps.append(usage(simulation))
    simulation.record(simulation.settle())
    steps[-1] = usage(simulation)
    unplaced = simulation.never_bound(pods)
    arrived = np.cumsum(
        [scenario.present[scenario.scarce], *map(scenario.size_of, pods)], dtype=float
    )
    percents = np.rint(100 * arrived / scenario.capacity[scenario.scarce])
    ends = np.searchsorted(percents, np.arange(percent + 1), "right").tolist()
    # A percent that no step rounds to has the state that the last step before it left.
    spans = [steps[start:end] or [steps[max(end - 1, 0)]] for start, end in zip([0, *ends], ends)]
    return quality(simulation) | {"unplaced": unplaced}, _curves(list(map(_means, spans)), "")


class _Event(IntEnum):
    """The kinds of event in a replay, in the order in which simultaneous ones happen."""

    DEPARTURE = auto()
    ARRIVAL = auto()
    GIVING_UP = auto()
    SAMPLE = auto()


class _Replay:
    """Pods come and go in time. Measures are means from the first arrival to the last."""

    def __init__(self, simulation: ScenarioRun, patience: float) -> None:
        self._simulation, self._patience = simulation, patience
        self._events: list[tuple[float, _Event, int]] = []
        self._waiting: dict[str, int] = {}
        self._waits: list[float] = []

    def perform(self, timed: Iterator[tuple[Pod, float, float]]) -> tuple[Measures, Curves]:
        simulation, pods = self._simulation, list(timed)
        arrivals = [arrival for _, arrival, _ in pods]
        moments = np.linspace(min(arrivals, default=0), max(arrivals, default=0), 101).tolist()
        for kind, times in ((_Event.ARRIVAL, arrivals), (_Event.SAMPLE, moments)):
            for number, time in enumerate(times):
                self._plan(time, kind, number)
        usages, qualities, unplaced = list[Measures](), list[Measures](), 0
        simulation.record(simulation.run())
        while len(usages) < len(moments) or self._waiting:
            # A pod that a timer lets in may end before the next event that was planned.
            if simulation.advance(self._events[0][0]):
                self._schedule(pods)
                continue
            now, kind, number = heapq.heappop(self._events)
            if kind is _Event.SAMPLE:
                usages.append(usage(simulation))
                qualities += [quality(simulation)] if number % _QUALITY_EVERY == 0 else []
                continue
            pod = pods[number][0]
            if kind is _Event.ARRIVAL:
                simulation.arrive(pod)
                self._waiting[pod.uid] = number
                self._plan(now + self._patience, _Event.GIVING_UP, number)
            elif kind is _Event.DEPARTURE:
                simulation.delete(pod)
            elif self._waiting.pop(pod.uid, None) is not None:
                simulation.delete(pod)
                self._waits.append(self._patience)
                unplaced += 1
            self._schedule(pods)
        waits = self._waits or [0.0]
        waiting = {
            "wait_seconds": fmean(waits),
            "wait_p95_seconds": float(np.percentile(waits, 95)),
        }
        return _means(qualities) | {"unplaced": unplaced} | waiting, _curves(usages, "_over_time")

    def _schedule(self, pods: Sequence[tuple[Pod, float, float]]) -> None:
        simulation = self._simulation
        for placed in simulation.record(simulation.run()):
            if (number := self._waiting.pop(placed.uid, None)) is not None:
                _, arrival, lifetime = pods[number]
                self._waits.append(simulation.now - arrival)
                self._plan(simulation.now + lifetime, _Event.DEPARTURE, number)

    def _plan(self, time: float, kind: _Event, number: int) -> None:
        if math.isfinite(time):
            heapq.heappush(self._events, (time, kind, number))


def _means(samples: Sequence[Mapping[str, float]]) -> Measures:
    names = dict.fromkeys(name for sample in samples for name in sample)
    return {name: fmean(each[name] for each in samples if name in each) for name in names}


def _curves(usages: Sequence[Mapping[str, float]], suffix: str) -> Curves:
    return {f"{name}_allocation{suffix}": [each[name] for each in usages] for name in usages[0]}
