"""A loopback proxy in front of the real API server, through which tests inject faults."""

import asyncio
import ssl
import threading
from contextlib import suppress

import aiohttp
from aiohttp import web

from scheduler.model.kinds import OPTIONAL


class Proxy:
    """`intercept(method, path_part, handler)` hands matching requests to `handler(request)`.

    A handler returns a response, or None to let the request through. It runs in a thread.
    """

    def __init__(self, plane, serving=None):
        """`serving` is a certificate and key to present instead of the API server's."""
        self._plane, self._serving = plane, serving or plane.serving
        self._faults = []
        self._watches = {}
        self.requests = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def intercept(self, method, path_part, handler, times=1):
        fault = {"method": method, "path": path_part, "handler": handler, "left": times}
        self._faults.append(fault)
        return fault

    def count(self, method, path_part):
        return sum(each[0] == method and path_part in each[1] for each in self.requests)

    def lists(self):
        """Without those of optional kinds, which are repeated for as long as one is not served."""
        paths = (each[1] for each in self.requests if "limit=" in each[1])
        return sum(not any(kind.resource in path for kind in OPTIONAL) for path in paths)

    def disturb_watches(self, resource, how):
        """`silent` drops all further bytes, and `cut` closes halfway through the next chunk."""
        for request in list(self._watches):
            if request.path.endswith(resource):
                self._watches[request] = how

    def forward(self, request):
        """For a handler: applies the request, and returns the server's reply."""
        return self._run(self._forward(request))

    def hang_up(self, request):
        self._loop.call_soon_threadsafe(lambda: request.transport and request.transport.abort())
        return web.Response(status=500)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        trust = ssl.create_default_context(cafile=self._plane.authority.certificate)
        self._upstream = aiohttp.ClientSession(
            f"https://127.0.0.1:{self._plane.port}",
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
        )
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(*self._serving)
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=serving).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _handle(self, incoming):
        request = Request(incoming, await incoming.read())
        self.requests.append((request.method, str(request.url)))
        for fault in self._faults:
            if (
                fault["left"]
                and fault["method"] == request.method
                and fault["path"] in str(request.url)
            ):
                fault["left"] -= 1
                if (response := await asyncio.to_thread(fault["handler"], request)) is not None:
                    return response
        with suppress(aiohttp.ClientError, ConnectionError):
            if "watch" in request.url.query:
                return await self._relay(request, incoming)
            return await self._forward(request)
        request.transport.abort()
        return web.Response(status=500)

    def _send(self, request):
        return self._upstream.request(
            request.method, request.url, data=request.body or None, headers=request.headers
        )

    async def _forward(self, request):
        async with self._send(request) as reply:
            body = await reply.read()
            return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async def _relay(self, request, incoming):
        self._watches[request] = None
        try:
            async with self._send(request) as reply:
                response = web.StreamResponse(status=reply.status)
                await response.prepare(incoming)
                async for chunk in reply.content.iter_any():
                    if self._watches[request] == "cut":
                        await response.write(chunk[: len(chunk) // 2])
                        await asyncio.sleep(0.05)
                        raise ConnectionError
                    if self._watches[request] is None:
                        await response.write(chunk)
            if self._watches[request] == "silent":
                await asyncio.Event().wait()
            return response
        finally:
            del self._watches[request]


class Request:
    def __init__(self, incoming, body):
        self.method, self.url, self.path = incoming.method, incoming.rel_url, incoming.path
        self.body, self.transport = body, incoming.transport
        self.headers = incoming.headers.copy()
        for name in set(self.headers):
            if not name.startswith(("Authorization", "Content-Type", "Impersonate-")):
                self.headers.popall(name, None)


def reply(status, text="injected", **headers):
    return lambda request: web.Response(status=status, text=text, headers=headers)
