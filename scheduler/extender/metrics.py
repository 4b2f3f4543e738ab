"""The extender's metrics. Those about queues and attempts are its caller's, and are left out."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from scheduler.framework.cycle import Decision
from scheduler.framework.reasons import PodFaultError
from scheduler.framework.running import Timings
from scheduler.live.observer import LiveObserver
from scheduler.model.pod import Pod
from scheduler.telemetry.metrics import ATTEMPT_EDGES

_EXPORTED = (
    "process_",
    "scheduler_event_handling_",
    "scheduler_plugin_",
    "tessera_count_",
    "tessera_extender_",
    "tessera_feed_",
    "tessera_plugin_",
)


class ExtenderMetrics(LiveObserver, Collector):
    def __init__(self) -> None:
        super().__init__()
        self.requests = self._histogram(
            "tessera_extender_request_duration_seconds{verb,result}",
            "From a request's headers to its reply.",
            ATTEMPT_EDGES,
        )
        self.exported = CollectorRegistry()
        self.exported.register(self)

    def decided(self, decision: Decision) -> None:
        """Counts nothing, because `measuring` has taken the decision's timings."""

    def collect(self) -> Iterator[Metric]:
        return (each for each in self.registry.collect() if each.name.startswith(_EXPORTED))

    @contextmanager
    def measuring(self, pod: Pod) -> Iterator[Timings]:
        timings: Timings = []
        try:
            yield timings
        except PodFaultError as fault:
            self.log_failure(timings[-1][0].hook.name, f"{pod.full_name}: {fault}")
            raise
        finally:
            self.plugins.add(timings)
