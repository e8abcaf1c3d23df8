"""Reads every cgroup for /metrics/cadvisor, for as long as someone scrapes it."""

import asyncio
import posixpath
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.dialects import Dialect
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Sandbox, dialect_of
from nodeagent.cri.usage import ContainerUsage
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.identity import machine_id, system_uuid
from nodeagent.host.seam import Disk, Host, Machine
from nodeagent.images.layout import LayoutFinder
from nodeagent.stats.cadvisor.rows import CgroupTarget, Row, SeriesLabels, read_row, row_from_stats
from nodeagent.stats.cadvisor.runtime_metrics import RuntimeMetrics, RuntimeMetricsReport, sort_out
from nodeagent.stats.cadvisor.text import CgroupSurvey, render
from nodeagent.stats.cgroup_finder import CgroupFinder, LivePod, list_live_pods
from nodeagent.stats.disks import known_disks
from nodeagent.stats.gather import POD_SECONDS
from nodeagent.stats.history import MILLISECOND, History
from nodeagent.stats.sampler import PSI_GATE
from nodeagent.stats.scheduler import SampleScheduler
from nodeagent.stats.warnings import StatsWarnings
from nodeagent.waiting import Live

_OF_WRITABLE_LAYER = {"container_fs_usage_bytes", "container_fs_limit_bytes", "container_fs_inodes_free"}


class TargetFinder(CgroupFinder):
    """Which cgroups get a row, and under what labels."""

    def __init__(self, runtime: RuntimeReader, machine: Machine, clock: Clock) -> None:
        super().__init__(runtime, machine, clock)
        self._targets: dict[str, CgroupTarget] = {}  # by sandbox or container ID
        self._container_pids: dict[str, int] = {}

    async def targets(self, pods: Sequence[LivePod], kubepods: str, dialect: Dialect) -> list[CgroupTarget]:
        """Parents come first. What the runtime is slow to describe is left for the next call."""
        paths = await self.find(pods, dialect)
        self._container_pids = {key: pid for key, pid in self._container_pids.items() if key in paths}
        self._targets = {key: target for key, target in self._targets.items() if key in paths}
        own = [target for pod in pods for target in self._of_pod(pod, paths.get(pod.sandbox.id, ""))]
        classes = (f"{kubepods}/{_child(kubepods, name)}" for name in ("besteffort", "burstable"))
        shared = [CgroupTarget(SeriesLabels(path)) for path in (kubepods, *classes)]
        node = CgroupTarget(SeriesLabels("/"), int(self._machine.facts.boot_time * 1e9))
        return list({target.identity: target for target in (node, *shared, *own)}.values())

    def _of_pod(self, pod: LivePod, path: str) -> Iterator[CgroupTarget]:
        sandbox = pod.sandbox
        if path:
            yield CgroupTarget(SeriesLabels(path, sandbox.namespace, sandbox.name), sandbox.created_at)
        if sandbox.ready and (target := self._targets.get(sandbox.id)):
            # A sandbox of CRI-O has no process, but its containers are in its network.
            pids = ((c.id, pid) for c in pod.containers if (pid := self._container_pids.get(c.id)))
            owner, pid = ("", target.network_pid) if target.network_pid else next(pids, ("", 0))
            yield replace(target, network_pid=pid, network_owner=owner)
        yield from (self._targets[c.id] for c in pod.containers if c.id in self._targets)

    async def _find_in(self, pod: LivePod) -> None:
        await super()._find_in(pod)
        sandbox = pod.sandbox

        def identity(key: str, path: str, container: str, image: str) -> SeriesLabels:
            return SeriesLabels(path or f"/{key}", sandbox.namespace, sandbox.name, container, key, image)

        if sandbox.id not in self._targets:
            status = await self._runtime.sandbox_status(sandbox.id)
            path = self._below(self._paths[sandbox.id], sandbox.id) or self._of_process(
                status.pid, sandbox.id
            )
            labels = identity(sandbox.id, path, "", status.image)
            self._targets[sandbox.id] = CgroupTarget(labels, sandbox.created_at, status.pid, bool(path))
        for container in pod.containers:
            if container.id not in self._targets:
                described = await self._runtime.container_status(container.id)
                self._container_pids[container.id] = described.pid
                # Dashboards take an empty image for a pod's cgroup.
                image = described.image or container.image_id
                path = self._paths[container.id]
                labels = identity(container.id, path, container.name, image)
                self._targets[container.id] = CgroupTarget(
                    labels, container.created_at, has_cgroup=bool(path)
                )


