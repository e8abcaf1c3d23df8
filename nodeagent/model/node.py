"""The node, as pods see it."""

from msgspec import Struct


class Taint(Struct, frozen=True, omit_defaults=True):
    key: str
    effect: str
    value: str = ""


class Node(Struct, frozen=True):
    name: str
    ips: tuple[str, ...]  # they can change, and there may be none yet
    labels: dict[str, str]
    # By resource name: cpu in millicores, the rest in whole units.
    capacity: dict[str, int]
    allocatable: dict[str, int]
    # Known only in a cluster.
    uid: str = ""
    taints: tuple[Taint, ...] = ()
    advertised: dict[str, int] = {}  # the extended resources in the Node, such as an administrator adds
    # Resources whose devices are counted one by one, by whoever hands them out.
    plugin_resources: frozenset[str] = frozenset()
