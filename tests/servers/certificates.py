"""A private certificate authority, and what it signs for loopback."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Certificates:
    """Paths of PEM files. The server and the client share `key`."""

    def __init__(self, folder):
        folder.mkdir()
        self._signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self._issuer = x509.Name.from_rfc4514_string(f"CN={folder.name}")
        self.authority, self.server, self.client, self.key = (
            folder / f"{name}.pem" for name in ("authority", "server", "client", "key")
        )
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        self.key.write_bytes(key.private_bytes(_PEM, *plain))
        self._sign(self.authority, self._issuer, self._signer, x509.BasicConstraints(True, None))
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        for path in (self.server, self.client):
            self._sign(path, x509.Name.from_rfc4514_string(f"CN={path.stem}"), key, loopback)

    def _sign(self, path, subject, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._issuer,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        signed = builder.add_extension(extension, False).sign(self._signer, hashes.SHA256())
        path.write_bytes(signed.public_bytes(_PEM))
