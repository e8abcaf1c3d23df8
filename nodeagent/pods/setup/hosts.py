"""A pod's host name and its /etc/hosts."""

from collections.abc import Sequence

from nodeagent.host.seam import Files
from nodeagent.model.pod import Pod
from nodeagent.pods.context import PodContext

ETC_HOSTS = "/etc/hosts"
_MAX_LABEL = 63
_MAX_KERNEL_NAME = 64
_LOOPBACK = (
    ("127.0.0.1", "localhost"),
    ("::1", "localhost ip6-localhost ip6-loopback"),
    ("fe00::0", "ip6-localnet"),
    ("fe00::0", "ip6-mcastprefix"),
    ("fe00::1", "ip6-allnodes"),
    ("fe00::2", "ip6-allrouters"),
)


def host_names(pod: Pod, cluster_domain: str) -> tuple[str, ...]:
    """The full name if the pod has a subdomain, then the short one."""
    short = pod.spec.hostname_override or pod.spec.hostname or pod.metadata.name
    if len(short) > _MAX_LABEL:
        short = short[:_MAX_LABEL].rstrip("-.")
    if pod.spec.hostname_override or not pod.spec.subdomain:
        return (short,)
    return (f"{short}.{pod.spec.subdomain}.{pod.metadata.namespace}.svc.{cluster_domain}", short)


def kernel_host_name(pod: Pod, cluster_domain: str) -> str:
    """Empty for a pod that shares the node's."""
    if pod.spec.host_network:
        return ""
    name = host_names(pod, cluster_domain)[0 if pod.spec.set_hostname_as_fqdn else -1]
    if len(name) > _MAX_KERNEL_NAME:
        raise ValueError(
            f"failed to construct FQDN from pod hostname and cluster domain, FQDN {name} is too long "
            f"({_MAX_KERNEL_NAME} characters is the max, {len(name)} characters requested); "
            "shorten hostname or subdomain, or leave out setHostnameAsFQDN"
        )
    return name


async def write_hosts_file(context: PodContext, pod_ips: Sequence[str]) -> None:
    host, spec, path = context.host, context.pod.spec, context.paths.hosts_file
    if spec.host_network:
        nodes = await host.offload_at(ETC_HOSTS, host.files.read, ETC_HOSTS)
        content = b"# Kubernetes-managed hosts file (host network).\n" + nodes
    else:
        own = [(ip, *host_names(context.pod, context.settings.pods.cluster_domain)) for ip in pod_ips]
        content = b"# Kubernetes-managed hosts file.\n" + _lines([*_LOOPBACK, *own])
    if spec.host_aliases:
        aliases = [(alias.ip, "\t".join(alias.hostnames)) for alias in spec.host_aliases]
        content += b"\n# Entries added by HostAliases.\n" + _lines(aliases)
    await host.offload_at(path, _write_if_changed, host.files, path, content)


def _write_if_changed(files: Files, path: str, content: bytes) -> None:
    if files.info(path) is None or files.read(path, len(content) + 1) != content:
        files.overwrite(path, content)  # running containers see this very file


def _lines(entries: Sequence[Sequence[str]]) -> bytes:
    return "".join("\t".join(entry) + "\n" for entry in entries).encode()
