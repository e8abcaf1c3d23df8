"""--cloud-provider=external: a cloud controller manager owns the Node's addresses, and we follow them."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NoReturn

from msgspec import Struct

from nodeagent.cluster.node.api_node import ApiNode, NodeAddress, NodeTaint
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.problem import Problem
from nodeagent.state import StateFile
from nodeagent.waiting import Live, Wakeup

UNINITIALIZED = NodeTaint("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule", "true")
PROVIDED_NODE_IP = "alpha.kubernetes.io/provided-node-ip"
FORMAT = 1

_IP_TYPES = ("InternalIP", "ExternalIP")  # in order of preference
_NAME_TYPES = ("Hostname", "InternalDNS", "ExternalDNS")
_RETRY_PAUSE = 60


class SavedAddresses(Struct, frozen=True):
    ips: tuple[str, ...] | None


def host_ips(addresses: Sequence[NodeAddress]) -> tuple[str, ...]:
    """The first address, and the first of the other family."""
    by_family: dict[bool, str] = {}
    for ip in _ips(addresses):
        by_family.setdefault(":" in ip, ip)
    return tuple(by_family.values())


def serving_names(addresses: Sequence[NodeAddress]) -> tuple[str, ...]:
    """None without an IP address: as the kubelet does, we wait for one."""
    names = {_as_ip(each.address) or each.address for each in addresses if each.type in _NAME_TYPES}
    ips = _ips(addresses)
    return tuple(sorted(names.union(ips) - {""})) if ips else ()


def _ips(addresses: Sequence[NodeAddress]) -> list[str]:
    written = (each.address for kind in _IP_TYPES for each in addresses if each.type == kind)
    return list(filter(None, map(_as_ip, written)))


def _as_ip(text: str) -> str:
    with suppress(ValueError):
        address = ip_address(text)
        return str(getattr(address, "ipv4_mapped", None) or address)
    return ""


class CloudAddresses:
    """They are kept on disk too, so that a restart takes no address from a pod, even during an outage."""

    def __init__(
        self,
        stored: Live[ApiNode | None],
        ips: Live[tuple[str, ...] | None],
        host: Host,
        journal: Journal,
        state_dir: str,
    ) -> None:
        """`ips` gets those for pods, or None while the Node lists no address of any type."""
        self._stored, self._ips = stored, ips
        self._file = StateFile(host, journal, f"{state_dir}/cloud-addresses.json", SavedAddresses, FORMAT)
        self._unsaved = Wakeup()
        self.serving_names: Live[tuple[str, ...]] = Live(())

    async def start(self) -> None:
        if saved := await self._file.load():
            self._ips.replace(saved.ips)
        self._ips.subscribe(self._unsaved.set)
        self._stored.subscribe(self._follow)

    async def run(self) -> NoReturn:
        is_saved = True
        while True:
            await self._unsaved.wait(None if is_saved else _RETRY_PAUSE)
            is_saved = await self._file.save(SavedAddresses(self._ips.value))

    def problems(self) -> list[Problem]:
        node = self._stored.value
        if not node or all(taint.key != UNINITIALIZED.key for taint in node.spec.taints or ()):
            return []
        message = f"no controller has initialized the Node, so its taint {UNINITIALIZED.key} keeps pods away"
        remedy = "Check that the cluster runs a cloud controller manager, and see its log."
        return [Problem(message, remedy, "--cloud-provider")]

    def _follow(self) -> None:
        if node := self._stored.value:
            addresses = node.status.addresses or ()
            self._ips.replace(host_ips(addresses) if addresses else None)
            self.serving_names.replace(serving_names(addresses))
