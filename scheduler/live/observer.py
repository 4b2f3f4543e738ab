"""Metrics, and a log line when a plugin fails."""

import logging
import time

from scheduler.framework.cycle import SCHEDULER_ERROR, Decision
from scheduler.telemetry.metrics import Metrics

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60.0


class LiveObserver(Metrics):
    """A plugin that fails for every pod is counted each time and logged once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def decided(self, decision: Decision) -> None:
        super().decided(decision)
        if decision.scores:
            for plugin, failure in decision.scores.failures.items():
                self._log(plugin, f"scorer {plugin} was skipped: {failure}", decision)
        if decision.reason == SCHEDULER_ERROR:
            self._log(decision.timings[-1][0].hook.name, decision.message, decision)

    def _log(self, plugin: str, message: str, decision: Decision) -> None:
        if time.monotonic() >= self._quiet_until.get(plugin, 0):
            self._quiet_until[plugin] = time.monotonic() + _QUIET_SECONDS
            logger.error("%s: %s", decision.pod.full_name, message)
