"""Watches a custom resource with kopf, in a thread of its own.

On a shared loop kopf would take the signals and cancel other tasks. It is imported in that thread,
so it costs nothing in a cluster that lacks the resource.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp

from scheduler.kube.login import Login
from scheduler.kube.transport import NETWORK_ERRORS, cause_of, open_session
from scheduler.kube.watch import WATCH_GRACE_SECONDS, WATCH_SECONDS

_STOP_SECONDS = 2.0
_RETRY_SECONDS = (1, 2, 3)


class Resource(NamedTuple):
    group: str
    version: str
    plural: str


async def watch_with_kopf(login: Login, resource: Resource, on_event: Callable[[], None]) -> str:
    """Calls `on_event` on this loop for each object and change. Returns why kopf gave up."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    outcome: Future[str] = Future()

    def notify() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(on_event)

    def work() -> None:
        try:
            asyncio.run(_operate(login, resource, notify, stop))
        except NETWORK_ERRORS as error:
            outcome.set_result(cause_of(error))
        except (Exception, asyncio.CancelledError) as error:
            outcome.set_result(str(error.args[0]) if error.args else type(error).__name__)
        else:
            outcome.set_result("the watch ended")

    threading.Thread(target=work, name="kopf", daemon=True).start()
    ended = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(ended)
    finally:
        stop.set()
        await asyncio.wait([ended], timeout=_STOP_SECONDS)


async def _operate(
    login: Login, resource: Resource, notify: Callable[[], None], stop: threading.Event
) -> None:
    import kopf

    # It would log each retry as an error. The caller meets the same faults, and reports them once.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None  # or a failure ends in SIGKILL
    settings.networking.error_backoffs = _RETRY_SECONDS
    settings.watching.server_timeout = WATCH_SECONDS[1]
    settings.watching.client_timeout = WATCH_SECONDS[1] + WATCH_GRACE_SECONDS
    session: aiohttp.ClientSession | None = None

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        nonlocal session
        if session:  # the last one was refused, and kopf would try again at once
            await asyncio.sleep(_RETRY_SECONDS[-1])
        session = _session(login)
        return kopf.AiohttpSession(server=login.target.server, aiohttp_session=session)

    @kopf.on.event(*resource, registry=registry)
    async def changed(**_: Any) -> None:
        notify()

    try:
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
            # Its default looks up the user and the host, which a container may not have.
            identity="tessera",  # type: ignore[arg-type]
        )
    finally:
        stop.set()  # frees the thread in which kopf waits for it
        if session:
            await session.close()


def _session(login: Login) -> aiohttp.ClientSession:
    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if authorization := login.current.authorization:
            request.headers["Authorization"] = authorization
        reply = await send(request)
        if 300 <= reply.status < 400:  # kopf would follow it, with our credentials
            reply.close()
            raise aiohttp.ClientError(f"HTTP {reply.status}")
        return reply

    target = login.target
    return open_session(target.proxy, target.impersonation, login.current.tls, [authenticate])
