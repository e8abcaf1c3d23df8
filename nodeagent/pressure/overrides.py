"""Overrides of eviction signals, and the Host that shows them to eviction, image GC and stats alike.

They live in memory only, so a restart ends them.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AbstractContextManager
from typing import Literal, NoReturn, ParamSpec, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.config.settings import Settings, Threshold
from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Cgroups, Disk, Host, HungPath, UsageReader
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import rfc3339
from nodeagent.pressure.signals import Resource, SignalObservation, format_amount
from nodeagent.waiting import Live, Wakeup

# What is really measured: a device, a cgroup or "". Signals that share one show the same figure.
Source = tuple[Resource, int | str]


P = ParamSpec("P")
T = TypeVar("T")


class Override(Struct, frozen=True):
    signal: str
    value: str  # as it was asked for
    source: Source
    withheld: int  # taken off every real reading, so what is freed or used afterwards still shows
    ends_at: float  # monotonic; may be infinite
    until: str  # the same in RFC 3339, or empty

    def __str__(self) -> str:
        return f"{self.signal}={self.value}"


class Overrides:
    def __init__(self, settings: Live[Settings], clock: Clock, journal: Journal) -> None:
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._wakeup = Wakeup()
        self.in_force: Live[tuple[Override, ...]] = Live(())
        self.in_force.subscribe(self._wakeup.set)
        settings.subscribe(self._wakeup.set)

    def withheld(self, source: Source) -> int:
        return next((override.withheld for override in self.in_force.value if override.source == source), 0)

    def impose(
        self, wanted: Mapping[str, Threshold], real: Mapping[str, SignalObservation], seconds: float
    ) -> None:
        """All of them, or none and a Refusal. `real` are readings without overrides; 0 seconds is no end."""
        if not self._settings.value.eviction.allow_overrides:
            remedy = (
                "What the agent then removes or evicts is real. To allow it, set that to true and reload."
            )
            raise Refusal(
                Problem("pressure overrides are off", remedy, field="nodeagent.allowPressureOverrides")
            )
        ends_at = self._clock.monotonic() + seconds if seconds else math.inf
        until = rfc3339(self._clock.wall() + seconds) if seconds else ""
        new: dict[Source, Override] = {}
        for signal, amount in wanted.items():
            reading = _checked(signal, amount, real.get(signal))
            source = (reading.resource, reading.filesystem.device if reading.filesystem else reading.cgroup)
            if source in new:
                raise Refusal(
                    Problem(f"is on the same disk as {new[source].signal}", "Set only one.", field=signal)
                )
            withheld = reading.available - amount.of(reading.capacity)
            new[source] = Override(signal, amount.text, source, withheld, ends_at, until)
        for override in new.values():
            self._journal.warning(NODE, "PressureOverrideSet", _describe(override))
        self.in_force.replace((*(old for old in self.in_force.value if old.source not in new), *new.values()))

    def clear(self, signals: Collection[str]) -> None:
        """Those of the signals; all if none is named."""
        self._end([each for each in self.in_force.value if not signals or each.signal in signals], "cleared")

    def problems(self) -> list[Problem]:
        return [
            Problem(_describe(each), "End it with 'nodeagent pressure clear'.")
            for each in self.in_force.value
        ]

    async def run(self) -> NoReturn:
        while True:
            if not self._settings.value.eviction.allow_overrides:
                self._end(self.in_force.value, "nodeagent.allowPressureOverrides was turned off")
            now = self._clock.monotonic()
            self._end([each for each in self.in_force.value if each.ends_at <= now], "its time is up")
            next_end = min((each.ends_at for each in self.in_force.value), default=math.inf)
            await self._wakeup.wait(None if math.isinf(next_end) else next_end - now)

    def _end(self, ended: Collection[Override], why: str) -> None:
        for override in ended:
            self._journal.normal(NODE, "PressureOverrideEnded", f"The override {override} has ended: {why}")
        self.in_force.replace(tuple(each for each in self.in_force.value if each not in ended))


def _checked(signal: str, amount: Threshold, reading: SignalObservation | None) -> SignalObservation:
    if reading is None:
        remedy = "'nodeagent pressure' lists the signals that can."
        raise Refusal(Problem("cannot be measured on this node just now", remedy, field=signal))
    if amount.of(reading.capacity) > reading.capacity:
        capacity = format_amount(reading.resource, reading.capacity)
        raise Refusal(
            Problem(f"{amount.text} is more than the capacity", f"Give at most {capacity}.", field=signal)
        )
    return reading


def _describe(override: Override) -> str:
    end = f"until {override.until}" if override.until else "until it is cleared"
    return f"The override {override} is in force {end}; what is removed or evicted for it is real"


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
