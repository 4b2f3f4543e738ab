"""The replay protocol: pods come and go in simulated time."""

import heapq
import math
from collections.abc import Generator, Iterator, Sequence
from enum import IntEnum, auto
from itertools import count
from random import Random
from typing import NamedTuple

from scheduler.framework.cycle import Decision
from scheduler.lab.gauges import Gauges, Observed
from scheduler.lab.records import PodRecord
from scheduler.lab.scenario import TimedPod, Timing, again, successor_of, together
from scheduler.lab.scenario_run import Choices, ScenarioRun
from scheduler.lab.timeline import Timeline
from scheduler.loader.recording import Change
from scheduler.model import kinds
from scheduler.model.pod import Pod

_MEAN_LIFETIME, _MEAN_ABSENCE, _SECONDS = 3600.0, 900.0, 7200.0
_MILLISECOND = 0.001
PRESENCE = _MEAN_LIFETIME / (_MEAN_LIFETIME + _MEAN_ABSENCE)
"""The share of the time for which a pod that has no times of its own is there."""


def traced(pods: Sequence[TimedPod], speedup: float) -> list[TimedPod]:
    return [(pod, times._replace(arrival=times.arrival / speedup)) for pod, times in pods]


def coming_and_going(pods: Sequence[Pod], random: Random) -> Iterator[TimedPod]:
    """Each pod or gang comes and goes by itself, so a service never has more than its replicas.

    The periods have no memory, so the run starts in its steady state.
    """
    numbers = count(len(pods))  # lower ones name the copies among them
    for job in together(pods):
        now = 0.0 if random.random() < PRESENCE else random.expovariate(1 / _MEAN_ABSENCE)
        while now < _SECONDS:
            lifetime = random.expovariate(1 / _MEAN_LIFETIME)
            for pod in again(job, next(numbers), successor_of) if now else job:
                yield pod, Timing(now, lifetime)
            now += lifetime + random.expovariate(1 / _MEAN_ABSENCE)


class _Kind(IntEnum):
    """In the order in which simultaneous events happen."""

    RECORDED = auto()
    DEPARTURE = auto()
    RUNNING_AT_START = auto()
    ARRIVAL = auto()
    GIVING_UP = auto()


class _Event(NamedTuple):
    time: float
    kind: _Kind
    number: int
    pod: Pod | None
    record: PodRecord | None
    """The record that it would end. A replacement has the same UID, and another record."""
    change: Change | None = None


class Replay:
    def __init__(
        self, run: ScenarioRun, gauges: Gauges, pods: Sequence[TimedPod], patience: float
    ) -> None:
        self._run, self._patience = run, patience
        self._lifetimes = {pod.uid: times.lifetime for pod, times in pods}
        self._events: list[_Event] = []
        self._numbers = count()
        for pod, times in pods:
            kind = _Kind.RUNNING_AT_START if times.from_start else _Kind.ARRIVAL
            self._plan(times.arrival, kind, pod)
        moments, scenario = [times.arrival for _, times in pods], run.scenario
        self._end = math.inf
        if scenario.changes is not None:
            # No pod leaves after a recording's end, so a wait would last for all of the patience.
            self._end = scenario.seconds + _MILLISECOND / 2
            moments += (0, scenario.seconds)
            self._plan_recorded(scenario.changes, self._end)
        self._timeline = Timeline(run, gauges, moments)

    def perform(self) -> Generator[Decision, None, Observed]:
        """Runs until every pod has ended, given up, or started for good."""
        run = self._run
        yield from self._schedule()
        while (due := self._next_event()) or run.engine.gangs.next_attempt() < math.inf:
            since = run.now
            # A pod that a timer lets in may end before the next event that was planned.
            stopped_early = run.advance(due.time if due else math.inf)
            self._timeline.hold(since, run.now)
            while (
                due and not stopped_early and (event := self._next_event()) and event[:2] == due[:2]
            ):
                self._apply(heapq.heappop(self._events))
            yield from self._schedule()
            if run.now >= self._end:
                break
        return self._timeline.observed()

    def _next_event(self) -> _Event | None:
        """Drops the events that have been overtaken, such as the departure of a victim."""
        ledger = self._run.ledger
        while self._events:
            event = self._events[0]
            if event.record is None or event.pod is None:
                return event
            if event.kind is _Kind.DEPARTURE and event.record.outcome == "running":
                return event
            if event.kind is _Kind.GIVING_UP and ledger.pending.get(event.pod.uid) is event.record:
                return event
            heapq.heappop(self._events)
        return None

    def _apply(self, event: _Event) -> None:
        if event.pod is None:
            if event.change:
                self._run.follow(event.change)
        elif event.record is None:
            self._run.arrive(event.pod, "arrival" if event.kind is _Kind.ARRIVAL else "start")
        else:
            self._run.delete(event.pod.uid)

    def _schedule(self) -> Choices:
        """Makes the attempts that are due, and plans the end of each new wait and each new run."""
        run = self._run
        yield from run.schedule()
        for pod in {pod.uid: pod for pod in run.changed if pod.uid in self._lifetimes}.values():
            record = run.ledger.lives[pod.uid][-1]
            if record.start is None:
                self._plan(record.arrival + self._patience, _Kind.GIVING_UP, pod, record)
            else:
                self._plan(record.start + self._lifetimes[pod.uid], _Kind.DEPARTURE, pod, record)
        run.changed.clear()

    def _plan_recorded(self, changes: Sequence[Change], end: float) -> None:
        """A pod that comes and goes within a millisecond must come first."""
        for time, change in (*((each.time, each) for each in changes), (end, None)):
            time += _MILLISECOND / 2 if change and change.kind is kinds.POD else 0
            event = _Event(time, _Kind.RECORDED, next(self._numbers), None, None, change)
            heapq.heappush(self._events, event)

    def _plan(self, time: float, kind: _Kind, pod: Pod, record: PodRecord | None = None) -> None:
        if math.isfinite(time):
            heapq.heappush(self._events, _Event(time, kind, next(self._numbers), pod, record))
