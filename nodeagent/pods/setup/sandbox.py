"""The request that makes a pod's sandbox."""

from collections.abc import Iterable

from nodeagent.cri.requests import Dns, PortMapping, SandboxConfig
from nodeagent.model.pod import Container, PodSpec
from nodeagent.pods.context import PodContext
from nodeagent.pods.resources import sandbox_resources
from nodeagent.pods.setup.hosts import kernel_host_name
from nodeagent.pods.setup.labels import sandbox_labels
from nodeagent.pods.setup.security import sandbox_security


def sandbox_config(context: PodContext, attempt: int, dns: Dns) -> SandboxConfig:
    pod, settings = context.pod, context.settings
    return SandboxConfig(
        name=pod.metadata.name,
        namespace=pod.metadata.namespace,
        uid=pod.uid,
        attempt=attempt,
        hostname=kernel_host_name(pod, settings.pods.cluster_domain),
        log_directory=context.paths.logs,
        dns=dns,
        ports=_ports(pod.spec),
        labels=sandbox_labels(pod, settings.root_dir),
        annotations=pod.metadata.annotations,
        cgroup_parent=context.cgroup,
        security=sandbox_security(pod.spec, context.runtime),
        sysctls={each.dotted_name: each.value for each in pod.spec.security_context.sysctls},
        resources=sandbox_resources(pod.spec, settings.cgroups),
    )


def _ports(spec: PodSpec) -> tuple[PortMapping, ...]:
    """The kubelet passes over a sidecar's, although it reserves their host ports."""
    sidecars = (_mappings(each) for each in spec.init_containers if each.is_sidecar and not spec.host_network)
    return (
        *(mapping for container in spec.containers for mapping in _mappings(container)),
        *(mapping for mappings in sidecars for mapping in mappings if mapping.host_port),
    )


def _mappings(container: Container) -> Iterable[PortMapping]:
    """Only a port without a name counts as a repeat, and only of another without one."""
    mappings = (
        (port.name, PortMapping(port.protocol, port.container_port, port.host_port, port.host_ip))
        for port in container.ports
    )
    return (mapping for _, mapping in dict.fromkeys(mappings))
