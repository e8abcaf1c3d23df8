"""As much HTTP/2 as a probe needs, for a server that chooses it in the TLS handshake: one GET."""

import struct

from nodeagent.host.hpack import decode_fields, encode_fields
from nodeagent.host.http_wire import Get, Head, Headers
from nodeagent.host.probe_stream import Stream, malformed
from nodeagent.host.urls import Url

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _CONTINUATION = 0, 1, 3, 4, 6, 7, 9
_END_STREAM, _ACK, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
_LARGEST_FRAME = 16384
_NO_PUSH = struct.pack(">HI", 2, 0)
_HTTP1_ONLY = ("Host", "Connection", "Proxy-Connection", "Keep-Alive", "Upgrade")


class Http2:
    """The first window, of 64 KiB, is more than a probe reads, so it needs no flow control."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._ended = False
        self._length: int | None = None

    async def ask(self, get: Get) -> Head:
        await self._stream.send(_PREFACE + _frame(_SETTINGS, 0, 0, _NO_PUSH) + _request(get.url, get.headers))
        table: list[tuple[bytes, bytes]] = []
        while True:
            kind, flags, block = await self._next()
            if kind != _HEADERS:
                raise malformed("the HTTP/2 answer does not begin with headers")
            parts = [block]
            while not flags & _END_HEADERS:
                _, flags, block = await self._next()
                parts.append(block)
            fields = dict(reversed(decode_fields(b"".join(parts), table)))
            status, length = fields.get(b":status", b""), fields.get(b"content-length", b"")
            if len(status) != 3 or not status.isdigit():
                raise malformed("the HTTP/2 answer has no status")
            if not status.startswith(b"1"):
                self._length = int(length) if length.isdigit() and len(length) < 19 else None
                location = fields.get(b"location", b"").decode(errors="surrogateescape")
                return Head(int(status), location, self._length)

    async def body(self, most: int) -> bytes:
        body = bytearray()
        while not self._ended and len(body) < most:
            kind, _, payload = await self._next()
            body += payload if kind == _DATA else b""
        if len(body) < most and self._length not in (None, len(body)):
            raise malformed(f"the body has {len(body)} bytes, and its Content-Length is {self._length}")
        return bytes(body[:most])

    async def _next(self) -> tuple[int, int, bytes]:
        """The kind, flags and content of the answer's next frame."""
        while True:
            size_and_kind, flags, stream_id = struct.unpack(">IBI", await self._stream.take(9))
            size, kind = divmod(size_and_kind, 256)
            if size > _LARGEST_FRAME:
                raise malformed("the server chose HTTP/2, and answers with something else")
            payload = await self._stream.take(size)
            if kind in (_SETTINGS, _PING) and not flags & _ACK:
                await self._stream.send(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
            elif kind == _RST_STREAM or (kind == _GOAWAY and not any(payload[:4])):
                code = int.from_bytes(payload[4:8] if kind == _GOAWAY else payload)
                raise malformed(f"the server dropped the request with the HTTP/2 error code {code}")
            elif kind == _CONTINUATION:
                return kind, flags, payload
            elif kind in (_DATA, _HEADERS) and stream_id == 1:
                self._ended = bool(flags & _END_STREAM)
                if flags & _PADDED and payload:
                    payload = payload[1 : len(payload) - payload[0]]
                return kind, flags, payload[5:] if kind == _HEADERS and flags & _PRIORITY else payload


def _request(url: Url, headers: Headers) -> bytes:
    connection = [value.lower() for value in headers.get("Connection", [""])]
    if any(headers.get("Upgrade", ())) or connection not in ([""], ["close"], ["keep-alive"]):
        raise malformed("the server chose HTTP/2, which has no place for this Connection or Upgrade header")
    fields = [
        (":authority", headers["Host"][0]),
        (":method", "GET"),
        (":path", url.target),
        (":scheme", "https"),
    ]
    for name, values in headers.items():
        if name == "Cookie":
            values = [crumb.lstrip(" ") for value in values for crumb in value.split(";") if crumb]
        fields += [(name.lower(), value) for value in values if name not in _HTTP1_ONLY]
    block, frames = encode_fields(fields), b""
    for start in range(0, len(block), _LARGEST_FRAME):
        kind, flags = (_CONTINUATION, 0) if start else (_HEADERS, _END_STREAM)
        end = start + _LARGEST_FRAME
        frames += _frame(kind, flags | (_END_HEADERS if end >= len(block) else 0), 1, block[start:end])
    return frames


def _frame(kind: int, flags: int, stream_id: int, payload: bytes) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream_id) + payload
