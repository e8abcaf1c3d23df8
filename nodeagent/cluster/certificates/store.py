"""Keeps a certificate and its key where the kubelet would, or in memory while the disk will not take them."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.waiting import Live, Wakeup

RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class PairStore:
    """<name>-current.pem is a link to the newest of the dated files."""

    def __init__(self, host: Host, directory: str, name: str, clock: Clock, failures: FailingCalls) -> None:
        self._host, self._directory, self._name, self._clock = host, os.path.abspath(directory), name, clock
        self.current = f"{self._directory}/{name}-current.pem"
        self.unsaved = Live(b"")
        self._failure = failures.about(f"write {self.current}", "CertificateProblem")

    async def read(self) -> bytes:
        """Empty if there is none to be had."""
        try:
            files = self._host.files
            return self.unsaved.value or await self._host.offload_at(
                self._directory, files.read, self.current
            )
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                log.warning("Going on without %s, which cannot be read: %s", self.current, error.strerror)
            return b""

    async def save(self, pair: bytes) -> None:
        try:
            await self._host.offload_at(self._directory, self._write, pair)
        except OSError as error:
            self._failure.failed(f"{error.strerror}. The certificate is in use, but in memory only")
            self.unsaved.replace(pair)
        else:
            self._failure.over()
            self.unsaved.replace(b"")

    def _write(self, pair: bytes) -> None:
        """Keeps the one before too."""
        files = self._host.files
        newest = f"{self._name}-{time.strftime('%Y-%m-%d-%H-%M-%S', time.gmtime(self._clock.wall()))}.pem"
        files.make_directory(self._directory)
        files.write(f"{self._directory}/{newest}", pair, 0o600, durable=True)
        files.link(f"{self._directory}/{newest}", self.current)
        dated = re.compile(rf"{self._name}(-\d+){{6}}\.pem")
        older = [name for name in files.names(self._directory) if dated.fullmatch(name) and name != newest]
        for name in older[:-1]:
            files.remove(f"{self._directory}/{name}")


async def retry_unsaved(unsaved: Live[bytes], save: Callable[[bytes], Awaitable[None]]) -> NoReturn:
    """`save` empties `unsaved` when it succeeds."""
    changed = Wakeup()
    unsaved.subscribe(changed.set)
    while True:
        while not unsaved.value:
            await changed.wait()
        await asyncio.sleep(RETRY_SECONDS)
        if unsaved.value:
            await save(unsaved.value)
