"""Writes a self-signed serving pair: `python -P self_signed.py CERT KEY NAME...`.

It runs as a child process, so that the daemon never loads cryptography. The pair also goes to stdout, as
JSON, with the errno of a write that failed. With an empty CERT nothing is written.
"""

import contextlib
import ipaddress
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)
PEM = serialization.Encoding.PEM


def make_pair(names: Sequence[str], now: datetime) -> tuple[bytes, bytes]:
    """A certificate followed by its issuer, and its key.

    The issuer's key is thrown away, so trusting the file trusts this one server and nothing else.
    """
    issuer_key = ec.generate_private_key(ec.SECP256R1())
    key = rsa.generate_private_key(65537, 2048)  # RSA as in the kubelet: tlsCipherSuites may allow no other
    issuer_name = _name(f"nodeagent-ca@{int(now.timestamp())}")
    common = (
        x509.CertificateBuilder()
        .issuer_name(issuer_name)
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
    )
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    issuer = (
        common.subject_name(issuer_name)
        .public_key(issuer_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(issuer_key.public_key()), critical=False)
    )
    server = (
        common.subject_name(_name("nodeagent"))
        .public_key(key.public_key())
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.SubjectAlternativeName([_subject(n) for n in names if n.isascii()]), critical=False
        )
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False
        )
    )
    chain = b"".join(
        builder.serial_number(x509.random_serial_number()).sign(issuer_key, hashes.SHA256()).public_bytes(PEM)
        for builder in (server, issuer)
    )
    return chain, key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _subject(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _draft(path: str, data: bytes, mode: int, litter: contextlib.ExitStack) -> str:
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".draft-")
    litter.callback(Path(draft).unlink, missing_ok=True)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
    return draft


def _store(cert_file: str, key_file: str, chain: bytes, key: bytes) -> None:
    os.makedirs(os.path.dirname(cert_file), exist_ok=True)
    with contextlib.ExitStack() as litter:
        drafts = {
            key_file: _draft(key_file, key, 0o600, litter),
            cert_file: _draft(cert_file, chain, 0o644, litter),
        }
        # The certificate leaves first and comes last, so a crash leaves no pair that does not match.
        for path in (cert_file, key_file):
            with contextlib.suppress(FileNotFoundError):
                os.rename(path, f"{path}.old")
        for path, draft in drafts.items():
            os.rename(draft, path)


def write_pair(cert_file: str, key_file: str, names: Sequence[str]) -> tuple[str, str, int | None]:
    """The chain, the key, and the errno if they could not be written."""
    chain, key = make_pair(names, datetime.now(UTC))
    try:
        if cert_file:
            _store(cert_file, key_file, chain, key)
    except OSError as error:
        return chain.decode(), key.decode(), error.errno
    return chain.decode(), key.decode(), None


if __name__ == "__main__":
    json.dump(write_pair(sys.argv[1], sys.argv[2], sys.argv[3:]), sys.stdout)
