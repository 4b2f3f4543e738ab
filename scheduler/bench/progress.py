"""When each measured pod was bound and its Event stored, and the figures that follow from that."""

import asyncio
import time
from collections.abc import Callable, Collection

from scheduler.bench.results import Run, Samples
from scheduler.errors import ClusterError

STALL_SECONDS = 120
_QUIET_SECONDS = 1.0
_EVENT_WAIT_SECONDS = 15


class Progress:
    """Pods are known by name. Times are those of `time.perf_counter`."""

    def __init__(self) -> None:
        self.bound_at: dict[str, float] = {}
        self.nodes: dict[str, str] = {}
        self.on_binding: Callable[[int], None] = lambda count: None
        self.read_cpu: Callable[[], float | None] = lambda: None
        """The scheduler's CPU time so far."""
        self._announced: set[str] = set()
        self._refused: set[str] = set()
        self._last_news = self._last_event = time.perf_counter()
        self._cpu_at_start: float | None = None
        self._cpu_at_end: float | None = None

    def note_binding(self, pod: str, node: str) -> None:
        if pod in self.bound_at:
            return
        self._last_news = self.bound_at[pod] = time.perf_counter()
        self.nodes[pod] = node
        if len(self.bound_at) == 1:
            self._cpu_at_start = self.read_cpu()
        self.on_binding(len(self.bound_at))

    def note_event(self, pod: str) -> None:
        """Notes the pod's `Scheduled` Event."""
        if pod not in self._announced:
            self._announced.add(pod)
            self._last_news = self._last_event = time.perf_counter()
            self._cpu_at_end = self.read_cpu()

    def note_refusal(self, pod: str) -> None:
        if pod not in self._refused:
            self._refused.add(pod)
            self._last_news = time.perf_counter()

    async def settled(self, names: Collection[str], check: Callable[[], None]) -> None:
        """Waits until each pod is bound, or is unschedulable and nothing more happens."""
        self._last_news = time.perf_counter()
        waiting = set(names)
        while waiting := waiting.difference(self.bound_at):
            silence = time.perf_counter() - self._last_news
            if waiting <= self._refused and silence > _QUIET_SECONDS:
                return
            if silence > STALL_SECONDS:
                raise ClusterError(
                    f"no pod was scheduled for {STALL_SECONDS} s; is its scheduler running?"
                )
            check()
            await asyncio.sleep(0.1)

    async def events_stored(self) -> None:
        """Waits until each bound pod has its Event, or no more come: a scheduler may drop some."""
        while (
            len(self._announced) < len(self.bound_at)
            and time.perf_counter() - self._last_news < _EVENT_WAIT_SECONDS
        ):
            await asyncio.sleep(0.05)

    def record(self, run: Run, backlog: int, began: float) -> Samples:
        """Fills in the figures of a backlog, whose scheduler was started at `began`."""
        times = list(self.bound_at.values())
        run.bound, run.unbound = len(times), backlog - len(times)
        run.scheduled_events = len(self._announced)
        # A scheduler that was already running has had no backlog, only our pace of creation.
        if not times or times[0] < began:
            return []
        run.seconds_to_first_binding = times[0] - began
        if self._cpu_at_start is not None and self._cpu_at_end is not None:
            run.cpu_seconds_per_pod = (self._cpu_at_end - self._cpu_at_start) / len(times)
        if len(times) > 1:
            run.pods_per_second = (len(times) - 1) / (max(times[-1], self._last_event) - times[0])
            run.bindings_per_second = (len(times) - 1) / (times[-1] - times[0])
        return [(name, "start_to_binding", at - began) for name, at in self.bound_at.items()]
