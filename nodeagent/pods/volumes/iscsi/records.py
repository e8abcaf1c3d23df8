"""Which pod uses which iSCSI disk. It outlasts the agent and the pod's spec, and feeds volumesInUse."""

import asyncio

import msgspec

from nodeagent.csi.cluster import StorageApi, VolumesHeld
from nodeagent.csi.layout import CsiLayout, digest, names_in
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.pods.volumes.iscsi import DISKS, RECORDS
from nodeagent.pods.volumes.iscsi.disk import Use, names_in_node


class UseRecords:
    def __init__(self, api: StorageApi | None, host: Host, root_dir: str, journal: Journal) -> None:
        self._api, self._host, self._root, self._journal = api, host, root_dir, journal
        self.folder = f"{root_dir}/{RECORDS}"
        self.uses: dict[str, Use] = {}  # by their keys
        self._of_others: frozenset[str] = frozenset()  # names in the Node, such as a kubelet's
        self._loading, self._is_loaded = asyncio.Lock(), False

    async def load(self) -> None:
        """Call this first. It reads once."""
        async with self._loading:
            if self._is_loaded:
                return
            found, folders = await self._host.offload_at(self.folder, self._read)
            for path, data in found.items():
                try:
                    use = msgspec.json.decode(data, type=Use)
                    self.uses[use.key] = use
                except msgspec.DecodeError:
                    message = "it is damaged, so its iSCSI disk stays; unmount that, log out, and remove this"
                    self._journal.warning(Subject("File", path), "StateDamaged", message)
            others = set(folders) - {use.disk.folder(self._root) for use in self.uses.values()}
            self._of_others = frozenset().union(*(names_in_node(each.rpartition("/")[2]) for each in others))
            self._is_loaded = True
            self._declare()

    def others_of(self, use: Use) -> list[Use]:
        return [other for other in self.uses.values() if other.key != use.key]

    async def add(self, use: Use) -> None:
        def write() -> None:
            CsiLayout(self._root).make_folder(self._host.files, self.folder)
            self._host.files.write(self._path(use), msgspec.json.encode(use), 0o600, durable=True)

        await self._host.offload_at(self.folder, write)
        self.uses[use.key] = use
        self._of_others -= {use.name_in_node}
        self._declare()

    async def remove(self, use: Use) -> None:
        await self._host.offload_at(self.folder, self._host.files.remove_entry, self._path(use))
        del self.uses[use.key]
        self._declare()

    def _path(self, use: Use) -> str:
        return f"{self.folder}/{digest(use.key)}.json"

    def _read(self) -> tuple[dict[str, bytes], list[str]]:
        files = self._host.files
        paths = [f"{self.folder}/{name}" for name in names_in(files, self.folder) if name.endswith(".json")]
        return {path: files.read(path) for path in paths}, list(disk_mounts(self._host, self._root))

    def _declare(self) -> None:
        if self._api:
            names = frozenset(use.name_in_node for use in self.uses.values())
            self._api.iscsi_held.replace(VolumesHeld(names, self._of_others, is_complete=True))


def disk_mounts(host: Host, root_dir: str) -> dict[str, list[str]]:
    """By the disk's folder, ours or a kubelet's, where that has any. Blocks."""
    return {
        f"{top}/{interface}/{name}": points
        for top in (f"{root_dir}/{DISKS}", f"{root_dir}/{DISKS}/volumeDevices")
        for interface in names_in(host.files, top)
        if interface.startswith("iface-")
        for name in names_in(host.files, f"{top}/{interface}")
        if (points := host.mounts.under(f"{top}/{interface}/{name}"))
    }
