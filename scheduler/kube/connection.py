"""One HTTP/1.1 connection, which carries one request at a time. httptools parses the replies."""

import asyncio
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from scheduler.kube.transport import IDLE_SECONDS

_MOST_HEADER_BYTES = 2**16


class Reply(NamedTuple):
    status: int
    raw_headers: Mapping[bytes, bytes]
    body: bytes

    @property
    def headers(self) -> dict[str, str]:
        """With names such as `Retry-After`, whatever case they came in."""
        return {
            name.decode("latin-1").title(): value.decode("latin-1")
            for name, value in self.raw_headers.items()
        }


class Connection(asyncio.Protocol):
    """It closes itself on any fault, and after `IDLE_SECONDS` without a request."""

    _transport: asyncio.Transport

    def __init__(self, on_closed: Callable[["Connection"], None]) -> None:
        self._on_closed = on_closed
        self._loop = asyncio.get_running_loop()
        self._reply: asyncio.Future[Reply] | None = None
        self._status = self._header_bytes = 0
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        # The parser calls these for every header and chunk, so they are no Python functions.
        self.on_header, self.on_body = self._headers.__setitem__, self._body.append
        self._parser = HttpResponseParser(self)
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._timer_due = math.inf
        self.closed = False

    def send(self, request: bytes, deadline: float) -> asyncio.Future[Reply]:
        """The reply, or an `OSError`. `deadline` is on the loop's clock."""
        reply = self._reply = self._loop.create_future()
        self._expire_at(deadline)
        self._transport.write(request)
        return reply

    def close(self, cause: Exception | None = None) -> None:
        """Fails the request under way, if there is one."""
        if self.closed:
            return
        self.closed = True
        if self._reply and not self._reply.done():
            self._reply.set_exception(cause or ConnectionError("Server disconnected"))
        if self._timer:
            self._timer.cancel()
        self._transport.abort()
        self._on_closed(self)

    def _expire_at(self, deadline: float) -> None:
        """One timer serves many requests: it is only ever brought forward, and looks again."""
        self._deadline = deadline
        if deadline < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_due = self._loop.call_at(deadline, self._on_timer), deadline

    def _on_timer(self) -> None:
        if self._deadline <= self._timer_due:
            self.close(TimeoutError())
        else:
            self._timer_due = math.inf
            self._expire_at(self._deadline)

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(ConnectionError("the reply is not valid HTTP"))
        if self._reply and not self._status:
            self._header_bytes += len(data)
            if self._header_bytes > _MOST_HEADER_BYTES:
                self.close(ConnectionError("the reply's headers are too long"))

    def eof_received(self) -> None:
        """A reply that gives no length ends with the connection."""
        framing = {b"content-length", b"transfer-encoding"}
        if self._status and framing.isdisjoint(map(bytes.lower, self._headers)):
            self.on_message_complete()
        self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(exc)

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._reply is None:  # the next request would take it for its own reply
            self.close()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # a 1xx precedes the real reply
            self._status = status

    def on_message_complete(self) -> None:
        reply = Reply(self._status, self._headers.copy(), b"".join(self._body))
        self._headers.clear()
        self._body.clear()
        if not reply.status:
            return
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)
        self._reply = None
        self._status = self._header_bytes = 0
        if self._parser.should_keep_alive() and not self.closed:
            self._expire_at(self._loop.time() + IDLE_SECONDS)
        else:
            self.close()
