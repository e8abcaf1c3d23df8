"""The families of /metrics that only a Node of a cluster has."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector

from nodeagent.host.clock import Clock


class CertificateState(Struct):
    """Kept up by whoever renews it."""

    ends: float | None = None  # seconds since the epoch
    failures: int = 0


class ClusterCollector(Collector):
    def __init__(
        self,
        answers: Mapping[tuple[str, str, str], int],
        client: CertificateState,
        serving: CertificateState | None,
        clock: Clock,
    ) -> None:
        """`answers` counts API calls by status code, host and method."""
        self._answers = answers
        self._client = client
        self._serving = serving
        self._clock = clock

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily(
            "rest_client_requests", "Calls to the API server.", labels=["code", "host", "method"]
        )
        for labels, count in sorted(self._answers.items()):
            calls.add_metric(labels, count)
        yield calls
        yield from self._of(self._client, "client", "kubelet_certificate_manager_client")
        if self._serving:
            yield from self._of(self._serving, "server", "kubelet_server")

    def _of(self, certificate: CertificateState, kind: str, errors_prefix: str) -> Iterator[Metric]:
        left = math.inf if certificate.ends is None else math.trunc(certificate.ends - self._clock.wall())
        text = f"Time until the {kind} certificate expires; +Inf without one."
        yield GaugeMetricFamily(f"kubelet_certificate_manager_{kind}_ttl_seconds", text, left)
        text = f"Failures to renew the {kind} certificate."
        yield UnknownMetricFamily(f"{errors_prefix}_expiration_renew_errors", text, certificate.failures)
