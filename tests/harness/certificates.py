"""A throwaway certificate authority, with one server and one client."""

from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from harness.system import LOOPBACK


@dataclass(frozen=True)
class Certificates:
    """Paths of PEM files."""

    ca: Path
    server_key_and_cert: Path
    client_cert: Path
    client_key: Path

    @classmethod
    def issue(cls, folder: Path) -> "Certificates":
        folder.mkdir(parents=True, exist_ok=True)
        files = cls(*(folder / f"{name}.pem" for name in ("ca", "server", "client", "client-key")))
        authority = trustme.CA()
        server, client = authority.issue_cert(LOOPBACK), authority.issue_cert("client.test")
        files.ca.write_bytes(authority.cert_pem.bytes())
        files.server_key_and_cert.write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
        files.client_cert.write_bytes(client.cert_chain_pems[0].bytes())
        files.client_key.write_bytes(_pkcs8(client))
        return files


def _pkcs8(leaf: trustme.LeafCert) -> bytes:
    """The only form of private key that Kafka reads from PEM."""
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), password=None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
