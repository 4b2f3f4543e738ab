"""Turns a kubeconfig's user into what a request carries, with client-go's precedence."""

import base64
import math
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.errors import InputError
from scheduler.kube import oidc
from scheduler.kube.exec_plugin import run_plugin
from scheduler.kube.kubeconfig_file import file_or_data, located
from scheduler.kube.kubeconfig_schema import User
from scheduler.kube.target import Target
from scheduler.kube.tls import KeyPair, certificates_in, tls_context

_FILE_SECONDS = 60.0  # how soon a rotated token or certificate file is noticed


@dataclass(frozen=True)
class Credentials:
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    expires: float = field(compare=False)
    """In Unix seconds."""


async def authenticate(target: Target, *, first: bool) -> Credentials:
    """A token, password or certificate in the kubeconfig makes an exec plugin unnecessary."""
    user, cluster = target.user, target.cluster
    bundle = target.read_certificate_authority()
    with target.in_cluster():
        authority = certificates_in(bundle)
    with target.in_user():
        key_pair, token = _key_pair(user), _token(user, first)
    expires = time.time() + _FILE_SECONDS
    if user.auth_provider and not (token or user.username):
        token, expires = await oidc.id_token(user.auth_provider.config, target, first=first)
    elif user.exec and not (token or user.username or key_pair):
        status = await run_plugin(user.exec, target)
        token = status.token or ""
        if status.client_certificate_data and status.client_key_data:
            key_pair = KeyPair(
                status.client_certificate_data.encode(), status.client_key_data.encode()
            )
        expiry = status.expiration_timestamp
        expires = expiry.timestamp() if expiry else math.inf
    with target.in_user():
        tls = tls_context(
            authority, key_pair, cluster.tls_server_name, cluster.insecure_skip_tls_verify
        )
        return Credentials(tls, _authorization(user, token), expires)


def _key_pair(user: User) -> KeyPair | None:
    if not (user.client_certificate or user.client_certificate_data):
        return None
    if not (user.client_key or user.client_key_data):
        raise InputError("client-certificate needs client-key")
    files = user.client_certificate, user.client_key
    return KeyPair(
        file_or_data("client-certificate", user.client_certificate, user.client_certificate_data),
        file_or_data("client-key", user.client_key, user.client_key_data),
        files if all(files) else None,
    )


def _token(user: User, first: bool) -> str:
    """`tokenFile` beats `token`, which serves only until the file can be read."""
    if not user.token_file:
        return user.token
    try:
        with located("tokenFile"):
            if token := Path(user.token_file).read_text(errors="replace").strip():
                return token
            raise InputError(f"{user.token_file} is empty")
    except InputError:
        if first and user.token:
            return user.token
        raise


def _authorization(user: User, token: str) -> str | None:
    if token := token.strip():
        if not token.isprintable():
            raise InputError("the token has a line break or a control character")
        return f"Bearer {token}"
    if user.username:
        return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    return None
