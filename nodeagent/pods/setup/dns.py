"""A pod's resolv.conf, from its DNS policy, its dnsConfig and the node's resolver."""

from collections.abc import Iterable, Sequence

from nodeagent.config.settings import PodSettings
from nodeagent.cri.requests import Dns
from nodeagent.model.pod import Pod, PodSpec

# What the C libraries' resolvers can take.
MAX_SERVERS = 3
MAX_SEARCHES = 32
MAX_SEARCH_LINE = 2048
MAX_DOMAIN = 253
MAX_RESOLV_CONF = 1 << 20


def parse_resolv_conf(content: bytes) -> Dns:
    servers: list[str] = []
    searches: list[str] = []
    options: list[str] = []
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        match line.split():
            case ["nameserver", server, *_]:
                servers.append(server)
            case ["search", *domains]:
                searches = [domain.removesuffix(".") for domain in domains if domain != "."]
            case ["options", *more]:
                options += more
    return Dns(tuple(servers), tuple(searches), _last_of_each(options))


def local_resolver(node_ips: Sequence[str]) -> Dns:
    """What an empty `resolvConf` means: the C library's own defaults."""
    servers = _unique("::1" if ":" in ip else "127.0.0.1" for ip in node_ips)
    return Dns(servers or ("127.0.0.1",), (".",))


def wants_cluster_dns(spec: PodSpec) -> bool:
    policy = spec.dns_policy
    return policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not spec.host_network)


def pod_dns(pod: Pod, settings: PodSettings, node: Dns) -> Dns:
    base, extra = node, pod.spec.dns_config
    if pod.spec.dns_policy == "None":
        base = Dns()
    elif wants_cluster_dns(pod.spec) and settings.cluster_dns:
        domain = settings.cluster_domain
        searches = (f"{pod.metadata.namespace}.svc.{domain}", f"svc.{domain}", domain) if domain else ()
        base = Dns(
            settings.cluster_dns, (*searches, *(node.searches if settings.resolv_conf else ())), ("ndots:5",)
        )
    options = (f"{each.name}:{each.value}" if each.value else each.name for each in extra.options)
    return Dns(
        _unique((*base.servers, *extra.nameservers)),
        _unique((*base.searches, *extra.searches)),
        _last_of_each((*base.options, *options)),
    )


def within_limits(dns: Dns) -> tuple[Dns, list[str]]:
    """What fits, and a warning for each kind of thing that does not."""
    searches = [domain for domain in dns.searches[:MAX_SEARCHES] if len(domain) <= MAX_DOMAIN]
    while len(" ".join(searches)) > MAX_SEARCH_LINE:
        searches.pop()
    warnings = []
    if dropped := dns.servers[MAX_SERVERS:]:
        warnings.append(
            "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver "
            f"line is: {' '.join(dns.servers[:MAX_SERVERS])}; left out: {' '.join(dropped)}"
        )
    if dropped := tuple(domain for domain in dns.searches if domain not in searches):
        warnings.append(
            "Search Line limits were exceeded, some search paths have been omitted, the applied search line "
            f"is: {' '.join(searches)}; a resolver takes {MAX_SEARCHES} domains of {MAX_DOMAIN} characters, "
            f"{MAX_SEARCH_LINE} in all; left out: {' '.join(dropped)}"
        )
    return Dns(dns.servers[:MAX_SERVERS], tuple(searches), dns.options), warnings


def search_line_fault(path: str, node: Dns, cluster_domain: str) -> str:
    """Of the node's own file, to which a pod in a cluster adds three domains."""
    most = MAX_SEARCHES - (3 if cluster_domain else 0)
    too_long = "which length is more than allowed"
    if len(node.searches) > most:
        return f"Resolv.conf file '{path}' contains search line consisting of more than {most} domains!"
    if any(len(domain) > MAX_DOMAIN for domain in node.searches):
        return f'Resolv.conf file "{path}" contains a search path {too_long} {MAX_DOMAIN} chars!'
    if len(" ".join(node.searches)) > MAX_SEARCH_LINE:
        return f"Resolv.conf file '{path}' contains search line {too_long} {MAX_SEARCH_LINE} chars!"
    return ""


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


def _last_of_each(options: Iterable[str]) -> tuple[str, ...]:
    return tuple({option.partition(":")[0]: option for option in options}.values())
