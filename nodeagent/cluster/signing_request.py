"""Makes keys and signing requests, and reads certificates' dates. JSON goes to stdout.

    signing_request.py request COMMON_NAME [SERVER_NAME ...]
    signing_request.py dates < PEM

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
    # A serving key must be of the same kind as the self-signed one, or OpenSSL would go on offering both.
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


def read_dates(pem: bytes) -> list[float] | None:
    try:
        certificate = x509.load_pem_x509_certificate(pem)
    except ValueError:
        return None
    return [certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()]


def _general(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


if __name__ == "__main__":
    dates = sys.argv[1] == "dates"
    json.dump(
        read_dates(sys.stdin.buffer.read()) if dates else make_request(sys.argv[2], sys.argv[3:]), sys.stdout
    )
