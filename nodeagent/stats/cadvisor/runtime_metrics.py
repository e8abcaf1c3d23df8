"""What a runtime with ListPodSandboxMetrics says of its sandboxes and containers.

It only adds to what we measure ourselves.
"""

import asyncio
import math
import re
from collections.abc import Iterable

from msgspec import Struct

from nodeagent.cri.dialects import Dialect
from nodeagent.cri.errors import RuntimeFailure, Unimplemented
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.usage import Metric, MetricDescriptor
from nodeagent.host.clock import Clock
from nodeagent.stats.cadvisor.rows import Labels, Reported, SeriesLabels
from nodeagent.stats.cadvisor.text import FAMILIES, Family
from nodeagent.stats.warnings import StatsWarnings
from nodeagent.waiting import SlowQuery

PATIENCE_SECONDS = 0.5  # of a page, which otherwise takes the answer before
CALL_SECONDS = 3.0
CALL_SECONDS_PER_POD = 0.2  # containerd 2.3 answers for ten pods a second
OLDEST_SECONDS = 120.0
RETRY_SECONDS = 300.0  # the runtime may be upgraded meanwhile
_FAMILY_NAME = re.compile(r"container_(?!scrape_error$)\w+", re.ASCII)
_LABEL_NAME = re.compile(r"[a-zA-Z]\w*", re.ASCII)


class RuntimeMetricsReport(Struct, frozen=True):
    families: dict[str, Family] = {}  # those that we do not have ourselves
    samples: dict[str, dict[str, list[Reported]]] = {}  # by sandbox or container ID, then by family


class _RuntimeAnswer(Struct, frozen=True):
    at: float  # monotonic
    descriptors: list[MetricDescriptor]
    metrics: dict[str, tuple[Metric, ...]]


class RuntimeMetrics:
    def __init__(self, runtime: RuntimeReader, clock: Clock) -> None:
        self._runtime = runtime
        self._clock = clock
        self._retry_at = -math.inf
        self._complaints = StatsWarnings()
        self._query: SlowQuery[_RuntimeAnswer | None] = SlowQuery("runtime-metrics")

    async def fetch(
        self, dialect: Dialect, pod_count: int
    ) -> tuple[list[MetricDescriptor], dict[str, tuple[Metric, ...]]]:
        """The metrics are by sandbox or container ID. A runtime that lacks or fails the calls gives none."""
        if not dialect.has_sound_metrics or self._clock.monotonic() < self._retry_at:
            return [], {}
        seconds = CALL_SECONDS + CALL_SECONDS_PER_POD * pod_count
        answer = await self._query.latest(lambda: self._ask(seconds), PATIENCE_SECONDS)
        if answer is None or self._clock.monotonic() > answer.at + OLDEST_SECONDS:
            return [], {}
        return [each for each in answer.descriptors if each.name not in dialect.wrong_metrics], answer.metrics

    async def _ask(self, seconds: float) -> _RuntimeAnswer | None:
        try:
            async with asyncio.timeout(seconds):
                descriptors = await self._runtime.metric_descriptors()
                sandboxes = await self._runtime.sandbox_metrics()
        except (RuntimeFailure, TimeoutError) as failure:
            if not isinstance(failure, Unimplemented):
                self._complaints.make("", "/metrics/cadvisor lacks the runtime's own metrics", failure)
            self._retry_at = self._clock.monotonic() + RETRY_SECONDS
            return None
        self._complaints.keep_only(())
        metrics = {sandbox.id: sandbox.metrics for sandbox in sandboxes}
        metrics |= {c.id: c.metrics for sandbox in sandboxes for c in sandbox.containers}
        return _RuntimeAnswer(self._clock.monotonic(), descriptors, metrics)


def sort_out(
    descriptors: Iterable[MetricDescriptor], metrics: dict[str, tuple[Metric, ...]]
) -> RuntimeMetricsReport:
    """Leaves out whatever would make Prometheus refuse the page."""
    usable = {descriptor.name: descriptor for descriptor in descriptors if _is_usable(descriptor)}
    report, seen = RuntimeMetricsReport(), set[tuple[str, str, Labels]]()
    for key, own in metrics.items():
        for metric in own:
            descriptor = usable.get(metric.name)
            if descriptor is None or len(metric.label_values) != len(descriptor.label_keys):
                continue
            pairs = zip(descriptor.label_keys, metric.label_values, strict=True)
            labels = tuple(sorted(pair for pair in pairs if pair[0] not in SeriesLabels.__struct_fields__))
            if (key, metric.name, labels) in seen:
                continue
            seen.add((key, metric.name, labels))
            report.samples.setdefault(key, {}).setdefault(metric.name, []).append(
                Reported(labels, metric.value)
            )
            if metric.name not in FAMILIES and metric.name not in report.families:
                text = descriptor.help or "Reported by the runtime."
                name = metric.name.removeprefix("container_")
                report.families[metric.name] = Family(name, metric.kind, text, lambda _: ())
    return report


def _is_usable(descriptor: MetricDescriptor) -> bool:
    keys = descriptor.label_keys
    is_valid = _FAMILY_NAME.fullmatch(descriptor.name) and all(map(_LABEL_NAME.fullmatch, keys))
    return bool(is_valid) and len(set(keys)) == len(keys)
