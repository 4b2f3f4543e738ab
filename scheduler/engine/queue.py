"""The pods that wait for a decision, and whose turn it is.

    new ──► ACTIVE ──► (taken) ──► UNSCHEDULABLE ──woken──► BACKOFF ──► ACTIVE
     └► GATED ─┘          └──error──► RETRYING ──► ACTIVE

As in kube-scheduler, a pod in BACKOFF is taken early when nothing is active: backoff is there to
protect other pods. One in RETRYING is not, because that delay protects the API server.
Active pods go by priority, and pods in BACKOFF by the second in which theirs ends and then by
priority. Among equals, the one that arrived or failed first goes first.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count

from scheduler.engine.heap import KeyedHeap
from scheduler.engine.observer import Observer
from scheduler.framework.profile import Step
from scheduler.model.pod import Pod

MAX_SECONDS_UNSCHEDULABLE = 300.0
"""A safety net: after this a pod is retried even though nothing woke it."""


class State(Enum):
    ACTIVE = auto()
    BACKOFF = auto()
    RETRYING = auto()
    UNSCHEDULABLE = auto()
    GATED = auto()


QUEUE_NAMES = {state: state.name.lower() for state in State} | {State.RETRYING: "backoff"}
_TIMERS = (
    (State.BACKOFF, "BackoffComplete"),
    (State.RETRYING, "BackoffComplete"),
    (State.UNSCHEDULABLE, "UnschedulableTimeout"),
)


Turn = tuple[float, ...]
"""Sorts pods in the order in which the queue would give them out."""


def end_of_backoff(now: float, seconds: float) -> float:
    """kube-scheduler ends backoffs once a second, so that priority counts within each."""
    return math.floor(now + seconds) + 1


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    arrival: int
    """Rises with each pod that is added, or that comes back from a failed attempt."""
    state: State | None = None
    """None while the pod is being decided or bound."""
    attempts: int = 0
    first_attempt_at: float = 0.0
    backoff: float = 0.0
    """Doubles each time the pod is unschedulable."""
    error_backoff: float = 0.0
    """Doubles with each error in a row."""
    ready_at: float = 0.0
    blocked_by: frozenset[Step] = frozenset()
    victims: tuple[str, ...] = ()
    """The UIDs of the pods that were last evicted for it."""
    annotations: Mapping[str, str] | None = None
    """What plugins added when it was last reserved."""

    def turn(self, now: float, not_before: float = 0.0) -> Turn:
        ready_at = max(self.ready_at, not_before)
        return ready_at if ready_at > now else -math.inf, -self.pod.priority, self.arrival


class Queue:
    def __init__(self, initial_backoff: float, max_backoff: float, observer: Observer) -> None:
        self._initial_backoff, self._max_backoff = initial_backoff, max_backoff
        self._observer = observer
        self._heaps = {state: KeyedHeap() for state in State}
        self._arrivals = count()
        self.entries: dict[str, Entry] = {}
        """By UID, including the pods that have been taken."""

    def sizes(self) -> dict[str, int]:
        sizes = dict.fromkeys(QUEUE_NAMES.values(), 0)
        for state, heap in self._heaps.items():
            sizes[QUEUE_NAMES[state]] += len(heap)
        return sizes

    def add(self, pod: Pod, *, gated: bool) -> None:
        entry = self.entries[pod.uid] = Entry(pod, next(self._arrivals))
        self._move(entry, State.GATED if gated else State.ACTIVE, "UnschedulablePodAdd")

    def discard(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self._leave(entry)

    def first(self, now: float) -> tuple[Turn, str] | None:
        """The turn and UID of the pod that `take` would give."""
        for entry, event in self._expired(now):
            self._move(entry, State.ACTIVE, event)
        return self._heaps[State.ACTIVE].first() or self._heaps[State.BACKOFF].first()

    def take(self, now: float) -> Entry | None:
        first = self.first(now)
        if first is None:
            return None
        entry = self.entries[first[1]]
        self._leave(entry)
        return entry

    def next_due(self) -> float:
        """When `take` will next have a pod if nothing happens: possibly in the past, or never."""
        if self._heaps[State.ACTIVE] or self._heaps[State.BACKOFF]:
            return -math.inf
        firsts = (self._heaps[state].first() for state, _ in _TIMERS)
        return min((first[0][0] for first in firsts if first), default=math.inf)

    def park(self, entry: Entry, now: float) -> None:
        entry.backoff, entry.error_backoff = self._doubled(entry.backoff), 0.0
        entry.ready_at, entry.arrival = end_of_backoff(now, entry.backoff), next(self._arrivals)
        timeout = now + MAX_SECONDS_UNSCHEDULABLE
        self._move(entry, State.UNSCHEDULABLE, "ScheduleAttemptFailure", timeout)

    def retry_later(self, entry: Entry, now: float) -> None:
        entry.error_backoff = self._doubled(entry.error_backoff)
        entry.ready_at, entry.arrival = now + entry.error_backoff, next(self._arrivals)
        self._move(entry, State.RETRYING, "ScheduleAttemptFailure", entry.ready_at)

    def hold(self, entry: Entry, event: str) -> None:
        """Until it is woken."""
        self._move(entry, State.GATED, event)

    def wake(self, entry: Entry, event: str, now: float) -> None:
        if entry.state in (State.UNSCHEDULABLE, State.GATED):
            if entry.ready_at > now:
                self._move(entry, State.BACKOFF, event, entry.ready_at)
            else:
                self._move(entry, State.ACTIVE, event)

    def _doubled(self, backoff: float) -> float:
        return min(2 * backoff or self._initial_backoff, self._max_backoff)

    def _expired(self, now: float) -> Iterator[tuple[Entry, str]]:
        for state, event in _TIMERS:
            while (first := self._heaps[state].first()) and first[0][0] <= now:
                yield self.entries[first[1]], event

    def _move(self, entry: Entry, state: State, event: str, until: float = -math.inf) -> None:
        self._leave(entry)
        entry.state = state
        self._heaps[state].push(entry.pod.uid, (until, -entry.pod.priority, entry.arrival))
        self._observer.queued(QUEUE_NAMES[state], event)

    def _leave(self, entry: Entry) -> None:
        if entry.state is not None:
            self._heaps[entry.state].discard(entry.pod.uid)
            entry.state = None
