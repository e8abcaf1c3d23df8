"""Pressure and eviction in /metrics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector

from nodeagent.model.metrics import QUICK_BUCKETS
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.overrides import Overrides
from nodeagent.pressure.signals import CONDITIONS


class EvictionMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self.evictions: Counter[str] = Counter()
        self.stats_age = Histogram(
            "kubelet_eviction_stats_age_seconds",
            "Age of the pods' stats when they decided an eviction.",
            ["eviction_signal"],
            buckets=QUICK_BUCKETS,
            registry=registry,
        )
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        # As a counter, the library would add "_total" to the kubelet's name.
        family = UnknownMetricFamily(
            "kubelet_evictions", "Pods evicted, by signal or storage limit.", labels=["eviction_signal"]
        )
        for signal, count in sorted(self.evictions.items()):
            family.add_metric([signal], count)
        yield family


class PressureGauges(Collector):
    def __init__(self, monitor: PressureMonitor, overrides: Overrides) -> None:
        self._monitor = monitor
        self._overrides = overrides

    def collect(self) -> Iterator[Metric]:
        readings, raised = self._monitor.observer.latest, self._monitor.assessment.value.conditions
        yield _gauge(
            "nodeagent_eviction_signal_available",
            "What is left of each eviction signal: bytes, inodes or PIDs.",
            ["signal"],
            {(signal,): reading.available for signal, reading in readings.items()},
        )
        yield _gauge(
            "nodeagent_eviction_signal_capacity",
            "The whole of each eviction signal: bytes, inodes or PIDs.",
            ["signal"],
            {(signal,): reading.capacity for signal, reading in readings.items()},
        )
        yield _gauge(
            "nodeagent_eviction_threshold",
            "The amount available below which a hard or soft threshold is met.",
            ["signal", "kind"],
            {
                rule.key: rule.threshold.of(readings[rule.signal].capacity)
                for rule in self._monitor.rules
                if rule.signal in readings
            },
        )
        yield _gauge(
            "nodeagent_node_condition",
            "1 while a pressure condition is raised, else 0.",
            ["condition"],
            {(name,): name in raised for name in CONDITIONS.values()},
        )
        yield _gauge(
            "nodeagent_pressure_override",
            "1 for each signal that is overridden by 'nodeagent pressure set'.",
            ["signal"],
            {(override.signal,): 1 for override in self._overrides.in_force.value},
        )


def _gauge(name: str, text: str, labels: list[str], values: dict[tuple[str, ...], int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for label_values, value in sorted(values.items()):
        family.add_metric(label_values, value)
    return family
