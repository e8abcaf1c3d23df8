"""Builds the main port's TLS context: its certificate, versions, ciphers and trusted clients."""

import ssl
import warnings
from collections.abc import Sequence

from msgspec import Struct

from nodeagent.config.settings import ServerSettings
from nodeagent.host.syscalls import memory_file
from nodeagent.model.problem import Problem, Refusal

CA_FIELD = "authentication.x509.clientCAFile"
VERSIONS = {
    "VersionTLS10": ssl.TLSVersion.TLSv1,
    "VersionTLS11": ssl.TLSVersion.TLSv1_1,
    "VersionTLS12": ssl.TLSVersion.TLSv1_2,
    "VersionTLS13": ssl.TLSVersion.TLSv1_3,
}
TLS13_SUITES = {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}
# Go names a suite TLS_<key exchange>_WITH_<cipher>. These are the two halves in OpenSSL's words.
KEY_EXCHANGES = {"TLS_RSA": "", "TLS_ECDHE_RSA": "ECDHE-RSA-", "TLS_ECDHE_ECDSA": "ECDHE-ECDSA-"}
CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "CHACHA20_POLY1305": "CHACHA20-POLY1305",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_128_CBC_SHA256": "AES128-SHA256",
    "AES_256_CBC_SHA": "AES256-SHA",
    "3DES_EDE_CBC_SHA": "DES-CBC3-SHA",
    "RC4_128_SHA": "RC4-SHA",
}


class Pair(Struct, frozen=True):
    chain: bytes
    key: bytes
    cert_file: str
    key_file: str
    is_self_signed: bool = False

    def __repr__(self) -> str:
        return f"Pair({self.cert_file})"


def bare_context(settings: ServerSettings, authorities: bytes) -> ssl.SSLContext:
    """It has no certificate yet. Raises Refusal."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _limit_versions(context, settings.tls_min_version)
    _limit_ciphers(context, settings.tls_cipher_suites)
    if settings.client_ca_file:
        _trust_clients(context, authorities, settings.client_ca_file)
    return context


def load_pair(context: ssl.SSLContext, pair: Pair) -> None:
    """Once for a context: OpenSSL would keep a pair of each key type, and go on offering the older one."""
    try:
        with memory_file(pair.chain) as chain, memory_file(pair.key) as key:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(chain, key, password="")
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            message = f"this certificate does not belong to the key in {pair.key_file}"
        else:
            message = f"this and {pair.key_file} are not a usable certificate and key"
            message += f" ({error.reason})" if error.reason else ""
        remedy = (
            "Remove both files to get a new self-signed pair."
            if pair.is_self_signed
            else "Give a PEM certificate, and its unencrypted PEM key as tlsPrivateKeyFile."
        )
        raise Refusal(Problem(message, remedy, pair.cert_file, field="tlsCertFile")) from None


def _trust_clients(context: ssl.SSLContext, authorities: bytes, ca_file: str) -> None:
    try:
        with memory_file(authorities) as path:
            context.load_verify_locations(path)
    except ssl.SSLError:
        remedy = "Give the PEM certificate of the authority that signs your clients."
        raise Refusal(Problem("holds no certificate", remedy, ca_file, field=CA_FIELD)) from None
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate may be the anchor


def _limit_versions(context: ssl.SSLContext, name: str) -> None:
    if name and name not in VERSIONS:
        remedy = f"Use one of {', '.join(VERSIONS)}."
        raise Refusal(Problem(f"unknown TLS version {name!r}", remedy, field="tlsMinVersion"))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = VERSIONS[name or "VersionTLS12"]


def _limit_ciphers(context: ssl.SSLContext, suites: Sequence[str]) -> None:
    """As in Go, the list does not govern TLS 1.3."""
    older = [_openssl_name(suite) for suite in suites if suite not in TLS13_SUITES]
    if older:
        try:
            context.set_ciphers(":".join(older))
        except ssl.SSLError:
            remedy = "Add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."
            raise Refusal(Problem("OpenSSL offers none of these", remedy, field="tlsCipherSuites")) from None
    elif suites:
        context.minimum_version = ssl.TLSVersion.TLSv1_3


def _openssl_name(suite: str) -> str:
    exchange, _, cipher = suite.partition("_WITH_")
    if exchange not in KEY_EXCHANGES or cipher not in CIPHERS:
        remedy = "Use Go's names, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."
        raise Refusal(Problem(f"unknown cipher suite {suite!r}", remedy, field="tlsCipherSuites"))
    return KEY_EXCHANGES[exchange] + CIPHERS[cipher]
