"""The `oidc` auth-provider, whose tokens are shared with kubectl through the kubeconfig.

A refresh token may be good for one use, so it is spent only when its successor can be saved.
"""

import asyncio
import base64
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

import aiohttp
import msgspec

from scheduler.errors import ClusterError, InputError
from scheduler.kube import kubeconfig_file
from scheduler.kube.proxies import proxy_for
from scheduler.kube.target import Target
from scheduler.kube.tls import certificates_in, tls_context
from scheduler.kube.transport import NETWORK_ERRORS, cause_of, open_session

Settings = Mapping[str, str]

_IDENTITY = ("idp-issuer-url", "client-id")
_EARLY_SECONDS = 10  # as in client-go, for clocks that differ
_REQUEST_SECONDS = 10


class IdToken(NamedTuple):
    text: str
    expires: float


class _Claims(msgspec.Struct):
    exp: float = 0


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Tokens(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None


async def id_token(settings: Settings, target: Target, *, first: bool) -> IdToken:
    """A valid id-token. Later calls reread the kubeconfig, in case kubectl has refreshed it."""
    with target.in_user(), kubeconfig_file.located("auth-provider oidc"):
        for name in _IDENTITY:
            if not settings.get(name):
                raise InputError(f"{name} is missing")
        if token := _unexpired(settings if first else _saved(settings, target)):
            return token
        # Neither cancelling nor exit stops a thread between spending the token and saving.
        return await asyncio.to_thread(_refresh_and_save, settings, target)


def _saved(settings: Settings, target: Target) -> Settings:
    for each in kubeconfig_file.read_config(Path(target.origin.user_file)).users:
        if each.name == target.context.user and (provider := each.user.auth_provider):
            if all(provider.config.get(name) == settings[name] for name in _IDENTITY):
                return provider.config
            break
    raise InputError("it has been removed, or now names another issuer or client")


def _unexpired(settings: Settings) -> IdToken | None:
    token = _parse(text) if (text := settings.get("id-token")) else None
    return token if token and token.expires > time.time() else None


def _parse(text: str) -> IdToken:
    try:
        _, payload, _ = text.split(".")
        claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        raise InputError("id-token is not a JWT") from None
    return IdToken(text, claims.exp - _EARLY_SECONDS)


def _refresh_and_save(settings: Settings, target: Target) -> IdToken:
    path = Path(target.origin.user_file)
    with (
        kubeconfig_file.located("cannot refresh the id-token"),
        kubeconfig_file.locked_for_writing(path),
    ):
        settings = _saved(settings, target)
        if token := _unexpired(settings):
            return token
        if not settings.get("refresh-token"):
            raise InputError("there is no refresh-token")
        tokens = asyncio.run(_refresh(settings, Path(target.origin.working_directory)))
        fresh = {"id-token": tokens.id_token, "refresh-token": tokens.refresh_token}
        kubeconfig_file.update_auth_provider(
            path, target.context.user, {name: value for name, value in fresh.items() if value}
        )
    if not tokens.id_token:
        raise _failure(settings, "its reply has no id_token")
    return _parse(tokens.id_token)


async def _refresh(settings: Settings, working_directory: Path) -> _Tokens:
    field = "idp-certificate-authority"
    file, data = settings.get(field, ""), settings.get(f"{field}-data", "")
    file = str(working_directory / file) if file and not data else ""
    tls = tls_context(certificates_in(kubeconfig_file.file_or_data(field, file, data)))

    async def call(url: str, form: Settings | None = None, *headers: tuple[str, str]) -> bytes:
        async with (
            asyncio.timeout(_REQUEST_SECONDS),
            open_session(proxy_for(url), headers, tls) as session,
            session.request("POST" if form else "GET", url, data=form) as reply,
        ):
            reply.raise_for_status()
            return await reply.read()

    client = {
        "client_id": settings["client-id"],
        "client_secret": settings.get("client-secret", ""),
    }
    basic = base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
    grant = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    discovery = f"{settings['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    try:
        endpoint = msgspec.json.decode(await call(discovery), type=_Discovery).token_endpoint
        try:
            reply = await call(endpoint, grant, ("Authorization", f"Basic {basic}"))
        except aiohttp.ClientResponseError:  # some issuers want the client in the form
            reply = await call(endpoint, grant | {k: v for k, v in client.items() if v})
        return msgspec.json.decode(reply, type=_Tokens)
    except (*NETWORK_ERRORS, msgspec.DecodeError, ValueError) as error:
        raise _failure(settings, cause_of(error)) from None


def _failure(settings: Settings, problem: str) -> ClusterError:
    return ClusterError(f"cannot refresh the id-token at {settings['idp-issuer-url']}: {problem}")
