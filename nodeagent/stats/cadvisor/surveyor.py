"""Reads every cgroup for /metrics/cadvisor, for as long as someone scrapes it."""

import asyncio
import contextlib
from typing import Literal

from msgspec.structs import replace

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.usage import ContainerUsage
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.identity import machine_id, system_uuid
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.stats.cadvisor.rows import Row, Target, read_row, row_from_stats
from nodeagent.stats.cadvisor.runtime_metrics import Report, RuntimeMetrics, sort_out
from nodeagent.stats.cadvisor.targets import TargetFinder
from nodeagent.stats.cadvisor.text import Survey, render
from nodeagent.stats.cgroup_finder import LivePod, list_live_pods
from nodeagent.stats.disks import disks_if_known
from nodeagent.stats.gather import POD_SECONDS
from nodeagent.stats.history import MILLISECOND, History
from nodeagent.stats.pacer import Pacer
from nodeagent.stats.sample import Disks
from nodeagent.stats.sampler import PSI_GATE
from nodeagent.waiting import Live


class CgroupSurveyor(Pacer[Survey, Literal["text"]]):
    """Cgroups cost the runtime nothing, and answer when a shim does not. CRI stats only fill their gaps."""

    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        layouts: LayoutFinder,
        settings: Live[Settings],
        clock: Clock,
    ) -> None:
        super().__init__(host, clock)
        self._runtime = runtime
        self._view = view
        self._layouts = layouts
        self._settings = settings
        self._finder = TargetFinder(runtime, host.machine, clock)
        self._runtime_metrics = RuntimeMetrics(runtime, clock)
        self._history = History(clock)

    async def _collect(self) -> Survey:
        pods = await list_live_pods(self._view)
        targets, disks = await asyncio.gather(
            self._finder.targets(pods, kubepods_path(self._settings.value.cgroups, self._view.info.value)),
            disks_if_known(self._layouts, self._host),
        )
        metrics, stats = await asyncio.gather(self._runtime_metrics.fetch(), self._stats(pods, targets))
        report = await self._host.offload(sort_out, *metrics)
        rows = await self._host.offload(self._read, targets, stats, report, disks)
        return Survey(rows, report.families)

    async def _render(self, sample: Survey | None, form: Literal["text"]) -> bytes:
        return await self._host.offload(self._page, sample)

    def _rest(self) -> None:
        super()._rest()
        self._finder = TargetFinder(self._runtime, self._host.machine, self._clock)
        self._host.machine.release_memory()

    async def _stats(self, pods: list[LivePod], targets: list[Target]) -> dict[str, ContainerUsage]:
        """For containers with no cgroup on this machine, as under a runtime that uses virtual machines."""
        lacking = {target.identity.name for target in targets if not target.has_cgroup}
        found: dict[str, ContainerUsage] = {}

        async def ask(sandbox_id: str) -> None:
            with contextlib.suppress(RuntimeFailure):
                found.update((u.id, u) for u in await self._runtime.container_usage(POD_SECONDS, sandbox_id))

        await asyncio.gather(*(ask(p.sandbox.id) for p in pods if any(c.id in lacking for c in p.containers)))
        return found

    def _read(
        self, targets: list[Target], stats: dict[str, ContainerUsage], report: Report, disks: Disks | None
    ) -> list[Row]:
        machine, with_pressure = self._host.machine, PSI_GATE in self._settings.value.gates
        rows = []
        for target in targets:
            key = target.identity.name
            row = (
                read_row(machine, target, with_pressure)
                if target.has_cgroup
                else row_from_stats(target, stats.get(key))
            )
            if row is None:
                continue
            row.stamp = self._history.begin() // MILLISECOND
            row.reported = report.samples.get(key, row.reported)
            if target.identity.id == "/":
                self._complete_node(row, disks)
            rows.append(row)
        return rows

    def _complete_node(self, row: Row, disks: Disks | None) -> None:
        machine = self._host.machine
        if row.details.limits:
            row.details = replace(
                row.details, limits=replace(row.details.limits, memory=machine.facts.memory)
            )
        if disks:
            measured = filter(None, (disks.node, disks.images, disks.containers, disks.content))
            row.filesystems = tuple({machine.device_name(disk.device): disk for disk in measured}.items())

    def _page(self, survey: Survey | None) -> bytes:
        files = self._host.files
        labels = {
            "boot_id": self._clock.boot_id,
            "machine_id": machine_id(files),
            "system_uuid": system_uuid(files),
        }
        return render(survey, self._host.machine.facts, labels)
