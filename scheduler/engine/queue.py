"""The pods that wait for a decision, and whose turn it is.

| From                 | On                                     | To            |
| -------------------- | -------------------------------------- | ------------- |
| new                  | arrival                                | ACTIVE, GATED |
| ACTIVE, BACKOFF      | its turn                               | taken         |
| taken                | no node fits                           | UNSCHEDULABLE |
| taken                | pre-enqueue, or evictions not yet seen | GATED         |
| taken                | an error, or a roll-back               | RETRYING      |
| UNSCHEDULABLE, GATED | a change that may help, during backoff | BACKOFF       |
| UNSCHEDULABLE, GATED | such a change later, or a timer        | ACTIVE        |
| UNSCHEDULABLE        | its claim could not be released        | RETRYING      |
| ACTIVE, BACKOFF      | its turn, while its gang pauses        | RETRYING      |
| BACKOFF, RETRYING    | the end of its backoff                 | ACTIVE        |

As in kube-scheduler, a pod in BACKOFF is taken early when nothing is active: backoff is there to
protect other pods. One in RETRYING is not, because that delay protects the API server.
Active pods go by the queue sort, and pods in BACKOFF by the second in which theirs ends and then by
the queue sort. Among equals, the one that arrived or failed first goes first.
"""

import math
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import count

from scheduler.engine.heap import KeyedHeap, Rank
from scheduler.engine.observer import Observer
from scheduler.engine.order import ByPlugins, ByPriority, Order, Sorting
from scheduler.framework.config_schema import ConfigFile
from scheduler.framework.profile import Step
from scheduler.model.pod import Pod

MAX_SECONDS_UNSCHEDULABLE = 300.0
"""A safety net: after this a pod is retried even though nothing woke it."""
_SHORTEST_WAIT = 0.001


class State(IntEnum):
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
    (State.GATED, "UnschedulableTimeout"),
)


Turn = Rank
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
    sorting: Sorting | None = None
    gated_because: str = ""
    """What was last reported of a user's pre-enqueue hook, until an attempt is made."""
    told: tuple[str, str] | None = None
    """The message and nominated node that were last reported on behalf of its gang."""


class Queue:
    def __init__(self, settings: ConfigFile, order: Order, observer: Observer) -> None:
        self._initial_backoff = settings.pod_initial_backoff_seconds
        self._max_backoff = settings.pod_max_backoff_seconds
        self._observer = observer
        self._timed = {state: ByPriority() for state in State}
        self._heaps: dict[State, ByPriority | ByPlugins] = dict(self._timed)
        if not order.by_priority_alone:
            self._heaps |= {state: ByPlugins(order) for state in (State.ACTIVE, State.BACKOFF)}
        self._alarms: KeyedHeap[str] = KeyedHeap()
        """The parked pods for which a plugin has named a time."""
        self._no_timer_before = math.inf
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
        state, until = (State.GATED, math.inf) if gated else (State.ACTIVE, -math.inf)
        self._move(entry, state, "UnschedulablePodAdd", until)

    def discard(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self.take(entry)

    def first(self, now: float) -> tuple[Turn, str] | None:
        """The turn and UID of the pod that goes next."""
        if now >= self._no_timer_before:
            self._fire_timers(now)
        return self._heaps[State.ACTIVE].first() or self._heaps[State.BACKOFF].first()

    def take(self, entry: Entry) -> None:
        if entry.state is not None:
            self._heaps[entry.state].discard(entry.pod.uid)
            if self._alarms:
                self._alarms.discard(entry.pod.uid)
            entry.state = None

    def sort_again(self, entry: Entry) -> None:
        """For a pod that has changed in what a queue sort may read."""
        entry.sorting = None
        if entry.state and isinstance(heap := self._heaps[entry.state], ByPlugins):
            heap.discard(entry.pod.uid)
            heap.add(entry, entry.ready_at if entry.state is State.BACKOFF else -math.inf)

    def next_due(self) -> float:
        """When `first` will next have a pod if nothing happens: possibly in the past, or never."""
        if self._heaps[State.ACTIVE] or self._heaps[State.BACKOFF]:
            return -math.inf
        return min(self.next_alarm(), *(self._timed[state].first_time() for state, _ in _TIMERS))

    def next_retry(self) -> float:
        return self._timed[State.RETRYING].first_time()

    def next_alarm(self) -> float:
        return self._alarms.first_time()

    def park(self, entry: Entry, state: State, now: float, retry_in: float | None) -> None:
        """Until it is woken, or after the seconds that a plugin has asked for."""
        entry.backoff, entry.error_backoff = self._doubled(entry.backoff), 0.0
        entry.ready_at = end_of_backoff(now, entry.backoff)
        if state is State.UNSCHEDULABLE:  # a gate costs no place in the queue
            entry.arrival = next(self._arrivals)
        self._move(entry, state, "ScheduleAttemptFailure", now + MAX_SECONDS_UNSCHEDULABLE)
        if retry_in is not None:
            self._set_alarm(entry, now, retry_in)

    def park_in_place(self, entry: Entry, now: float, retry_in: float | None = None) -> None:
        """As `park`, with no backoff and no loss of its place in line."""
        entry.ready_at = now
        self._move(
            entry, State.UNSCHEDULABLE, "ScheduleAttemptFailure", now + MAX_SECONDS_UNSCHEDULABLE
        )
        if retry_in is not None:
            self._set_alarm(entry, now, retry_in)

    def retry_at(self, entry: Entry, due: float) -> None:
        entry.ready_at = due
        self._move(entry, State.RETRYING, "ScheduleAttemptFailure", due)

    def retry_later(self, entry: Entry, now: float) -> None:
        entry.error_backoff = self._doubled(entry.error_backoff)
        entry.ready_at, entry.arrival = now + entry.error_backoff, next(self._arrivals)
        self._move(entry, State.RETRYING, "ScheduleAttemptFailure", entry.ready_at)

    def hold(self, entry: Entry, event: str) -> None:
        """Until it is woken."""
        self._move(entry, State.GATED, event, math.inf)

    def wake(self, entry: Entry, event: str, now: float) -> None:
        if entry.state in (State.UNSCHEDULABLE, State.GATED):
            if entry.ready_at > now:
                self._move(entry, State.BACKOFF, event, entry.ready_at)
            else:
                self._move(entry, State.ACTIVE, event)

    def _set_alarm(self, entry: Entry, now: float, seconds: float) -> None:
        # A time that has passed would make the pod spin.
        due = now + max(seconds, _SHORTEST_WAIT) if seconds > 0 else max(entry.ready_at, now + 1)
        self._alarms.push(entry.pod.uid, (due,))
        self._no_timer_before = min(self._no_timer_before, due)

    def _doubled(self, backoff: float) -> float:
        return min(2 * backoff or self._initial_backoff, self._max_backoff)

    def _fire_timers(self, now: float) -> None:
        timers = [(self._heaps[state], event) for state, event in _TIMERS]
        self._no_timer_before = math.inf
        for heap, event in (*timers, (self._alarms, "ForceActivate")):
            while (first := heap.first()) and first[0][0] <= now:
                self._move(self.entries[first[1]], State.ACTIVE, event)
            if first:
                self._no_timer_before = min(self._no_timer_before, first[0][0])

    def _move(self, entry: Entry, state: State, event: str, until: float = -math.inf) -> None:
        self.take(entry)
        entry.state = state
        self._heaps[state].add(entry, until)
        if state is not State.ACTIVE:
            self._no_timer_before = min(self._no_timer_before, until)
        self._observer.queued(QUEUE_NAMES[state], event)
