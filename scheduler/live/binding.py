"""Binds one reserved pod, and finds out for certain whether that happened."""

import msgspec

from scheduler.engine.effects import Bind
from scheduler.kube.client import path_of
from scheduler.kube.errors import ApiError, NoReplyError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.live.context import Context
from scheduler.model import kinds, wire

# Below the client's own limit, so that a slow webhook ends in a reply.
_SERVER_TIMEOUT = {"timeout": "10s"}


class BindError(Exception):
    """The pod is known not to be bound."""


class _SettledError(Exception):
    """The watch has shown the pod bound or gone."""


async def bind_pod(context: Context, bind: Bind) -> bool:
    """Returns whether the pod is on the chosen node. If it is elsewhere or gone, the watch says so.

    The reservation is kept through every doubt. A request without a reply is sent again: it may
    still be under way, so reading the pod would prove nothing.
    """
    pod, engine = bind.pod, context.engine
    path = path_of(kinds.POD, pod.namespace, pod.name)
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": bind.node},
    }

    def guard() -> None:
        context.require_leadership()
        if engine.reservation(pod.uid) is None:
            raise _SettledError
        if engine.cluster.node(bind.node) is None:
            raise BindError(f'node "{bind.node}" not found')

    backoff = Backoff()
    while True:
        try:
            await context.client.request(
                "POST", f"{path}/binding", body, query=_SERVER_TIMEOUT, guard=guard
            )
        except _SettledError:
            placed = engine.cluster.pods.get(pod.uid)
            return placed is not None and placed.node_name == bind.node
        except NoReplyError as error:
            await backoff.wait(error)
        except ApiError as error:
            if error.status in (401, 429):
                await backoff.wait(error)
                continue
            if error.lacks_permission:
                raise BindError(str(error)) from None
            node = await _node_of(context, path, pod.uid)
            if node == "":
                raise BindError(str(error)) from None
            return node == bind.node
        else:
            return True


async def _node_of(context: Context, path: str, uid: str) -> str | None:
    """Empty if the pod is unbound, and None if it is gone or the watch has settled it."""
    backoff = Backoff()
    while context.engine.reservation(uid):
        try:
            pod = msgspec.json.decode(await context.client.request("GET", path), type=wire.Pod)
        except RequestError as error:
            if not error.transient:
                # After a 404 too: the watch then takes the pod out of the queue.
                return ""
            await backoff.wait(error)
        else:
            return pod.spec.node_name if pod.metadata.uid == uid else None
    placed = context.engine.cluster.pods.get(uid)
    return placed.node_name if placed else None
