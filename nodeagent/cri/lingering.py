"""Lets a call run to its end even if the agent is killed.

containerd cancels a call when its connection closes, and a cancelled StartContainer kills the process
that it has just started. So for the length of that call a child of ours holds the connection too.
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import stat
from collections.abc import Iterator

SPARE_SECONDS = 1  # for which the child is kept: starts come in bursts, and a new child costs a millisecond
_HOLDER = ("/bin/sh", "-c", "read -r _; exec sleep 10")  # its input ends when the agent does

log = logging.getLogger(__name__)


class Lingering:
    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._descriptor = -1
        self._holding = contextlib.ExitStack()
        self._held_inode = 0  # of the socket that a child holds
        self._calls = 0
        self._release: asyncio.TimerHandle | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """A precaution: where it cannot be taken, the block runs without it."""
        if self._release:
            self._release.cancel()
        try:
            self._hold()
        except OSError as error:
            self.close()
            log.warning("a crash of the agent now would cut a container's start short: %s", error)
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                self._release = asyncio.get_running_loop().call_later(SPARE_SECONDS, self.close)

    def close(self) -> None:
        self._held_inode = 0
        self._holding.close()

    def _hold(self) -> None:
        if not self._is_the_connection(self._descriptor):  # grpc does not tell which is its socket
            open_now = map(int, os.listdir("/proc/self/fd"))
            self._descriptor = next(filter(self._is_the_connection, open_now), -1)
        inode = os.fstat(self._descriptor).st_ino if self._descriptor >= 0 else 0
        if inode != self._held_inode:
            self.close()
            if inode:
                self._spawn_holder(self._holding)
                self._held_inode = inode

    def _spawn_holder(self, holding: contextlib.ExitStack) -> None:
        reader, writer = os.pipe()
        holding.callback(os.close, writer)
        actions = [
            (os.POSIX_SPAWN_DUP2, reader, 0),
            (os.POSIX_SPAWN_DUP2, self._descriptor, 3),
            (os.POSIX_SPAWN_CLOSE, 1),
            (os.POSIX_SPAWN_CLOSE, 2),
        ]
        try:
            # In a group of its own, so that Ctrl-C spares it. Some builds of Python cannot do setsid here.
            pid = os.posix_spawn(_HOLDER[0], _HOLDER, {"PATH": os.defpath}, file_actions=actions, setpgroup=0)
        finally:
            os.close(reader)
        holding.callback(os.waitpid, pid, 0)
        holding.callback(os.kill, pid, signal.SIGKILL)

    def _is_the_connection(self, descriptor: int) -> bool:
        try:
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                return False
            with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as copy:
                peer = copy.getpeername()
            return isinstance(peer, str) and os.path.samefile(peer, self._socket_path)
        except OSError:
            return False
