"""Metrics, and a log line when a plugin fails."""

import logging
import time

from scheduler.framework.cycle import SCHEDULER_ERROR, Decision
from scheduler.framework.running import PluginError
from scheduler.framework.scoring import Scores
from scheduler.model.pod import Pod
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
            self.log_skipped(decision.pod, decision.scores)
        if decision.reason == SCHEDULER_ERROR:
            plugin = decision.timings[-1][0].hook.name
            self.log_failure(plugin, f"{decision.pod.full_name}: {decision.message}")

    def plugin_failed(self, plugin: str, point: str, cause: str) -> None:
        super().plugin_failed(plugin, point, cause)
        self.log_failure(plugin, f"plugin {plugin}: {cause}")

    def hook_failed(self, pod: Pod, error: PluginError) -> None:
        self.log_failure(error.step.hook.name, f"{pod.full_name}: {error}")

    def log_skipped(self, pod: Pod, scores: Scores) -> None:
        for plugin, failure in scores.failures.items():
            self.log_failure(plugin, f"{pod.full_name}: scorer {plugin} was skipped: {failure}")

    def log_failure(self, plugin: str, message: str) -> None:
        if time.monotonic() >= self._quiet_until.get(plugin, 0):
            self._quiet_until[plugin] = time.monotonic() + _QUIET_SECONDS
            logger.error("%s", message)
