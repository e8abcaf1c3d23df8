"""A simulated machine: its processes, cgroups and usage figures."""

import asyncio
import errno
import itertools
import posixpath
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Literal

from msgspec.structs import asdict, replace

from nodeagent.host.cgroup_values import (
    CgroupDetails,
    CgroupLimits,
    CgroupName,
    CgroupUsage,
    DaemonLimits,
    Pressure,
    Stall,
    as_path,
    cgroup_path,
)
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Interface, MachineFacts, OomVictim
from nodeagent.sim.addressing import SimAddressing
from nodeagent.sim.path_map import PathMap
from nodeagent.sim.tree import failure
from nodeagent.waiting import Wakeup

_AGENT_CGROUP = "/system.slice/nodeagent.service"
_SYSTEM_TASKS = 120
_SHORTEST_STEP = 2.0  # seconds
_MEMORY_STEPS = 500
_ADDED_UP = ("cpu_nanoseconds", "memory_usage", "working_set", "rss", "page_faults", "major_page_faults")


class _SteadySum:
    """The running total that the kernel keeps, of the cgroups in which only CPU time grows."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[str, int]] = {}  # by path: its figures at time 0, and its CPU rate
        self._totals = dict.fromkeys((*_ADDED_UP, "rate"), 0)

    def add(self, path: str, usage: CgroupUsage, cores: float, now: float) -> None:
        part = {name: getattr(usage, name) or 0 for name in _ADDED_UP} | {"rate": round(cores * 1e9)}
        part["cpu_nanoseconds"] -= round(part["rate"] * now)
        self._parts[path] = part
        self._totals = {name: total + part[name] for name, total in self._totals.items()}

    def __len__(self) -> int:
        return len(self._parts)

    def remove(self, path: str) -> None:
        part = self._parts.pop(path)
        self._totals = {name: total - part[name] for name, total in self._totals.items()}

    def at(self, now: float) -> CgroupUsage:
        totals: dict[str, Any] = dict(self._totals)
        totals["cpu_nanoseconds"] += round(totals.pop("rate") * now)
        return CgroupUsage(**totals)


def _tops(path: str) -> set[str]:
    return {"/", "/".join(path.split("/")[:2])}


class SimMachine:
    """A cgroup without figures of its own shows the sum of those below it; "/" is the node."""

    def __init__(self, clock: Clock, address: str) -> None:
        self._clock = clock
        self.facts = MachineFacts(
            cpus=4,
            memory=8 << 30,
            swap=0,
            max_pids=32768,
            boot_time=clock.wall() - clock.monotonic(),
            cgroup_version=2,
            architecture="amd64",
            kernel="6.1.0-simulated",
        )
        self.cgroups: PathMap[tuple[CgroupName, CgroupLimits]] = PathMap()  # those made by a driver
        self._own_cgroup = _AGENT_CGROUP
        self._pids = itertools.count(1000)
        self._processes: dict[int, str] = {}  # their cgroups
        self._members: PathMap[list[int]] = PathMap()  # the reverse
        self._exit_listeners: dict[int, list[Callable[[], None]]] = {}
        self._readers: PathMap[Callable[[], CgroupUsage]] = PathMap()
        self._steady_sums: dict[str, _SteadySum] = defaultdict(_SteadySum)  # of "/" and its children
        self._varying: PathMap[Callable[[], CgroupUsage]] = PathMap()  # the readers that are in no sum
        self._spent: dict[str, int] = {}  # CPU time of removed cgroups, by the ancestors that keep it
        self._growth: dict[str, float] = {}
        self._waiters: list[Wakeup] = []
        self.oom_victims: asyncio.Queue[OomVictim] = asyncio.Queue()
        self.addressing = SimAddressing(address)
        self.set_cgroup_usage("/init.scope", lambda: self._steady(millicores=40, memory=400 << 20))
        self.set_cgroup_usage(_AGENT_CGROUP, lambda: self._steady(millicores=10, memory=64 << 20))

    # What the simulated runtime does to the machine.

    def spawn(self, cgroup: str = "/") -> int:
        pid = next(self._pids)
        self._processes[pid] = cgroup
        self._members.setdefault(cgroup, []).append(pid)
        self._announce()
        return pid

    def exit(self, pid: int) -> None:
        if (cgroup := self._processes.pop(pid, None)) is not None:
            self._members[cgroup].remove(pid)
            if not self._members[cgroup]:
                del self._members[cgroup]
        for listener in self._exit_listeners.pop(pid, ()):
            listener()
        self._announce()

    def set_cgroup_usage(self, path: str, read: Callable[[], CgroupUsage] | None) -> None:
        """None takes the figures away. Its CPU time stays in the counters above it, as in the kernel."""
        path = as_path(path)
        self.usage_changed(path, growth=0)
        if read:
            self._readers[path] = self._varying[path] = read
        elif last := self._readers.pop(path, None):
            del self._varying[path]
            spent = last().cpu_nanoseconds or 0
            while path != "/":
                path = posixpath.dirname(path)
                if path == "/" or path in self.cgroups:
                    self._spent[path] = self._spent.get(path, 0) + spent

    def usage_changed(self, path: str, growth: float) -> None:
        """While any cgroup's memory grows (bytes a second), waits look again at each small step of it."""
        if (read := self._readers.get(as_path(path))) and as_path(path) not in self._varying:
            self._varying[as_path(path)] = read
            for top in _tops(as_path(path)):
                self._steady_sums[top].remove(as_path(path))
        self._growth.pop(as_path(path), None)
        if growth:
            self._growth[as_path(path)] = growth
        self._announce()

    def usage_is_steady(self, path: str, cores: float) -> None:
        """Until `usage_changed`, only its CPU time grows. The node's figures then need no look at it."""
        if read := self._varying.pop(as_path(path), None):
            for top in _tops(as_path(path)):
                self._steady_sums[top].add(as_path(path), read(), cores, self._clock.monotonic())

    def _announce(self) -> None:
        for wakeup in self._waiters:
            wakeup.set()

    def remove_cgroup(self, path: str) -> None:
        for pid in sorted(pid for cgroup in self._members.within(path) for pid in self._members[cgroup]):
            self.exit(pid)
        for below in self._readers.within(path):
            self.set_cgroup_usage(below, None)
        for below in self.cgroups.within(path):
            del self.cgroups[below]
            self._spent.pop(below, None)

    # The seam.

    def addresses(self) -> Sequence[str]:
        return self.addressing.routed

    def interfaces(self) -> list[Interface]:
        uptime = self._clock.monotonic()
        return [Interface("eth0", int(uptime * 2000), 0, int(uptime * 1000), 0)]

    def interfaces_of(self, pid: int) -> list[Interface]:
        self.cgroup_of(pid)
        return self.interfaces()

    def device_name(self, device: int) -> str:
        return f"/dev/sim{device}"

    def release_memory(self) -> None:
        """A simulated machine does not count the agent's."""

    def task_count(self) -> int:
        return _SYSTEM_TASKS + len(self._processes)

    def swap_used(self) -> int:
        return 0

    def cgroup_of(self, pid: int) -> str:
        if pid and pid not in self._processes:
            raise failure(errno.ENOENT, f"/proc/{pid}/cgroup")
        return self._processes.get(pid, self._own_cgroup)

    def enter_cgroup(self, path: str) -> None:
        usage = self._readers[self._own_cgroup]
        self.set_cgroup_usage(self._own_cgroup, None)
        self._own_cgroup = as_path(path)
        self.set_cgroup_usage(path, usage)

    def cgroup_usage(self, path: str) -> CgroupUsage | None:
        path = as_path(path)
        if read := self._readers.get(path):
            return read()
        if steady := self._steady_sums.get(path):
            parts = [self._varying[below]() for below in self._varying.within(path)]
            parts.append(steady.at(self._clock.monotonic()))
        else:
            parts = [self._readers[below]() for below in self._readers.within(path)]
        if not parts and path not in self.cgroups:
            return None
        totals = {name: sum(getattr(part, name) or 0 for part in parts) for name in _ADDED_UP}
        totals["cpu_nanoseconds"] += self._spent.get(path, 0)
        limit = self.cgroups[path][1].memory if path in self.cgroups else None
        return CgroupUsage(**totals, memory_limit=limit)

    def cgroup_swap(self, path: str) -> tuple[int, int | None] | None:
        path = as_path(path)
        return (0, None) if path == "/" or path in self._readers or path in self.cgroups else None

    def cgroup_details(self, path: str) -> CgroupDetails:
        """Nothing is throttled or swapped, and no disk is busy."""
        path = as_path(path)
        if (usage := self.cgroup_usage(path)) is None:
            return CgroupDetails()
        cpu = usage.cpu_nanoseconds or 0
        return CgroupDetails(
            limits=self.cgroups[path][1] if path in self.cgroups else CgroupLimits(memory=usage.memory_limit),
            user_nanoseconds=cpu - cpu // 4,
            system_nanoseconds=cpu // 4,
            cache=(usage.memory_usage or 0) - (usage.rss or 0),
            swap=0,
            processes=len(self._members.get(path, ())),
            threads=sum(len(self._members[cgroup]) for cgroup in self._members.within(path)),
        )

    def cgroup_processes(self, path: str) -> int | None:
        return self.cgroup_details(path).processes

    def cgroup_pressure(self, path: str) -> Pressure:
        """Nothing ever waits."""
        if self.facts.cgroup_version == 1 or self.cgroup_usage(path) is None:
            return {}
        return {
            name: dict.fromkeys(("some", "full"), Stall(0, 0.0, 0.0, 0.0)) for name in ("cpu", "memory", "io")
        }

    async def wait_until(self, holds: Callable[[], bool]) -> None:
        self._waiters.append(wakeup := Wakeup())
        try:
            while not holds():
                rate = sum(map(abs, self._growth.values()))
                await wakeup.wait(
                    max(_SHORTEST_STEP, self.facts.memory / _MEMORY_STEPS / rate) if rate else None
                )
        finally:
            self._waiters.remove(wakeup)

    async def system_oom_victims(self) -> AsyncIterator[OomVictim]:
        while True:
            yield await self.oom_victims.get()

    def on_exit(self, pid: int, exited: Callable[[], None]) -> Callable[[], None]:
        wanted = True

        def deliver() -> None:
            if wanted:
                exited()

        def cancel() -> None:
            nonlocal wanted
            wanted = False

        def schedule() -> None:
            if wanted:
                asyncio.get_running_loop().call_soon(deliver)

        if pid in self._processes:
            self._exit_listeners.setdefault(pid, []).append(schedule)
        else:
            schedule()
        return cancel

    def _steady(self, millicores: int, memory: int) -> CgroupUsage:
        uptime = self._clock.monotonic()
        cpu = int(uptime * millicores * 1e6)
        return CgroupUsage(cpu, memory * 5 // 4, memory, memory * 3 // 4, int(uptime * 50), 0)


class SimCgroups:
    def __init__(self, machine: SimMachine, driver: Literal["cgroupfs", "systemd"]) -> None:
        self._machine = machine
        self._driver = driver

    def path(self, name: CgroupName) -> str:
        return cgroup_path(name, self._driver)

    def ensure(self, name: CgroupName, limits: CgroupLimits) -> None:
        if name[:-1] and self.limits(name[:-1]) is None:
            raise failure(errno.ENOENT, self.path(name[:-1]))
        if before := self.limits(name):
            limits = replace(limits, huge_pages=before.huge_pages | limits.huge_pages)
        self._machine.cgroups[self.path(name)] = (name, limits)

    def limit_existing(self, name: CgroupName, limits: DaemonLimits) -> None:
        if (before := self.limits(name)) is None:
            raise failure(errno.ENOENT, self.path(name))
        given = {field: value for field, value in asdict(limits).items() if value is not None}
        self._machine.cgroups[self.path(name)] = (name, replace(before, **given))

    def limits(self, name: CgroupName) -> CgroupLimits | None:
        """What `ensure` last set; None if there is no such cgroup."""
        found = self._machine.cgroups.get(self.path(name))
        return found[1] if found else None

    def children(self, name: CgroupName) -> list[CgroupName]:
        parent = self.path(name)
        made = self._machine.cgroups.items()
        return sorted(child for path, (child, _) in made if posixpath.dirname(path) == parent)

    def remove(self, name: CgroupName) -> None:
        self._machine.remove_cgroup(self.path(name))
