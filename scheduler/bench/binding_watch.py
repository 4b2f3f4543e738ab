"""Outside watches that note when each measured pod is bound, and when its Event is stored."""

import asyncio

from scheduler.bench.progress import Progress
from scheduler.bench.workloads import MEASURED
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
        self._seen: set[str] = set()
        self.watch = Watch(client, kinds.POD, self._on_pod, label_selector=MEASURED)
        self._events = Watch(client, _EVENT, self._on_event, field_selector="reason=Scheduled")

    async def run(self) -> None:
        """Follows the pods and the Events. `watch.run` follows the pods alone."""
        await until_first_ends(self.watch.run(), self._events.run())

    async def ready(self, pods: int = 0) -> None:
        """Waits until the watch is open, and has shown this many pods."""
        while self.watch.problem or len(self._seen) < pods:
            await asyncio.sleep(0.02)

    def _on_pod(self, _: str, pod: Pod | None) -> None:
        if pod is None or not pod.namespace.startswith(self._prefix):
            return
        self._seen.add(pod.name)
        if pod.node_name:
            self.note_binding(pod.name, pod.node_name)
        elif pod.condition:
            self.note_refusal(pod.name)

    def _on_event(self, _: str, event: _Event | None) -> None:
        if event and event.metadata.namespace.startswith(self._prefix):
            self.note_event(event.involved_object.name)
