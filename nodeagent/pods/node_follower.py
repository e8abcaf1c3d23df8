"""Keeps the node's addresses and capacity true to the machine, with or without a cluster."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NoReturn

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal, StandingProblems
from nodeagent.model.event import NODE
from nodeagent.model.node import Node
from nodeagent.model.problem import Problem
from nodeagent.pods.node import huge_pages_capacity, update_resources
from nodeagent.pods.node_address import NodeAddressChoice, choose_addresses, is_left_to_cloud, needs_lookup
from nodeagent.waiting import Live

LOOKUP_PATIENCE = 2  # seconds; a later answer counts when it comes
LOOKUP_LATE = 60  # resolvers give up sooner
CAPACITY_SECONDS = 300
_URGENT_SECONDS = 1  # between looks, while there is no address

log = logging.getLogger(__name__)


class NodeFollower:
    def __init__(
        self, node: Live[Node], settings: Live[Settings], host: Host, clock: Clock, journal: Journal
    ) -> None:
        self._node, self._settings, self._host = node, settings, host
        self._clock, self._journal = clock, journal
        self._choice = NodeAddressChoice()  # the one in force
        self._resolved: Sequence[str] = ()
        self._resolver_fails = False
        self._lookup: asyncio.Future[Sequence[str]] | None = None
        self._asked_at = self._measured_at = clock.monotonic()
        self._standing = StandingProblems(journal)
        self.own_ips: Live[tuple[str, ...]] = Live(())  # what the machine gives
        self.cloud_ips: Live[tuple[str, ...] | None] = Live(None)  # a cloud's Node lists them, and they win
        self.cloud_ips.subscribe(self._put_in_force)

    def problems(self) -> list[Problem]:
        if self._node.value.ips or not is_left_to_cloud(self._settings.value):
            return self._standing.problems()
        message = (
            "the node has no address, and its pods no hostIP, until a cloud controller manager gives it one"
        )
        return [*self._standing.problems(), Problem(message, "Wait, or give --node-ip.", "--cloud-provider")]

    async def start(self) -> None:
        """Before anything has used the address."""
        await self._look_up()
        await self._choose(is_first=True)

    async def run(self) -> NoReturn:
        try:
            while True:
                period = max(self._settings.value.cluster.status_check_period, _URGENT_SECONDS)
                is_urgent = not (self._choice.ips or is_left_to_cloud(self._settings.value))
                pause = _URGENT_SECONDS if is_urgent else period
                has_changed, resolved = await self._host.machine.addressing.pause(pause), self._resolved
                await self._look_up()
                if has_changed or resolved != self._resolved or is_urgent:
                    await self._choose()
                if self._clock.monotonic() - self._measured_at >= CAPACITY_SECONDS or self._has_new_pages():
                    await self._measure()
        finally:
            if self._lookup:
                self._lookup.cancel()

    async def _look_up(self) -> None:
        """One lookup at a time. While the resolver hangs or fails, its last answer stands."""
        name, now = self._settings.value.node_name, self._clock.monotonic()
        if not needs_lookup(self._settings.value):
            return
        if self._lookup is None:
            self._lookup, self._asked_at = asyncio.ensure_future(self._resolve(name)), now
            await asyncio.wait([self._lookup], timeout=LOOKUP_PATIENCE)
        if self._lookup.done():
            self._resolved, self._lookup = self._lookup.result(), None
            self._standing.note("NameLookupLate", None)
        elif now - self._asked_at >= LOOKUP_LATE:
            remedy = "Check the resolver, put the name in /etc/hosts, or give --node-ip."
            self._standing.note(
                "NameLookupLate", Problem(f"the lookup of the node's name {name} hangs", remedy)
            )

    async def _resolve(self, name: str) -> Sequence[str]:
        try:
            found = await self._host.offload(self._host.machine.addressing.look_up, name)
        except OSError as error:  # no warning: it is usual without DNS, and the default route then decides
            if not self._resolver_fails:
                log.info("Cannot look up the node's name %s: %s", name, error.strerror)
            self._resolver_fails = True
            return self._resolved
        self._resolver_fails = False
        # DNS servers rotate their answers, which must not move the node from one address to another.
        return self._resolved if set(found) == set(self._resolved) else found

    async def _choose(self, is_first: bool = False) -> None:
        settings, before = self._settings.value, self._choice
        try:
            choice = await self._host.offload(choose_addresses, settings, self._host.machine, self._resolved)
        except OSError as error:
            choice = NodeAddressChoice(
                problem=Problem(f"cannot list the machine's addresses: {error.strerror}")
            )
        # As in the kubelet, the last good address stands: a link that is down for a moment changes nothing.
        if not choice.problem or (choice.ips and (before.problem or not before.ips)):
            self._choice = choice
        self.own_ips.replace(self._choice.ips)
        self._put_in_force()
        ips = self._node.value.ips
        if ips != before.ips and not is_first and self.cloud_ips.value is None:
            message = f"The node's address is {', '.join(ips)}, from {choice.source}"
            was = f"; it was {', '.join(before.ips)}" if before.ips else ""
            self._journal.normal(NODE, "NodeAddressChanged", message + was)
        if problem := choice.problem:
            outcome = f"going on with {', '.join(ips)}" if ips else "the node has no address"
            problem = replace(problem, message=f"{problem.message}; {outcome}")
        self._standing.note("NodeAddressUnknown", problem)

    def _put_in_force(self) -> None:
        ips = self._choice.ips if self.cloud_ips.value is None else self.cloud_ips.value
        self._node.replace(replace(self._node.value, ips=ips))

    def _has_new_pages(self) -> bool:
        """Whoever sets huge pages aside wants to use them next."""
        return not huge_pages_capacity(self._host.machine.facts).items() <= self._node.value.capacity.items()

    async def _measure(self) -> None:
        """A disk can be grown while it is in use."""
        settings, self._measured_at = self._settings.value, self._clock.monotonic()
        try:
            await update_resources(self._node, settings, self._host)
        except OSError as error:
            message = f"cannot be measured, so the node's last capacity stands: {error.strerror}"
            self._standing.note(
                "NodeCapacityUnknown", Problem(message, "Check that disk.", settings.root_dir)
            )
        else:
            self._standing.note("NodeCapacityUnknown", None)
