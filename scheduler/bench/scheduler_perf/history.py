"""What became of every pod of a run, as outside watches see it."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.kube.client import Client
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.watch import Watch
from scheduler.model import wire
from scheduler.model.kinds import Kind

NEVER = math.inf


class _Status(wire.Wire, frozen=True):
    conditions: tuple[wire.Condition, ...] = ()


class _Pod(wire.Object, frozen=True):
    spec: Raw = Raw(b"{}")
    status: _Status = _Status()

    @property
    def key(self) -> str:
        return self.metadata.uid


class _Placement(wire.Wire, frozen=True):
    node_name: str = ""


class _Event(wire.Object, frozen=True):
    involved_object: wire.OwnerReference = wire.OwnerReference()

    @property
    def key(self) -> str:
        return self.involved_object.uid


_PODS: Kind[_Pod] = Kind("Pod", "v1", "pods", _Pod, lambda pod: pod)
_EVENTS: Kind[_Event] = Kind("Event", "v1", "events", _Event, lambda event: event)
_decode_placement = msgspec.json.Decoder(_Placement).decode


@dataclass(slots=True, eq=False)
class Life:
    """One pod. Its stages are etcd revisions, which put all changes in one order."""

    metadata: wire.Metadata
    created: float
    bound: float = NEVER
    terminating: float = NEVER
    removed: float = NEVER
    attempted: bool = False
    """It has a PodScheduled condition. The API server gives a gated pod one."""
    preempted: bool = False
    bound_at: float = NEVER
    """By `time.perf_counter`."""
    spec: bytes = b""
    """As JSON, once the pod is bound."""

    @property
    def name(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    def as_object(self) -> dict[str, Any]:
        metadata = msgspec.to_builtins(self.metadata)
        return {"kind": "Pod", "metadata": metadata, "spec": msgspec.json.decode(self.spec)}


class History:
    def __init__(self, client: Client) -> None:
        self.pods: dict[str, Life] = {}
        """By UID, the deleted ones too."""
        self.event_at: dict[str, float] = {}
        """When each pod's Scheduled Event was seen, by the pod's UID."""
        self.sent_at: dict[str, float] = {}
        """When an op sent each pod, by UID. Churn's pods are not here."""
        self.last_progress = time.perf_counter()
        """When one of those last reached a stage."""
        self._lists = 0
        self._watches: tuple[Watch[Any], ...] = (
            Watch(client, _PODS, self._note_pod, on_current=self._note_list),
            Watch(
                client,
                _EVENTS,
                self._note_event,
                field_selector="reason=Scheduled",
                on_current=self._note_list,
            ),
        )
        self._by_namespace: dict[str, list[Life]] = defaultdict(list)
        self._revision = 0.0

    @property
    def has_gaps(self) -> bool:
        """Whether a watch has failed. A new list does not say what happened meanwhile."""
        return self._lists > len(self._watches) or any(watch.problem for watch in self._watches)

    async def follow(self) -> None:
        await until_first_ends(*(watch.run() for watch in self._watches))

    async def ready(self) -> None:
        while any(watch.problem for watch in self._watches):
            await asyncio.sleep(0.02)

    def selected(self, namespace: str, labels: Mapping[str, str]) -> Iterator[Life]:
        wanted = labels.items()
        return (p for p in self._by_namespace[namespace] if wanted <= p.metadata.labels.items())

    def _note_list(self) -> None:
        self._lists += 1

    def _note_pod(self, uid: str, pod: _Pod | None) -> None:
        if pod is None:
            if life := self.pods.get(uid):  # the watch passes on no revision for a deletion
                life.removed = self._revision + 0.5
                life.terminating = min(life.terminating, life.removed)
            return
        revision = self._revision = int(pod.metadata.resource_version)
        if (life := self.pods.get(uid)) is None:
            life = self.pods[uid] = Life(pod.metadata, created=revision)
            self._by_namespace[pod.metadata.namespace].append(life)
        if pod.metadata.deletion_timestamp:
            life.terminating = min(life.terminating, revision)
        life.preempted |= any(c.reason == "PreemptionByScheduler" for c in pod.status.conditions)
        if life.bound == NEVER and _decode_placement(pod.spec).node_name:
            life.bound, life.bound_at, life.spec = revision, time.perf_counter(), bytes(pod.spec)
        elif life.attempted or all(each.type != "PodScheduled" for each in pod.status.conditions):
            return
        life.attempted = True
        self._note_progress(uid)

    def _note_event(self, uid: str, event: _Event | None) -> None:
        if event and uid not in self.event_at:
            self.event_at[uid] = time.perf_counter()
            self._note_progress(uid)

    def _note_progress(self, uid: str) -> None:
        if uid in self.sent_at:
            self.last_progress = time.perf_counter()
