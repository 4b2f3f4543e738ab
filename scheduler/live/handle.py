"""What pre-bind and post-bind hooks can do on a real cluster."""

import asyncio
import inspect
import time
from typing import Any

from scheduler import background
from scheduler.framework.binding_cycle import BindError
from scheduler.framework.one_node import NodeObject
from scheduler.framework.profile import Step
from scheduler.kube.client import MERGE_PATCH, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.live.context import Context
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod


class LiveHandle:
    def __init__(self, context: Context) -> None:
        self._context, self._started = context, time.monotonic()
        self._backoff = Backoff(0.02, 0.5)
        self._failure: RequestError | None = None

    def get(self, kind: Kind[R], key: str) -> R | None:
        return self._context.store.get(kind, key)

    async def patch(self, kind: Kind[R], patch: object, patched: R) -> bool:
        context = self._context
        namespace, _, name = patched.key.rpartition("/")
        try:
            await context.client.request(
                "PATCH",
                path_of(kind, namespace, name),
                patch,
                content_type=MERGE_PATCH,
                guard=context.require_leadership,
            )
        except RequestError as error:
            outdated = isinstance(error, ApiError) and error.status == 409
            if not error.transient and not outdated:
                raise BindError(str(error)) from None
            self._failure = error
            return False
        return True

    async def pause(self) -> float:
        failure, self._failure = self._failure, None
        await self._backoff.wait(failure)
        return time.monotonic() - self._started

    async def call(self, step: Step, pod: Pod, node: NodeObject) -> Any:
        result = await self._context.worker.call(lambda: step.call(pod, node))
        if not inspect.isawaitable(result):
            return result
        running = background.RunningHook(result)
        outcome = asyncio.wrap_future(running.outcome)
        try:
            done, _ = await asyncio.wait([outcome], timeout=step.hook.timeout)
        finally:
            if not outcome.done():
                running.cancel()
                await asyncio.wait([outcome], timeout=background.CLEAN_UP_SECONDS)
                outcome.cancel()
        if not done:
            raise background.timed_out(step.hook.timeout)
        return outcome.result()
