"""Direct connections to the API server for the frequent writes. aiohttp's cost far more CPU."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable

import aiohappyeyeballs
from yarl import URL

from scheduler.kube.authentication import Credentials
from scheduler.kube.connection import Connection, Reply
from scheduler.kube.transport import CONNECT_SECONDS, USER_AGENT, ConnectError

_NEXT_ADDRESS_SECONDS = 0.25  # as in aiohttp


class Pool:
    """It never sends a request twice: one that a stale connection swallows is in doubt."""

    def __init__(self, server: str, headers: Iterable[tuple[str, str]]) -> None:
        self._url = url = URL(server, encoded=True)
        self._prefix = url.raw_path.rstrip("/")
        fixed = [("Host", url.host_port_subcomponent), USER_AGENT, *headers]
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in fixed)
        self._loop = asyncio.get_running_loop()
        self._open: set[Connection] = set()
        self._idle: dict[Connection, ssl.SSLContext] = {}
        """Each with the context that it was made with. The last one used comes last."""

    def close(self) -> None:
        for connection in list(self._open):
            connection.close()

    async def send(
        self,
        credentials: Credentials,
        method: str,
        target: str,
        body: bytes,
        content_type: str,
        seconds: float,
        guard: Callable[[], None] | None,
    ) -> Reply:
        """`target` is a path with its query. Raises `OSError`, or what `guard` raises."""
        if not target.isprintable():
            raise ValueError(f"the path {target!r} has a control character")
        tls, authorization = credentials.tls, credentials.authorization
        login = f"Authorization: {authorization}\r\n" if authorization else ""
        head = (
            f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}{login}"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        deadline = self._loop.time() + seconds
        if guard:
            guard()
        idle = self._take_idle(tls)
        connection = idle or await self._connect(tls, deadline)
        try:
            if guard and not idle:  # connecting can be slow
                guard()
            reply = await connection.send(head.encode() + body, deadline)
        except BaseException:
            connection.close()
            raise
        if not connection.closed:
            self._idle[connection] = tls
        return reply

    def _take_idle(self, tls: ssl.SSLContext) -> Connection | None:
        while self._idle:
            connection, made_with = self._idle.popitem()
            if made_with is tls:
                return connection
            connection.close()  # the certificates have been rotated
        return None

    async def _connect(self, tls: ssl.SSLContext, deadline: float) -> Connection:
        loop, host, secure = self._loop, self._url.raw_host or "", self._url.scheme == "https"
        try:
            async with asyncio.timeout_at(deadline):
                addresses = await loop.getaddrinfo(host, self._url.port, type=socket.SOCK_STREAM)
                async with asyncio.timeout(CONNECT_SECONDS):
                    _, connection = await loop.create_connection(
                        lambda: Connection(self._forget),
                        sock=await aiohappyeyeballs.start_connection(
                            addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
                        ),
                        ssl=tls if secure else None,
                        server_hostname=host.rstrip(".") if secure else None,
                    )
            if connection.closed:
                raise ConnectionError("Server disconnected")
        except OSError as error:
            raise ConnectError(error) from None
        self._open.add(connection)
        return connection

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._idle.pop(connection, None)
