"""The Host with overrides applied to its figures, so that eviction, image GC and stats all see the same."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from typing import Literal, ParamSpec, TypeVar

from msgspec.structs import replace

from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.host.seam import Cgroups, Disk, Host, HungPath, UsageReader
from nodeagent.pressure.overrides import Overrides

P = ParamSpec("P")
T = TypeVar("T")


class OverriddenHost:
    """Only `usage` differs."""

    def __init__(self, host: Host, overrides: Overrides) -> None:
        self._host = host
        self.files, self.mounts, self.machine = host.files, host.mounts, host.machine
        self.usage = _OverriddenUsage(host, overrides)

    def cgroups(self, driver: Literal["cgroupfs", "systemd"]) -> Cgroups:
        return self._host.cgroups(driver)

    def lock(self, path: str) -> AbstractContextManager[None]:
        return self._host.lock(path)

    async def offload(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._host.offload(work, *args, **kwargs)

    async def offload_at(self, path: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._host.offload_at(path, work, *args, **kwargs)

    def hung_paths(self) -> list[HungPath]:
        return self._host.hung_paths()


class _Waits:
    """The real host knows nothing of overrides, so its waits must begin again when they change."""

    def __init__(self) -> None:
        self._under_way: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def until_interrupted(self) -> AsyncIterator[None]:
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._under_way.add(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
        finally:
            self._under_way.discard(timeout)

    def interrupt(self) -> None:
        while self._under_way:
            self._under_way.pop().reschedule(0)


class _OverriddenUsage(UsageReader):
    def __init__(self, host: Host, overrides: Overrides) -> None:
        super().__init__(host.files, host.machine)
        self._overrides = overrides
        self._waits = _Waits()
        overrides.in_force.subscribe(self._waits.interrupt)

    def disk(self, path: str) -> Disk:
        return self._seen(self._files.disk(path))

    async def wait_for_disk(self, path: str, wanted: Callable[[Disk], bool]) -> Disk:
        while True:
            async with self._waits.until_interrupted():
                return self._seen(
                    await self._files.wait_for_disk(path, lambda disk: wanted(self._seen(disk)))
                )

    def _seen(self, disk: Disk) -> Disk:
        if not self._overrides.in_force.value:
            return disk
        withheld = self._overrides.withheld
        available = _within(disk.available - withheld(("ephemeral-storage", disk.device)), disk.capacity)
        inodes_free = _within(disk.inodes_free - withheld(("inodes", disk.device)), disk.inodes)
        used = _within(disk.used + disk.available - available, disk.capacity)
        return replace(disk, available=available, used=used, inodes_free=inodes_free)

    def task_count(self) -> int:
        return max(0, self._machine.task_count() + self._overrides.withheld(("pids", "")))

    def cgroup_usage(self, path: str) -> CgroupUsage | None:
        usage, withheld = self._machine.cgroup_usage(path), self._overrides.withheld(("memory", path))
        if not withheld or usage is None or usage.working_set is None:
            return usage
        working_set = max(1, usage.working_set + withheld)  # stats take a zero for "not measured"
        return replace(usage, working_set=working_set, memory_usage=max(working_set, usage.memory_usage or 0))

    async def wait_until(self, holds: Callable[[], bool]) -> None:
        while True:
            async with self._waits.until_interrupted():
                return await self._machine.wait_until(holds)


def _within(amount: int, capacity: int) -> int:
    return max(0, min(amount, capacity))
