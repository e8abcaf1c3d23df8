"""Reads the signals. Each is cheap: a statvfs, a cgroup or a count, and never a call for pods' stats."""

import asyncio
import contextlib
from collections.abc import Callable

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Disk, Host, PathHung
from nodeagent.images.layout import Layout, LayoutFinder, disk_at
from nodeagent.pressure.signals import (
    FILESYSTEMS,
    MEMORY,
    PIDS,
    PODS_MEMORY,
    RESOURCES,
    Filesystem,
    SignalObservation,
    disk_readings,
)
from nodeagent.waiting import Live, all_of, first_of

LAYOUT_SECONDS = 5.0
DISK_SECONDS = 3.0  # memory must not wait long for a disk that hangs


class SignalObserver:
    def __init__(
        self, host: Host, view: RuntimeView, layouts: LayoutFinder, settings: Live[Settings]
    ) -> None:
        self._host = host
        self._view = view
        self._layouts = layouts
        self._settings = settings
        self._filesystems: dict[str, Filesystem] = {}
        self.layout: Layout | None = None  # the last that was found; it outlasts an outage of the runtime
        self.latest: dict[str, SignalObservation] = {}  # by signal; kept current by `wait_for`
        self.unreadable: dict[str, str] = {}  # by signal: why the last `read` lacks it
        self.layout_failure = ""  # of the last attempt to find it
        self.places = layouts.places

    @property
    def is_complete(self) -> bool:
        """Whether the last `read` covered every disk that can be known."""
        known = len(FILESYSTEMS) if self.layout and self.layout.image_disk_known else 1
        has_failed = bool(self.unreadable or self.layout_failure)
        return self.layout is not None and len(self._filesystems) == known and not has_failed

    async def find_layout(self) -> None:
        if self._view.error.value:
            return
        try:
            async with asyncio.timeout(LAYOUT_SECONDS):
                self.layout, self.layout_failure = await self._layouts.find(), ""
        except Unavailable:
            self._view.look_again()  # the view reports an outage
        except (RuntimeFailure, OSError) as error:
            self.layout_failure = str(error) or f"no answer within {LAYOUT_SECONDS:g} s"

    async def read(self) -> dict[str, SignalObservation]:
        """Without the signals that cannot be read."""
        disks, failures = await self._read_disks(self.layout)
        self._filesystems = {name: filesystem for name, (filesystem, _) in disks.items()}
        self.latest = self._read_machine()
        for name, (filesystem, disk) in disks.items():
            self.latest |= disk_readings(name, filesystem, disk)
        if self.layout is None and self.layout_failure:
            failures |= dict.fromkeys(("imagefs", "containerfs"), self.layout_failure)
        failures |= {
            "memory": "the root cgroup gives no working set",
            "pid": "the kernel gives no task count",
        }
        self.unreadable = {
            signal: cause
            for signal in RESOURCES
            if signal not in self.latest and (cause := failures.get(signal.partition(".")[0]))
        }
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

            with contextlib.suppress(OSError):  # the next `read` names it
                await self._host.usage.wait_for_disk(watched.path, disk_matters)

        devices = {filesystem.device: filesystem for filesystem in self._filesystems.values()}
        await first_of(self._host.usage.wait_until(machine_matters), *map(watch, devices.values()))

    def _read_machine(self) -> dict[str, SignalObservation]:
        machine = self._host.machine
        kubepods = kubepods_path(self._settings.value.cgroups, self._view.info.value)
        readings = {}
        for signal, path in ((MEMORY, "/"), (PODS_MEMORY, kubepods)):
            if (usage := self._host.usage.cgroup_usage(path)) and usage.working_set is not None:
                capacity = min(usage.memory_limit or machine.facts.memory, machine.facts.memory)
                readings[signal] = SignalObservation(
                    signal, max(0, capacity - usage.working_set), capacity, cgroup=path
                )
        with contextlib.suppress(OSError):
            capacity = machine.facts.max_pids
            readings[PIDS] = SignalObservation(
                PIDS, max(0, capacity - self._host.usage.task_count()), capacity
            )
        return readings

    async def _read_disks(
        self, layout: Layout | None
    ) -> tuple[dict[str, tuple[Filesystem, Disk]], dict[str, str]]:
        """The disks, and why others cannot be read."""
        paths = {"nodefs": layout.node_path if layout else self._settings.value.root_dir}
        if layout and layout.image_disk_known:
            paths |= {"imagefs": layout.image_path, "containerfs": layout.container_path}
        if layout and layout.content_path:
            paths["content"] = layout.content_path
        if layout is None and (info := self._view.info.value) and info.root_dir:
            paths["runtime"] = info.root_dir  # where it keeps everything, unless it is told otherwise
        distinct = list(dict.fromkeys(paths.values()))
        outcomes = dict(zip(distinct, await all_of(map(self._read_disk, distinct)), strict=True))
        disks = {name: disk for name, path in paths.items() if isinstance(disk := outcomes[path], Disk)}
        failures = {name: cause for name, path in paths.items() if isinstance(cause := outcomes[path], str)}
        found = {}
        for name in sorted(disks.keys() & FILESYSTEMS):
            disk = disks[name]
            roles = {role for role, other in disks.items() if other.device == disk.device}
            filesystem = Filesystem(
                paths[name],
                disk.device,
                disk.mountpoint,
                holds_layers=bool(roles & {"containerfs", "runtime"}),
                holds_images=bool(roles & {"imagefs", "content", "runtime"}),
                holds_volumes="nodefs" in roles,
            )
            found[name] = filesystem, disk
        return found, failures

    async def _read_disk(self, path: str) -> Disk | str | None:
        """Or why not. None: the folder is not there, as the root directory before the first pod."""
        try:
            async with asyncio.timeout(DISK_SECONDS):
                return await disk_at(self._host, path)
        except FileNotFoundError:
            return None
        except TimeoutError:
            return f"{path}: {PathHung(path).strerror}"
        except OSError as error:
            return f"{path}: {error.strerror}"
