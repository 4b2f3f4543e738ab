"""An outside watch that notes when each measured pod is bound."""

import asyncio
import time
from collections.abc import Callable, Collection

from scheduler.bench.workloads import MEASURED
from scheduler.errors import ClusterError
from scheduler.kube.client import Client
from scheduler.kube.watch import Watch
from scheduler.model import kinds
from scheduler.model.pod import Pod

_STALL_SECONDS = 120
_QUIET_SECONDS = 1.0


class BindingWatch:
    def __init__(self, client: Client, namespace_prefix: str) -> None:
        self.bound_at: dict[str, float] = {}
        self.on_binding: Callable[[int], None] = lambda count: None
        self._prefix = namespace_prefix
        self._refused: set[str] = set()
        self._last_news = time.perf_counter()
        self.watch = Watch(client, kinds.POD, self._note, label_selector=MEASURED)

    async def ready(self) -> None:
        while self.watch.problem:
            await asyncio.sleep(0.02)

    async def settled(self, names: Collection[str], check: Callable[[], None]) -> None:
        """Waits until each pod is bound, or is unschedulable and nothing more happens."""
        self._last_news = time.perf_counter()
        waiting = set(names)
        while waiting := waiting - self.bound_at.keys():
            silence = time.perf_counter() - self._last_news
            if waiting <= self._refused and silence > _QUIET_SECONDS:
                return
            if silence > _STALL_SECONDS:
                raise ClusterError(
                    f"no pod was scheduled for {_STALL_SECONDS} s; is its scheduler running?"
                )
            check()
            await asyncio.sleep(0.1)

    def _note(self, _: str, pod: Pod | None) -> None:
        if pod is None or not pod.namespace.startswith(self._prefix) or pod.name in self.bound_at:
            return
        if pod.node_name:
            self._last_news = self.bound_at[pod.name] = time.perf_counter()
            self.on_binding(len(self.bound_at))
        elif pod.condition and pod.name not in self._refused:
            self._last_news = time.perf_counter()
            self._refused.add(pod.name)
