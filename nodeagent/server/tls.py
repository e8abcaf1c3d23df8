"""The TLS side of the main port: its certificate, versions, ciphers and trusted clients."""

import asyncio
import asyncio.sslproto
import logging
import os
import socket
import ssl
import sys
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

from nodeagent.config.settings import ServerSettings
from nodeagent.model.problem import Problem, Refusal

DAY = 86400
RENEW_BEFORE = 7 * DAY
RECORD_BYTES = 17 << 10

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

log = logging.getLogger(__name__)


def shrink_tls_buffers() -> None:
    """asyncio keeps 256 KiB for each TLS connection of the process, and has no setting for it."""
    asyncio.sslproto.SSLProtocol.max_size = RECORD_BYTES


class ServingTls:
    def __init__(self, settings: ServerSettings, names: Sequence[str]) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._settings = settings
        self._names = [*names, socket.gethostname(), "localhost", "127.0.0.1", "::1"]
        self._self_signed = not (settings.cert_file or settings.key_file)
        self._cert_file, self._key_file = settings.cert_file, settings.key_file
        if self._self_signed:
            self._cert_file = os.path.abspath(os.path.join(settings.cert_dir, "kubelet.crt"))
            self._key_file = os.path.abspath(os.path.join(settings.cert_dir, "kubelet.key"))

    async def prepare(self) -> None:
        _limit_versions(self.context, self._settings.tls_min_version)
        _limit_ciphers(self.context, self._settings.tls_cipher_suites)
        if self._settings.client_ca_file:
            _trust_clients(self.context, self._settings.client_ca_file)
        if self._needs_new_pair():
            await self._make_pair()
        self._load_pair()

    async def keep_renewed(self) -> NoReturn:
        while True:
            await asyncio.sleep(DAY)
            try:
                if self._needs_new_pair():
                    await self._make_pair()
                    self._load_pair()
            except (Refusal, OSError) as error:
                log.warning("cannot renew the serving certificate: %s", error)

    def use_issued(self, path: str) -> None:
        """A PEM file that holds both certificate and key."""
        self._self_signed, self._cert_file, self._key_file = False, path, path
        try:
            self._load_pair()
        except Refusal as refusal:
            log.warning("cannot use the issued serving certificate: %s", refusal)

    def _needs_new_pair(self) -> bool:
        if not self._self_signed:
            return False
        if not (os.path.exists(self._cert_file) and os.path.exists(self._key_file)):
            return True
        # ssl shows the dates of issuers only. In our pairs and the kubelet's, both share one lifetime.
        reader = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            reader.load_verify_locations(self._cert_file)
        except OSError:
            return False  # loading the pair says what is wrong
        ends = [ssl.cert_time_to_seconds(str(issuer["notAfter"])) for issuer in reader.get_ca_certs()]
        return any(end - time.time() < RENEW_BEFORE for end in ends)

    async def _make_pair(self) -> None:
        names = filter(None, dict.fromkeys(self._names))
        child = await asyncio.create_subprocess_exec(
            # -P: the working directory must not supply code to a process that runs as root.
            *(sys.executable, "-P", os.path.join(os.path.dirname(__file__), "self_signed.py")),
            *(self._cert_file, self._key_file, *names),
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, complaint = await child.communicate()
        except asyncio.CancelledError:
            await child.communicate()  # it is brief, and a kill could leave half a pair
            raise
        if child.returncode:
            cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            remedy = "Choose a writable --cert-dir, or set tlsCertFile and tlsPrivateKeyFile."
            raise Refusal(
                Problem(f"cannot write a self-signed certificate: {cause}", remedy, self._settings.cert_dir)
            )
        log.info("made a self-signed serving certificate", extra={"fields": {"file": self._cert_file}})

    def _load_pair(self) -> None:
        _require_readable(self._cert_file, "tlsCertFile")
        _require_readable(self._key_file, "tlsPrivateKeyFile")
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            self.context.load_cert_chain(self._cert_file, self._key_file, password="")
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                message = f"this certificate does not belong to the key in {self._key_file}"
            else:
                message = f"this and {self._key_file} are not a usable certificate and key"
                message += f" ({error.reason})" if error.reason else ""
            remedy = (
                "Remove both files to get a new self-signed pair."
                if self._self_signed
                else "Give a PEM certificate, and its unencrypted PEM key as tlsPrivateKeyFile."
            )
            raise Refusal(Problem(message, remedy, self._cert_file, field="tlsCertFile")) from None


def _require_readable(path: str, field: str) -> None:
    if not path:
        raise Refusal(
            Problem("is not set", "Set both tlsCertFile and tlsPrivateKeyFile, or neither.", field=field)
        )
    try:
        open(path, "rb").close()
    except OSError as error:
        remedy = "Give the path of a readable PEM file."
        raise Refusal(Problem(f"cannot be read: {error.strerror}", remedy, path, field=field)) from None


def _trust_clients(context: ssl.SSLContext, ca_file: str) -> None:
    field = "authentication.x509.clientCAFile"
    _require_readable(ca_file, field)
    try:
        context.load_verify_locations(ca_file)
    except ssl.SSLError:
        remedy = "Give the PEM certificate of the authority that signs your clients."
        raise Refusal(Problem("holds no certificate", remedy, ca_file, field=field)) from None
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
