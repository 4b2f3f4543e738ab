"""What pre-bind and post-bind hooks can do on a real cluster."""

import asyncio
import inspect
import time
from collections.abc import Awaitable
from typing import Any

import msgspec

from scheduler import background
from scheduler.framework.binding_cycle import BindError
from scheduler.framework.one_node import NodeObject
from scheduler.framework.profile import Step
from scheduler.kube.client import JSON, MERGE_PATCH, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.live.binding import SERVER_TIMEOUT
from scheduler.live.claims import append_to_claim
from scheduler.live.context import Context
from scheduler.model import kinds, wire
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim


class LiveHandle:
    def __init__(self, context: Context) -> None:
        self._context, self._started = context, time.monotonic()
        self._backoff = Backoff(0.02, 0.5)
        self._failure: RequestError | None = None

    def get(self, kind: Kind[R], key: str) -> R | None:
        return self._context.store.get(kind, key)

    async def patch(
        self, kind: Kind[R], patch: object, patched: R, subresource: str = ""
    ) -> str | None:
        namespace, _, name = patched.key.rpartition("/")
        path = f"{path_of(kind, namespace, name)}/{subresource}".removesuffix("/")
        try:
            reply = await self._write("PATCH", path, patch, MERGE_PATCH)
        except BindError as error:
            if not (isinstance(patched, ResourceClaim) and "field is immutable" in str(error)):
                raise
            target, status = f"{path}?{SERVER_TIMEOUT}", bool(subresource)
            reply = await self._outcome(
                append_to_claim(self._context, patched, target, status=status)
            )
        try:
            return (
                None
                if reply is None
                else msgspec.json.decode(reply, type=wire.Object).metadata.resource_version
            )
        except msgspec.DecodeError:
            return None

    async def create(self, kind: Kind[R], manifest: object, created: R) -> bool:
        path = path_of(kind, created.key.partition("/")[0])
        return await self._write("POST", path, manifest, JSON) is not None

    async def patch_status(self, pod: Pod, status: object) -> bool:
        path = f"{path_of(kinds.POD, pod.namespace, pod.name)}/status"
        patch = {"metadata": {"uid": pod.uid}, "status": status}
        return await self._write("PATCH", path, patch, MERGE_PATCH) is not None

    async def _write(self, method: str, path: str, body: object, content_type: str) -> bytes | None:
        request, guard = self._context.client.request, self._context.require_leadership
        target = f"{path}?{SERVER_TIMEOUT}"
        return await self._outcome(
            request(method, target, body, content_type=content_type, guard=guard)
        )

    async def _outcome(self, request: Awaitable[bytes]) -> bytes | None:
        try:
            return await request
        except RequestError as error:
            outdated = isinstance(error, ApiError) and error.status == 409
            if not error.transient and not outdated:
                raise BindError(str(error)) from None
            self._failure = error
            return None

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
