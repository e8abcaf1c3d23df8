"""Writes the keys of a private control plane: `python -P pki.py FOLDER`.

It runs as a child process, so that the fleet never loads cryptography. The authority's key is thrown away.
"""

import ipaddress
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

PEM = serialization.Encoding.PEM


def write_keys(folder: Path) -> None:
    now, authority_key, authority = (
        datetime.now(UTC),
        _new_key(),
        x509.Name.from_rfc4514_string("CN=nodeagent-fleet"),
    )

    def certificate(
        subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            authority,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=365),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(
                extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            )
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(PEM)

    def write_pair(name: str, subject: str, *extensions: x509.ExtensionType) -> None:
        key = _new_key()
        chain = certificate(x509.Name.from_rfc4514_string(subject), key, *extensions)
        for suffix, content in (("crt", chain), ("key", _pem(key)), ("pem", chain + _pem(key))):
            (folder / f"{name}.{suffix}").write_bytes(content)

    signs = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    (folder / "ca.crt").write_bytes(
        certificate(authority, authority_key, x509.BasicConstraints(True, 0), signs)
    )
    names = x509.SubjectAlternativeName(
        [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
    )
    write_pair("serving", "CN=localhost", names, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]))
    write_pair(
        "admin", "CN=fleet-admin,O=system:masters", x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    )
    (folder / "sa.key").write_bytes(_pem(_new_key()))


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


if __name__ == "__main__":
    write_keys(Path(sys.argv[1]))
