"""The settings of a fleet's nodes: a kubeadm node's, then the flags and drop-ins, then each one's own."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.config.flags import parse_flags
from nodeagent.config.load import Config, load
from nodeagent.config.sources import HEADER, File
from nodeagent.config.warnings import WarningName
from nodeagent.documents import MAX_BYTES, Document
from nodeagent.fleet.plan import GROUP_LABEL, SIMULATED, ZONE_LABEL, NodeGroup, node_name
from nodeagent.host.addressing import is_routable
from nodeagent.model.node import Taint
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.pods.features.resource_claims import GATE as DRA_GATE
from nodeagent.sim.identity import NodeIdentity

KUBEADM = "a kubeadm node's settings"
TAINT = Taint(SIMULATED, "NoSchedule", "true")

_NOT_FOR_A_FLEET = {
    "--hostname-override": "Use --name, or name the groups in the fleet's file.",
    "--bootstrap-kubeconfig": "All nodes use the credentials of --kubeconfig.",
    **dict.fromkeys(("--observe-only", "--take-over", "--dry-run", "--cloud-provider", "--lock-file"), ""),
}
_WITHOUT_EFFECT = {
    "readOnlyPort": "a node of a fleet has only its secure port",
    "healthzPort": "a node of a fleet has only its secure port",
    "rotateCertificates": "all nodes of a fleet use the credentials of --kubeconfig",
    "serverTLSBootstrap": "all nodes of a fleet serve with one certificate",
    "staticPodURL": "a fleet takes static pods from staticPodPath alone",
    "--image-credential-provider-config": "a fleet's registry asks for no login",
}


class Placement(Struct, frozen=True):
    """What the nodes have from the fleet as a whole."""

    marks: dict[str, str]  # labels that only this shard's Nodes have
    address: str  # at which they are reached
    is_tainted: bool
    is_private: bool  # the cluster is the fleet's own


class GroupConfig(Struct, frozen=True):
    group: NodeGroup
    config: Config
    manifests: dict[str, bytes]  # by path, as they were at the start


def check_flags(flags: Sequence[str]) -> dict[str, Any]:
    """Their values. Raises Refusal."""
    given = parse_flags(flags)
    for flag, remedy in _NOT_FOR_A_FLEET.items():
        if given.get(flag):
            raise UsageError(Problem("a fleet cannot take this flag", remedy or "Leave it out.", flag))
    return given


def group_config(group: NodeGroup, flags: Sequence[str], client_ca: str, pair: str) -> GroupConfig:
    """`pair` is a file with a serving certificate and its key, or empty. Raises Refusal."""
    kubeadm = HEADER | {
        "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True}},
        "authorization": {"mode": "Webhook"},
        "clusterDNS": ["10.96.0.10"],
        "clusterDomain": "cluster.local",
    }
    config = load([*flags, "--simulated"], File(KUBEADM, Document(kubeadm, {(): 0}), False), group.drop_ins)
    settings, server = config.settings, config.settings.server
    if group.devices and DRA_GATE not in settings.gates:
        message = f"the group {group.name} has devices, but the feature gate {DRA_GATE} is off"
        raise Refusal(Problem(message, "Turn it on, or remove the devices."))
    server = replace(
        server, client_ca_file=server.client_ca_file or client_ca, read_only_port=0, healthz_port=0
    )
    settings = replace(
        settings,
        server=server if server.cert_file else replace(server, cert_file=pair, key_file=pair),
        cluster=replace(settings.cluster, request_serving_certificate=False, register_node=True),
        eviction=replace(settings.eviction, allow_overrides=True),
    )
    config.values.by_name["authentication.x509.clientCAFile"] = server.client_ca_file  # for /configz
    warnings = (*config.warnings, *map(WarningName.NO_EFFECT.of, _ignored(config)))
    config = replace(config, settings=settings, warnings=warnings)
    return GroupConfig(group, config, _manifests(settings.pods.static_path))


def node_config(
    of: GroupConfig, index: int, identity: NodeIdentity, port: int, placement: Placement
) -> Config:
    group, settings, name = of.group, of.config.settings, node_name(of.group.name, index)
    labels = (
        settings.node_labels | group.labels | placement.marks | {SIMULATED: "true", GROUP_LABEL: group.name}
    )
    if group.zones:
        labels[ZONE_LABEL] = group.zones[index % len(group.zones)]
    taints = (*settings.cluster.taints, *group.taints, *([TAINT] if placement.is_tainted else []))
    # No Hostname, which an API server would try first. Its node proxy refuses loopback; see tunnel.py.
    is_reachable = is_routable(placement.address)
    addresses = (
        ("InternalIP", placement.address),
        *([] if is_reachable else [("ExternalIP", identity.address)]),
    )
    cluster = replace(
        settings.cluster,
        taints=tuple({(taint.key, taint.effect): taint for taint in taints}.values()),
        provider_id=settings.cluster.provider_id and f"{settings.cluster.provider_id}/{name}",
        addresses=addresses,
        # Another cluster's controller manager would refuse to start over a range that is not within its own.
        own_pod_cidr=identity.pod_cidr if placement.is_private else "",
    )
    own = replace(
        settings,
        node_name=name,
        node_labels=labels,
        node_ips=(placement.address if is_reachable else identity.address,),
        server=replace(settings.server, port=port),
        pods=replace(settings.pods, pod_cidr=""),
        cluster=cluster,
    )
    return replace(of.config, settings=own, written=own)


def as_shown(config: Config) -> Config:
    """With this node's port in /configz. It costs a copy, so it waits until someone asks."""
    by_name = config.values.by_name | {"port": config.settings.server.port}
    return replace(config, values=replace(config.values, by_name=by_name))


def _ignored(config: Config) -> Iterator[Problem]:
    values = config.values
    for name, why in _WITHOUT_EFFECT.items():
        if values.get(name) and values.chosen(name):
            yield values.problem(name, f"has no effect: {why}", "Leave it out.")
    for name in ("registerNode", "enableServer"):
        if values.chosen(name) and not values.get(name):
            yield values.problem(name, "cannot be turned off in a fleet", "Leave it out.")


def _manifests(path: str) -> dict[str, bytes]:
    found = {}
    try:
        for each in [entry.path for entry in os.scandir(path)] if os.path.isdir(path) else [path]:
            if os.path.isfile(each):
                with open(each, "rb") as file:
                    found[each] = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(
            Problem(f"cannot be read: {error.strerror}", "", error.filename, 0, "staticPodPath")
        ) from None
    return found
