"""The kubelet's families for dynamic resource allocation."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.dra.claims import HeldClaim

_BUCKETS = tuple(0.1 * 400 ** (step / 14) for step in range(15))  # up to 40 s


class DraMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, claims: Mapping[str, HeldClaim]) -> None:
        self._claims = claims
        self.call_seconds = Histogram(
            "dra_grpc_operations_duration_seconds",
            "How long calls to DRA drivers take.",
            ("driver_name", "grpc_status_code", "method_name"),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._operation_seconds = Histogram(
            "dra_operations_duration_seconds",
            "How long it takes to prepare or unprepare a pod's claims. is_error is true for a success.",
            ("is_error", "operation_name"),
            buckets=_BUCKETS,
            registry=registry,
        )
        registry.register(self)

    @contextmanager
    def operation(self, name: str) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        began, is_error = now(), "false"
        try:
            yield
            is_error = "true"  # kubelet 1.34 has it the wrong way round, and queries must suit both
        finally:
            self._operation_seconds.labels(is_error, name).observe(now() - began)

    def collect(self) -> Iterator[Metric]:
        in_use = [claim for claim in self._claims.values() if claim.is_answered]
        counts = Counter(driver for claim in in_use for driver in claim.drivers)
        family = GaugeMetricFamily(
            "dra_resource_claims_in_use", "Prepared claims, by driver and in all.", labels=("driver_name",)
        )
        for driver, count in [("<any>", len(in_use)), *sorted(counts.items())]:
            family.add_metric([driver], count)
        yield family
