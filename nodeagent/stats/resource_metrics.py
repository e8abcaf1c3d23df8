"""The text of /metrics/resource."""

from collections import defaultdict
from collections.abc import Iterable

from nodeagent.model.metrics import escape, heading
from nodeagent.stats.history import MILLISECOND, SECOND
from nodeagent.stats.sample import Figures, PodSample, Sample

# In name order, as the kubelet has them.
_HELP = {
    "container_cpu_usage_seconds_total": "[STABLE] CPU time that the container has used, in core-seconds",
    "container_memory_working_set_bytes": "[STABLE] Working set of the container, in bytes",
    "container_start_time_seconds": "[STABLE] When the container was created, in seconds since the epoch",
    "container_swap_limit_bytes": "[ALPHA] Swap that the container may use, in bytes; 0 is no limit",
    "container_swap_usage_bytes": "[ALPHA] Swap that the container uses, in bytes",
    "node_cpu_usage_seconds_total": "[STABLE] CPU time that the node has used, in core-seconds",
    "node_memory_working_set_bytes": "[STABLE] Working set of the node, in bytes",
    "node_swap_usage_bytes": "[ALPHA] Swap that the node uses, in bytes",
    "pod_cpu_usage_seconds_total": "[STABLE] CPU time that the pod has used, in core-seconds",
    "pod_memory_working_set_bytes": "[STABLE] Working set of the pod, in bytes",
    "pod_swap_usage_bytes": "[ALPHA] Swap that the pod uses, in bytes",
    "resource_scrape_error": "[STABLE] 1 if the metrics could not be gathered, otherwise 0",
}

_Lines = defaultdict[str, list[str]]  # by family: each sample's text after the name


def render_resource_metrics(sample: Sample | None) -> bytes:
    """None is a sample that failed."""
    lines: _Lines = defaultdict(list)
    lines["resource_scrape_error"].append(" 0" if sample else " 1")
    if sample:
        _add_figures(lines, "node", "", sample.node.figures)
        for pod in _one_of_each_name(pod for pod in sample.pods if not pod.is_idle):
            _add_pod(lines, pod)
    return "".join(_family(name, lines[name]) for name in _HELP if lines[name]).encode(errors="replace")


def _one_of_each_name(pods: Iterable[PodSample]) -> list[PodSample]:
    """Labels hold no UID, so of a pod recreated under the same name only one instance can be shown."""
    best_last = sorted(pods, key=lambda pod: (pod.sandbox.ready, pod.sandbox.created_at))
    by_name = {(pod.sandbox.namespace, pod.sandbox.name): pod for pod in best_last}
    return [by_name[name] for name in sorted(by_name)]


def _add_pod(lines: _Lines, pod: PodSample) -> None:
    pod_labels = f'namespace="{escape(pod.sandbox.namespace)}",pod="{escape(pod.sandbox.name)}"'
    _add_figures(lines, "pod", f"{{{pod_labels}}}", pod.figures)
    for container in pod.containers:
        labels = f'{{container="{escape(container.name)}",{pod_labels}}}'
        figures = container.figures
        _add_figures(lines, "container", labels, figures)
        if container.created_at > 0:
            lines["container_start_time_seconds"].append(f"{labels} {container.created_at / SECOND}")
        if swap := figures.swap:
            limit = 0 if swap.available is None else swap.usage + swap.available
            lines["container_swap_limit_bytes"].append(f"{labels} {limit} {figures.time // MILLISECOND}")


def _add_figures(lines: _Lines, kind: str, labels: str, figures: Figures | None) -> None:
    if figures is None:
        return
    stamp = figures.time // MILLISECOND
    lines[f"{kind}_cpu_usage_seconds_total"].append(f"{labels} {figures.cpu_nanoseconds / SECOND} {stamp}")
    lines[f"{kind}_memory_working_set_bytes"].append(f"{labels} {figures.memory.working_set} {stamp}")
    if figures.swap:
        lines[f"{kind}_swap_usage_bytes"].append(f"{labels} {figures.swap.usage} {stamp}")


def _family(name: str, samples: list[str]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    return heading(name, kind, _HELP[name]) + "".join(f"{name}{s}\n" for s in samples)
