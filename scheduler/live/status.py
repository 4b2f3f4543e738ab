"""Writes the `PodScheduled` condition and the nominated node of pods that stay pending."""

import asyncio
import logging
from typing import Any

from scheduler.engine.effects import Report
from scheduler.kube.client import STRATEGIC_PATCH, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.timestamps import now_in_seconds
from scheduler.live.context import Context
from scheduler.model import kinds, wire
from scheduler.model.pod import Pod

logger = logging.getLogger(__name__)

_CONNECTIONS = 4


class StatusWriter:
    """Writes only a pod's latest report, only if it differs, and only over the version it read.

    Without the version, a late write would mark a pod unschedulable after it was bound.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._latest: dict[str, Report] = {}
        self._connections = asyncio.Semaphore(_CONNECTIONS)

    def submit(self, report: Report) -> bool:
        """Returns True if `write` must be started for the pod, and False if it is running."""
        running = report.pod.uid in self._latest
        self._latest[report.pod.uid] = report
        return not running

    async def write(self, uid: str) -> None:
        backoff, written, failure = Backoff(0.02), None, None
        replaced = None
        try:
            while True:
                async with self._connections:
                    report, pod = self._latest[uid], self._unreserved(uid)
                    if pod is None or (
                        pod.version != replaced and (report is written or _shows(pod, report))
                    ):
                        return
                    if pod.version != replaced:
                        try:
                            await self._patch(pod, report)
                            written, replaced, failure = report, pod.version, None
                        except RequestError as error:
                            if not error.transient and not _is_conflict(error):
                                logger.debug("cannot update %s: %s", pod.full_name, error)
                                return
                            failure = error
                await backoff.wait(failure)
        finally:
            del self._latest[uid]

    def _unreserved(self, uid: str) -> Pod | None:
        store = self._context.store
        return None if uid in store.reserved else store.pending(uid)

    async def _patch(self, pod: Pod, report: Report) -> None:
        condition: dict[str, Any] = {
            "type": "PodScheduled",
            "status": "False",
            "reason": report.reason,
            "message": report.message,
            "observedGeneration": pod.generation,
        }
        if pod.condition is None or pod.condition.status != "False":
            condition["lastTransitionTime"] = now_in_seconds()
        status = {"conditions": [condition], "nominatedNodeName": report.nominated_node or None}
        patch = {"metadata": {"resourceVersion": pod.version}, "status": status}
        await self._context.client.request(
            "PATCH",
            f"{path_of(kinds.POD, pod.namespace, pod.name)}/status",
            patch,
            content_type=STRATEGIC_PATCH,
            guard=self._context.require_leadership,
        )


def _shows(pod: Pod, report: Report) -> bool:
    wanted = wire.Condition("PodScheduled", "False", report.reason, report.message)
    return pod.condition == wanted and pod.nominated_node == report.nominated_node


def _is_conflict(error: RequestError) -> bool:
    return isinstance(error, ApiError) and error.status == 409
