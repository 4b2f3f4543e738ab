"""Outside watches that note when each measured pod is bound, and when its Event is stored."""

import asyncio
import time

from scheduler.bench.progress import STALL_SECONDS, Progress
from scheduler.bench.workloads import MEASURED
from scheduler.errors import ClusterError
from scheduler.kube.client import Client
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.watch import Watch
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod


class _Reference(wire.Wire, frozen=True):
    name: str = ""


class _Event(wire.Object, frozen=True):
    involved_object: _Reference = _Reference()

    @property
    def key(self) -> str:
        return self.metadata.uid


_EVENT: Kind[_Event] = Kind("Event", "v1", "events", _Event, lambda event: event)


class BindingWatch(Progress):
    def __init__(self, client: Client, namespace_prefix: str) -> None:
        super().__init__()
        self._prefix = namespace_prefix
        self._pods = Watch(client, kinds.POD, self._on_pod, label_selector=MEASURED)
        self._events = Watch(client, _EVENT, self._on_event, field_selector="reason=Scheduled")

    async def run(self) -> None:
        await until_first_ends(self._pods.run(), self._events.run())

    async def ready(self) -> None:
        """Waits until both watches are open."""
        deadline = time.monotonic() + STALL_SECONDS
        while problem := self._pods.problem or self._events.problem:
            if time.monotonic() > deadline:
                raise ClusterError(f"the benchmark's watch did not open: {problem}")
            await asyncio.sleep(0.02)

    def _on_pod(self, _: str, pod: Pod | None) -> None:
        if pod is None or not pod.namespace.startswith(self._prefix):
            return
        if pod.node_name:
            self.note_binding(pod.name, pod.node_name)
        elif pod.condition:
            self.note_refusal(pod.name)

    def _on_event(self, _: str, event: _Event | None) -> None:
        if event and event.metadata.namespace.startswith(self._prefix):
            self.note_event(event.involved_object.name)
