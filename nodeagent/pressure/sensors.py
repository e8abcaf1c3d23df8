"""Reads the signals. Each is cheap: a statvfs, a cgroup or a count, and never a call for pods' stats."""

import asyncio
import contextlib
from collections.abc import Callable

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Disk, Host
from nodeagent.images.layout import Layout, LayoutFinder
from nodeagent.pressure.racing import first_of
from nodeagent.pressure.signals import (
    FILESYSTEMS,
    MEMORY,
    PIDS,
    PODS_MEMORY,
    Filesystem,
    Reading,
    disk_readings,
)
from nodeagent.waiting import Live

LAYOUT_SECONDS = 5.0


class Sensors:
    def __init__(
        self, host: Host, view: RuntimeView, layouts: LayoutFinder, settings: Live[Settings]
    ) -> None:
        self._host = host
        self._view = view
        self._layouts = layouts
        self._settings = settings
        self._filesystems: dict[str, Filesystem] = {}
        self.layout: Layout | None = None  # the last that was found; it outlasts an outage of the runtime
        self.latest: dict[str, Reading] = {}  # by signal; kept current by `wait_for`

    @property
    def is_complete(self) -> bool:
        """Whether the last `read` covered every disk that can be known."""
        known = len(FILESYSTEMS) if self.layout and self.layout.image_disk_known else 1
        return self.layout is not None and len(self._filesystems) == known

    async def find_layout(self) -> None:
        if not self._view.error.value:
            with contextlib.suppress(RuntimeFailure, OSError):
                async with asyncio.timeout(LAYOUT_SECONDS):
                    self.layout = await self._layouts.find()

    async def read(self) -> dict[str, Reading]:
        """Without the signals that cannot be read."""
        disks = await self._host.offload(self._read_disks, self.layout)
        self._filesystems = {name: filesystem for name, (filesystem, _) in disks.items()}
        self.latest = self._read_machine()
        for name, (filesystem, disk) in disks.items():
            self.latest |= disk_readings(name, filesystem, disk)
        return self.latest

    async def wait_for(self, matters: Callable[[], bool]) -> None:
        """Until `matters`, which is asked whenever `latest` is renewed, or until a disk cannot be read."""

        def machine_matters() -> bool:
            self.latest = self.latest | self._read_machine()
            return matters()

        async def watch(watched: Filesystem) -> None:
            def disk_matters(disk: Disk) -> bool:
                for name, filesystem in self._filesystems.items():
                    if filesystem.device == watched.device:
                        self.latest = self.latest | disk_readings(name, filesystem, disk)
                return matters()

            with contextlib.suppress(OSError):
                await self._host.files.wait_for_disk(watched.path, disk_matters)

        devices = {filesystem.device: filesystem for filesystem in self._filesystems.values()}
        await first_of(self._host.machine.wait_until(machine_matters), *map(watch, devices.values()))

    def _read_machine(self) -> dict[str, Reading]:
        machine = self._host.machine
        kubepods = kubepods_path(self._settings.value.cgroups, self._view.info.value)
        readings = {}
        for signal, path in ((MEMORY, "/"), (PODS_MEMORY, kubepods)):
            if (usage := machine.cgroup_usage(path)) and usage.working_set is not None:
                capacity = min(usage.memory_limit or machine.facts.memory, machine.facts.memory)
                readings[signal] = Reading(
                    signal, max(0, capacity - usage.working_set), capacity, cgroup=path
                )
        with contextlib.suppress(OSError):
            capacity = machine.facts.max_pids
            readings[PIDS] = Reading(PIDS, max(0, capacity - machine.task_count()), capacity)
        return readings

    def _read_disks(self, layout: Layout | None) -> dict[str, tuple[Filesystem, Disk]]:
        paths = {"nodefs": layout.node_path if layout else self._settings.value.root_dir}
        if layout and layout.image_disk_known:
            paths |= {"imagefs": layout.image_path, "containerfs": layout.container_path}
        if layout and layout.content_path:
            paths["content"] = layout.content_path
        disks = {}
        for name, path in paths.items():
            with contextlib.suppress(OSError):
                disks[name] = self._host.files.disk(path)
        found = {}
        for name in disks.keys() - {"content"}:
            disk = disks[name]
            roles = {role for role, other in disks.items() if other.device == disk.device}
            holds = ("containerfs" in roles, bool(roles & {"imagefs", "content"}))
            found[name] = Filesystem(paths[name], disk.device, disk.mountpoint, *holds), disk
        return found
