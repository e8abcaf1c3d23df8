"""What tells one simulated node from another.

identity = NodeIdentity(2)
clock = SimClock(identity=identity)
runtime = SimRuntime(SimHost(clock, identity), clock)
"""

from ipaddress import IPv4Address, IPv4Network

from msgspec import Struct

from nodeagent.sim.registry import digest_of

MOST_NODES = 8192  # so many pod ranges fit into 10.128.0.0/9
NODE_ADDRESSES = IPv4Network("198.18.0.0/15")  # set aside for benchmarks, so no real machine has one
_POD_RANGES, _POD_RANGE_BITS = IPv4Address("10.128.0.0"), 10


class NodeIdentity(Struct, frozen=True):
    """No two numbers share an address, a pod range, a boot ID or a container ID. 0 is a lone node's."""

    number: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.number < MOST_NODES:
            raise ValueError(f"a simulated node's number is from 0 to {MOST_NODES - 1}, not {self.number}")

    @property
    def address(self) -> str:
        return str(NODE_ADDRESSES[self.number]) if self.number else "192.0.2.10"

    @property
    def pod_cidr(self) -> str:
        """Until the agent sets another."""
        if not self.number:
            return "10.88.0.0/16"
        return f"{_POD_RANGES + (self.number << _POD_RANGE_BITS)}/{32 - _POD_RANGE_BITS}"

    def boot_id(self, boots: int) -> str:
        return f"{self.number:08d}-0000-4000-8000-{boots:012d}"

    def container_id(self, serial: int) -> str:
        """Or a sandbox's."""
        return digest_of(serial, self.number) if self.number else digest_of(serial)


LONE_NODE = NodeIdentity()
