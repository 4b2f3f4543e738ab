"""Requests to the API server."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from yarl import URL

from scheduler.kube.authentication import Credentials
from scheduler.kube.connection import Reply
from scheduler.kube.errors import ApiError, NoReplyError, UnreachableError
from scheduler.kube.login import Login
from scheduler.kube.pacing import RateLimit, SlowStart
from scheduler.kube.pool import Pool
from scheduler.kube.transport import (
    CONNECT_SECONDS,
    NETWORK_ERRORS,
    cause_of,
    never_connected,
    open_session,
)
from scheduler.model.kinds import Kind

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

REQUEST_SECONDS = 15.0
_WARM_SECONDS = 30.0  # load balancers commonly drop a connection that is idle for 60

Query = Mapping[str, str | int]


def resource_path(api_version: str, resource: str, namespace: str = "", name: str = "") -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{resource}{f'/{name}' if name else ''}"


def path_of(kind: Kind[Any], namespace: str = "", name: str = "") -> str:
    return resource_path(kind.api_version, kind.resource, namespace, name)


class _GuardedBody:
    """A request body that calls the guard again as it is sent, since connecting can be slow."""

    def __init__(self, data: bytes, guard: Callable[[], None]) -> None:
        self.data, self._guard = data, guard
        self.objection: Exception | None = None

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        try:
            self._guard()
        except Exception as objection:
            self.objection = objection
            raise
        yield self.data


class Client:
    """An API client with its own connections.

    POST and PATCH go through a `Pool`. The other methods go through aiohttp, which repeats them if
    a kept connection turns out to be closed. Behind a proxy, everything does.
    """

    def __init__(
        self, login: Login, rate_limit: RateLimit | None = None, first_connections: int = 64
    ) -> None:
        self._login, self._rate_limit = login, rate_limit
        self._slow_start = SlowStart(first_connections)
        target = login.target
        # Compression would cost both sides more than it saves inside a cluster.
        headers = [("Accept", JSON), ("Accept-Encoding", "identity"), *target.impersonation]
        self._session = open_session(target.proxy, headers)
        self._pool = Pool(target.server, headers)
        self._write = self._fetch if target.proxy else self._pool.send
        self.on_forbidden: Callable[[], None] = lambda: None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.close()
        await self._session.close()

    def paced_apart(self, rate_limit: RateLimit | None, first_connections: int) -> Self:
        """A client on the same connections, whose requests never queue behind this one's."""
        other = copy.copy(self)
        other._rate_limit, other._slow_start = rate_limit, SlowStart(first_connections)
        return other

    async def keep_warm(self, connections: int) -> None:
        """Keeps some connections open, so that writes after a quiet spell need no handshake."""

        async def touch() -> None:
            credentials = await self._login.credentials()
            with suppress(*NETWORK_ERRORS):  # any reply will do
                await self._write(credentials, "GET", "/api", b"", JSON, REQUEST_SECONDS, None)

        while True:
            await asyncio.gather(*(touch() for _ in range(connections)))
            await asyncio.sleep(_WARM_SECONDS)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        seconds: float = REQUEST_SECONDS,
        guard: Callable[[], None] | None = None,
    ) -> bytes:
        """`guard` runs at the last moment, after any wait, and raises to stop the request."""
        if self._rate_limit:
            await self._rate_limit.wait()
        send = self._write if method in ("POST", "PATCH") else self._fetch
        target = f"{path}?{urlencode(query)}" if query else path
        data = (
            body if isinstance(body, bytes) else b"" if body is None else msgspec.json.encode(body)
        )
        await self._slow_start.enter()
        try:
            renewed = False
            while True:
                credentials = await self._login.credentials()
                reply = await send(credentials, method, target, data, content_type, seconds, guard)
                if reply.status < 300:
                    return reply.body
                await self._renew_or_raise(reply, credentials, renewed)
                renewed = True
        except NETWORK_ERRORS as error:
            raise self._no_reply(error) from None
        finally:
            self._slow_start.leave()

    async def get(self, path: str, query: Query | None = None) -> Any:
        return msgspec.json.decode(await self.request("GET", path, query=query, seconds=60))

    async def stream(
        self, path: str, query: Query, seconds: float
    ) -> AsyncGenerator[list[bytes], None]:
        """Yields a watch's complete lines in batches. An empty one says that it has opened."""
        try:
            async with await self._open_stream(f"{path}?{urlencode(query)}", seconds) as response:
                yield []
                unfinished: list[bytes] = []
                async for chunk in response.content.iter_any():
                    *lines, rest = chunk.split(b"\n")
                    if lines:
                        lines[0] = b"".join((*unfinished, lines[0]))
                        unfinished.clear()
                        yield lines
                    unfinished.append(rest)
        except NETWORK_ERRORS as error:
            raise self._no_reply(error) from None

    async def _open_stream(self, target: str, seconds: float) -> aiohttp.ClientResponse:
        renewed = False
        while True:
            credentials = await self._login.credentials()
            response = await self._open(credentials, "GET", target, b"", JSON, seconds, None)
            if response.status < 300:
                return response
            await self._renew_or_raise(await _read(response), credentials, renewed)
            renewed = True

    async def _fetch(
        self,
        credentials: Credentials,
        method: str,
        target: str,
        data: bytes,
        content_type: str,
        seconds: float,
        guard: Callable[[], None] | None,
    ) -> Reply:
        """`Pool.send`, through aiohttp."""
        return await _read(
            await self._open(credentials, method, target, data, content_type, seconds, guard)
        )

    async def _open(
        self,
        credentials: Credentials,
        method: str,
        target: str,
        data: bytes,
        content_type: str,
        seconds: float,
        guard: Callable[[], None] | None,
    ) -> aiohttp.ClientResponse:
        headers = {"Content-Type": content_type}
        if (method, content_type) == ("GET", PROTOBUF):
            headers["Accept"] = PROTOBUF
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        if guard:
            guard()
        body = _GuardedBody(data, guard) if data and guard else None
        if body:
            headers["Content-Length"] = str(len(body.data))
        try:
            return await self._session.request(
                method,
                URL(self._login.target.server + target, encoded=True),
                data=body or data or None,
                headers=headers,
                ssl=credentials.tls,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS),
            )
        except aiohttp.ClientError:
            if body and body.objection:
                raise body.objection from None
            raise

    async def _renew_or_raise(self, refusal: Reply, used: Credentials, renewed: bool) -> None:
        """Returns only after a request's first 401, and only if there are new credentials."""
        error = ApiError(refusal.status, refusal.body, refusal.headers)
        if error.lacks_permission:
            self.on_forbidden()
        if error.status != 401 or renewed or not await self._login.replace(used):
            raise error

    def _no_reply(self, error: BaseException) -> NoReplyError:
        """To be raised unchained, or --debug would print what `cause_of` leaves out."""
        unreachable = never_connected(error) or isinstance(error, TimeoutError)
        kind = UnreachableError if unreachable else NoReplyError
        return kind(f"cannot reach {self._login.target.server}: {cause_of(error)}")


async def _read(response: aiohttp.ClientResponse) -> Reply:
    async with response:
        return Reply(response.status, dict(response.raw_headers), await response.read())
