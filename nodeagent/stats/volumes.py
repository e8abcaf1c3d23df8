"""The volumes that come from claims, drivers and shares, for all who ask about them."""

from collections.abc import Iterator
from typing import Protocol

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.model.volume import VolumeFigures, VolumeReport, VolumeUser
from nodeagent.waiting import all_of

_FAMILIES = {
    "capacity_bytes": "The size of the volume.",
    "available_bytes": "What is free on the volume.",
    "used_bytes": "What is used on the volume.",
    "inodes": "The inodes of the volume.",
    "inodes_free": "The free inodes of the volume.",
    "inodes_used": "The used inodes of the volume.",
}


class VolumeReporter(Protocol):
    def reports(self) -> list[VolumeReport]:
        """Without waiting."""

    async def measure(self) -> None:
        """Within a few seconds."""


class VolumeStats(Collector):
    def __init__(self) -> None:
        self.reporters: list[VolumeReporter] = []

    def reports(self) -> list[VolumeReport]:
        found = (report for each in self.reporters for report in each.reports())
        return sorted(found, key=lambda report: (report.name, report.handle))

    async def fresh_reports(self) -> list[VolumeReport]:
        await all_of(each.measure() for each in self.reporters)
        return self.reports()

    def measured(self) -> list[tuple[VolumeUser, VolumeFigures]]:
        reports = self.reports()
        return [(user, each.usage) for each in reports if each.usage for user in each.pods if user.is_mounted]

    def collect(self) -> Iterator[Metric]:
        claims = {(user.namespace, user.claim): figures for user, figures in self.measured() if user.claim}
        for field, text in _FAMILIES.items() if claims else ():
            labels = ("namespace", "persistentvolumeclaim")
            family = GaugeMetricFamily(f"kubelet_volume_stats_{field}", text, labels=labels)
            for claim, figures in claims.items():
                family.add_metric(claim, getattr(figures, field))
            yield family
