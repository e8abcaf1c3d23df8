"""Buffered reading and writing on a probe's socket, plain or with the TLS that the kubelet's probes speak."""

import asyncio
import contextlib
import errno
import functools
import socket
import ssl

from nodeagent.host.network import PlainAnswer

_READ_SIZE = 16384
MOST_BYTES = 10 << 20  # Go's limit for an answer's headers; of a body we read far less
# What Go offers for TLS 1.2. Level 0 admits small keys: nothing is verified anyway.
_CIPHERS = (
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:"
    "ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305:"
    "ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-SHA:ECDHE-ECDSA-AES256-SHA:ECDHE-RSA-AES256-SHA:@SECLEVEL=0"
)
_OP_LEGACY_SERVER_CONNECT = 0x4  # for servers without RFC 5746; Python names it from 3.12


def malformed(reason: str) -> OSError:
    return OSError(errno.EPROTO, reason)


class ProbeStream:
    def __init__(self, connection: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._connection = connection
        self._received = 0
        self.buffer = bytearray()  # received, and not yet taken

    async def send(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._connection, data)

    async def fill(self) -> bool:
        """Adds to the buffer. False at the end of the stream."""
        self.buffer += (more := await self._receive())
        return bool(more)

    async def need_more(self) -> None:
        had_some = bool(self._received)
        if not await self.fill():
            raise malformed(
                f"the connection was closed {'in mid-answer' if had_some else 'without an answer'}"
            )

    async def take(self, count: int) -> bytes:
        while len(self.buffer) < count:
            await self.need_more()
        taken = bytes(self.buffer[:count])
        del self.buffer[:count]
        return taken

    def finish(self) -> None:
        """Call it before the socket is closed."""

    async def _receive(self) -> bytes:
        if self._received > MOST_BYTES:
            raise malformed("the answer's headers or framing are too long")
        if self._received > _READ_SIZE:
            await asyncio.sleep(0)  # sock_recv does not yield while data flows
        more = await self._loop.sock_recv(self._connection, _READ_SIZE)
        self._received += len(more)
        return more


class TlsStream(ProbeStream):
    """Not asyncio's TLS, which costs more and hides what a server says that speaks no TLS."""

    def __init__(self, connection: socket.socket, host: str, offers_http2: bool) -> None:
        super().__init__(connection)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        name = host.partition("%")[0].rstrip(".")
        self._tls = _context(offers_http2).wrap_bio(self._incoming, self._outgoing, server_hostname=name)

    async def handshake(self) -> str | None:
        """Returns the protocol that the server has chosen, if any. Our last words go out with the request."""
        opening = b""
        while True:
            try:
                self._tls.do_handshake()
                return self._tls.selected_alpn_protocol()
            except ssl.SSLWantReadError:
                await self._flush()
            except ssl.SSLError as error:
                reason = (error.reason or "unknown cause").replace("_", " ").lower()
                raise malformed(f"the TLS handshake failed: {reason}") from None
            if not (more := await self._receive()):
                raise malformed("the connection was closed during the TLS handshake")
            if (opening := (opening + more)[:5]) == b"HTTP/":
                raise PlainAnswer(errno.EPROTO, "the server speaks plain HTTP, and the scheme is HTTPS")
            self._incoming.write(more)

    async def send(self, data: bytes) -> None:
        self._tls.write(data)
        await self._flush()

    async def fill(self) -> bool:
        while True:
            try:
                self.buffer += (more := self._tls.read(_READ_SIZE))
                return bool(more)
            except ssl.SSLZeroReturnError:
                return False
            except ssl.SSLWantReadError:
                if not (more := await self._receive()):
                    return False  # many servers close without TLS's goodbye
                self._incoming.write(more)

    def finish(self) -> None:
        """Says TLS's goodbye. The result is known by now, so a failure here changes nothing."""
        with contextlib.suppress(OSError):
            self._tls.unwrap()
        with contextlib.suppress(OSError):
            self._connection.send(self._outgoing.read())
            self._connection.recv(
                _READ_SIZE
            )  # left unread, the server's goodbye would make our close a reset

    async def _flush(self) -> None:
        if self._outgoing.pending:
            await super().send(self._outgoing.read())


@functools.cache
def _context(offers_http2: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(_CIPHERS)
    context.options |= ssl.OP_NO_TICKET | _OP_LEGACY_SERVER_CONNECT
    if offers_http2:
        context.set_alpn_protocols(["h2", "http/1.1"])
    return context
