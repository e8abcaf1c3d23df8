"""Leads a private API server to the nodes.

Its node proxy refuses a loopback address, and a private fleet listens on no other. So each Node also lists
its simulated address, the API server prefers that, and its egress selector brings the connection here.
"""

import asyncio
import contextlib
import ipaddress
from urllib.parse import urlsplit

from nodeagent.lab.ports import LOOPBACK
from nodeagent.sim.identity import NODE_ADDRESSES

_PIECE = 1 << 16


async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serves one HTTP CONNECT. It leads nowhere but to loopback."""
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        try:
            far_reader, far_writer = await asyncio.open_connection(
                *_target(await reader.readuntil(b"\r\n\r\n"))
            )
        except (OSError, ValueError):
            writer.write(b"HTTP/1.1 502 Nothing listens there\r\nContent-Length: 0\r\n\r\n")
            return
        with contextlib.closing(far_writer):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


def _target(request: bytes) -> tuple[str, int]:
    _, authority, _ = request.decode().split(" ", 2)
    parts = urlsplit(f"//{authority}")
    address = ipaddress.ip_address(LOOPBACK if parts.hostname == "localhost" else parts.hostname or "")
    if not (parts.port and (address.is_loopback or address in NODE_ADDRESSES)):
        raise ValueError(authority)
    return str(address) if address.is_loopback else LOOPBACK, parts.port


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while piece := await reader.read(_PIECE):
            writer.write(piece)
            await writer.drain()
