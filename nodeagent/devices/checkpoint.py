"""Which container holds which devices. It outlasts the agent and the plugins."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec import Struct

from nodeagent.devices.plugin import ContainerEdits
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.state import CheckpointFile

FORMAT = 1
# On each container, its device IDs by resource, in JSON: a lost file must not make them look free.
DEVICES_ANNOTATION = "nodeagent.devices"


class DeviceAllocation(Struct, frozen=True, rename="camel", omit_defaults=True):
    ids: tuple[str, ...]
    edits: ContainerEdits | None = None  # None: the plugin must be asked for them again
    pre_start: bool = False


Grants = dict[str, DeviceAllocation]  # by resource


class _Stored(Struct, frozen=True, rename="camel"):
    boot_id: str
    resources: frozenset[str]
    pods: dict[str, dict[str, Grants]]  # by UID and container


class DeviceCheckpoint:
    def __init__(self, host: Host, journal: Journal, state_dir: str, boot_id: str) -> None:
        self._file = CheckpointFile(
            host, journal, f"{state_dir}/devices.json", _Stored(boot_id, frozenset(), {}), FORMAT
        )
        self._journal = journal
        self._boot_id = boot_id
        self._pods: dict[str, dict[str, Grants]] = {}
        self.resources: frozenset[str] = frozenset()  # those whose plugins the next start should expect
        self.is_lost = False  # and with it, which resources had plugins before this start

    async def load(self) -> None:
        stored = await self._file.load()
        self.resources, self.is_lost = stored.resources, await self._file.is_lost()
        for uid, containers in stored.pods.items():
            for container, grants in containers.items():
                for resource, grant in grants.items():
                    # What a plugin made for a device, such as its CDI file, rarely survives a reboot.
                    is_fresh = stored.boot_id == self._boot_id
                    self.record(uid, container, resource, grant if is_fresh else DeviceAllocation(grant.ids))

    async def save(self) -> bool:
        """False if the disk refuses."""
        return await self._file.update(lambda: _Stored(self._boot_id, self.resources, dict(self._pods)))

    @property
    def holders(self) -> Collection[str]:
        return tuple(self._pods)

    def grants(self, uid: str, container: str) -> Mapping[str, DeviceAllocation]:
        return self._pods.get(uid, {}).get(container, {})

    def entries(self) -> Iterator[tuple[str, str, str, tuple[str, ...]]]:
        """Each is a pod's UID, a container, a resource, and the devices."""
        for uid, containers in self._pods.items():
            for container, grants in containers.items():
                yield from ((uid, container, resource, grant.ids) for resource, grant in grants.items())

    def held_by(self, uid: str, resource: str) -> set[str]:
        containers = self._pods.get(uid, {}).values()
        return {name for grants in containers if resource in grants for name in grants[resource].ids}

    def held(self, resource: str) -> set[str]:
        return {name for uid in self._pods for name in self.held_by(uid, resource)}

    def record(self, uid: str, container: str, resource: str, grant: DeviceAllocation) -> None:
        containers = self._pods.get(uid, {})
        self._pods[uid] = containers | {container: containers.get(container, {}) | {resource: grant}}

    def free(self, uid: str) -> bool:
        """False if it held nothing."""
        return self._pods.pop(uid, None) is not None

    def annotation(self, uid: str, container: str) -> str:
        return msgspec.json.encode(
            {r: grant.ids for r, grant in self.grants(uid, container).items()}
        ).decode()

    def recover(self, uid: str, container: str, annotation: str) -> None:
        """The container's word counts: the file may be lost, or older than a write that failed."""
        try:
            holdings = msgspec.json.decode(annotation, type=dict[str, tuple[str, ...]])
        except msgspec.DecodeError as error:
            message = f"The devices of container {container} in pod {uid} cannot be read back: {error}"
            self._journal.warning(NODE, "FailedDeviceRecovery", f"{message}. Make that pod anew.")
            return
        for resource, ids in holdings.items():
            if self.grants(uid, container).get(resource, DeviceAllocation(())).ids != ids:
                self.record(uid, container, resource, DeviceAllocation(ids))
