"""Answers /logs/?query=: a service's log from the journal or from /var/log, or a file there."""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from aiohttp import web

from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.seam import FileKind, Files, Host
from nodeagent.server import system_logs
from nodeagent.server.connections import write_in_pieces
from nodeagent.server.handling import accepts_gzip
from nodeagent.server.log_query import (
    LogQuery,
    find_faults,
    go_list,
    invalid,
    joined,
    journal_command,
    read_query,
)

QUERY_SECONDS = 30
MAX_ANSWER = 256 << 20
_AT_ONCE = 8
_MAX_UNIT_LIST = 4 << 20
_MAX_LINKS = 8
_HEADERS = {"Content-Type": "text/plain;charset=UTF-8", "X-Content-Type-Options": "nosniff"}

Pieces = AsyncGenerator[bytes, None]


class ServiceLogs:
    def __init__(self, host: Host, children: ChildProcesses | None) -> None:
        """Without `children` there is no journal: a simulated node must not show the real machine's."""
        self._host, self._children = host, children
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def answer(self, request: web.Request, path: str) -> web.StreamResponse | None:
        """None if the request is no query. `path` is what follows /logs."""
        if not path or (query := read_query(request)) is None:
            return None
        if path != "/":
            raise web.HTTPNotAcceptable(text="path not allowed in query mode\n")
        if faults := list(find_faults(query)):
            raise web.HTTPNotAcceptable(text=joined(faults))
        if query.services:
            return await _send(request, self._logs(query))
        name = query.files[0]
        try:
            await self._find(name)
        except OSError as error:
            remedy = "; start from /var/log, as in ./syslog" if name.startswith("/") else ""
            fault = invalid("query", query.files, f"statat {name}: {_cause(error)}{remedy}")
            raise web.HTTPNotAcceptable(text=joined([fault])) from None
        return await system_logs.serve_path(request, self._host, name)

    async def _logs(self, query: LogQuery) -> Pieces:
        async with self._turns:
            known = await self._units()
            units = [name for name in query.services if f"{name}.service".encode() in known]
            others = [name for name in query.services if name not in units]
            sources = [self._journal(units, query)] if units else []
            if not query.has_options:
                sources += map(self._file, others)
            for source in sources:
                async with aclosing(source):
                    async for piece in source:
                        yield piece
            if others and query.has_options:
                fault = f"options present and query resolved to log files for {go_list(others)}"
                yield _note(f"{fault}\ntry without specifying options")

    async def _units(self) -> bytes:
        """The names of those that have written to the journal."""
        listed = b""
        if self._children:
            with suppress(ChildFailed):  # this machine has no journal
                command = ("journalctl", "--field=_SYSTEMD_UNIT")
                async with aclosing(self._children.stream_tool(command)) as pieces:
                    async for piece in pieces:
                        if len(listed := listed + piece) > _MAX_UNIT_LIST:
                            break
        return listed

    async def _journal(self, units: Sequence[str], query: LogQuery) -> Pieces:
        assert self._children
        try:
            async with aclosing(self._children.stream_tool(journal_command(units, query.options))) as pieces:
                if (first := await anext(pieces, b"")).startswith(b"Bad pattern"):
                    why = (
                        f"error parsing regexp: {first.decode(errors='replace').rpartition(': ')[2].strip()}"
                    )
                    raise web.HTTPNotAcceptable(text=joined([invalid("pattern", query.options.pattern, why)]))
                yield first
                async for piece in pieces:
                    yield piece
        except ChildFailed as failure:
            yield _note(f"error: journal output not available\n{failure}")

    async def _file(self, service: str) -> Pieces:
        for name in (service, f"{service}.log", f"{service}/{service}.log"):
            try:
                if await self._find(name) != "directory":
                    async with system_logs.opened(self._host, f"{system_logs.ROOT}/{name}") as file:
                        start = 0
                        while piece := await file.read(start, system_logs.PIECE):
                            start += len(piece)
                            yield piece
                    return
            except FileNotFoundError:
                continue
            except OSError as error:
                yield _note(f"error getting log for {service}: openat {name}: {_cause(error)}")
                return
        yield _note(f"log not found for {service}")

    async def _find(self, name: str) -> FileKind:
        path = f"{system_logs.ROOT}/{name}"
        return await self._host.offload_at(path, _kind_within, self._host.files, system_logs.ROOT, name)


async def _send(request: web.Request, pieces: Pieces) -> web.StreamResponse:
    response, room, end = web.StreamResponse(headers=_HEADERS), MAX_ANSWER, b""
    if accepts_gzip(request):
        response.enable_compression(web.ContentCoding.gzip)
    with suppress(ConnectionError):  # the client has left
        try:
            async with aclosing(pieces), asyncio.timeout(QUERY_SECONDS):
                async for piece in pieces:
                    await response.prepare(request)  # no sooner, since a pattern may yet be refused
                    await write_in_pieces(request, response, piece[:room])
                    if (room := room - len(piece)) < 0:
                        end = _cut_short(f"{MAX_ANSWER >> 20} MiB")
                        break
        except TimeoutError:
            end = _cut_short(f"{QUERY_SECONDS} s")
        await response.prepare(request)
        await write_in_pieces(request, response, end)
    return response


def _kind_within(files: Files, root: str, name: str) -> FileKind:
    """Raises OSError. Unlike a path of /logs/, a query follows no link that is absolute or leads out."""
    reached: list[str] = []
    ahead, links = _parts(name), 0
    kind: FileKind = "directory"
    while ahead:
        part = ahead.pop(0)
        if kind != "directory":
            raise _error(errno.ENOTDIR)
        if part == "/" or (part == ".." and not reached):
            raise OSError(errno.EXDEV, "path escapes from parent")
        if part == "..":
            reached.pop()
        elif part not in ("", "."):
            path = "/".join([root, *reached, part])
            if "\0" in part or (info := files.info(path, follow=False)) is None:
                raise _error(errno.ENOENT)
            if info.kind != "link":
                kind, reached = info.kind, [*reached, part]
            elif (links := links + 1) > _MAX_LINKS:
                raise _error(errno.ELOOP)
            else:
                ahead[:0] = _parts(files.link_target(path))
    return kind


def _parts(path: str) -> list[str]:
    return ["/"] if path.startswith("/") else path.split("/")


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def _cut_short(limit: str) -> bytes:
    return _note(f"error: the answer was cut short after {limit}; ask for less, as with tailLines")


def _note(text: str) -> bytes:
    return f"\n{text}\n".encode()
