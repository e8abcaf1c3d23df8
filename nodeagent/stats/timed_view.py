"""Listings of the runtime, timed under the names of the kubelet's equivalent, the PLEG."""

from prometheus_client import CollectorRegistry, Gauge, Histogram

from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import Listing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.model.metrics import QUICK_BUCKETS


class TimedView(RuntimeView):
    def __init__(self, runtime: RuntimeReader, clock: Clock, registry: CollectorRegistry) -> None:
        super().__init__(runtime)
        self._clock = clock
        self._begun_at: float | None = None
        self._durations = Histogram(
            "kubelet_pleg_relist_duration_seconds",
            "Time taken to list the runtime's pods.",
            registry=registry,
            buckets=QUICK_BUCKETS,
        )
        self._intervals = Histogram(
            "kubelet_pleg_relist_interval_seconds",
            "Time from one listing of the runtime's pods to the next.",
            registry=registry,
            buckets=(*QUICK_BUCKETS, 30, 60, 120),  # we list a quiet node far less often than the kubelet
        )
        self._last_seen = Gauge(
            "kubelet_pleg_last_seen_seconds",
            "When the runtime's pods were last listed, in seconds since the epoch.",
            registry=registry,
        )

    async def refresh(self) -> Listing:
        begun = self._clock.monotonic()
        if self._begun_at is not None:
            self._intervals.observe(begun - self._begun_at)
        self._begun_at = begun
        try:
            listing = await super().refresh()
        finally:
            self._durations.observe(self._clock.monotonic() - begun)
        self._last_seen.set(self._clock.wall())
        return listing
