"""The Host seam in memory, with no threads."""

import asyncio
import contextlib
import errno
import posixpath
from collections.abc import Callable, Iterator
from typing import Literal, ParamSpec, TypeVar

from nodeagent.host.clock import Clock
from nodeagent.host.paths import is_within
from nodeagent.host.seam import PATH_DEADLINE_SECONDS, HungPath, PathHung, UsageReader
from nodeagent.sim.files import SimFiles
from nodeagent.sim.identity import LONE_NODE, NodeIdentity
from nodeagent.sim.machine import SimCgroups, SimMachine
from nodeagent.sim.mounts import SimMounts
from nodeagent.sim.power import DiskCheckpoint
from nodeagent.sim.tree import FileTree, failure

P = ParamSpec("P")
T = TypeVar("T")

ROOT_CAPACITY = 100 << 30
INODES = 6_000_000


class SimHost:
    def __init__(self, clock: Clock, identity: NodeIdentity = LONE_NODE) -> None:
        self.identity = identity
        self._tree = FileTree(clock, ROOT_CAPACITY, INODES)
        self._locks: set[str] = set()
        self._clock = clock
        self._disks: set[str] = set()  # their mount points
        self._hanging: dict[str, asyncio.Event] = {}  # folder -> its recovery
        self._stuck_since: dict[str, float] = {}
        self.files = SimFiles(self._tree)
        self.mounts = SimMounts(self._tree, self.files)
        self.machine = SimMachine(clock, identity.address)
        self.usage = UsageReader(self.files, self.machine)
        self.files.make_directory("/etc")
        self.files.write("/etc/hosts", b"127.0.0.1 localhost\n", durable=True)
        self.files.put("/etc/resolv.conf", "")

    def add_disk(self, mountpoint: str, capacity: int, inodes: int = INODES) -> None:
        """Mount an empty disk, or resize the one that is mounted there, "/" included."""
        self.files.make_directory(mountpoint)
        place = self._tree.locate(mountpoint)
        disk = place.existing().disk
        if disk.mountpoint == (place.path or "/"):
            disk.capacity, disk.inodes = capacity, inodes
            self._tree.announce(place.path)
        else:
            self._tree.mount(place, self._tree.new_disk(place.path, capacity, inodes))
            self._disks.add(place.path)

    def checkpoint(self) -> DiskCheckpoint:
        """The root disk as it is now, for `cut_power`."""
        return DiskCheckpoint(self._tree.locate("/").existing())

    def cut_power(self, committed: DiskCheckpoint, is_lost: Callable[[], bool]) -> int:
        """Mounts and cgroups go, and the root disk is as `committed`. Returns how many files were emptied.

        `is_lost` decides for each file whose data may not have reached the disk. Reboot the runtime first.
        """
        for point in [point for point in self._tree.mounted if point not in self._disks]:
            self._tree.mounted.pop(point).covered_by = None
        for path in list(self.machine.cgroups):
            self.machine.remove_cgroup(path)
        return committed.restore(self._clock.monotonic(), is_lost)

    def hang(self, folder: str) -> Callable[[], None]:
        """`offload_at` gets no answer at or below a folder. Returns the call that ends this."""
        recovery = self._hanging[folder] = asyncio.Event()

        def recover() -> None:
            del self._hanging[folder]
            self._stuck_since = {
                p: since for p, since in self._stuck_since.items() if not is_within(p, folder)
            }
            recovery.set()

        return recover

    def cgroups(self, driver: Literal["cgroupfs", "systemd"]) -> SimCgroups:
        return SimCgroups(self.machine, driver)

    @contextlib.contextmanager
    def lock(self, path: str) -> Iterator[None]:
        if path in self._locks:
            raise failure(errno.EWOULDBLOCK, path)
        self.files.make_directory(posixpath.dirname(path))
        self._locks.add(path)
        try:
            yield
        finally:
            self._locks.remove(path)

    async def offload(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return work(*args, **kwargs)

    async def offload_at(self, path: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        for recovery in [event for folder, event in self._hanging.items() if is_within(path, folder)]:
            now = self._clock.monotonic()
            left = self._stuck_since.setdefault(path, now) + PATH_DEADLINE_SECONDS - now
            try:
                await asyncio.wait_for(recovery.wait(), max(left, 0))
            except TimeoutError:
                raise PathHung(path) from None
        return work(*args, **kwargs)

    def hung_paths(self) -> list[HungPath]:
        silences = ((path, self._clock.monotonic() - since) for path, since in self._stuck_since.items())
        return [HungPath(path, seconds) for path, seconds in silences if seconds >= PATH_DEADLINE_SECONDS]
