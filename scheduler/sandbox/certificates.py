"""A throwaway certificate authority."""

from pathlib import Path

import trustme


class Authority:
    """Writes NAME.crt and NAME.key into a private folder. Its own certificate is ca.crt."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._ca = folder, trustme.CA(organization_name="tessera-sandbox")
        self.certificate = folder / "ca.crt"
        self.certificate.write_bytes(self._ca.cert_pem.bytes())

    def issue(self, name: str, user: str, group: str = "tessera:sandbox") -> tuple[Path, Path]:
        """A certificate and key that are good for a client, and for a server on 127.0.0.1."""
        issued = self._ca.issue_cert(
            "127.0.0.1", "localhost", common_name=user, organization_name=group
        )
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        certificate.write_bytes(issued.cert_chain_pems[0].bytes())
        key.write_bytes(issued.private_key_pem.bytes())
        return certificate, key
