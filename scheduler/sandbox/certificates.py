"""A throwaway certificate authority."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    """Writes NAME.crt and NAME.key into a private folder. Its own name is `ca`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "tessera-sandbox")])
        self.certificate = self._write("ca", self._name, self._key)[0]

    def issue(self, name: str, user: str, group: str = "tessera:sandbox") -> tuple[Path, Path]:
        """A certificate and key that are good for a client, and for a server on 127.0.0.1."""
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.COMMON_NAME, user),
                x509.NameAttribute(NameOID.ORGANIZATION_NAME, group),
            ]
        )
        return self._write(name, subject, ec.generate_private_key(ec.SECP256R1()))

    def _write(
        self, name: str, subject: x509.Name, key: ec.EllipticCurvePrivateKey
    ) -> tuple[Path, Path]:
        now, is_authority = datetime.now(UTC), key is self._key
        hosts = [x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")]
        usage = x509.KeyUsage(True, False, False, False, False, is_authority, False, False, False)
        certificate = (
            x509.CertificateBuilder(
                self._name,
                subject,
                key.public_key(),
                x509.random_serial_number(),
                now - timedelta(hours=1),
                now + timedelta(days=365),
            )
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False
            )
            .sign(self._key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        paths = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        paths[0].write_bytes(certificate.public_bytes(pem))
        paths[1].write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return paths
