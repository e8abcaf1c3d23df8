"""As much HTTP/1.1 as a probe needs: one GET on a connection of its own, and the start of the answer."""

import errno
import re
from urllib.parse import quote

from msgspec import Struct

from nodeagent.host.network import HttpRequest

USER_AGENT = "kube-probe/1.34"
MAX_BODY = 10 << 10
_MAX_ANSWER = 256 << 10  # headers and chunk framing included

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_STATUS = re.compile(rb"HTTP/\d\.\d +(\d{3})(?:\s|$)")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,15})(?:[ \t;][^\n]*)?\r?\n")


class Response(Struct, frozen=True):
    status: int
    location: str
    body: bytes


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def encode_request(request: HttpRequest) -> bytes:
    given = {name.lower() for name, _ in request.headers}
    defaults = (
        ("Host", authority(request.host, request.port)),
        ("User-Agent", USER_AGENT),
        ("Accept", "*/*"),
        ("Connection", "close"),
    )
    lines = [f"GET {_target(request.path)} HTTP/1.1"]
    for name, value in (*(header for header in defaults if header[0].lower() not in given), *request.headers):
        if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
            raise OSError(errno.EINVAL, f"the header {name!r} holds a character that HTTP does not allow")
        if value or name.lower() not in ("accept", "user-agent"):  # an empty one turns the default off
            lines.append(f"{name}: {value}")
    return "\r\n".join((*lines, "", "")).encode(errors="replace")


def _target(path: str) -> str:
    path = quote(path.partition("#")[0], safe="/?%!$&'()*+,;=:@[]", errors="replace")
    return path if path.startswith("/") else f"/{path}"


def parse_response(data: bytes, ended: bool) -> Response | None:
    """None while more is needed. `ended` says that no more will come."""
    if not b"HTTP/".startswith(data[:5]):
        raise _malformed(f"the answer is not HTTP: it starts with {data[:30]!r}")
    response = _parse(data, ended)
    if response is None and ended:
        raise _malformed(f"the connection was closed {'in mid-answer' if data else 'without an answer'}")
    if response is None and len(data) > _MAX_ANSWER:
        raise _malformed("the answer's headers or framing are too long")
    return response


def _parse(data: bytes, ended: bool) -> Response | None:
    start, status = 0, 100
    while 100 <= status < 200 and status != 101:  # interim answers come before the real one
        blank = _BLANK_LINE.search(data, start)
        if blank is None:
            return None
        head, start = data[start : blank.start()], blank.end()
        if (line := _STATUS.match(head)) is None:
            raise _malformed(f"the answer has no status: it starts with {head[:30]!r}")
        status = int(line[1])
    fields = (field.partition(":") for field in head.decode("latin-1").split("\n")[1:])
    headers = {name.lower(): value.strip() for name, _, value in fields}
    body = b"" if status in (101, 204, 304) else _body(headers, data[start:], ended)
    return None if body is None else Response(status, headers.get("location", ""), body[:MAX_BODY])


def _body(headers: dict[str, str], data: bytes, ended: bool) -> bytes | None:
    if headers.get("transfer-encoding", "").lower() == "chunked":
        return _unchunk(data)
    length = headers.get("content-length")
    if length is None:
        return data if ended or len(data) >= MAX_BODY else None
    if not length.isdecimal() or len(length) > 18:
        raise _malformed(f"the answer has a bad Content-Length, {length[:30]!r}")
    wanted = min(int(length), MAX_BODY)
    return data[:wanted] if len(data) >= wanted else None


def _unchunk(data: bytes) -> bytes | None:
    body, position = bytearray(), 0
    while chunk := _CHUNK.match(data, position):
        size = int(chunk[1], 16)
        position = chunk.end() + size
        body += data[chunk.end() : position]
        if size == 0 or len(body) >= MAX_BODY:
            return bytes(body)
    return None


def _malformed(reason: str) -> OSError:
    return OSError(errno.EPROTO, reason)
