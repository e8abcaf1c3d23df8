"""Binding the ports and the owner's socket, or saying why not."""

import errno
import os
import resource
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nodeagent.host.files import UNWRITABLE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.socket_path import short_path

FEWEST_OPEN_FILES = 8192


class NoRoom(Refusal):
    """The socket's disk is full or read-only."""


def limit_open_files(wanted: int) -> None:
    """A low limit, such as the usual 1024, would let callers take every descriptor that pods need."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(wanted, FEWEST_OPEN_FILES), hard), hard))


def bind_port(address: str, port: int, address_field: str, port_field: str) -> socket.socket:
    try:
        # As in Go, the unspecified address of either family means both.
        if address in ("", "0.0.0.0", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = f"Stop the kubelet or agent that has it ('ss -ltnp' names it), or change {port_field}."
            raise Refusal(Problem(f"port {port} is in use", remedy, field=port_field)) from None
        if error.errno == errno.EACCES:
            remedy = "Run as root, or choose a port above 1023."
            raise Refusal(
                Problem(f"not allowed to listen on port {port}", remedy, field=port_field)
            ) from None
        message = f"cannot listen on {address} port {port}: {error.strerror}"
        raise Refusal(Problem(message, "Give an IP address of this machine.", field=address_field)) from None


@contextmanager
def owner_socket(path: str) -> Iterator[socket.socket]:
    """A listening socket that only its owner can open, removed afterwards."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            os.makedirs(os.path.dirname(path) or ".", mode=0o700, exist_ok=True)
            os.fchmod(listener.fileno(), 0o600)  # bind gives the file this mode, so it is never open wider
            with short_path(path) as address:
                _clear_stale(path, address)
                listener.bind(address)
            listener.listen()
            ours = os.lstat(path)
        except OSError as error:
            message = f"cannot make the agent's socket: {error.strerror or error}"
            kind = NoRoom if error.errno in UNWRITABLE else Refusal
            raise kind(Problem(message, "Choose another place with --socket.", path)) from None
        try:
            yield listener
        finally:
            with suppress(OSError):
                if os.path.samestat(ours, os.lstat(path)):
                    os.unlink(path)


def _clear_stale(path: str, address: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise Refusal(
            Problem("is not a socket", "Move it away, or choose another place with --socket.", path)
        )
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        nobody_listens = probe.connect_ex(address) == errno.ECONNREFUSED
    if not nobody_listens:
        remedy = "Stop that agent, or choose another place with --socket."
        raise Refusal(Problem("another agent is using this socket", remedy, path))
    os.unlink(path)
