"""What the parts of the live scheduler share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from scheduler.engine.core import Engine
from scheduler.kube.client import Client
from scheduler.kube.events import EventWriter
from scheduler.live.store import Store
from scheduler.live.worker import Worker
from scheduler.telemetry.metrics import Metrics


class NotLeaderError(Exception):
    """The Lease's deadline passed before a write was sent."""


@dataclass
class Context:
    engine: Engine
    worker: Worker
    client: Client
    events: EventWriter
    metrics: Metrics
    is_leader: Callable[[], bool]
    store: Store = field(default_factory=Store)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the engine may have new work."""

    def require_leadership(self) -> None:
        if not self.is_leader():
            raise NotLeaderError
