"""The sample behind /metrics/resource, /stats/summary, `top` and eviction."""

from typing import Literal

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.stats.collector import SampleCollector
from nodeagent.stats.resource_metrics import render_resource_metrics
from nodeagent.stats.sample import Sample
from nodeagent.stats.scheduler import SampleResult, SampleScheduler
from nodeagent.stats.storage import StorageMeter, running_pods
from nodeagent.stats.volumes import VolumeStats
from nodeagent.waiting import Live

PSI_GATE = "KubeletPSI"

Snapshot = SampleResult[Sample]
SampleForm = Literal["resource", "summary", "cpu-and-memory"]


class Sampler(SampleScheduler[Sample, SampleForm]):
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        layouts: LayoutFinder,
        storage: StorageMeter,
        volumes: VolumeStats,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        super().__init__(host, clock)
        self._collector = SampleCollector(runtime, view, host, layouts, settings, clock, journal)
        self._view = view
        self._storage = storage
        self._volumes = volumes
        self._settings = settings

    async def _collect(self) -> Sample:
        if any(form == "summary" for form, _ in self._forms_in_demand()):
            # Walks that are due start now, so that the short ones are over when the runtime has answered.
            self._storage.latest(running_pods(self._view))
            self._volumes.reports()
        return await self._collector.collect()

    async def _render(self, sample: Sample | None, form: SampleForm) -> bytes:
        if form == "resource":
            return render_resource_metrics(sample)  # takes a millisecond; a thread would need its own heap
        if sample is None:
            return b""
        from nodeagent.stats.summary import Summary  # most nodes are never asked for one

        stored = self._storage.latest(running_pods(self._view)) if form == "summary" else {}
        with_psi = PSI_GATE in self._settings.value.gates
        volumes = self._volumes.measured() if form == "summary" else []
        summary = Summary(sample, form == "summary", stored, volumes, self._host.machine, with_psi)
        return await self._host.offload(summary.render)
