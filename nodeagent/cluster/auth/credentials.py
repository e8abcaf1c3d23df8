"""Keeps what a request needs to prove who we are, and renews it."""

import asyncio
import logging
import math
import re
import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from msgspec import structs

from nodeagent.cluster.api.errors import Unreachable
from nodeagent.cluster.api.seam import ApiServer
from nodeagent.cluster.auth.exec_plugin import Issued, ask_plugin
from nodeagent.cluster.auth.kubeconfig import Kubeconfig, KubeconfigField
from nodeagent.host.children import ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.host.syscalls import memory_file
from nodeagent.model.problem import Problem, Refusal
from nodeagent.waiting import Wakeup

_REREAD_SECONDS = 60
_RETRY_SECONDS = 1  # neither a failing plugin nor a stream of 401s may cause more renewals than this

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Secrets:
    authority: bytes
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)
    token: bytes = field(repr=False)


@dataclass(frozen=True)
class ClientIdentity:
    config: Kubeconfig
    secrets: Secrets
    tls: ssl.SSLContext


class Credentials:
    """Without a kubeconfig, as before a bootstrap has ended, every call is Unreachable."""

    def __init__(self, host: Host, clock: Clock, children: ChildProcesses) -> None:
        self.host = host  # has the files that hold them, and is real even on a simulated node
        self._clock, self._children = clock, children
        self._identity: ClientIdentity | None = None
        self._good_until = self._renewed_at = -math.inf
        self._failure = "the node has no credentials yet"
        self._unread: tuple[Problem, ...] = ()  # why what we use may be out of date
        self._renewing = asyncio.Lock()
        self.given = asyncio.Event()
        self.reread = Wakeup()  # set whenever the files are read again, for whoever has the kubeconfig

    def problems(self) -> list[Problem]:
        return [
            structs.replace(each, message=f"{each.message}; what was read before stays in use")
            for each in self._unread
        ]

    async def use(self, config: Kubeconfig) -> None:
        """Raises Refusal, and changes nothing, if the files that it names are no good."""
        secrets = await read_secrets(self.host, config)
        identity = await self.host.offload(_identity, config, secrets, _certificate_place(config))
        async with self._renewing:
            self._identity, self._failure, self._unread = identity, "", ()
            self._renewed_at = -math.inf
            self._good_until = -math.inf if config.plugin else self._clock.monotonic() + _REREAD_SECONDS
        self.given.set()

    async def current(self) -> ClientIdentity:
        if self._clock.monotonic() >= self._good_until:
            async with self._renewing:
                if self._identity and self._clock.monotonic() >= self._good_until:
                    await self._renew(self._identity)
        if self._failure or not self._identity:
            raise Unreachable(self._failure)
        return self._identity

    async def replace(self, refused: ClientIdentity) -> bool:
        """After a 401 or a failed handshake. True if there is now something else to try."""
        if refused is self._identity:
            self._good_until = min(self._good_until, self._renewed_at + _RETRY_SECONDS)
        return await self.current() is not refused

    async def _renew(self, old: ClientIdentity) -> None:
        self.reread.set()
        try:
            self._identity, lifetime = await self._fetch(old)
            self._failure, self._unread = "", ()
        except Refusal as refusal:
            lifetime = 0
            if old.config.plugin:
                self._failure = str(refusal)
            else:  # a file caught while it is being replaced is no reason to drop what worked a moment ago
                if refusal.problems != self._unread:
                    log.warning("Going on with the credentials that were read before: %s", refusal)
                self._unread = refusal.problems
        self._renewed_at = self._clock.monotonic()
        self._good_until = self._renewed_at + max(lifetime, _RETRY_SECONDS)

    async def _fetch(self, old: ClientIdentity) -> tuple[ClientIdentity, float]:
        config = old.config
        secrets = await read_secrets(self.host, config)
        place, lifetime = _certificate_place(config), float(_REREAD_SECONDS)
        if config.plugin and not (secrets.token or secrets.certificate):
            issued = await ask_plugin(self._children, config.plugin, config, secrets.authority)
            place, expiry = config.plugin.place, issued.expiration_timestamp
            secrets = _issued_secrets(issued, secrets.authority, place)
            lifetime = expiry.timestamp() - self._clock.wall() if expiry else math.inf
        if secrets == old.secrets:
            return old, lifetime
        return await self.host.offload(_identity, config, secrets, place), lifetime


@dataclass(frozen=True)
class KubeconfigAccess:
    """For a node that gets into the cluster by a kubeconfig of its own."""

    credentials: Credentials  # those that its API server seam shows, and that the node keeps current
    connect: Callable[[Credentials], AbstractAsyncContextManager[ApiServer]]  # with others, to bootstrap


async def read_secrets(host: Host, config: Kubeconfig) -> Secrets:
    materials = (config.authority, config.certificate, config.key, config.token)
    authority, certificate, key, token = [await each.read(host) if each else b"" for each in materials]
    return Secrets(authority, certificate, key, _token(token, config.token.place) if config.token else b"")


def _issued_secrets(issued: Issued, authority: bytes, place: KubeconfigField) -> Secrets:
    certificate, key = issued.client_certificate_data or "", issued.client_key_data or ""
    token = _token(issued.token.encode(), place) if issued.token else b""
    return Secrets(authority, certificate.encode(), key.encode(), token)


def _token(data: bytes, place: KubeconfigField) -> bytes:
    token = data.removeprefix(b"\xef\xbb\xbf").strip()
    if not re.fullmatch(rb"[!-~]+", token):
        raise place.refusal("the token is empty, or is not one word of ASCII", "Write the token alone.")
    return token


def _certificate_place(config: Kubeconfig) -> KubeconfigField:
    return config.certificate.place if config.certificate else KubeconfigField()


def _identity(config: Kubeconfig, secrets: Secrets, certificate_place: KubeconfigField) -> ClientIdentity:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, the authority may be an intermediate
    if config.skip_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif config.authority:
        try:
            tls.load_verify_locations(cadata=secrets.authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise config.authority.place.refusal(
                "holds no PEM certificate", "Use the cluster's ca.crt."
            ) from None
    else:
        tls.load_default_certs()
    if secrets.certificate or config.certificate:
        _load_pair(tls, secrets, certificate_place)
    return ClientIdentity(config, secrets, tls)


def _load_pair(tls: ssl.SSLContext, secrets: Secrets, place: KubeconfigField) -> None:
    with memory_file(secrets.certificate + b"\n" + secrets.key) as path:
        try:
            tls.load_cert_chain(path, password="")
        except ssl.SSLError:
            remedy = "Give a PEM certificate and its own key, without a passphrase."
            raise place.refusal("the certificate and the key are not a usable pair", remedy) from None