def _child(parent: str, name: str) -> str:
    unit, is_slice, _ = posixpath.basename(parent).rpartition(".slice")
    return f"{unit}-{name}.slice" if is_slice else name


class CgroupSurveyor(SampleScheduler[CgroupSurvey, Literal["text"]]):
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
        self._complaints = StatsWarnings()

    async def _collect(self) -> CgroupSurvey:
        pods = await list_live_pods(self._view)
        info = self._view.info.value
        dialect = dialect_of(info)
        targets, (disks, node_disk) = await asyncio.gather(
            self._finder.targets(pods, kubepods_path(self._settings.value.cgroups, info), dialect),
            known_disks(self._layouts, self._host, self._settings.value.root_dir),
        )
        metrics, stats = await asyncio.gather(
            self._runtime_metrics.fetch(dialect, len(pods)), self._stats(pods, targets)
        )
        report = await self._host.offload(sort_out, *metrics)
        measured = (node_disk, *((disks.images, disks.containers, disks.content) if disks else ()))
        rows = await self._host.offload(self._read, targets, stats, report, [*filter(None, measured)])
        return CgroupSurvey(rows, report.families)

    async def _render(self, sample: CgroupSurvey | None, form: Literal["text"]) -> bytes:
        return await self._host.offload(self._page, sample)

    def _rest(self) -> None:
        super()._rest()
        self._finder = TargetFinder(self._runtime, self._host.machine, self._clock)
        self._host.machine.release_memory()

    async def _stats(self, pods: list[LivePod], targets: list[CgroupTarget]) -> dict[str, ContainerUsage]:
        """For containers with no cgroup on this machine, as under a runtime that uses virtual machines."""
        lacking = {target.identity.name for target in targets if not target.has_cgroup}
        found: dict[str, ContainerUsage] = {}

        async def ask(sandbox: Sandbox) -> None:
            try:
                found.update((u.id, u) for u in await self._runtime.container_usage(POD_SECONDS, sandbox.id))
            except RuntimeFailure as failure:
                self._complaints.make(
                    sandbox.id, f"no stats for pod {sandbox.namespace}/{sandbox.name}", failure
                )

        self._complaints.keep_only(pod.sandbox.id for pod in pods)
        await asyncio.gather(*(ask(p.sandbox) for p in pods if any(c.id in lacking for c in p.containers)))
        return found

    def _read(
        self,
        targets: list[CgroupTarget],
        stats: dict[str, ContainerUsage],
        report: RuntimeMetricsReport,
        disks: list[Disk],
    ) -> list[Row]:
        with_pressure = PSI_GATE in self._settings.value.gates
        rows = []
        for target in targets:
            key = target.identity.name
            row = (
                read_row(self._host, target, with_pressure)
                if target.has_cgroup
                else row_from_stats(target, stats.get(key))
            )
            if row is None:
                continue
            row.stamp = self._history.begin() // MILLISECOND
            reported = report.samples.get(key, {})
            # Where a cgroup gives no figure there is none, as for throttling without a quota.
            added = (report.families.keys() | _OF_WRITABLE_LAYER) if target.has_cgroup else reported.keys()
            row.reported = {name: samples for name, samples in reported.items() if name in added}
            if target.identity.id == "/":
                self._complete_node(row, disks)
            rows.append(row)
        return rows

    def _complete_node(self, row: Row, disks: list[Disk]) -> None:
        machine = self._host.machine
        if row.details.limits:
            row.details = replace(
                row.details, limits=replace(row.details.limits, memory=machine.facts.memory)
            )
        row.filesystems = tuple({machine.device_name(disk.device): disk for disk in disks}.items())

    def _page(self, survey: CgroupSurvey | None) -> bytes:
        files = self._host.files
        labels = {
            "boot_id": self._clock.boot_id,
            "machine_id": machine_id(files),
            "system_uuid": system_uuid(files),
        }
        return render(survey, self._host.machine.facts, labels)
