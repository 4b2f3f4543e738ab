"""Requests to the API server."""

from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from scheduler.kube.errors import ApiError, NoReplyError, UnreachableError
from scheduler.kube.login import Login
from scheduler.kube.pacing import RateLimit, SlowStart
from scheduler.kube.transport import NETWORK_ERRORS, cause_of, never_connected, open_session
from scheduler.model.kinds import Kind

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

REQUEST_SECONDS = 15.0
_CONNECT_SECONDS = 5.0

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
    """An API client with its own pool of connections."""

    def __init__(
        self, login: Login, rate_limit: RateLimit | None = None, first_connections: int = 64
    ) -> None:
        self._connections = SlowStart(first_connections)
        self._login, self._rate_limit = login, rate_limit
        # Compression would cost both sides more than it saves inside a cluster.
        headers = [("Accept", JSON), ("Accept-Encoding", "identity"), *login.target.impersonation]
        self._session = open_session(login.target.proxy, headers)
        self.on_forbidden: Callable[[], None] = lambda: None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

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
        data = None if body is None else msgspec.json.encode(body)
        with self._translating_errors():
            async with self._connections.slot():
                reply = await self._send(method, path, data, query, content_type, seconds, guard)
                async with reply:
                    return await reply.read()

    async def get(self, path: str, query: Query | None = None) -> Any:
        return msgspec.json.decode(await self.request("GET", path, query=query, seconds=60))

    async def stream(
        self, path: str, query: Query, seconds: float
    ) -> AsyncGenerator[list[bytes], None]:
        """Yields a watch's complete lines in batches. An empty one says that it has opened."""
        with self._translating_errors():
            async with await self._send("GET", path, None, query, JSON, seconds, None) as reply:
                yield []
                unfinished: list[bytes] = []
                async for chunk in reply.content.iter_any():
                    *lines, rest = chunk.split(b"\n")
                    if lines:
                        lines[0] = b"".join((*unfinished, lines[0]))
                        unfinished.clear()
                        yield lines
                    unfinished.append(rest)

    async def _send(
        self,
        method: str,
        path: str,
        data: bytes | None,
        query: Query | None,
        content_type: str,
        seconds: float,
        guard: Callable[[], None] | None,
    ) -> aiohttp.ClientResponse:
        renewed = False
        while True:
            credentials = await self._login.credentials()
            headers = {"Content-Type": content_type}
            if credentials.authorization:
                headers["Authorization"] = credentials.authorization
            if guard:
                guard()
            body = _GuardedBody(data, guard) if data and guard else None
            if body:
                headers["Content-Length"] = str(len(body.data))
            try:
                reply = await self._session.request(
                    method,
                    URL(self._login.target.server + path, encoded=True),
                    params=query,
                    data=body or data,
                    headers=headers,
                    ssl=credentials.tls,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS),
                )
            except aiohttp.ClientError:
                if body and body.objection:
                    raise body.objection from None
                raise
            if reply.status < 300:
                return reply
            async with reply:
                error = ApiError(reply.status, await reply.read(), reply.headers)
            if error.lacks_permission:
                self.on_forbidden()
            if error.status != 401 or renewed or not await self._login.replace(credentials):
                raise error
            renewed = True

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except NETWORK_ERRORS as error:
            unreachable = never_connected(error) or isinstance(error, TimeoutError)
            kind = UnreachableError if unreachable else NoReplyError
            # Not chained, or --debug would print what `cause_of` leaves out.
            raise kind(f"cannot reach {self._login.target.server}: {cause_of(error)}") from None
