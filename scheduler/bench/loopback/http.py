"""As little of an HTTP/1.1 server as Tessera's client needs.

aiohttp's server would cost as much for each request as the client that is being measured.
"""

import asyncio
import re
from collections.abc import Callable
from typing import cast

Handler = Callable[["Connection", str, str, bytes], None]
"""Takes the method, the target and the body, and answers on the connection."""

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_HEAD = b"HTTP/1.1 %d \r\nContent-Type: application/json\r\n"
_WHOLE = _HEAD + b"Content-Length: %d\r\n\r\n%b"


class Connection(asyncio.Protocol):
    def __init__(self, handle: Handler) -> None:
        self._handle, self._unread = handle, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        data = self._unread + data
        while (head_end := data.find(b"\r\n\r\n")) >= 0:
            length = _LENGTH.search(data, 0, head_end)
            end = head_end + 4 + (int(length[1]) if length else 0)
            if len(data) < end:
                break
            method, target, _ = data.split(b" ", 2)
            self._handle(self, method.decode(), target.decode(), data[head_end + 4 : end])
            data = data[end:]
        self._unread = data

    def reply(self, status: int, body: bytes) -> None:
        self._write(_WHOLE % (status, len(body), body))

    def start_stream(self) -> None:
        self._write(_HEAD % 200 + b"Transfer-Encoding: chunked\r\n\r\n")

    def stream(self, chunk: bytes) -> None:
        """An empty chunk ends the stream."""
        self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
