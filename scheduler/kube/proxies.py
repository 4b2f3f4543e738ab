"""Which proxy leads to a server, by the rules of Go's HTTP client."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL

from scheduler.errors import InputError


def proxy_for(server: str, proxy_url: str = "") -> str | None:
    """`proxy_url` if it is set, or else the environment's. `ALL_PROXY` is not read."""
    if proxy_url:
        return _checked("proxy-url", proxy_url)
    url = URL(server)
    variable = f"{url.scheme.upper()}_PROXY"
    if not (proxy := _environment(variable)) or _is_exempt(url):
        return None
    return _checked(variable, proxy if "://" in proxy else f"http://{proxy}")


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _checked(setting: str, proxy: str) -> str:
    with suppress(ValueError):
        url = URL(proxy)
        if url.host and url.scheme in ("http", "https", "socks5", "socks5h"):
            return proxy
    # It may hold a password, so it is not quoted.
    raise InputError(f"{setting} must be an http://, https:// or socks5:// URL")


def _is_exempt(server: URL) -> bool:
    rules = ["127.0.0.0/8", "::1", *_environment("NO_PROXY").lower().split(",")]
    return server.host == "localhost" or any(_matches(rule.strip(), server) for rule in rules)


def _matches(rule: str, server: URL) -> bool:
    """A rule is `*`, a network, or an address or domain with an optional port."""
    if rule == "*":
        return True
    host = server.raw_host or ""
    if not _is_address(rule):
        rule = rule.removesuffix(f":{server.port}").strip("[]")
    if _is_address(host):
        with suppress(ValueError):
            return ip_address(host) in ip_network(rule, strict=False)
        return False
    if rule.startswith((".", "*.")):
        return host.endswith(rule.removeprefix("*"))
    return bool(rule) and f".{host}".endswith(f".{rule}")


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
