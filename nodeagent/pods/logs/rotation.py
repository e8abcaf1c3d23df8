"""Keeps the logs of running containers within containerLogMaxSize and containerLogMaxFiles."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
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
        self._unchecked: set[str] = set()
        self._busy: set[str] = set()
        self._to_compress: dict[str, None] = {}  # a queue without repeats
        self._wakeup = Wakeup()
        self._compress_wakeup = Wakeup()
        settings.subscribe(self._wakeup.set)

    def track(self, container_id: str, log_path: str) -> None:
        """May be repeated."""
        if log_path and container_id not in self._paths:
            self._paths[container_id] = log_path
            self._unchecked.add(container_id)
            self._wakeup.set()

    def forget(self, container_id: str) -> None:
        self._paths.pop(container_id, None)
        self._unchecked.discard(container_id)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._compress(), name="log-compression")
            while True:
                full = await self._wait_for_full_logs()
                for container_id, path in self._paths.items():
                    if container_id not in self._busy and (path in full or container_id in self._unchecked):
                        self._busy.add(container_id)
                        self._unchecked.discard(container_id)
                        tasks.create_task(self._tend(container_id, path), name="log-rotation")

    async def _wait_for_full_logs(self) -> list[str]:
        """Empty if woken for another reason."""
        logs = self._settings.value.logs
        if logs.max_size <= 0 or not self._paths:
            await self._wakeup.wait()
            return []

        def limits() -> dict[str, int]:
            # A busy log stays listed, so that its rate of growth is remembered.
            return {
                path: sys.maxsize if container_id in self._busy else logs.max_size
                for container_id, path in self._paths.items()
            }

        return await self._unless_woken(self._host.files.wait_for_size(limits, logs.monitor_interval))

    async def _unless_woken(self, wait: Coroutine[None, None, list[str]]) -> list[str]:
        sizes = asyncio.create_task(wait)
        woken = asyncio.create_task(self._wakeup.wait())
        try:
            await asyncio.wait((sizes, woken), return_when=asyncio.FIRST_COMPLETED)
            return sizes.result() if sizes.done() else []
        finally:
            sizes.cancel()
            woken.cancel()

    async def _tend(self, container_id: str, path: str) -> None:
        while container_id in self._paths:
            try:
                await self._rotate_if_due(container_id, path)
                break
            except (OSError, RuntimeFailure) as error:
                await asyncio.sleep(self._settings.value.logs.monitor_interval)
                if container_id in self._paths:  # else it failed because the container had just ended
                    self._warn(path, f"Cannot rotate the log: {error}")
        self._busy.discard(container_id)
        self._to_compress[path] = None
        self._compress_wakeup.set()
        self._wakeup.set()

    async def _rotate_if_due(self, container_id: str, path: str) -> None:
        files, offload, logs = self._host.files, self._host.offload, self._settings.value.logs
        info = await offload(files.info, path)
        if info is None:  # a rotation was cut short, and the runtime still writes to the renamed file
            await self._runtime.reopen_log(container_id)
        elif 0 < logs.max_size <= info.size:
            renamed = await offload(rotated.rotate, files, path, logs.max_files, self._clock.wall())
            try:
                await self._runtime.reopen_log(container_id)
            except TimedOut:
                raise  # it may yet make the new file, which a rename would replace
            except RuntimeFailure:
                await offload(rotated.undo_rotation, files, path, renamed)
                raise

    async def _compress(self) -> NoReturn:
        while True:
            await self._compress_wakeup.wait()
            while self._to_compress:
                path = next(iter(self._to_compress))
                del self._to_compress[path]
                try:
                    await self._host.offload(rotated.compress_older, self._host.files, path)
                except OSError as error:
                    self._warn(path, f"Cannot compress a rotated log: {error.strerror or error}")

    def _warn(self, path: str, message: str) -> None:
        self._journal.warning(Subject("File", path), "LogRotationFailed", message)
