"""A cable between two labs, over which their nodes and pods reach each other. The host is not on it."""

import subprocess

from nodeagent.lab import programs
from nodeagent.lab.node import LabNode


def connect(one: LabNode, other: LabNode) -> None:
    # Each end is made inside its lab, so neither ever shows on the host.
    ends = [(_end_towards(far), "netns", str(near.pid)) for near, far in ((one, other), (other, one))]
    ip = programs.find("ip") or "ip"
    subprocess.run([ip, "link", "add", *ends[0], "type", "veth", "peer", "name", *ends[1]], check=True)
    _route(one, other)
    _route(other, one)


def _end_towards(node: LabNode) -> str:
    return f"to-{node.options.hostname}"


def _route(near: LabNode, far: LabNode) -> None:
    device = _end_towards(far)
    steps = [f"link set {device} up"]
    families = zip(near.options.addresses, far.options.addresses, far.options.pod_ranges, strict=False)
    for own, address, pods in families:
        if ":" in own:  # unlike ARP, neighbour discovery answers only for the interface's own addresses
            steps.append(f"address add {own}/128 dev {device} nodad")
        steps += [
            f"route add {address} dev {device} src {own}",
            f"route add {pods} via {address} dev {device} src {own}",
        ]
    near.run("ip", "-batch", "-", stdin="\n".join([*steps, ""]).encode())
