"""Makes keys and signing requests, and reads certificates. JSON goes to stdout.

    signing_request.py request COMMON_NAME [SERVER_NAME ...]
    signing_request.py read < PEM

It runs as a child process, so that the daemon never loads cryptography.
"""

import ipaddress
import json
import sys
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def make_request(common_name: str, server_names: Sequence[str]) -> dict[str, str]:
    # RSA for serving, as in the self-signed pair: tlsCipherSuites may allow no other.
    key = rsa.generate_private_key(65537, 2048) if server_names else ec.generate_private_key(ec.SECP256R1())
    subject = [
        x509.NameAttribute(NameOID.ORGANIZATION_NAME, "system:nodes"),
        # Kubernetes allows longer names than the 64 characters of X.509.
        x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False),
    ]
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject))
    if server_names:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(_general, server_names)), critical=False
        )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"key": private.decode(), "request": builder.sign(key, hashes.SHA256()).public_bytes(PEM).decode()}


def read_certificate(pem: bytes) -> tuple[float, float, list[str]] | None:
    """When it begins and ends, and the names and addresses that it serves under."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
    except ValueError:
        return None
    names = [
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    ]
    return certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp(), names


def _general(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


if __name__ == "__main__":
    if sys.argv[1] == "read":
        json.dump(read_certificate(sys.stdin.buffer.read()), sys.stdout)
    else:
        json.dump(make_request(sys.argv[2], sys.argv[3:]), sys.stdout)
