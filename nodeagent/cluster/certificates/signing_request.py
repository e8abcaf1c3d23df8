"""Makes keys and signing requests, and reads certificates. JSON goes to stdout.

    signing_request.py request COMMON_NAME [SERVER_NAME ...]
    signing_request.py read < PEM
    signing_request.py pod-key KEY_TYPE POD_UID

It runs as a child process, so that the daemon never loads cryptography.
"""

import base64
import ipaddress
import json
import sys
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
_CURVES = {"ECDSAP256": ec.SECP256R1(), "ECDSAP384": ec.SECP384R1(), "ECDSAP521": ec.SECP521R1()}
_RSA_BITS = {"RSA3072": 3072, "RSA4096": 4096}

_Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey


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
    return {"key": _pem(key), "request": builder.sign(key, hashes.SHA256()).public_bytes(PEM).decode()}


def make_pod_key(key_type: str, pod_uid: bytes) -> dict[str, str]:
    """With the proof of possession: its signature of the pod's UID."""
    key: _Key
    digest = hashes.SHA256()
    if key_type in _RSA_BITS:
        key = rsa.generate_private_key(65537, _RSA_BITS[key_type])
        proof = key.sign(pod_uid, padding.PSS(padding.MGF1(digest), padding.PSS.MAX_LENGTH), digest)
    elif key_type in _CURVES:
        key = ec.generate_private_key(_CURVES[key_type])
        proof = key.sign(pod_uid, ec.ECDSA(digest))
    elif key_type == "ED25519":
        key = ed25519.Ed25519PrivateKey.generate()
        proof = key.sign(pod_uid)
    else:
        sys.exit(f"unknown key type {key_type!r}; use one of {', '.join((*_RSA_BITS, *_CURVES, 'ED25519'))}")
    public = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return {
        "private": _pem(key),
        "public": base64.b64encode(public).decode(),
        "proof": base64.b64encode(proof).decode(),
    }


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


def _pem(key: _Key) -> str:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def _general(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


if __name__ == "__main__":
    if sys.argv[1] == "read":
        json.dump(read_certificate(sys.stdin.buffer.read()), sys.stdout)
    elif sys.argv[1] == "pod-key":
        json.dump(make_pod_key(sys.argv[2], sys.argv[3].encode()), sys.stdout)
    else:
        json.dump(make_request(sys.argv[2], sys.argv[3:]), sys.stdout)
