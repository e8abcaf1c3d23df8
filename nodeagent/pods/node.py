"""Describes this machine as a Node."""

import ipaddress
import posixpath
from collections.abc import Sequence

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Files, Host
from nodeagent.model.node import Node

_EVICTION_SIGNALS = {"memory": "memory.available", "ephemeral-storage": "nodefs.available"}


def describe_node(settings: Settings, host: Host) -> Node:
    """Blocks."""
    facts, pods = host.machine.facts, settings.pods
    capacity = {
        "cpu": facts.cpus * 1000,
        "memory": facts.memory,
        "ephemeral-storage": _disk_capacity(host.files, settings.root_dir),
        "pods": min(pods.max_pods, pods.pods_per_core * facts.cpus or pods.max_pods),
    }
    labels = {
        "kubernetes.io/hostname": settings.node_name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": facts.architecture,
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": facts.architecture,
    }
    return Node(
        name=settings.node_name,
        ips=_choose_ips(settings.node_ips, host.machine.addresses()),
        labels=labels | settings.node_labels,
        capacity=capacity,
        allocatable=_allocatable(capacity, settings),
    )


def _disk_capacity(files: Files, path: str) -> int:
    """Of the disk that holds `path`, or will once it is made."""
    while files.info(path) is None and path != posixpath.dirname(path):
        path = posixpath.dirname(path)
    return files.disk(path).capacity


def _allocatable(capacity: dict[str, int], settings: Settings) -> dict[str, int]:
    reserved = settings.cgroups.reserved
    kept = {
        "cpu": reserved.millicores,
        "memory": reserved.memory,
        "ephemeral-storage": reserved.ephemeral_storage,
    }
    for resource, signal in _EVICTION_SIGNALS.items():
        if threshold := settings.eviction.hard.get(signal):
            kept[resource] += threshold.of(capacity[resource])
    return {resource: max(amount - kept.get(resource, 0), 0) for resource, amount in capacity.items()}


def _choose_ips(given: Sequence[str], own: Sequence[str]) -> tuple[str, ...]:
    """A node has two addresses only if both are given. 0.0.0.0 or :: says which family to prefer."""
    addresses = [ipaddress.ip_address(text) for text in given]
    if addresses and not addresses[0].is_unspecified:
        return tuple(str(address) for address in addresses if not address.is_unspecified)
    prefer_v6 = bool(addresses) and addresses[0].version == 6
    return tuple(sorted(own, key=lambda text: (":" in text) != prefer_v6)[:1])
