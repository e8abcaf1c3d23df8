"""Keeps the logs of running containers within containerLogMaxSize and containerLogMaxFiles.

It also has the runtime reopen a log that someone has deleted or replaced.
"""

import asyncio
import errno
import posixpath
import sys
from collections.abc import Coroutine
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import Clock
from nodeagent.host.seam import FileInfo, Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.pods.logs import rotated
from nodeagent.waiting import Live, Wakeup


class LogRotator:
    def __init__(
        self, runtime: Runtime, host: Host, settings: Live[Settings], clock: Clock, journal: Journal
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._paths: dict[str, str] = {}  # by container ID
        self._inodes: dict[str, int] = {}  # of the files that the runtime writes to, unless they are busy
        self._unchecked: dict[str, None] = {}  # container IDs, as a queue without repeats
        self._busy: dict[str, str] = {}  # paths, by container ID
        self._passed_over: set[str] = set()  # IDs of those that were busy when sizes were last polled
        self._to_compress: dict[str, None] = {}  # a queue without repeats
        self._began = clock.wall()
        self._pristine: set[str] = set()  # IDs of those that began after we did, and have yet to be tended
        self._wakeup = Wakeup()
        self._check_wakeup = Wakeup()
        self._compress_wakeup = Wakeup()
        settings.subscribe(self._wakeup.set)

    def track(self, container_id: str, log_path: str, started: float = 0) -> None:
        """May be repeated. `started` is the wall time of the container's start."""
        if log_path and container_id not in self._paths:
            self._paths[container_id] = log_path
            self._unchecked[container_id] = None
            self._check_wakeup.set()
            if started > self._began:
                self._pristine.add(container_id)
            if len(self._paths) == 1:  # a poll that is under way takes up further ones by itself
                self._wakeup.set()

    def forget(self, container_id: str) -> None:
        self._inodes.pop(self._paths.pop(container_id, ""), None)
        self._unchecked.pop(container_id, None)
        self._pristine.discard(container_id)
        if not self._paths:
            self._wakeup.set()  # or it would go on polling for nothing

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._compress(), name="log-compression")
            tasks.create_task(self._check_new_logs(tasks), name="log-check")
            while True:
                if full := set(await self._wait_for_full_logs()):
                    for container_id in [key for key, path in self._paths.items() if path in full]:
                        self._start_tending(container_id, tasks)

    async def _check_new_logs(self, tasks: asyncio.TaskGroup) -> NoReturn:
        while True:
            await self._check_wakeup.wait()
            for container_id in list(self._unchecked):
                self._start_tending(container_id, tasks)

    def _start_tending(self, container_id: str, tasks: asyncio.TaskGroup) -> None:
        if container_id not in self._busy:
            path = self._busy[container_id] = self._paths[container_id]
            self._unchecked.pop(container_id, None)
            tending = self._tend(container_id, path, self._inodes.pop(path, None))
            tasks.create_task(tending, name="log-rotation")

    async def _wait_for_full_logs(self) -> list[str]:
        """Empty if woken for another reason."""
        logs = self._settings.value.logs
        if logs.max_size <= 0 or not self._paths:
            await self._wakeup.wait()
            return []

        def limits() -> dict[str, int]:
            # A busy log stays listed, so that its rate of growth is remembered.
            self._passed_over = self._busy.keys() & self._paths.keys()
            busy = {self._busy[container_id]: sys.maxsize for container_id in self._passed_over}
            return dict.fromkeys(self._paths.values(), logs.max_size) | busy

        wait = self._host.files.wait_for_size(limits, logs.monitor_interval, self._inodes)
        return await self._unless_woken(wait)

    async def _unless_woken(self, wait: Coroutine[None, None, list[str]]) -> list[str]:
        sizes = asyncio.create_task(wait)
        woken = asyncio.create_task(self._wakeup.wait())
        try:
            await asyncio.wait((sizes, woken), return_when=asyncio.FIRST_COMPLETED)
            return sizes.result() if sizes.done() else []
        finally:
            sizes.cancel()
            woken.cancel()

    async def _tend(self, container_id: str, path: str, inode: int | None) -> None:
        while container_id in self._paths:
            try:
                log = await self._reopen_if_lost(container_id, path, inode)
                inode = log.inode
                inode = (await self._rotate_if_due(container_id, path, log)).inode
                if container_id in self._paths:
                    self._inodes[path] = inode
                break
            except (OSError, RuntimeFailure) as error:
                await asyncio.sleep(self._settings.value.logs.monitor_interval)
                if container_id in self._paths:  # else it failed because the container had just ended
                    self._warn(path, f"Cannot rotate the log: {error}")
        del self._busy[container_id]
        if container_id not in self._pristine:  # else it has one rotation at most, which stays as it is
            self._to_compress[path] = None
            self._compress_wakeup.set()
        self._pristine.discard(container_id)
        if container_id in self._unchecked:
            self._check_wakeup.set()
        if container_id in self._passed_over:
            self._wakeup.set()

    async def _reopen_if_lost(self, container_id: str, path: str, inode: int | None) -> FileInfo:
        """Else the runtime writes on to a file that nobody can read or rotate."""
        files = self._host.files
        info = await self._host.offload_at(path, files.info, path)
        if info and inode in (None, info.inode):
            return info
        if container_id in self._paths:  # else its folder may be gone for good
            await self._host.offload_at(path, files.make_directory, posixpath.dirname(path))
        await self._runtime.reopen_log(container_id)
        reopened = await self._made_anew(path)
        message = "The log was missing or had been replaced, so the runtime has opened it again"
        self._journal.normal(Subject("File", path), "LogReopened", message)
        return reopened

    async def _rotate_if_due(self, container_id: str, path: str, log: FileInfo) -> FileInfo:
        """Returns the file that the runtime writes to now."""
        files, offload_at, logs = self._host.files, self._host.offload_at, self._settings.value.logs
        if not 0 < logs.max_size <= log.size:
            return log
        renamed = await offload_at(path, rotated.rotate, files, path, logs.max_files, self._clock.wall())
        try:
            await self._runtime.reopen_log(container_id)
        except TimedOut:
            raise  # it may yet make the new file, which a rename would replace
        except RuntimeFailure:
            await offload_at(path, rotated.undo_rotation, files, path, renamed)
            raise
        return await self._made_anew(path)

    async def _made_anew(self, path: str) -> FileInfo:
        if info := await self._host.offload_at(path, self._host.files.info, path):
            return info
        raise FileNotFoundError(errno.ENOENT, "the runtime has not made it anew", path)

    async def _compress(self) -> NoReturn:
        while True:
            await self._compress_wakeup.wait()
            while self._to_compress:
                path = next(iter(self._to_compress))
                del self._to_compress[path]
                try:
                    await self._host.offload_at(f"{path}.*", rotated.compress_older, self._host.files, path)
                except OSError as error:
                    self._warn(path, f"Cannot compress a rotated log: {error.strerror or error}")

    def _warn(self, path: str, message: str) -> None:
        self._journal.warning(Subject("File", path), "LogRotationFailed", message)
