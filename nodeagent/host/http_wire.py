"""As much HTTP/1.1 as a probe needs: one GET on a connection of its own, and the start of the answer.

What is sent, and what passes for an answer, are as in the kubelet's client, which is Go's.
"""

import base64
import errno
import re
from typing import Protocol
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from nodeagent.host.network import HttpRequest
from nodeagent.host.probe_stream import ProbeStream, malformed
from nodeagent.host.urls import Url

PROBE_AGENT, HOOK_AGENT = "kube-probe/1.34", "kube-lifecycle/1.34"
_LONGEST_CHUNK_LINE = 4096

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_VALID_HOST = re.compile(r"[-\w!$%&'()*+,.:;=\[\]~]*", re.ASCII)
_STATUS = re.compile(rb"HTTP/(\d\.\d) +(\d{3})(?: [^\n]*|\r)?\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_BAD_FIELD = re.compile(
    rb"\n(?![ \t]|[\w!#$%&'*+.^`|~ -]+:|\r?\n|\Z)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)"
)
_WANTED_FIELD = re.compile(
    rb"\n(location|content-length|transfer-encoding):(.*(?:\n[ \t].*)*)", re.IGNORECASE
)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})(?:;[^\r\n]*|[ \t]*)\r\n")

Headers = dict[str, list[str]]


class Get(Struct, frozen=True):
    url: Url
    headers: Headers
    as_http1: bytes
    offers_http2: bool


class Head(Struct, frozen=True):
    status: int
    location: str
    length: int | None  # of the body, if it is known


class Exchange(Protocol):
    """One request and its answer. Both calls raise OSError."""

    async def ask(self, get: Get) -> Head: ...

    async def body(self, most: int) -> bytes: ...


def request_headers(request: HttpRequest) -> Headers:
    """By their usual spelling, with the defaults."""
    headers: Headers = {}
    for name, value in request.headers:
        if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
            raise OSError(errno.EINVAL, f"the header {name!r} holds a character that HTTP does not allow")
        headers.setdefault("-".join(map(str.capitalize, name.split("-"))), []).append(value)
    # An empty first value turns either default off.
    headers["User-Agent"] = headers.get("User-Agent", [HOOK_AGENT if request.hook else PROBE_AGENT])[:1]
    headers.setdefault("Accept", ["*/*"])
    for name in ("User-Agent", "Accept", "Host"):
        if headers.get(name, ())[:1] == [""]:
            del headers[name]
    for name in ("Content-Length", "Transfer-Encoding", "Trailer"):
        headers.pop(name, None)
    return headers


def prepare(url: Url, headers: Headers, hook: bool) -> Get:
    """Adds one Host, and the password that the URL may hold."""
    host = headers.get("Host", [url.authority])[0]
    if not host.isascii():
        name, colon, port = host.partition(":")
        labels = (x if x.isascii() else f"xn--{x.encode('punycode').decode()}" for x in name.split("."))
        host = ".".join(labels) + colon + port
    if host.startswith("["):
        host = re.sub(r"%[^\]]*", "", host)  # a zone means something only on this machine
    headers = headers | {"Host": [host if _VALID_HOST.fullmatch(host) else ""]}
    if url.user is not None and not headers.get("Authorization", [""])[0]:
        pair = unquote_to_bytes(url.user if ":" in url.user else f"{url.user}:")
        headers["Authorization"] = [f"Basic {base64.b64encode(pair).decode()}"]
    is_websocket = (
        "upgrade" in _connection(headers) and headers.get("Upgrade", [""])[0].lower() == "websocket"
    )
    return Get(url, headers, _encode(url, headers, hook), offers_http2=not hook and not is_websocket)


def _connection(headers: Headers) -> list[str]:
    return re.split("[ ,\t]", headers.get("Connection", [""])[0].lower())


