"""The nodes that this process runs: it makes them, ends them, and says how they are."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from nodeagent.agent.duties import Duties
from nodeagent.cluster.api.seam import ApiServer
from nodeagent.fleet.answers import FleetNodeAnswer, NodeState
from nodeagent.fleet.keys import key_maker
from nodeagent.fleet.link import NodeLink
from nodeagent.fleet.node import FleetNode
from nodeagent.fleet.node_config import GroupConfig, Placement, node_config
from nodeagent.fleet.ownership import Roster
from nodeagent.fleet.plan import (
    FLEET_LABEL,
    GROUP_LABEL,
    ZONE_LABEL,
    FleetPlan,
    Shard,
    node_name,
    renumber,
    require_within_limit,
)
from nodeagent.fleet.serving import FleetServer
from nodeagent.fleet.storage import Disks
from nodeagent.host.network import authority
from nodeagent.model.problem import Problem, Refusal
from nodeagent.sim.identity import NodeIdentity

FOREIGN = "the cluster has a Node of this name that is not the fleet's"


@dataclass(frozen=True)
class ApiAccess:
    host: str
    # What a node is to use, and what closes that when the node has gone.
    connect: Callable[[], tuple[ApiServer, AbstractAsyncContextManager[object]]]


class Members:
    def __init__(
        self,
        plan: FleetPlan,
        groups: Mapping[str, GroupConfig],
        shard: Shard,
        placement: Placement,
        access: ApiAccess,
        roster: Roster,
        server: FleetServer,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._plan, self._groups, self._shard, self._placement = plan, groups, shard, placement
        self._access, self._roster, self._server, self._tasks = access, roster, server, tasks
        self._numbers: dict[str, int] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._programs = key_maker()
        self.disks: Disks = {}
        self.nodes: dict[str, FleetNode] = {}
        self.counts: dict[str, int] = dict.fromkeys(groups, 0)
        roster.on_foreign = self._give_way

    def names(self, counts: Mapping[str, int]) -> list[str]:
        """Of this shard's nodes."""
        return list(filter(self._shard.has, _all_names(counts)))

    async def scale(self, counts: Mapping[str, int]) -> list[str]:
        """Returns those that came or went. One call at a time. Raises Refusal or ApiError."""
        require_within_limit(counts)
        wanted = dict.fromkeys(self.names(counts))
        new = [name for name in wanted if name not in self.nodes]
        self._require_free(new)
        self._server.require_room(len(wanted))
        self._open_ports(new, counts)
        self.counts = dict(counts)
        self._roster.to_remove.update(wanted, self._roster.ours())  # with what a killed process has left
        surplus = sorted(self._roster.to_remove - wanted.keys())
        await self.end(surplus)
        for name in new:
            self._add(name)
            await asyncio.sleep(0)  # a thousand agents take seconds to build
        await self._roster.remove(surplus)
        return [*new, *surplus]

    async def end(self, names: Sequence[str]) -> None:
        """Their agents. The Nodes stay."""
        ending = []
        for name in filter(self.nodes.__contains__, names):
            self.nodes.pop(name).retire()
            ending.append(self._running.pop(name))
            ending[-1].cancel()
        if ending:
            await asyncio.wait(ending)
        for name in names:
            self._server.close_port(name)

    def labels_of(self, name: str) -> dict[str, str]:
        stored = self._roster.nodes.get(name)
        return stored.labels if stored and stored.is_ours else self.nodes[name].config.settings.node_labels

    def is_foreign(self, name: str) -> bool:
        return self._roster.is_foreign(name)

    def is_ready(self, name: str) -> bool:
        """By the API server. The port tells our status from one that a killed process has left."""
        stored, port = self._roster.nodes.get(name), self.nodes[name].config.settings.server.port
        return bool(stored and stored.is_ours and stored.is_ready and stored.port == port)

    def describe(self, name: str, until: str) -> FleetNodeAnswer:
        node, stored = self.nodes[name], self._roster.nodes.get(name)
        settings, views = node.config.settings, node.agent.core.manager.pods() if node.agent else []
        state: NodeState = "partitioned" if node.is_partitioned else "failed" if node.fault else "running"
        return FleetNodeAnswer(
            name=name,
            group=settings.node_labels[GROUP_LABEL],
            zone=self.labels_of(name).get(ZONE_LABEL, ""),
            state=state if node.is_on else "stopped",
            until=until,
            ready=self.is_ready(name),
            pressure=stored.pressure if stored and stored.is_ours else (),
            pods=sum(not view.status.finished for view in views),
            ready_pods=sum(view.status.holds("Ready") for view in views),
            url=f"https://{authority(self._placement.address, settings.server.port)}",
            problem=FOREIGN if self.is_foreign(name) else node.fault or self.failure_of(name),
        )

    def failure_of(self, name: str) -> str:
        """Why its Node is not Ready, if the agent knows."""
        node = self.nodes[name]
        if not node.agent or node.is_partitioned or self.is_ready(name):
            return ""
        return next(map(str, node.agent.membership.failing_calls()), "")

    def _require_free(self, names: Sequence[str]) -> None:
        if not (taken := list(filter(self.is_foreign, names))):
            return
        remedy = "Give the fleet another --name, or the group another name."
        if other := self._roster.nodes[taken[0]].labels.get(FLEET_LABEL):
            remedy += f" If the fleet {other} has ended: kubectl delete nodes -l {FLEET_LABEL}={other}"
        more = f" and {len(taken) - 1} more" if taken[1:] else ""
        raise Refusal(
            Problem(f"the cluster already has the Node {taken[0]}{more}, not of this fleet or shard", remedy)
        )

    def _open_ports(self, new: Sequence[str], counts: Mapping[str, int]) -> None:
        """All or none, so that an order that is refused changes nothing."""
        numbers = renumber(self._numbers, _all_names(counts))
        try:
            for name in new:
                self._server.open_port(name, numbers[name])
        except Refusal:
            for name in new:
                self._server.close_port(name)
            raise
        self._numbers = numbers

    def _add(self, name: str) -> None:
        group, _, index = name.rpartition("-")
        identity, (api, closing) = NodeIdentity(self._numbers[name]), self._access.connect()
        port = self._server.port_of(name)
        config = node_config(self._groups[group], int(index), identity, port, self._placement)
        link = NodeLink(api, self._access.host, name, self._placement.marks)
        node = self.nodes[name] = FleetNode(
            self._plan, self._groups[group], config, identity, link, self.disks, self._programs
        )
        duties = Duties({"node": node.run, "port": self._server.attach(node)})
        self._running[name] = self._tasks.create_task(_run(duties, closing), name=name)
        if self.is_foreign(name):  # since the names were checked
            self._give_way(name)

    def _give_way(self, name: str) -> None:
        if node := self.nodes.get(name):
            node.switch(is_on=False)


async def _run(duties: Duties, closing: AbstractAsyncContextManager[object]) -> None:
    async with closing:
        await duties.run()


def _all_names(counts: Mapping[str, int]) -> list[str]:
    return [node_name(group, index) for group, count in counts.items() for index in range(count)]
