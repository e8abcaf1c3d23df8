"""The families of /metrics that are counted at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import MachineFacts
from nodeagent.model.pod_view import PodView
from nodeagent.stats.storage import StorageMeter, running_pods


class NodeCollector(Collector):
    def __init__(
        self,
        node_name: str,
        facts: MachineFacts,
        view: RuntimeView,
        pods: Callable[[], list[PodView]],
        storage: StorageMeter,
    ) -> None:
        self._node_name = node_name
        self._facts = facts
        self._view = view
        self._pods = pods
        self._storage = storage

    def collect(self) -> Iterator[Metric]:
        yield _gauge("kubelet_node_name", "The node's name, as a label.", "node", {(self._node_name,): 1})
        yield GaugeMetricFamily("kubelet_cgroup_version", "1 or 2.", self._facts.cgroup_version)
        yield from self._in_the_runtime()
        yield from self._our_pods()
        yield self._log_sizes()

    def _in_the_runtime(self) -> Iterator[Metric]:
        if self._view.listing.value is None:
            return
        pods = self._view.listing.value.pods.values()
        running = sum(any(sandbox.ready for sandbox in pod.sandboxes) for pod in pods)
        yield GaugeMetricFamily("kubelet_running_pods", "Pods that have a ready sandbox.", running)
        states = Counter[tuple[str, ...]]({("running",): 0})
        states.update((container.state,) for pod in pods for container in pod.containers)
        yield _gauge("kubelet_running_containers", "Containers in the runtime.", "container_state", states)

    def _our_pods(self) -> Iterator[Metric]:
        wanted = [view for view in self._pods() if not view.terminating]
        active = [view for view in wanted if not view.status.finished]
        yield _gauge("kubelet_desired_pods", "Pods that a source asks for.", "static", _by_source(wanted))
        yield _gauge(
            "kubelet_active_pods", "Desired pods that have not finished.", "static", _by_source(active)
        )
        yield _gauge(
            "nodeagent_container_waiting",
            "1 for each container that is waiting, with the reason.",
            "container namespace pod reason",
            {
                (c.name, view.pod.metadata.namespace, view.pod.metadata.name, c.state.waiting.reason): 1
                for view in active
                for c in view.status.all_containers()
                if c.state.waiting
            },
        )

    def _log_sizes(self) -> Metric:
        pods = running_pods(self._view)
        stored = self._storage.latest(pods)
        return _gauge(
            "kubelet_container_log_filesystem_used_bytes",
            "Space taken by a container's logs.",
            "container namespace pod uid",
            {
                (container, pod.namespace, pod.name, pod.uid): logs.bytes
                for pod in pods
                if pod.uid in stored
                for container, logs in stored[pod.uid].logs.items()
            },
        )


def _by_source(views: list[PodView]) -> dict[tuple[str, ...], int]:
    static = sum(view.pod.is_static for view in views)
    return {("",): len(views) - static, ("true",): static}


def _gauge(name: str, text: str, labels: str, values: Mapping[tuple[str, ...], int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels.split())
    for label_values, value in sorted(values.items()):
        family.add_metric(label_values, value)
    return family
