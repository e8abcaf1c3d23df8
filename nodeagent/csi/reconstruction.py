"""Rebuilds what an earlier run, or a kubelet, may have staged and published. All of it is uncertain.

Pod folders that are not ours count too: their volumes are never touched, and so never unstaged.
"""

import asyncio
import errno
import posixpath
from collections.abc import Callable
from contextlib import suppress

from nodeagent.csi.layout import CsiLayout, FoundPublication, VolumeKey, names_in
from nodeagent.csi.use import VolumeUse
from nodeagent.csi.volume import CsiVolume, Publication
from nodeagent.host.remedies import with_remedy
from nodeagent.host.seam import Host, RemediedError
from nodeagent.model.event import Subject
from nodeagent.model.problem import Problem

RETRY_SECONDS = 10
_DAMAGED = "it is mounted, but its vol_data.json is damaged; if its pod has ended, unmount it by hand"


class Reconstruction:
    def __init__(
        self,
        layout: CsiLayout,
        host: Host,
        volume: Callable[[VolumeKey], CsiVolume],
        changed: Callable[[], None],
    ) -> None:
        """`volume` makes one if need be."""
        self._layout, self._host, self._volume, self._changed = layout, host, volume, changed
        self._unread: set[str] | None = None  # UIDs; None until the node's own folders are read
        self._unreleased: set[str] = set()  # the UIDs of the pod folders that were found
        self._nameless: set[str] = set()  # the folders of volumes that are in use, and have no record
        self._listing = asyncio.Lock()
        self._fault = ""

    @property
    def is_complete(self) -> bool:
        return self._unread == set() and not self._nameless

    def problems(self) -> list[Problem]:
        faults = filter(None, [self._fault, *(f"{folder}: {_DAMAGED}" for folder in sorted(self._nameless))])
        remedy = "Until then, none is unstaged."
        return [Problem(f"cannot tell which CSI volumes are in use: {fault}", remedy) for fault in faults]

    async def run(self) -> None:
        while True:
            with suppress(OSError):
                for uid in sorted(await self._list()):
                    with suppress(OSError):
                        await self.require(uid)
                for folder in sorted(self._nameless):
                    if not await self._host.offload_at(self._layout.plugin, self._is_in_use, folder):
                        self._nameless.discard(folder)
                        self._moved_on()
            if self.is_complete:
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def require(self, uid: str) -> None:
        """Before anything is done for this pod. Raises OSError."""
        layout, unread = self._layout, await self._list()
        if uid not in unread:
            return
        try:
            found = await self._host.offload_at(layout.pod_volumes(uid), self._read_pod, uid)
        except OSError as error:
            self._fault = with_remedy(error)
            raise
        if uid in unread:  # or another call was quicker, and its findings may have been acted on
            for each in found:
                self._note(each.key, uid, each.name)
            unread.remove(uid)
            self._moved_on()

    async def require_for(self, use: VolumeUse, node: str) -> None:
        """As `require`. The pod's claim stands in for a record that is lost."""
        layout, uid = self._layout, use.pod.uid

        def mend() -> None:
            if use.name in self._unrecorded(uid, list(layout.published(self._host.files, uid))):
                layout.record_publication(self._host.files, use.key, uid, use.name, node)

        def mend_staging() -> set[str]:
            layout.record_staging(self._host.files, use.key, node, True)
            return layout.block_users(self._host.files, use.name) if use.key.block_name else set()

        unread = await self._list()
        if layout.home(use.key) in self._nameless:
            self._note_staged(use.key, await self._host.offload_at(layout.plugin, mend_staging))
            self._moved_on()
        if uid in unread:
            await self._host.offload_at(layout.pod_volumes(uid), mend)
            await self.require(uid)

    def released(self, uid: str) -> None:
        """What is still found of this pod, once a record has been mended, goes without being asked."""
        self._unreleased.discard(uid)

    def _read_pod(self, uid: str) -> list[FoundPublication]:
        found = list(self._layout.published(self._host.files, uid))
        for name in self._unrecorded(uid, found):
            raise RemediedError(errno.EBUSY, _DAMAGED, f"{self._layout.pod_volumes(uid)}/{name}/mount")
        return found

    def _unrecorded(self, uid: str, found: list[FoundPublication]) -> list[str]:
        folder = self._layout.pod_volumes(uid)
        names = set(names_in(self._host.files, folder)) - {each.name for each in found}
        return [name for name in sorted(names) if self._host.mounts.filesystem_at(f"{folder}/{name}/mount")]

    async def _list(self) -> set[str]:
        async with self._listing:
            if self._unread is None:
                try:
                    uids, staged, nameless = await self._host.offload_at(self._layout.plugin, self._read_node)
                except OSError as error:
                    self._fault = with_remedy(error)
                    raise
                self._unread, self._unreleased, self._nameless = uids, set(uids), nameless
                for key, users in staged.items():
                    self._note_staged(key, users)
                self._moved_on()
        return self._unread

    def _read_node(self) -> tuple[set[str], dict[VolumeKey, set[str]], set[str]]:
        layout, files = self._layout, self._host.files
        stagings = dict(layout.stagings(files))
        staged = filter(None, stagings.values())
        nameless = {folder for folder, key in stagings.items() if not key and self._is_in_use(folder)}
        users = {
            key: layout.block_users(files, key.block_name) if key.block_name else set() for key in staged
        }
        return set(names_in(files, layout.pods)), users, nameless

    def _is_in_use(self, folder: str) -> bool:
        layout, name = self._layout, posixpath.basename(folder)
        places = [folder]
        if folder == layout.block(name):
            places += [layout.block("staging", name), layout.block("publish", name)]
        return any(map(self._host.mounts.under, places))

    def _note_staged(self, key: VolumeKey, users: set[str]) -> None:
        self._volume(key).staged = "uncertain"
        self._nameless.discard(self._layout.home(key))
        for uid in sorted(users):
            found = self._note(key, uid, key.block_name)
            if uid not in self._unreleased:  # nobody will ever release it
                found.is_leaving = True
                found.schedule.start_over("unpublish")

    def _note(self, key: VolumeKey, uid: str, name: str) -> Publication:
        volume = self._volume(key)
        volume.name = volume.name or name
        self._nameless.discard(self._layout.home(key))
        if volume.staged == "absent" and not key.is_inline:
            volume.staged = "uncertain"
        return volume.publications.setdefault(
            (uid, name), Publication(Subject("Pod", uid=uid), name, "uncertain", is_inherited=True)
        )

    def _moved_on(self) -> None:
        if self._unread == set():
            self._fault = ""
        self._changed()
