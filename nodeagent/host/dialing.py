"""Opens a TCP connection to an address or a name."""

import asyncio
import errno
import os
import socket
from typing import Any

from nodeagent.host.threads import Threads

_FIRST_TRY_SECONDS = 0.3  # Go's, before it turns to a name's next address

Address = tuple[int, tuple[Any, ...]]  # the family, and what connect() takes

# A lookup cannot be ended and may hang. So lookups have threads of their own, and a name takes at most one.
_lookup_threads = Threads()
_lookups: dict[str, asyncio.Future[list[Any]]] = {}


async def connect(host: str, port: int) -> socket.socket:
    """Returns a non-blocking socket. The caller sets the deadline."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.inet_pton(family, host)
    except OSError:
        return await _connect_to_any(await _look_up(host, port))
    return await _connect_to(family, (host, port))


def is_looking_up(host: str) -> bool:
    return host in _lookups


async def _look_up(host: str, port: int) -> list[Address]:
    if (lookup := _lookups.get(host)) is None:
        job = _lookup_threads.run(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        lookup = _lookups[host] = asyncio.create_task(job)
        # Reading the exception keeps asyncio from logging one that nobody waits for any more.
        lookup.add_done_callback(lambda done: _lookups.pop(host).cancelled() or done.exception())
    await asyncio.wait([lookup])  # which, unlike a plain await, leaves it running for others
    return [(family, (address[0], port, *address[2:])) for family, *_, address in lookup.result()]


async def _connect_to_any(addresses: list[Address]) -> socket.socket:
    """An address that is silent must not use up the time of those after it."""
    failures: list[OSError] = []
    silent: list[Address] = []
    for patience, candidates in ((_FIRST_TRY_SECONDS, addresses), (None, silent)):
        for address in tuple(candidates):
            try:
                async with asyncio.timeout(patience if len(addresses) > 1 else None) as limit:
                    return await _connect_to(*address)
            except OSError as error:
                if limit.expired():
                    silent.append(address)
                else:
                    failures.append(error)
    raise failures[0]


async def _connect_to(family: int, address: tuple[object, ...]) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        # A pod on this node has accepted by the time the first call returns, which the second tells.
        # That saves a turn of the loop.
        outcome = connection.connect_ex(address)
        if outcome == errno.EINPROGRESS:
            outcome = connection.connect_ex(address)
        if outcome == errno.EALREADY:
            outcome = await _outcome_of_connecting(connection)
        if outcome:
            raise OSError(outcome, os.strerror(outcome).lower())
    except BaseException:
        connection.close()
        raise
    return connection


async def _outcome_of_connecting(connection: socket.socket) -> int:
    loop, settled = asyncio.get_running_loop(), asyncio.Event()
    loop.add_writer(connection.fileno(), settled.set)
    try:
        await settled.wait()
    finally:
        loop.remove_writer(connection.fileno())
    return connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
