"""Where the extender listens, and who may call it."""

import ssl
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from scheduler.errors import InputError


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None
    client_authority: Path | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InputError("--tls-cert-file and --tls-private-key-file go together")
        if self.client_authority and not self.certificate:
            raise InputError("--client-ca-file needs --tls-cert-file and --tls-private-key-file")
        if not self.client_authority and not self.is_loopback:
            raise InputError(
                f"--listen {self}: a caller can bind pods with Tessera's credentials, so beyond "
                "loopback --tls-cert-file, --tls-private-key-file and --client-ca-file are required"
            )

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://{self}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def tls(self) -> ssl.SSLContext | None:
        """The server's context. Probes have no client certificate, so only the verbs demand one."""
        if self.certificate is None:
            return None
        for file in filter(None, (self.certificate, self.key, self.client_authority)):
            try:
                file.open().close()
            except OSError as error:
                raise InputError(f"{file}: {error.strerror}") from None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        where = f"{self.certificate} and {self.key}"
        try:
            # With no password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(self.certificate, self.key, password="")
            if self.client_authority:
                where = str(self.client_authority)
                context.load_verify_locations(self.client_authority)
                context.verify_mode = ssl.CERT_OPTIONAL
        except ssl.SSLError as error:
            reason = (error.reason or "not PEM, or encrypted").lower().replace("_", " ")
            raise InputError(f"{where}: {reason}") from None
        return context
