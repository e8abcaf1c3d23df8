"""Choosing the node's address, and following the machine."""

import asyncio
import socket

import pytest
from msgspec.structs import replace

from nodeagent.cluster.node.status import NodeObservation, wanted_status
from nodeagent.pods.node import describe_node
from nodeagent.pods.node_follower import CAPACITY_SECONDS, LOOKUP_LATE, NodeFollower
from nodeagent.waiting import Live
from tests.support.sim import GIB, simulated

ROUTED, OTHER, ROUTED6, OTHER6 = "10.0.0.1", "10.1.0.1", "fd00::1", "fd01::1"


class Followed:
    def __init__(self, world, name="node-1", given=(), resolves=(), routed=(ROUTED, ROUTED6), assigned=None):
        self.world, self.addressing = world, world.host.machine.addressing
        world.configure(node_name=name, node_ips=given)
        self.addressing.routed, self.addressing.names = routed, {name: resolves}
        self.addressing.assigned = (OTHER, OTHER6, ROUTED, ROUTED6) if assigned is None else assigned
        self.node = Live(describe_node(world.settings.value, world.host))
        self.follower = NodeFollower(self.node, world.settings, world.host, world.clock, world.journal)

    async def start(self):
        await self.follower.start()
        self.world.start(self.follower.run())
        return self

    async def change(self, **changes):
        vars(self.addressing).update(changes)
        self.addressing.announce()
        await asyncio.sleep(3)
        return self.node.value.ips

    @property
    def problem(self):
        return " ".join(map(str, self.follower.problems()))


@pytest.mark.parametrize(
    ("machine", "ips", "problem"),
    [
        ({}, (ROUTED,), ""),
        ({"routed": (ROUTED6,)}, (ROUTED6,), ""),
        ({"resolves": (OTHER6, OTHER)}, (OTHER,), ""),
        ({"resolves": (OTHER6,)}, (OTHER6,), ""),
        ({"resolves": (OTHER, OTHER6), "given": ("::",)}, (OTHER6,), ""),
        ({"resolves": ("127.0.1.1", "fe80::1", "203.0.113.9")}, (ROUTED,), ""),
        ({"resolves": socket.gaierror(socket.EAI_AGAIN, "no DNS")}, (ROUTED,), ""),
        ({"name": "203.0.113.9"}, ("203.0.113.9",), ""),
        ({"given": (OTHER,), "resolves": (ROUTED,)}, (OTHER,), ""),
        ({"given": (f"::ffff:{OTHER}",)}, (OTHER,), ""),
        ({"given": (OTHER6, ROUTED)}, (OTHER6, ROUTED), ""),
        ({"given": (OTHER, "fd09::9")}, (), "no interface of this machine has fd09::9"),
        ({"given": ("127.0.0.1",)}, (), "127.0.0.1 is a loopback"),
        ({"routed": ()}, (OTHER,), f"going on with {OTHER}"),
        ({"routed": (), "assigned": ()}, (), "the node has no address"),
    ],
)
@simulated
async def test_the_address_is_chosen_as_the_kubelet_chooses_it(world, machine, ips, problem):
    followed = await Followed(world, **machine).start()
    assert followed.node.value.ips == ips
    assert problem in followed.problem and bool(problem) == bool(followed.problem)


@simulated
async def test_the_address_follows_the_machine_but_outlasts_a_gap(world):
    followed = await Followed(world, routed=(), assigned=()).start()
    assert await followed.change(routed=(ROUTED,), assigned=(OTHER, ROUTED)) == (ROUTED,)
    assert await followed.change(routed=(), assigned=(OTHER,)) == (ROUTED,)
    assert f"going on with {ROUTED}" in followed.problem
    assert await followed.change(routed=("10.0.0.2",), assigned=(OTHER, "10.0.0.2")) == ("10.0.0.2",)
    assert await followed.change(names={"node-1": (OTHER,)}) == (OTHER,)
    assert await followed.change(names={"node-1": socket.gaierror(socket.EAI_AGAIN, "no DNS")}) == (OTHER,)
    assert not followed.problem and world.reasons().count("NodeAddressChanged") == 3


@simulated
async def test_a_resolver_that_rotates_its_answers_does_not_move_the_node(world):
    followed = await Followed(world, resolves=(OTHER, ROUTED)).start()
    assert await followed.change(names={"node-1": (ROUTED, OTHER)}) == (OTHER,)
    assert await followed.change(names={"node-1": (ROUTED,)}) == (ROUTED,)


@simulated
async def test_a_given_address_counts_once_the_machine_has_it(world):
    followed = await Followed(world, given=(OTHER,), assigned=(ROUTED,)).start()
    assert wanted_status(NodeObservation(followed.node.value, None, 1, None, "", {}, None)).addresses is None
    assert await followed.change(assigned=(ROUTED, OTHER)) == (OTHER,)


@simulated
async def test_a_lookup_that_hangs_delays_nothing_else_and_is_not_repeated(world, monkeypatch):
    followed, answering, lookups = Followed(world, resolves=(OTHER,)), asyncio.Event(), []

    async def offload(work, *arguments):
        if work == followed.addressing.look_up:
            lookups.append(arguments)
            await answering.wait()
        return work(*arguments)

    monkeypatch.setattr(world.host, "offload", offload)
    await asyncio.wait_for(followed.start(), 3)
    await asyncio.sleep(LOOKUP_LATE)
    assert await followed.change(routed=("10.0.0.2",)) == ("10.0.0.2",)
    assert "node-1 hangs" in followed.problem and len(lookups) == 1
    answering.set()
    await asyncio.sleep(0)
    assert (await followed.change(), followed.problem) == ((OTHER,), "")


@simulated
async def test_a_disk_that_has_grown_counts_and_one_that_hangs_keeps_its_figure(world):
    followed = await Followed(world).start()
    world.host.add_disk("/", 500 * GIB)
    for _ in range(2):
        await asyncio.sleep(CAPACITY_SECONDS)
        await followed.change()
        await asyncio.sleep(10)
        assert followed.node.value.capacity["ephemeral-storage"] == 500 * GIB
        world.host.hang("/var")
    assert "last capacity stands" in followed.problem


@simulated
async def test_added_cpus_and_memory_count(world):
    followed, machine = await Followed(world).start(), world.host.machine
    machine.facts = replace(machine.facts, cpus=96, memory=512 * GIB)
    await asyncio.sleep(CAPACITY_SECONDS)
    await followed.change()
    node = followed.node.value
    assert (node.allocatable["cpu"], node.capacity["memory"]) == (96_000, 512 * GIB)
