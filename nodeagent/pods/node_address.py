"""Chooses the node's IP addresses, by the kubelet's rules."""

import ipaddress
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.host.addressing import is_routable
from nodeagent.host.seam import Machine
from nodeagent.model.problem import Problem


class NodeAddressChoice(Struct, frozen=True):
    ips: tuple[str, ...] = ()
    source: Literal["--node-ip", "its name", "the default route", "an interface", ""] = ""
    problem: Problem | None = None


def is_left_to_cloud(settings: Settings) -> bool:
    """Without any --node-ip, not even 0.0.0.0, the node has no address until a controller gives it one."""
    return settings.cluster.external_cloud_provider and not settings.node_ips


def needs_lookup(settings: Settings) -> bool:
    return not (_given(settings) or _as_address(settings.node_name) or is_left_to_cloud(settings))


def is_given(settings: Settings) -> bool:
    return bool(_given(settings))


def choose_addresses(settings: Settings, machine: Machine, resolved: Sequence[str] = ()) -> NodeAddressChoice:
    """Blocks. `resolved` is what the node's name stands for. There are two only if both are given."""
    addressing = machine.addressing
    if is_left_to_cloud(settings):
        return NodeAddressChoice()
    if given := _given(settings):
        if unfit := [address for address in given if not is_routable(address)]:
            return _refused(f"{unfit[0]} is a loopback, link-local or multicast address")
        if absent := addressing.absent(given):
            return _refused(f"no interface of this machine has {absent[0]}")
        return NodeAddressChoice(given, "--node-ip")
    if literal := _as_address(settings.node_name):
        return NodeAddressChoice((literal,), "its name")
    routable = list(filter(is_routable, resolved))
    foreign = addressing.absent(routable) if routable else []
    if own := [address for address in routable if address not in foreign]:
        return NodeAddressChoice(_preferred(own, settings), "its name")
    if routed := machine.addresses():
        return NodeAddressChoice(_preferred(routed, settings), "the default route")
    message = f"neither the name {settings.node_name} nor a default route leads to an address of this machine"
    problem = Problem(message, "Check the network, or give --node-ip.", "the node's address")
    return NodeAddressChoice(_preferred(addressing.spare(), settings), "an interface", problem)


def _refused(why: str) -> NodeAddressChoice:
    remedy = "Give one that 'ip address' shows with global scope."
    return NodeAddressChoice(problem=Problem(f"is not used: {why}", remedy, field="--node-ip"))


def _given(settings: Settings) -> tuple[str, ...]:
    addresses = map(ipaddress.ip_address, settings.node_ips)
    plain = (getattr(address, "ipv4_mapped", None) or address for address in addresses)
    return tuple(str(address) for address in plain if not address.is_unspecified)


def _preferred(addresses: Sequence[str], settings: Settings) -> tuple[str, ...]:
    """--node-ip=:: asks for IPv6 before IPv4."""
    prefers_v6 = any(":" in given for given in settings.node_ips)
    return tuple(sorted(addresses, key=lambda address: (":" in address) != prefers_v6)[:1])


def _as_address(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return ""
