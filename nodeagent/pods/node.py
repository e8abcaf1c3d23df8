"""Describes this machine as a Node."""

import posixpath

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Files, Host, MachineFacts
from nodeagent.model.huge_pages import huge_pages_resource, is_huge_pages
from nodeagent.model.node import Node
from nodeagent.pods.node_address import choose_addresses
from nodeagent.waiting import Live

_EVICTION_SIGNALS = {"memory": "memory.available", "ephemeral-storage": "nodefs.available"}


def describe_node(settings: Settings, host: Host) -> Node:
    """Blocks, but looks up no name: `NodeFollower` does."""
    facts, capacity = host.machine.facts, _capacity(settings, host)
    labels = {
        "kubernetes.io/hostname": settings.node_name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": facts.architecture,
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": facts.architecture,
    }
    return Node(
        name=settings.node_name,
        ips=choose_addresses(settings, host.machine).ips,
        labels=labels | settings.node_labels,
        capacity=capacity,
        allocatable=_allocatable(capacity, settings),
    )


async def update_resources(node: Live[Node], settings: Settings, host: Host) -> None:
    """Raises OSError. What device plugins have added stays."""
    capacity = await host.offload_at(settings.root_dir, _capacity, settings, host)
    allocatable, old = _allocatable(capacity, settings), node.value
    node.replace(replace(old, capacity=old.capacity | capacity, allocatable=old.allocatable | allocatable))


def _capacity(settings: Settings, host: Host) -> dict[str, int]:
    facts, pods = host.machine.facts, settings.pods
    return {
        "cpu": facts.cpus * 1000,
        "memory": facts.memory,
        "ephemeral-storage": _disk_capacity(host.files, settings.root_dir),
        "pods": min(pods.max_pods, pods.pods_per_core * facts.cpus or pods.max_pods),
    } | huge_pages_capacity(facts)


def huge_pages_capacity(facts: MachineFacts) -> dict[str, int]:
    return {huge_pages_resource(size): size * count for size, count in facts.huge_pages.items()}


def _disk_capacity(files: Files, path: str) -> int:
    """Of the disk that holds `path`, or will once it is made."""
    while files.info(path) is None and path != posixpath.dirname(path):
        path = posixpath.dirname(path)
    return files.disk(path).capacity


def _allocatable(capacity: dict[str, int], settings: Settings) -> dict[str, int]:
    reserved = settings.cgroups.reserved
    kept = {
        "cpu": reserved.millicores,
        "memory": reserved.memory + sum(amount for name, amount in capacity.items() if is_huge_pages(name)),
        "ephemeral-storage": reserved.ephemeral_storage,
    }
    for resource, signal in _EVICTION_SIGNALS.items():
        if threshold := settings.eviction.hard.get(signal):
            kept[resource] += threshold.of(capacity[resource])
    return {resource: max(amount - kept.get(resource, 0), 0) for resource, amount in capacity.items()}
