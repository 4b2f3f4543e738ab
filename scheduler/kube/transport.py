"""HTTP sessions, direct or through a proxy, and words for how they fail."""

import ssl
from collections.abc import Iterable, Sequence
from typing import Any

import aiohttp
import aiohttp_socks
from yarl import URL

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 75.0  # the API server allows 90
USER_AGENT = ("User-Agent", "tessera")
_SOCKS_PORT = 1080
_SOCKS_ERRORS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_PROXY_ERRORS = (aiohttp.ClientHttpProxyError, aiohttp.ClientProxyConnectionError, *_SOCKS_ERRORS)

NETWORK_ERRORS = (aiohttp.ClientError, OSError, *_SOCKS_ERRORS)


class ConnectError(OSError):
    """No connection could be made without aiohttp, which has an error of its own for that."""

    def __init__(self, os_error: OSError) -> None:
        self.os_error = os_error


_CONNECT_ERRORS = (aiohttp.ClientConnectorError, ConnectError)


def open_session(
    proxy: str | None,
    headers: Iterable[tuple[str, str]] = (),
    tls: ssl.SSLContext | None = None,
    middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
) -> aiohttp.ClientSession:
    options: dict[str, Any] = {"limit": 0, "keepalive_timeout": IDLE_SECONDS, "ssl": tls or True}
    connector: aiohttp.TCPConnector
    if proxy and (url := URL(proxy)).scheme.startswith("socks5"):
        proxy = None
        connector = aiohttp_socks.ProxyConnector(
            host=url.host or "",
            port=url.port or _SOCKS_PORT,
            username=url.user,
            password=url.password,
            rdns=True,
            **options,
        )
    else:
        connector = aiohttp.TCPConnector(**options)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=[USER_AGENT, *headers],
        middlewares=middlewares,
    )


def never_connected(error: BaseException) -> bool:
    return isinstance(error, (*_CONNECT_ERRORS, *_PROXY_ERRORS))


def cause_of(error: BaseException) -> str:
    """Describes a network error. aiohttp's own text may leak headers or the proxy's password."""
    who = "the proxy: " if isinstance(error, _PROXY_ERRORS) else ""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{who}HTTP {error.status} {error.message}"
    if isinstance(error, _CONNECT_ERRORS):
        error = error.os_error
    if isinstance(error, ConnectionRefusedError):
        return f"{who}connection refused"
    if isinstance(error, TimeoutError):
        return f"{who}timed out"
    return who + (str(error) or type(error).__name__)
