"""The kubelet's families for storage operations and CSI calls."""

from collections import Counter
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.csi.volume import CsiVolume

_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600)


class StorageMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, volumes: Collection[CsiVolume]) -> None:
        self._volumes = volumes
        self.call_seconds = Histogram(
            "csi_operations_seconds",
            "How long calls to CSI drivers take.",
            ("driver_name", "grpc_status_code", "method_name", "migrated"),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._operation_seconds = Histogram(
            "storage_operation_duration_seconds",
            "How long it takes to mount, grow and unmount volumes.",
            ("migrated", "operation_name", "status", "volume_plugin"),
            buckets=_BUCKETS,
            registry=registry,
        )
        registry.register(self)

    def operation_ended(self, volume: CsiVolume, name: str, has_failed: bool, seconds: float) -> None:
        status = "fail-unknown" if has_failed else "success"
        self._operation_seconds.labels("false", name, status, _plugin(volume)).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        counts = Counter[tuple[str, str]]()
        for volume in self._volumes:
            for each in volume.publications.values():
                counts[_plugin(volume), "desired_state_of_world"] += bool(each.use) and not each.is_leaving
                counts[_plugin(volume), "actual_state_of_world"] += each.presence == "present"
        family = GaugeMetricFamily(
            "volume_manager_total_volumes",
            "Volumes of pods, wanted and mounted.",
            labels=("plugin_name", "state"),
        )
        for labels, count in sorted((+counts).items()):
            family.add_metric(labels, count)
        yield family


def _plugin(volume: CsiVolume) -> str:
    return f"kubernetes.io/csi:{volume.key.driver}"
