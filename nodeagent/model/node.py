"""The node, as pods see it."""

from msgspec import Struct


class Node(Struct, frozen=True):
    name: str
    ips: tuple[str, ...]
    labels: dict[str, str]
    # By resource name: cpu in millicores, the rest in whole units.
    capacity: dict[str, int]
    allocatable: dict[str, int]