def _encode(url: Url, headers: Headers, hook: bool) -> bytes:
    lines = [f"GET {url.target} HTTP/1.1"]
    for name in sorted(headers, key=lambda name: (name != "Host", name != "User-Agent", name)):
        lines += [f"{name}: {value.strip(' ')}" for value in headers[name]]
    if hook:
        if not any(headers.get(name, [""])[0] for name in ("Accept-Encoding", "Range")):
            lines.append("Accept-Encoding: gzip")
    else:
        said = _connection(headers)
        if "close" not in said and not ("upgrade" in said and "Upgrade" in headers):
            lines.append("Connection: close")
    return "\r\n".join((*lines, "", "")).encode(errors="surrogateescape")


class Http1:
    def __init__(self, stream: ProbeStream) -> None:
        self._stream = stream
        self._length: int | None = None
        self._chunked = False

    async def ask(self, get: Get) -> Head:
        await self._stream.send(get.as_http1)
        status, version = 100, b""
        while 100 <= status < 200 and status != 101:  # interim answers come before the real one
            head = await self._head()
            if (line := _STATUS.match(head)) is None:
                raise malformed(f"the answer has no status: it starts with {head[:30]!r}")
            version, status, rest = line[1], int(line[2]), head[line.end() - 1 :]
            if _BAD_FIELD.search(rest) or rest[1:2] in b" \t":
                raise malformed("the answer has a malformed header line")
        fields: dict[bytes, list[bytes]] = {}
        for name, value in _WANTED_FIELD.findall(rest):
            fields.setdefault(name.lower(), []).append(value.strip())
        self._read_framing(fields, knows_chunks=version >= b"1.1")
        if status in (101, 204, 304):
            self._length, self._chunked = 0, False
        return Head(status, fields.get(b"location", [b""])[0].decode(errors="surrogateescape"), self._length)

    async def body(self, most: int) -> bytes:
        stream = self._stream
        if self._chunked:
            return await self._unchunk(most)
        if self._length is not None:
            return await stream.take(min(self._length, most))
        while len(stream.buffer) < most and await stream.fill():
            pass
        return bytes(stream.buffer[:most])

    async def _head(self) -> bytes:
        buffer, searched = self._stream.buffer, 0
        while not (blank := _BLANK_LINE.search(buffer, searched)):
            if not b"HTTP/".startswith(buffer[:5]):
                raise malformed(f"the answer is not HTTP: it starts with {bytes(buffer[:30])!r}")
            searched = max(0, len(buffer) - 2)
            await self._stream.need_more()
        return await self._stream.take(blank.end())

    def _read_framing(self, fields: dict[bytes, list[bytes]], knows_chunks: bool) -> None:
        codings = fields.get(b"transfer-encoding", []) if knows_chunks else []
        if codings and [coding.lower() for coding in codings] != [b"chunked"]:
            raise malformed(f"the answer has an unknown Transfer-Encoding, {b', '.join(codings)[:30]!r}")
        self._chunked = bool(codings)
        if lengths := fields.get(b"content-length"):
            if len(set(lengths)) > 1 or not lengths[0].isdigit() or len(lengths[0].lstrip(b"0")) > 18:
                raise malformed(f"the answer has a bad Content-Length, {b', '.join(lengths)[:30]!r}")
            self._length = None if self._chunked else int(lengths[0][-18:])

    async def _unchunk(self, most: int) -> bytes:
        body = bytearray()
        while line := _CHUNK_SIZE.fullmatch(await self._line()):
            if (size := int(line[1], 16)) == 0:
                while (await self._line()).strip():  # trailers
                    pass
                return bytes(body)
            body += await self._stream.take(min(size, most - len(body)))
            if len(body) == most:
                return bytes(body)
            if await self._stream.take(2) != b"\r\n":
                break
        raise malformed("the answer has a malformed chunk")

    async def _line(self) -> bytes:
        while (end := self._stream.buffer.find(b"\n")) < 0:
            if len(self._stream.buffer) >= _LONGEST_CHUNK_LINE:
                raise malformed("the answer has a malformed chunk")
            await self._stream.need_more()
        return await self._stream.take(end + 1)
