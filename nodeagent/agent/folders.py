"""Keeps the folders that add-ons expect of a kubelet, and says when the root directory cannot be used."""

import asyncio
from collections.abc import Iterable
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem
from nodeagent.pods.paths import CONTAINER_LINKS

CHECK_SECONDS = 30
RETRY_SECONDS = 5

_IN_ROOT_DIR = {
    "pods": 0o750,
    "plugins": 0o750,
    "plugins_registry": 0o750,
    "pod-resources": 0o750,
    "device-plugins": 0o755,
    "checkpoints": 0o700,
}
_LOST = "so no container can start or restart, no volume can be refreshed or removed, and no state is saved"


class NodeFolders:
    def __init__(self, host: Host, settings: Settings, journal: Journal) -> None:
        self._host = host
        self._journal = journal
        self._root = settings.root_dir
        self._in_root = [
            (f"{self._root}/{name}", mode, "Check that disk.") for name, mode in _IN_ROOT_DIR.items()
        ]
        self._elsewhere = (
            (settings.logs.directory, 0o750, "Check that disk, or change podLogsDir."),
            (CONTAINER_LINKS, 0o755, "Check that disk."),
            (settings.volume_plugin_dir, 0o755, "Set volumePluginDir to a place that can be written."),
        )
        self._is_shared = False
        self._root_problems: list[Problem] = []
        self.problems: list[Problem] = []
        self.fault = ""  # why no pod can be synced, where eviction cannot help

    async def run(self) -> NoReturn:
        """Call `check` first, so that the folders are there before any pod."""
        while True:
            await asyncio.sleep(RETRY_SECONDS if self._root_problems else CHECK_SECONDS)
            await self.check()

    async def check(self) -> None:
        self._root_problems = await self._check_root()
        problems = self._root_problems + await self._make(self._elsewhere)
        for problem in problems:
            if problem not in self.problems:
                self._journal.warning(NODE, "FolderProblem", str(problem))
        self.problems = problems

    async def _check_root(self) -> list[Problem]:
        root = self._root
        try:
            disk = await self._host.offload_at(root, self._host.files.disk, root)
            complaint = "is read-only" if disk.read_only else ""
        except OSError as error:
            complaint = f"cannot be used ({error.strerror})"
        self.fault = complaint and f"{root} {complaint}"
        if complaint:
            return [Problem(f"{complaint}, {_LOST}", "Repair that disk; running containers go on.", root)]
        if disk.inodes and not disk.inodes_free:
            remedy = "Remove files, or set a threshold on nodefs.inodesFree so that eviction does."
            return [Problem("has no free inodes, so no container can start or restart", remedy, root)]
        return await self._share_root() + await self._make(self._in_root)

    async def _share_root(self) -> list[Problem]:
        try:
            if not self._is_shared:
                await self._host.offload_at(self._root, self._host.mounts.make_shared, self._root)
                self._is_shared = True
        except OSError as error:
            message = f"is not a shared mount, which mountPropagation needs ({error.strerror})"
            return [Problem(message, "Run 'mount --make-rshared /'.", self._root)]
        return []

    async def _make(self, folders: Iterable[tuple[str, int, str]]) -> list[Problem]:
        """Each in a call of its own, since a hung mount may cover any one of them."""

        async def make(path: str, mode: int, remedy: str) -> Problem | None:
            try:
                await self._host.offload_at(path, self._host.files.make_directory, path, mode)
            except OSError as error:
                return Problem(f"cannot be made: {error.strerror}", remedy, path)
            return None

        return list(filter(None, await asyncio.gather(*(make(*folder) for folder in folders))))
