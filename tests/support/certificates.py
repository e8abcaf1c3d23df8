"""Certificate authorities and client certificates for tests."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeagent.testing.web import unverified_tls

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, name="test-ca"):
        self._name, self._key = name, ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign(name, self._key, is_authority=True)

    def issue(self, name, password=None):
        """A certificate and its key, in one PEM text."""
        key = ec.generate_private_key(ec.SECP256R1())
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        return self._sign(name, key) + key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock)

    def client(self, name, folder):
        """A TLS context that presents a new certificate, kept in `folder`."""
        path = folder / f"{self._name}-{name}.pem"
        path.write_bytes(self.issue(name))
        context = unverified_tls()
        context.load_cert_chain(path)
        return context

    def _sign(self, name, key, is_authority=False):
        now, day = datetime.now(UTC), timedelta(days=1)
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, self._name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
