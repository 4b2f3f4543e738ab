"""The extender's HTTP side: who is let in, how much they may send, and what a mistake gets."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
from aiohttp import web

from scheduler.errors import InputError
from scheduler.extender.endpoint import Endpoint
from scheduler.extender.metrics import ExtenderMetrics
from scheduler.extender.protocol import NoAnswerError
from scheduler.framework.reasons import PodFaultError
from scheduler.telemetry.server import PATHS, Routes

# A node with its fifty images and its managed fields is 10 to 20 KB of JSON.
MAX_BODY_BYTES = 256 * 2**20
# kube-scheduler's default timeout. aiohttp waits up to twice this long.
_DRAIN_SECONDS = 5.0
# Only these verbs' replies have an Error field, which kube-scheduler shows on the pod.
_ERROR_IN_REPLY = ("filter", "bind")

Verb = Callable[[bytes], Awaitable[object]]

# aiohttp logs a traceback for each client that does not speak HTTP.
_protocol_logger = logging.getLogger(f"{__name__}.protocol")
_protocol_logger.setLevel(logging.CRITICAL)
logger = logging.getLogger(__name__)


class Server:
    def __init__(
        self,
        endpoint: Endpoint,
        verbs: Mapping[str, Verb],
        routes: Routes,
        metrics: ExtenderMetrics,
    ) -> None:
        self._endpoint, self._tls = endpoint, endpoint.tls()
        self._verbs, self._routes, self._metrics = verbs, routes, metrics
        for verb in verbs:
            for result in ("success", "error", "refused"):
                metrics.requests(verb, result)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[Endpoint]:
        """Serves within the block, and finishes the requests under way when it ends."""
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_protocol_logger,
            shutdown_timeout=_DRAIN_SECONDS,
            # Or the requests whose caller has given up would pile up behind a slow plugin.
            handler_cancellation=True,
        )
        await runner.setup()
        try:
            host, port = self._endpoint.host, self._endpoint.port
            try:
                await web.TCPSite(runner, host or None, port, ssl_context=self._tls).start()
            except OSError as error:
                cause = str(error.strerror).rpartition(": ")[2]
                raise InputError(f"--listen {self._endpoint}: {cause}") from None
            yield replace(self._endpoint, port=runner.addresses[0][1])
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        if request.path in PATHS and request.method in ("GET", "HEAD"):
            status, body, kind = await asyncio.to_thread(self._routes.answer, request.path)
            return web.Response(status=status, body=body, headers={"Content-Type": kind})
        verb = request.path[1:]
        if verb not in self._verbs:
            verbs = ", ".join(f"/{each}" for each in self._verbs)
            return _error(404, f"POST to {verbs}, or GET /metrics, /healthz or /readyz")
        started = time.perf_counter()
        result, response = await self._answer(verb, request)
        self._metrics.requests(verb, result).observe(time.perf_counter() - started)
        return response

    async def _answer(self, verb: str, request: web.Request) -> tuple[str, web.Response]:
        if refusal := self._refusal(request):
            return "refused", _error(*refusal)
        try:
            return "success", _json(200, await self._verbs[verb](await request.read()))
        except web.HTTPRequestEntityTooLarge:
            return "refused", _error(*_too_large())
        except (InputError, web.RequestPayloadError, ConnectionError) as error:
            return "refused", _error(400, str(error))
        except (NoAnswerError, PodFaultError) as error:
            return "error", _error(200 if verb in _ERROR_IN_REPLY else 503, str(error))
        except Exception as error:
            logger.exception("internal error in /%s", verb)
            return "error", _error(500, f"internal error: {error!r}")

    def _refusal(self, request: web.Request) -> tuple[int, str] | None:
        if self._endpoint.client_authority and not request.get_extra_info("peercert"):
            return 401, "a client certificate is required"
        if request.method != "POST":
            return 405, f"{request.path} takes POST"
        if "Origin" in request.headers:  # any web page can make a browser post to loopback
            return 403, "requests from web pages are refused"
        return _too_large() if (request.content_length or 0) > MAX_BODY_BYTES else None


def _too_large() -> tuple[int, str]:
    return 413, f"the body is over {MAX_BODY_BYTES} bytes; set nodeCacheCapable: true"


def _error(status: int, message: str) -> web.Response:
    response = _json(status, {"Error": message})
    if status == 405:
        response.headers["Allow"] = "POST"
    return response


def _json(status: int, reply: object) -> web.Response:
    return web.Response(
        status=status, body=msgspec.json.encode(reply), content_type="application/json"
    )
