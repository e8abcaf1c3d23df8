"""Keeps the main port's certificate and trusted clients true to the files that hold them.

The files are looked at when someone connects or the authorities' file changes, and otherwise rarely. A change
gives a whole new context, so that no key, authority or resumable session of the old one lives on.
"""

import asyncio
import asyncio.sslproto
import contextlib
import logging
import math
import re
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from nodeagent.config.settings import ServerSettings
from nodeagent.host.children import ChildProcesses
from nodeagent.host.seam import Host, PathHung
from nodeagent.journal import Journal, StandingProblems
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server import own_pair
from nodeagent.server.tls_context import CA_FIELD, Pair, bare_context, load_pair
from nodeagent.waiting import Live, Wakeup

RECORD_BYTES = 17 << 10
FRESH_SECONDS = 1  # a look at the files is good for so long
LOOK_SECONDS = 60  # between looks, when nobody connects
RENEWAL_SECONDS = 600  # between checks of the self-signed pair's age, and between attempts to write one
_CALLERS_PATIENCE = 0.25  # seconds; after that they are served with what was read before
_REWATCH_SECONDS = 600
_MAX_BYTES = 1 << 20

log = logging.getLogger(__name__)


def shrink_tls_buffers() -> None:
    """asyncio keeps 256 KiB for each TLS connection of the process, and has no setting for it."""
    asyncio.sslproto.SSLProtocol.max_size = RECORD_BYTES


def widen_tls_buffer(transport: asyncio.BaseTransport, size: int) -> None:
    """For one connection that carries much: it would else take a turn of the loop for each record."""
    if tls := getattr(transport, "_ssl_protocol", None):
        tls.max_size = size


