"""Follows the simulated node's disks and memory, change by change, beside their thresholds."""

from collections.abc import Iterator

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Disk
from nodeagent.images.plan import collects_for_space
from nodeagent.pressure.signals import FILESYSTEMS, MEMORY, PODS_MEMORY
from nodeagent.sim.scenario.model import DiskName, ScenarioMachine
from nodeagent.sim.scenario.outcome import ThresholdLine, UsageSeries
from nodeagent.sim.scenario.stage import MOUNTPOINTS, Stage

_HOLDS = {
    "single": {"disk": "images, writable layers and logs"},
    "dedicated-image": {"disk": "logs and volumes", "imageDisk": "images and writable layers"},
    "split-image": {"disk": "writable layers and logs", "imageDisk": "images"},
}


class Gauges:
    def __init__(self, stage: Stage, machine: ScenarioMachine, settings: Settings) -> None:
        self._stage = stage
        self.disks = {name: _disk_gauge(name, machine, settings) for name in machine.disks}
        memory = machine.memory.size
        self.memory = UsageSeries(
            "Memory", memory, tuple(_thresholds("memory", memory, settings)), [], (MEMORY, PODS_MEMORY)
        )
        self.pods = UsageSeries("Running pods", settings.pods.max_pods, (), [(0, 0)])

    def record(self, gauge: UsageSeries, amount: int) -> None:
        if not gauge.points or gauge.points[-1][1] != amount:
            gauge.points.append((self._stage.clock.elapsed(), amount))

    async def follow_disk(self, name: DiskName) -> None:
        def record(disk: Disk) -> bool:
            self.record(self.disks[name], disk.used)
            return False

        await self._stage.host.files.wait_for_disk(MOUNTPOINTS[name], record)

    async def follow_memory(self) -> None:
        machine = self._stage.host.machine

        def record() -> bool:
            usage = machine.cgroup_usage("/")
            self.record(self.memory, min((usage and usage.working_set) or 0, self.memory.capacity))
            return False

        await machine.wait_until(record)


def _disk_gauge(name: DiskName, machine: ScenarioMachine, settings: Settings) -> UsageSeries:
    size, policy = machine.disks[name].size, settings.image_gc
    lines = list(_thresholds("nodefs", size, settings)) if name == "disk" else []
    if name == machine.image_disk:
        lines += _thresholds("imagefs", size, settings)
        if collects_for_space(policy):
            percents = {"high": policy.high_percent, "low": policy.low_percent}
            lines += [
                ThresholdLine(f"GC {kind} threshold {share}%", size * share // 100, False)
                for kind, share in percents.items()
            ]
    return UsageSeries(
        f"Disk {MOUNTPOINTS[name]} ({_HOLDS[machine.layout][name]})",
        size,
        tuple(lines),
        [],
        tuple(f"{filesystem}.available" for filesystem in FILESYSTEMS),
        MOUNTPOINTS[name],
    )


def _thresholds(resource: str, capacity: int, settings: Settings) -> Iterator[ThresholdLine]:
    for kind, thresholds in (("hard", settings.eviction.hard), ("soft", settings.eviction.soft)):
        if threshold := thresholds.get(f"{resource}.available"):
            yield ThresholdLine(
                f"{kind} {resource} < {threshold.text}", max(0, capacity - threshold.of(capacity)), True
            )
