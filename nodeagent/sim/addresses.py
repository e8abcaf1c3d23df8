"""The addresses of simulated pods."""

import heapq
import ipaddress
import itertools
from collections.abc import Iterable

from nodeagent.cri.errors import RuntimeFailure


class _Range:
    """Gives out its lowest free address."""

    def __init__(self, cidr: str) -> None:
        self.network = ipaddress.ip_network(cidr, strict=False)
        self._unused = map(str, itertools.islice(self.network.hosts(), 1, None))  # after the gateway
        self._returned: list[tuple[int, str]] = []

    def take(self) -> str | None:
        return heapq.heappop(self._returned)[1] if self._returned else next(self._unused, None)

    def put_back(self, address: str) -> None:
        if (parsed := ipaddress.ip_address(address)) in self.network:
            heapq.heappush(self._returned, (int(parsed), address))


class Addresses:
    def __init__(self) -> None:
        self.holders: dict[str, str] = {}  # address -> sandbox ID
        self._ranges: dict[str, _Range] = {}  # by CIDR

    def take(self, cidrs: str, sandbox_id: str) -> tuple[str, ...]:
        """One from each of the ranges, which have commas between them."""
        taken: list[str] = []
        for cidr in cidrs.split(","):
            if (address := self._free_in(cidr)) is None:
                self.release(taken)
                raise RuntimeFailure(
                    f"failed to setup network for sandbox: no IP addresses available in {cidr}"
                )
            self.holders[address] = sandbox_id
            taken.append(address)
        return tuple(taken)

    def release(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            del self.holders[address]
            for each in self._ranges.values():
                each.put_back(address)

    def _free_in(self, cidr: str) -> str | None:
        if cidr not in self._ranges:
            self._ranges[cidr] = _Range(cidr)
        # An earlier range may overlap this one.
        return next((each for each in iter(self._ranges[cidr].take, None) if each not in self.holders), None)
