"""The metrics that a runtime with ListPodSandboxMetrics gives of itself: a few of cAdvisor's."""

from nodeagent.cri.usage import ContainerMetrics, Metric, MetricDescriptor, SandboxMetrics
from nodeagent.sim.containers import SimContainer, SimSandbox

_LABELS = ("id", "namespace", "pod", "container")
_RECEIVED = MetricDescriptor(
    "container_network_receive_bytes_total", "Bytes received.", (*_LABELS, "interface")
)
_CPU = MetricDescriptor("container_cpu_usage_seconds_total", "CPU time used, in seconds.", _LABELS)
_MEMORY = MetricDescriptor("container_memory_working_set_bytes", "The working set, in bytes.", _LABELS)
DESCRIPTORS = (_RECEIVED, _CPU, _MEMORY)


def of_sandbox(sandbox: SimSandbox) -> SandboxMetrics:
    own: tuple[Metric, ...] = ()
    if network := sandbox.network():
        labels = (sandbox.id, sandbox.config.namespace, sandbox.config.name, "", network.name)
        own = (Metric(_RECEIVED.name, "counter", network.rx_bytes, labels),)
    return SandboxMetrics(sandbox.id, own, tuple(map(_of_container, sandbox.running())))


def _of_container(container: SimContainer) -> ContainerMetrics:
    pod = container.sandbox.config
    labels = (container.id, pod.namespace, pod.name, container.config.name)
    cpu = Metric(_CPU.name, "counter", container.cpu() // 10**9, labels)
    return ContainerMetrics(container.id, (cpu, Metric(_MEMORY.name, "gauge", container.memory(), labels)))
