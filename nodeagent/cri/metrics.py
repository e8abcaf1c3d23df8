"""Counts and times of runtime calls, under the kubelet's names."""

from prometheus_client import CollectorRegistry, Counter, Histogram

OPERATIONS = {
    "Version": "version",
    "Status": "status",
    "RuntimeConfig": "runtime_config",
    "UpdateRuntimeConfig": "update_runtime_config",
    "RunPodSandbox": "run_podsandbox",
    "StopPodSandbox": "stop_podsandbox",
    "RemovePodSandbox": "remove_podsandbox",
    "PodSandboxStatus": "podsandbox_status",
    "ListPodSandbox": "list_podsandbox",
    "CreateContainer": "create_container",
    "StartContainer": "start_container",
    "StopContainer": "stop_container",
    "RemoveContainer": "remove_container",
    "ContainerStatus": "container_status",
    "ListContainers": "list_containers",
    "ReopenContainerLog": "reopen_container_log",
    "CheckpointContainer": "checkpoint_container",
    "ExecSync": "exec_sync",
    "PodSandboxStats": "podsandbox_stats",
    "ListPodSandboxStats": "list_podsandbox_stats",
    "ListContainerStats": "list_container_stats",
    "ListImages": "list_images",
    "ImageStatus": "image_status",
    "PullImage": "pull_image",
    "UpdateContainerResources": "update_container",
    "Exec": "exec",
    "Attach": "attach",
    "PortForward": "port_forward",
    "ListMetricDescriptors": "list_metric_descriptors",
    "ListPodSandboxMetrics": "list_podsandbox_metrics",
    "RemoveImage": "remove_image",
    "ImageFsInfo": "image_fs_info",
}
_BUCKETS = [0.005 * 2.5**step for step in range(14)]


class CallMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        name, labels = "kubelet_runtime_operations", ["operation_type"]
        self._calls = Counter(name, "Calls made to the container runtime.", labels, registry=registry)
        self._errors = Counter(f"{name}_errors", "Runtime calls that failed.", labels, registry=registry)
        self._seconds = Histogram(
            f"{name}_duration_seconds",
            "Time taken by runtime calls.",
            labels,
            registry=registry,
            buckets=_BUCKETS,
        )
        self._series: dict[str, tuple[Counter, Histogram]] = {}  # by method; `labels` is slow

    def finished(self, method: str, seconds: float) -> None:
        if method not in self._series:
            self._series[method] = (
                self._calls.labels(OPERATIONS[method]),
                self._seconds.labels(OPERATIONS[method]),
            )
        calls, durations = self._series[method]
        calls.inc()
        durations.observe(seconds)

    def failed(self, method: str) -> None:
        self._errors.labels(OPERATIONS[method]).inc()
