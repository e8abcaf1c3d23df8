"""Which pod has which range of host IDs.

Our file covers a pod between two sandboxes. The runtime is asked too, each time, so that no range is given
twice even if the file is lost or wrong, or another agent's pods run here.
"""

import asyncio
from contextlib import suppress

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeNotFound
from nodeagent.cri.requests import IdRange
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Sandbox
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.pods.features.id_pool import SUBUID, overlap, read_pool
from nodeagent.pods.paths import pods_directory
from nodeagent.state import StateFile
from nodeagent.waiting import Live

FILE_NAME = "user-namespaces.json"
FORMAT = 1


class IdRanges:
    def __init__(
        self, runtime: RuntimeReader, host: Host, settings: Live[Settings], journal: Journal
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._settings = settings
        self._journal = journal
        path = f"{settings.value.state_dir}/{FILE_NAME}"
        self._file = StateFile(host, journal, path, dict[str, IdRange], FORMAT)
        self._given: dict[str, IdRange] | None = None  # by pod UID; None until read
        self._of_sandbox: dict[str, IdRange | None] = {}  # by sandbox ID; it never changes
        self._lock = asyncio.Lock()

    async def allocate(self, uid: str) -> IdRange:
        """For a new sandbox: the range that the pod had, if that will still do.

        Call it once the pod has its folder. Raises ValueError, OSError and RuntimeFailure.
        """
        async with self._lock:
            settings, files = self._settings.value, self._host.files
            pool = await self._host.offload(read_pool, files, settings.pods.ids_per_pod)
            if pool.warning:
                self._journal.warning(Subject("File", SUBUID), "DefaultIDRange", pool.warning)
            folders = set(await self._host.offload(files.names, pods_directory(settings)))
            given = {pod: ids for pod, ids in (await self._load()).items() if pod in folders}
            taken = []
            for sandbox, ids, is_live in await self._in_runtime():
                if is_live and sandbox.uid != uid:
                    taken.append(ids)
                if sandbox.uid == uid or (is_live and sandbox.uid in folders):
                    given.setdefault(sandbox.uid, ids)
            taken += (ids for pod, ids in given.items() if pod != uid)
            had = given.get(uid)
            if had is None or not pool.offers(had) or any(overlap(had, other) for other in taken):
                given[uid] = pool.first_free(taken)
            await self._save(given)
            return given[uid]

    async def free(self, uid: str) -> None:
        async with self._lock:
            await self._save({pod: ids for pod, ids in (await self._load()).items() if pod != uid})

    async def _in_runtime(self) -> list[tuple[Sandbox, IdRange, bool]]:
        """Newest first, each with whether any process may still be in it."""
        occupied = {each.sandbox_id for each in await self._runtime.containers() if each.state != "exited"}
        sandboxes = sorted(await self._runtime.sandboxes(), key=lambda each: -each.attempt)
        for sandbox in sandboxes:
            if sandbox.id not in self._of_sandbox:
                with suppress(RuntimeNotFound):
                    status = await self._runtime.sandbox_status(sandbox.id)
                    self._of_sandbox[sandbox.id] = status.user_namespace
        self._of_sandbox = {each.id: self._of_sandbox.get(each.id) for each in sandboxes}
        return [
            (sandbox, ids, sandbox.ready or sandbox.id in occupied)
            for sandbox in sandboxes
            if (ids := self._of_sandbox[sandbox.id])
        ]

    async def _load(self) -> dict[str, IdRange]:
        if self._given is None:
            self._given = await self._file.load() or {}
        return self._given

    async def _save(self, given: dict[str, IdRange]) -> None:
        if given != self._given:
            self._given = given
            await self._file.save(given)
