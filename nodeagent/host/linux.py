"""The Host seam on Linux."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from typing import Literal, ParamSpec, TypeVar

from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroupfs import CgroupfsDriver
from nodeagent.host.descriptors import opened
from nodeagent.host.files import LinuxFiles
from nodeagent.host.machine import LinuxMachine
from nodeagent.host.mounts import LinuxMounts
from nodeagent.host.seam import Cgroups, HungPath, UsageReader
from nodeagent.host.threads import Threads

P = ParamSpec("P")
T = TypeVar("T")


class LinuxHost:
    def __init__(self) -> None:
        self._threads = Threads()
        self._tree = CgroupTree.discover()
        self.files = LinuxFiles(self._threads)
        self._guard = self.files.guard
        self.mounts = LinuxMounts(self.files)
        self.machine = LinuxMachine(self._tree)
        self.usage = UsageReader(self.files, self.machine)

    def cgroups(self, driver: Literal["cgroupfs", "systemd"]) -> Cgroups:
        if driver == "cgroupfs":
            return CgroupfsDriver(self._tree)
        from nodeagent.host.systemd_slices import SystemdDriver  # only this driver needs D-Bus

        return SystemdDriver(self._tree)

    @contextlib.contextmanager
    def lock(self, path: str) -> Iterator[None]:
        flags = os.O_DIRECTORY
        if not os.path.isdir(path):
            self.files.make_directory(os.path.dirname(path))
            flags = os.O_CREAT | os.O_NOFOLLOW
        # Not for writing, so that the agent can start on a read-only disk.
        with opened(path, os.O_RDONLY | flags) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    async def offload(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._threads.run(work, *args, **kwargs)

    async def offload_at(self, path: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._guard.run(path, lambda: work(*args, **kwargs))

    def hung_paths(self) -> list[HungPath]:
        return self._guard.hung()
