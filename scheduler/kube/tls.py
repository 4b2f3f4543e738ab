"""TLS contexts that trust what Go's would."""

import re
import ssl
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from scheduler.errors import InputError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class KeyPair:
    """A client certificate and its key, as PEM."""

    certificate: bytes
    key: bytes = field(repr=False)
    files: tuple[str, str] | None = None
    """Where both are on disk, if they are."""


class _Context(ssl.SSLContext):
    """Carries `tls-server-name` itself, because neither kopf nor the SOCKS connector can."""

    server_name = ""

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        name = self.server_name or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)


# Connections are pooled by context, so an unchanged one must stay the same object.
@lru_cache(maxsize=4)
def tls_context(
    authority: str, client: KeyPair | None = None, server_name: str = "", insecure: bool = False
) -> ssl.SSLContext:
    """A client's TLS context. With no `authority`, it trusts the system's certificates."""
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate CA is enough
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority)
    else:
        context.load_default_certs()
    if client:
        _present(context, client)
    return context


def certificates_in(bundle: bytes) -> str:
    """A PEM bundle's certificates without the text between them, which Python may refuse."""
    certificates = b"\n".join(_CERTIFICATE.findall(bundle)).decode()
    try:
        if bundle:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        raise InputError("the certificate authority is not a PEM certificate") from None
    return certificates


def _present(context: ssl.SSLContext, client: KeyPair) -> None:
    # With no password at all, OpenSSL would ask the terminal for one.
    try:
        if client.files:
            context.load_cert_chain(*client.files, password="")
            return
        with TemporaryDirectory() as folder:  # Python loads keys only from files
            path = Path(folder, "client.pem")
            path.write_bytes(client.certificate + b"\n" + client.key)
            context.load_cert_chain(path, password="")
    except ssl.SSLError:
        raise InputError("the client certificate and key are not an unencrypted PEM pair") from None
