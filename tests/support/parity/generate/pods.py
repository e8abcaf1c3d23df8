"""A pod: its names, namespaces and resolver, and the parts that the other files draw."""

from nodeagent.lab.blueprint import HOSTNAME
from tests.support.parity.generate import containers, objects, placement, resources, security, volumes

_NAMES = ("web", "web", "db-0", "0", "a.b.example", "long-" + "x" * 57 + "-cut.here")
_LABELS = {"app": "web", "example.com/tier": "front.end_1", "empty": "", "io.kubernetes.pod.name": "other"}
_ANNOTATIONS = {
    "note": "plain",
    "example.com/Text": 'two\nlines, "quoted" \\ and\ta tab',
    "unicode": "żółć ☃ \u00a0 \u200b \U0001f600 \x7f",
    "empty": "",
    "json": '{"a": [1, "<b>&"]}',
}


def pod(draft):
    spec = draft.spec
    metadata = {"name": draft.choice(_NAMES), "namespace": draft.name} | draft.maybe(
        0.5,
        labels=lambda: dict(draft.few(_LABELS.items(), 4)),
        annotations=lambda: dict(draft.few(_ANNOTATIONS.items(), 4)),
    )
    spec |= {"nodeName": HOSTNAME, "terminationGracePeriodSeconds": draft.pick(0, 1, 2, 3, 5, 30)}
    spec |= draft.some(0.6, restartPolicy=("Always", "OnFailure", "Never"))
    spec |= _namespaces(draft) | _host_names(draft) | _resolver(draft) | placement.fields(draft)
    spec |= draft.maybe(0.5, securityContext=lambda: security.of_pod(draft))
    spec |= draft.maybe(0.6, volumes=lambda: volumes.volumes(draft))
    spec |= draft.maybe(
        0.15,
        activeDeadlineSeconds=(3600, 2**31 - 1),
        automountServiceAccountToken=(False, False, True),
        enableServiceLinks=(False, True),
        imagePullSecrets=lambda: [{"name": objects.pull_secret(draft)}],
        serviceAccountName=lambda: draft.add("ServiceAccount", "robot"),
    )
    spec |= draft.maybe(0.05, readinessGates=[{"conditionType": "example.com/approved"}])
    if draft.wants(0.2):
        objects.services(draft)
    spec |= containers.lists(draft)
    resources.share_out(draft)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _namespaces(draft):
    if draft.wants(0.06):
        return {"hostUsers": False} | draft.some(0.2, shareProcessNamespace=True)
    drawn = draft.maybe(0.1, hostNetwork=True, hostIPC=True, hostPID=True, hostUsers=True)
    return drawn if "hostPID" in drawn else drawn | draft.maybe(0.15, shareProcessNamespace=(True, False))


def _host_names(draft):
    aliases = (
        {"ip": "10.1.2.3", "hostnames": ["one", "one.example"]},
        {"ip": "fd00::5", "hostnames": ["six.example"]},
        {"ip": "127.0.0.1", "hostnames": ["localhost"]},
        {"ip": "10.1.2.4"},
    )
    drawn = draft.maybe(
        0.2, hostname=("host", "h" * 63), subdomain="sub", hostAliases=lambda: draft.few(aliases)
    )
    if draft.wants(0.1):
        drawn |= {"hostname": "short", "setHostnameAsFQDN": draft.chance(0.8)}
    return drawn


def _resolver(draft):
    options = (
        {"name": "ndots", "value": "1"},
        {"name": "edns0"},
        {"name": "timeout", "value": ""},
        {"name": "attempts", "value": "3"},
    )
    servers = ("10.250.0.53", "10.96.0.10", "fd00::53")
    searches = ("corp.example", "dotted.example.", "under_score.example", "svc.cluster.local", ".")
    drawn = draft.maybe(0.3, dnsPolicy=("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"))
    config = draft.maybe(
        0.15,
        nameservers=lambda: draft.few(servers),
        searches=lambda: draft.few(searches) if draft.chance(0.8) else [f"s{n}.example" for n in range(32)],
        options=lambda: draft.few(options),
    )
    if drawn.get("dnsPolicy") == "None":
        config.setdefault("nameservers", [servers[0]])
    return drawn | ({"dnsConfig": config} if config else {})
