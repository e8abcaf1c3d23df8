"""/logs/: the files of /var/log, with the kubelet's listings, redirects and statuses."""

import errno
import os
import posixpath
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO
from urllib.parse import quote, unquote_to_bytes

from aiohttp import web

from nodeagent.host.path_guard import progress
from nodeagent.host.seam import FileInfo, Files, Host
from nodeagent.server.byte_ranges import ByteRange, requested_ranges
from nodeagent.server.connections import write_in_pieces

# Takes the path after /logs, and gives None for a request that is no query.
Queries = Callable[[web.Request, str], Awaitable[web.StreamResponse | None]]

ROOT = "/var/log"
PIECE = 128 << 10

_SNIFFED = 512
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_LISTING = '<!doctype html>\n<meta name="viewport" content="width=device-width">\n<pre>\n{}</pre>\n'
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;"})
_NOT_FOUND = "404 page not found\n"


def system_log_routes(host: Host, is_enabled: bool, queries: Queries | None = None) -> list[web.RouteDef]:
    async def logs(request: web.Request) -> web.StreamResponse:
        if not is_enabled:
            return web.Response(status=405, text="logs endpoint is disabled.\n")
        asked = os.fsdecode(unquote_to_bytes(request.rel_url.raw_path)).removeprefix("/logs")
        if queries and (answer := await queries(request, asked)) is not None:
            return answer
        return await serve_path(request, host, asked)

    return [web.get(path, logs, allow_head=False) for path in ("/logs", r"/logs/{path:[\s\S]*}")]


async def serve_path(request: web.Request, host: Host, asked: str) -> web.StreamResponse:
    # Cleaned as a path from the root, where ".." leads no higher. Links are followed, as by the kubelet.
    path = ROOT + posixpath.normpath(f"/{asked.lstrip('/')}").rstrip("/")
    try:
        return await _answer(request, host, path, asked.endswith("/"))
    except (FileNotFoundError, NotADirectoryError):
        raise web.HTTPNotFound(text=_NOT_FOUND) from None
    except PermissionError:
        raise web.HTTPForbidden(text="403 Forbidden\n") from None
    except OSError as error:
        raise web.HTTPInternalServerError(text=f"500 Internal Server Error: {error.strerror}\n") from None


async def _answer(request: web.Request, host: Host, path: str, has_slash: bool) -> web.StreamResponse:
    info = None if "\0" in path else await host.offload_at(path, host.files.info, path)
    if info is None:
        raise web.HTTPNotFound(text=_NOT_FOUND)
    if has_slash != (info.kind == "directory"):
        name = _link_to(posixpath.basename(path))
        target = "/logs/" if path == ROOT else f"../{name}" if has_slash else f"{name}/"
        query = request.rel_url.raw_query_string
        return web.Response(status=301, headers={"Location": f"{target}?{query}" if query else target})
    since = request.if_modified_since
    if since and info.modified_ns // 10**9 <= since.timestamp():
        return _dated(web.Response(status=304), info)
    if has_slash:
        page = await host.offload_at(path, _listing, host.files, path)
        return _dated(web.Response(body=page, content_type="text/html", charset="utf-8"), info)
    async with opened(host, path) as file:
        return await _send(request, file, info)


def _dated(response: web.StreamResponse, info: FileInfo) -> web.StreamResponse:
    response.last_modified = info.modified_ns // 10**9
    return response


def _listing(files: Files, folder: str) -> bytes:
    lines = []
    for name in files.names(folder):
        progress()
        with suppress(OSError):  # such as a dead mount, whose name is still listed
            info = files.info(f"{folder}/{name}", follow=False)
            name += "/" if info and info.kind == "directory" else ""
        lines.append(f'<a href="{_link_to(name)}">{name.translate(_ESCAPES)}</a>\n')
    return os.fsencode(_LISTING.format("".join(lines)))


def _link_to(name: str) -> str:
    """What stands before a colon must not pass for a scheme."""
    return ("./" if ":" in name else "") + quote(os.fsencode(name), safe="/$&+,:;=@")


class OpenFile:
    def __init__(self, host: Host, path: str, file: BinaryIO) -> None:
        self._host, self._path, self._file = host, path, file

    async def read(self, start: int, size: int) -> bytes:
        return await self._host.offload_at(self._path, self._read, start, size)

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


@asynccontextmanager
async def opened(host: Host, path: str) -> AsyncIterator[OpenFile]:
    file = await host.offload_at(path, host.files.open, path)
    try:
        yield OpenFile(host, path, file)
    finally:
        with suppress(OSError):
            await host.offload_at(path, file.close)


async def _send(request: web.Request, file: OpenFile, info: FileInfo) -> web.StreamResponse:
    # Never a page, whatever it holds: pods write these files.
    is_binary = _BINARY.search(await file.read(0, _SNIFFED))
    kind = "application/octet-stream" if is_binary else "text/plain; charset=utf-8"
    headers = {"Accept-Ranges": "bytes", "Content-Type": kind, "X-Content-Type-Options": "nosniff"}
    response = _dated(web.StreamResponse(headers=headers), info)
    is_same = request.headers.get("If-Range") in (None, response.headers["Last-Modified"])
    ranges = requested_ranges(request.headers.get("Range", "") if is_same else "", info.size)
    parts, end = [(b"", ranges[0] if ranges else ByteRange(0, info.size))], b""
    if len(ranges) > 1:
        boundary = secrets.token_hex(30)
        response.headers["Content-Type"] = f"multipart/byteranges; boundary={boundary}"
        head = f"\r\n--{boundary}\r\nContent-Range: {{}}\r\nContent-Type: {kind}\r\n\r\n"
        parts = [(head.format(each.of(info.size)).encode(), each) for each in ranges]
        parts[0], end = (parts[0][0].lstrip(), ranges[0]), f"\r\n--{boundary}--\r\n".encode()
    elif ranges:
        response.headers["Content-Range"] = ranges[0].of(info.size)
    response.set_status(206 if ranges else 200)
    response.content_length = sum(len(before) + each.size for before, each in parts) + len(end)
    try:
        await response.prepare(request)
        for before, each in parts:
            await write_in_pieces(request, response, before)
            await _copy(request, response, file, each)
        await write_in_pieces(request, response, end)
    except OSError:
        if request.transport:
            request.transport.abort()  # so that the client does not take it for the whole file
    return response


async def _copy(request: web.Request, response: web.StreamResponse, file: OpenFile, part: ByteRange) -> None:
    for start in range(part.start, part.stop, PIECE):
        size = min(PIECE, part.stop - start)
        if len(piece := await file.read(start, size)) < size:
            raise OSError(errno.EIO, "it has been truncated")
        await write_in_pieces(request, response, piece)