class ServingTls:
    def __init__(
        self,
        settings: ServerSettings,
        names: Callable[[], Sequence[str]],
        issued: Live[str],
        host: Host,
        children: ChildProcesses,
        journal: Journal,
    ) -> None:
        """`names` go in a self-signed certificate. `issued` is a pair from the cluster as PEM, or empty."""
        self._settings, self._names, self._issued = settings, names, issued
        self._host, self._children, self._journal = host, children, journal
        self._standing = StandingProblems(journal)
        self._pair: Pair | None = None
        self._authorities = b""
        self._trusted_by: WeakKeyDictionary[ssl.SSLContext, frozenset[bytes]] = WeakKeyDictionary()
        self._unwritten: Pair | None = None  # a self-signed one that the disk would not take
        self._own_checked: tuple[object, float] = (None, -math.inf)  # in which circumstances, and when
        self._looked_at = -math.inf
        self._looking: asyncio.Event | None = None
        self._wakeup = Wakeup()
        issued.subscribe(self._wakeup.set)

    def problems(self) -> list[Problem]:
        return self._standing.problems()

    async def prepare(self) -> None:
        """Raises Refusal."""
        authorities = await self._read_authorities()
        bare_context(self._settings, authorities)  # no pair is made for settings that will be refused
        self._use(await self._read_pair(), authorities)

    async def follow(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            if ca_file := self._settings.client_ca_file:  # for open connections, whose requests cause no look
                watch = self._host.files.watch(ca_file, self._wakeup.set, _REWATCH_SECONDS)
                tasks.create_task(watch, name="watch-client-ca")
            while True:
                await self._wakeup.wait(LOOK_SECONDS)
                looking = self._begin_look()
                await self._attempt("ClientCAUnusable", self._follow_authorities)
                await self._attempt("ServingCertificateUnusable", self._follow_pair)
                self._looking = None
                looking.set()
        raise AssertionError("unreachable")

    async def current(self) -> ssl.SSLContext:
        """For a new connection."""
        if not self._looking and asyncio.get_running_loop().time() >= self._looked_at + FRESH_SECONDS:
            self._begin_look()
            self._wakeup.set()
        if self._looking:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._looked_at + _CALLERS_PATIENCE):
                    await self._looking.wait()
        return self._context

    def still_trusts(self, connection: ssl.SSLObject | None) -> bool:
        """False if it showed a certificate, and an authority has been removed since its handshake."""
        if connection is None or not self._authorities or not connection.getpeercert(binary_form=True):
            return connection is not None
        return self._trusted_by[connection.context] <= self._trusted_by[self._context]

    def _begin_look(self) -> asyncio.Event:
        if not self._looking:
            self._looking, self._looked_at = asyncio.Event(), asyncio.get_running_loop().time()
        return self._looking

    async def _attempt(self, reason: str, follow: Callable[[], Awaitable[None]]) -> None:
        try:
            await follow()
        except (Refusal, OSError) as error:
            problem = (
                error.problems[0] if isinstance(error, Refusal) else Problem(f"cannot set up TLS: {error}")
            )
            message = f"{problem.message}; what was read before stays in use"
            self._standing.note(reason, replace(problem, message=message))
        else:
            self._standing.note(reason, None)

    async def _follow_authorities(self) -> None:
        if (authorities := await self._read_authorities()) != self._authorities:
            assert self._pair
            self._use(self._pair, authorities)
            message = f"Clients are checked against the new {self._settings.client_ca_file}"
            self._journal.normal(NODE, "ClientCAChanged", message)

    async def _follow_pair(self) -> None:
        if (pair := await self._read_pair()) != self._pair:
            self._use(pair, self._authorities)
            self._journal.normal(NODE, "ServingCertificateChanged", f"Serving with {pair.cert_file}")

    def _use(self, pair: Pair, authorities: bytes) -> None:
        context = bare_context(self._settings, authorities)
        load_pair(context, pair)
        blocks = re.findall(rb"-----BEGIN [^-]*-----([^-]*)", authorities)
        self._trusted_by[context] = frozenset(b"".join(block.split()) for block in blocks)
        self._context, self._pair, self._authorities = context, pair, authorities

    async def _read_authorities(self) -> bytes:
        path = self._settings.client_ca_file
        return await self._read(path, CA_FIELD) if path else b""

    async def _read_pair(self) -> Pair:
        if issued := self._issued.value.encode():
            self._standing.note("ServingCertificateNotSaved", None)
            return Pair(issued, issued, "the certificate that the cluster issued", "its key")
        cert_file, key_file = self._settings.cert_file, self._settings.key_file
        if not (cert_file or key_file):
            return await self._own_pair()
        chain, key = (
            await self._read(cert_file, "tlsCertFile"),
            await self._read(key_file, "tlsPrivateKeyFile"),
        )
        return Pair(chain, key, cert_file, key_file)

    async def _own_pair(self) -> Pair:
        """Whatever is in --cert-dir, since people put their own there too; or a new self-signed one."""
        files, disk_answers = own_pair.own_files(self._settings.cert_dir), True
        try:
            chain, key = await self._host.offload_at(files[0], lambda: [_contents(path) for path in files])
        except PathHung:
            chain, key, disk_answers = None, None, False
        except OSError as error:
            raise _unreadable(error, error.filename, "tlsCertFile") from None
        found = None if chain is None or key is None else Pair(chain, key, *files, is_self_signed=True)
        if self._pair and not found and not self._unwritten:
            if not disk_answers:
                raise _unreadable(PathHung(files[0]), files[0], "tlsCertFile")
            if chain or key:  # someone is replacing them
                raise Refusal(Problem("is missing", "Put it back, or remove both files.", files[key is None]))
        # Reading dates and making keys cost more than a look should, so they wait for a reason.
        names, now = tuple(self._names()), asyncio.get_running_loop().time()
        if (found, names) != self._own_checked[0] or now >= self._own_checked[1] + RENEWAL_SECONDS:
            self._own_checked = ((found, names), now)
            if not found or own_pair.is_due(found.chain, names):
                return await self._make_own_pair(names, disk_answers)
            self._unwritten = None
            self._standing.note("ServingCertificateNotSaved", None)
        pair = self._unwritten or found or self._pair
        assert pair
        return pair

    async def _make_own_pair(self, names: Sequence[str], disk_answers: bool) -> Pair:
        try:
            pair, problem = await own_pair.make_pair(
                self._children, self._settings.cert_dir, names, disk_answers
            )
        except Refusal as refusal:
            if not self._pair:
                raise
            self._standing.note("ServingCertificateNotSaved", refusal.problems[0])
            return self._pair
        self._standing.note("ServingCertificateNotSaved", problem)
        if not problem:
            log.info("made a self-signed serving certificate", extra={"fields": {"file": pair.cert_file}})
            self._unwritten = None
        elif not self._unwritten or own_pair.is_due(self._unwritten.chain, names):
            self._unwritten = pair
        return self._unwritten or pair

    async def _read(self, path: str, field: str) -> bytes:
        if not path:
            remedy = "Set both tlsCertFile and tlsPrivateKeyFile, or neither."
            raise Refusal(Problem("is not set", remedy, field=field))
        try:
            return await self._host.offload_at(path, _read_file, path)
        except OSError as error:
            raise _unreadable(error, path, field) from None


def _read_file(path: str) -> bytes:
    """From the real disk, even where the host is simulated."""
    with open(path, "rb") as file:
        return file.read(_MAX_BYTES)


def _contents(path: str) -> bytes | None:
    try:
        return _read_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _unreadable(error: OSError, path: str, field: str) -> Refusal:
    remedy = "Give the path of a readable PEM file."
    return Refusal(Problem(f"cannot be read: {error.strerror}", remedy, path, field=field))
