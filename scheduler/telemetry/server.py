"""Serves /metrics and the probes from its own threads.

A scrape therefore costs the event loop nothing, and a wedged loop can still be reported.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

from scheduler.errors import InputError

Problems = Callable[[], list[str]]

PATHS = ("/metrics", "/healthz", "/livez", "/readyz", "/startupz")
_TEXT = "text/plain; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


def parse_address(text: str, flag: str = "--listen") -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise InputError(f"{flag}: {text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


class Routes:
    def __init__(
        self,
        registry: CollectorRegistry,
        liveness: Problems,
        readiness: Problems,
        has_started: Callable[[], bool],
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry, self._liveness, self._readiness = registry, liveness, readiness
        self._has_started = has_started

    def answer(self, path: str) -> tuple[int, bytes, str]:
        """The status, body and content type."""
        if path not in PATHS:
            return 404, b"try /metrics, /healthz or /readyz", _TEXT
        if path == "/metrics":
            return 200, generate_latest(self._registry), _EXPOSITION
        if path in ("/startupz", "/readyz") and not self._has_started():
            return 503, b"connecting", _TEXT
        problems = self._liveness() + (self._readiness() if path == "/readyz" else [])
        return 503 if problems else 200, "\n".join(problems or ["ok"]).encode(), _TEXT


@contextmanager
def serve(address: tuple[str, int], routes: Routes, flag: str = "--listen") -> Iterator[int]:
    """Serves the routes within the block, and yields the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body, content_type = routes.answer(self.path.partition("?")[0])
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise InputError(f"{flag} {address[0]}:{address[1]}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
