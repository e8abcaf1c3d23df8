"""Keeps one of the agent's own sockets open, through deletions and a disk that fails."""

import asyncio
import contextlib
import errno
import math
import posixpath
from collections.abc import Sequence
from typing import NoReturn

from nodeagent.backoff import Backoff
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.problem import Problem
from nodeagent.plugins.seam import PluginSockets, RpcHandler, check_servable
from nodeagent.waiting import Wakeup

SOCKET_NAME = "kubelet.sock"
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 10
RESCAN_SECONDS = 300


def remedy_for(error: OSError) -> str:
    """For a folder of sockets that cannot be used."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free space and inodes on that disk."
    if error.errno == errno.EROFS:
        return "Make that disk writable."
    if error.errno == errno.ENOENT:
        return "It is made again; stop whatever removes it."
    return "Fix that path, or choose another --root-dir."


class SocketServer:
    """Each socket has a server of its own: who may read pod-resources must not be able to register."""

    def __init__(
        self, folder: str, mode: int, loss: str, sockets: PluginSockets, host: Host, journal: Journal
    ) -> None:
        """`loss` says what does not work without the socket."""
        self._folder, self._mode, self._loss = folder, mode, loss
        self._path = posixpath.join(folder, SOCKET_NAME)
        self._sockets = sockets
        self._host = host
        self._journal = journal
        self.problems: list[Problem] = []
        self.closed_until = math.inf  # on the loop's clock: until then, a client may have come in vain

    async def run(self, handlers: Sequence[RpcHandler]) -> NoReturn:
        backoff, subject = Backoff(FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS), Subject("File", self._path)
        while True:
            try:
                await self._serve(handlers, subject)
            except OSError as error:
                problem = Problem(f"{self._loss} ({error.strerror})", remedy_for(error), self._path)
                if problem not in self.problems:
                    message = f"Cannot listen there, so {problem.message}. {problem.remedy}"
                    self._journal.warning(subject, "FailedListen", message)
                if not self.problems:
                    backoff.reset()
                self.problems = [problem]
                # No client can dial a path that is too long.
                self.closed_until = -math.inf if error.errno == errno.ENAMETOOLONG else math.inf
            await backoff.sleep()

    async def _serve(self, handlers: Sequence[RpcHandler], subject: Subject) -> None:
        await self._host.offload_at(self._folder, self._prepare)
        async with self._sockets.serve(self._path, handlers):
            self.closed_until = asyncio.get_running_loop().time()
            if self.problems:
                self.problems = []
                self._journal.normal(subject, "Listening", "The socket is open again")
            await self._until_deleted()
            raise OSError(errno.ENOENT, "the socket was deleted")

    async def _until_deleted(self) -> None:
        files, changed = self._host.files, Wakeup()
        async with asyncio.TaskGroup() as tasks:
            watch = files.watch(self._path, changed.set, RESCAN_SECONDS)
            watching = tasks.create_task(watch, name="socket-watch")
            is_there = True
            while is_there:
                await changed.wait()
                with contextlib.suppress(OSError):  # unknown is not gone, and the watch reports the cause
                    is_there = await self._host.offload_at(self._path, files.info, self._path) is not None
            watching.cancel()

    def _prepare(self) -> None:
        """Plugins take the loss of their socket, or a new kubelet.sock, as the sign to register again."""
        files = self._host.files
        check_servable(self._path)
        files.make_directory(self._folder, self._mode)
        for path in (posixpath.join(self._folder, name) for name in files.names(self._folder)):
            if (info := files.info(path, follow=False)) and info.kind == "socket":
                files.remove(path)
            elif info and path == self._path:
                raise OSError(errno.EEXIST, "a file is in the way")
        # grpc does not tell why it cannot bind, and writes to the log at each try.
        files.overwrite(trial := posixpath.join(self._folder, ".nodeagent-trial"), b"")
        files.remove(trial)
