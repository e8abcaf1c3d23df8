"""The machine's IP addresses, and noticing that they have changed."""

import asyncio
import contextlib
import errno
import ipaddress
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import psutil

POD_SIDE = ("veth", "docker", "nerdctl", "cali", "lxc")
_CLUSTER_SIDE = ("cni", "cbr", "flannel", "kube-ipvs")
_LINKS_ADDRESSES_ROUTES = 0x1 | 0x10 | 0x40 | 0x100 | 0x400  # rtnetlink's groups, for both families


class Addressing(Protocol):
    """The plain methods block."""

    def absent(self, addresses: Iterable[str]) -> list[str]:
        """Those that no interface has."""

    def spare(self) -> Sequence[str]:
        """For a machine with no default route: the addresses of its interfaces, without pods' own."""

    def look_up(self, name: str) -> Sequence[str]:
        """Empty if there is no such name. Raises OSError if the resolver cannot tell, and may hang."""

    async def pause(self, seconds: float) -> bool:
        """Between two looks. True if an interface, an address or a route may have changed since the last."""


class LinuxAddressing:
    def __init__(self) -> None:
        self._news: socket.socket | None = None  # None also where netlink is forbidden

    def absent(self, addresses: Iterable[str]) -> list[str]:
        own = {address for held in _assigned().values() for address in held}
        return [address for address in addresses if address not in own]

    def spare(self) -> Sequence[str]:
        return [
            address
            for name, held in sorted(_assigned().items())
            if not name.startswith((*POD_SIDE, *_CLUSTER_SIDE))
            for address in filter(is_routable, held)
        ]

    def look_up(self, name: str) -> Sequence[str]:
        try:
            # As bytes, or Python would load its IDNA tables for it.
            found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
                return ()
            raise
        return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))

    async def pause(self, seconds: float) -> bool:
        # Listing the interfaces of a full node is costly, so the kernel is asked whether there is any news.
        if self._news is None:
            self._news = _subscribe()
            await asyncio.sleep(seconds)
            return True
        await asyncio.sleep(seconds)
        return _drain(self._news)

    def __del__(self) -> None:
        if self._news:
            self._news.close()


def _subscribe() -> socket.socket | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as held:
        news = held.enter_context(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK))
        news.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)  # that there was some is all we need
        news.bind((0, _LINKS_ADDRESSES_ROUTES))
        held.pop_all()
        return news
    return None


def _drain(news: socket.socket) -> bool:
    heard = False
    while True:
        try:
            news.recv(1)
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                return heard or error.errno != errno.EAGAIN
        heard = True


def is_routable(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return not (
        address.is_loopback or address.is_link_local or address.is_multicast or address.is_unspecified
    )


def routed_addresses() -> list[str]:
    """In each family that has a default route, the first routable address of its interface, or else of lo.

    Where the host does the routing, uplinks have only link-local addresses, and the node's own is on lo.
    """
    assigned = _assigned()
    four = [row[0] for row in route_rows("/proc/net/route") if row[1] == "00000000"]
    six = [row[-1] for row in route_rows("/proc/net/ipv6_route") if not int(row[0], 16) and int(row[4], 16)]
    chosen = []
    for is_v6, uplinks in ((False, four), (True, six)):
        held = (each for uplink in uplinks for name in (uplink, "lo") for each in assigned.get(name, ()))
        chosen += [address for address in held if (":" in address) == is_v6 and is_routable(address)][:1]
    return chosen


def route_rows(path: str) -> list[list[str]]:
    try:
        return [line.split() for line in Path(path).read_text(errors="replace").splitlines()]
    except FileNotFoundError:  # the family is turned off
        return []


def _assigned() -> dict[str, list[str]]:
    """By interface. An alias such as eth0:1 counts as eth0."""
    assigned: dict[str, list[str]] = {}
    for label, entries in psutil.net_if_addrs().items():
        assigned.setdefault(label.partition(":")[0], []).extend(
            entry.address.partition("%")[0]
            for entry in entries
            if entry.family in (socket.AF_INET, socket.AF_INET6)
        )
    return assigned
