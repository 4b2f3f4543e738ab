"""Binds one reserved pod, and finds out for certain whether that happened."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from scheduler.engine.effects import Bind
from scheduler.framework.binding_cycle import BindError
from scheduler.kube.client import REQUEST_SECONDS, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.live.context import Context
from scheduler.model import kinds, wire

# The server gives a write up after this, so one in doubt cannot land much later.
SERVER_TIMEOUT = "timeout=10s"
_DOUBT_SECONDS = REQUEST_SECONDS


class _SettledError(Exception):
    """The watch has shown the pod bound or gone."""


def binding_for(bind: Bind) -> dict[str, Any]:
    """The Binding object. The API server copies its annotations to the pod in the same write."""
    metadata: dict[str, Any] = {"name": bind.pod.name, "uid": bind.pod.uid}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata
        | ({"annotations": dict(bind.annotations)} if bind.annotations else {}),
        "target": {"kind": "Node", "name": bind.node},
    }


async def bind_pod(context: Context, bind: Bind, on_doubt: Callable[[RequestError], None]) -> bool:
    """Returns whether the pod is on the chosen node. If it is elsewhere or gone, the watch says so.

    The reservation is kept through every doubt. A request that may still be under way is sent
    again, because reading the pod would prove nothing.
    """
    pod, store = bind.pod, context.store
    path = path_of(kinds.POD, pod.namespace, pod.name)
    body = binding_for(bind)

    def guard() -> None:
        context.require_leadership()
        if pod.uid not in store.reserved:
            raise _SettledError
        if store.get(kinds.NODE, bind.node) is None:
            raise BindError(f'node "{bind.node}" not found')
        store.maybe_bound.add(pod.uid)

    backoff, in_doubt_until = Backoff(), 0.0
    while True:
        try:
            await context.client.request(
                "POST", f"{path}/binding?{SERVER_TIMEOUT}", body, guard=guard
            )
        except _SettledError:
            return _as_watched(context, pod.uid) == bind.node
        except RequestError as error:
            status = error.status if isinstance(error, ApiError) else 0
            if error.may_yet_apply:
                in_doubt_until = time.monotonic() + _DOUBT_SECONDS
                on_doubt(error)
            elif status not in (401, 429):
                may_be_bound = status == 409 or status >= 500 or in_doubt_until
                certain = time.monotonic() > in_doubt_until
                node = await _node_of(context, path, pod.uid) if may_be_bound else ""
                if node != "":
                    return node == bind.node
                if certain:
                    raise BindError(str(error)) from None
            elif not in_doubt_until:
                store.maybe_bound.discard(pod.uid)
            await backoff.wait(error)
        else:
            return True


async def _node_of(context: Context, path: str, uid: str) -> str | None:
    """Reads the pod's node from the API server: "" if it is unbound, None if it is gone."""
    backoff = Backoff()
    while uid in context.store.reserved:
        try:
            pod = msgspec.json.decode(await context.client.request("GET", path), type=wire.Pod)
        except RequestError as error:
            if isinstance(error, ApiError) and error.status == 404:
                return None
            await backoff.wait(error)
        else:
            return pod.spec.node_name if pod.metadata.uid == uid else None
    return _as_watched(context, uid)


def _as_watched(context: Context, uid: str) -> str | None:
    placed = context.store.placed(uid)
    return placed.node_name if placed else None
