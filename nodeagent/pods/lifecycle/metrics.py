"""The kubelet's metrics about starting and probing pods."""

from collections import defaultdict
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram

from nodeagent.model.event import Subject
from nodeagent.model.metrics import QUICK_BUCKETS
from nodeagent.model.pod import Container, EphemeralContainer, PodSpec

START_BUCKETS = (
    *(0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 45),
    *(60, 120, 180, 240, 300, 360, 480, 600, 900, 1200, 1800, 2700, 3600),
)


class PodMetrics:
    def __init__(self, registry: CollectorRegistry, probe_registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"kubelet_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"kubelet_{name}", text, labels, registry=registry, buckets=buckets)

        self.sandboxes = counter("started_pods", "Tries to make a sandbox.")
        self.sandbox_errors = counter("started_pods_errors", "Failures to make a sandbox.")
        self._containers = counter("started_containers", "Tries to start a container.", "container_type")
        self._container_errors = counter(
            "started_containers_errors", "Failures to start a container.", "code", "container_type"
        )
        self.http_fallbacks = counter(
            "lifecycle_handler_http_fallbacks", "HTTPS hooks that got through as plain HTTP."
        )
        self.start_seconds = histogram(
            "pod_start_duration_seconds", "From admitting a pod until it first runs.", START_BUCKETS
        )
        self.step_seconds = histogram(
            "pod_worker_duration_seconds", "One step of a pod's plan.", QUICK_BUCKETS, "operation_type"
        )
        where = ("container", "namespace", "pod", "probe_type")
        self._probes = Counter(
            "prober_probe", "Probes by their result.", (*where, "pod_uid", "result"), registry=probe_registry
        )
        self._probe_seconds = Histogram(
            "prober_probe_duration_seconds",
            "How long probes take to pass.",
            where,
            registry=probe_registry,
            buckets=QUICK_BUCKETS,
        )
        self._probe_series: dict[str, dict[tuple[str, ...], Counter]] = defaultdict(dict)  # by pod UID

    def started(self, spec: PodSpec, container: Container, error: str = "") -> None:
        kind = "init_container" if container in spec.init_containers else "container"
        kind = "ephemeral_container" if isinstance(container, EphemeralContainer) else kind
        self._containers.labels(kind).inc()
        if error:
            self._container_errors.labels(error, kind).inc()

    def probed(self, subject: Subject, kind: str, result: str, seconds: float) -> None:
        where = (subject.container, subject.namespace, subject.name, kind)
        series, labels = self._probe_series[subject.uid], (*where, subject.uid, result)
        if labels not in series:
            series[labels] = self._probes.labels(*labels)
        series[labels].inc()
        if result == "successful":
            self._probe_seconds.labels(*where).observe(seconds)

    def forget(self, pod_uid: str, container: str = "", but: Collection[str] = ()) -> None:
        """The probes of one container, or of all. `but`: kinds of probe to keep."""
        series = self._probe_series.pop(pod_uid, {})
        for labels, counter in series.items():
            if container in ("", labels[0]) and labels[3] not in but:
                self._probes.remove(*labels)
                self._probe_seconds.remove(*labels[:4])
            else:
                self._probe_series[pod_uid][labels] = counter
