"""The request that makes a pod's sandbox."""

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import Dns, PortMapping, SandboxConfig
from nodeagent.cri.state import RuntimeInfo
from nodeagent.model.pod import Pod, PodSpec
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.resources import sandbox_resources
from nodeagent.pods.setup.hosts import kernel_host_name
from nodeagent.pods.setup.labels import sandbox_labels
from nodeagent.pods.setup.security import sandbox_security

_SWAP_SEPARATORS = str.maketrans("./", "/.")


def sandbox_config(
    pod: Pod, attempt: int, settings: Settings, runtime: RuntimeInfo | None, dns: Dns, cgroup_parent: str
) -> SandboxConfig:
    return SandboxConfig(
        name=pod.metadata.name,
        namespace=pod.metadata.namespace,
        uid=pod.uid,
        attempt=attempt,
        hostname=kernel_host_name(pod, settings.pods.cluster_domain),
        log_directory=PodPaths.of(settings, pod.metadata).logs,
        dns=dns,
        ports=_ports(pod.spec),
        labels=sandbox_labels(pod, settings.root_dir),
        annotations=pod.metadata.annotations,
        cgroup_parent=cgroup_parent,
        security=sandbox_security(pod.spec, runtime),
        sysctls={_dotted(each.name): each.value for each in pod.spec.security_context.sysctls},
        resources=sandbox_resources(pod.spec, settings.cgroups),
    )


def _ports(spec: PodSpec) -> tuple[PortMapping, ...]:
    lasting = (*(each for each in spec.init_containers if each.is_sidecar), *spec.containers)
    mappings = (
        PortMapping(port.protocol, port.container_port, port.host_port, port.host_ip)
        for container in lasting
        for port in container.ports
    )
    return tuple(dict.fromkeys(mappings))


def _dotted(sysctl: str) -> str:
    """In a name written with slashes, a dot is part of a word: net/ipv4/conf/eth0.100/rp_filter."""
    return sysctl.translate(_SWAP_SEPARATORS) if "/" in sysctl.partition(".")[0] else sysctl
