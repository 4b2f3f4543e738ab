"""The bind verb."""

import asyncio
import time
from functools import partial

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind
from scheduler.engine.events import BindFailed
from scheduler.extender.engine import reserve
from scheduler.extender.metrics import ExtenderMetrics
from scheduler.extender.protocol import Binding, NoAnswerError
from scheduler.framework.reasons import PodRejectedError
from scheduler.kube.client import Client, path_of
from scheduler.kube.errors import RequestError
from scheduler.live.binding import binding_for
from scheduler.live.worker import Worker
from scheduler.model import kinds

# The caller gives up after 5 seconds and frees the room, so the API server must give up sooner.
_SERVER_TIMEOUT = {"timeout": "3s"}
_REPLY_SECONDS = 4.0


async def bind(
    engine: Engine,
    worker: Worker,
    client: Client,
    metrics: ExtenderMetrics,
    request: Binding,
) -> None:
    """Reserves the pod and sends its Binding once. A retry is kube-scheduler's to decide.

    The worker must be free.
    """
    uid, name = request.uid, f"{request.namespace}/{request.name}"
    pod = engine.pending(uid) or engine.cluster.pods.get(uid)
    if pod is None or pod.full_name != name:
        raise NoAnswerError(f'pod "{name}" with UID {uid} not found')
    placed = engine.cluster.pods.get(uid)
    if (assigned := placed and placed.node_name) and assigned != request.node:
        raise NoAnswerError(f'pod "{name}" is already assigned to node "{assigned}"')
    if pod.node_name:
        return
    if assigned:
        raise NoAnswerError(f'pod "{name}" is already being bound')
    if engine.cluster.node(request.node) is None:
        raise NoAnswerError(f'node "{request.node}" not found')

    def assume() -> Bind:
        with metrics.measuring(pod) as timings:
            return reserve(engine, pod, request.node, timings, time.monotonic())

    try:
        reserved = await worker.call(assume)
        await client.request(
            "POST",
            f"{path_of(kinds.POD, pod.namespace, pod.name)}/binding",
            binding_for(reserved),
            query=_SERVER_TIMEOUT,
            seconds=_REPLY_SECONDS,
        )
    except (RequestError, PodRejectedError, asyncio.CancelledError) as error:
        # If it was applied after all, the watch will say so, here and to the caller.
        release = partial(engine.handle, BindFailed(time.monotonic(), uid, str(error)))
        await asyncio.shield(worker.call(release))
        if isinstance(error, asyncio.CancelledError):  # the caller has given up
            raise
        raise NoAnswerError(str(error)) from None
