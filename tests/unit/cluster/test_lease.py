"""The Lease as a witness of the server's history."""

import asyncio

import pytest

from nodeagent.cluster.errors import Conflict, NotFound, Unreachable
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.lease import LeaseKeeper
from nodeagent.model.node import Node
from nodeagent.waiting import Live
from tests.support.sim import MINUTE, simulated


class Leases:
    def __init__(self, world):
        self.stored, self.revision, self.alarms, self.loses_answers = None, 100, [], False
        node = Live(Node("node-1", (), {}, {}, {}, uid="u"))
        troubles = FailingCalls(world.journal)
        world.start(
            LeaseKeeper(
                self, node, world.settings, world.clock, troubles, lambda: self.alarms.append(1)
            ).run()
        )

    async def get(self, path):
        if not self.stored:
            raise NotFound(path)
        return self.stored

    async def create(self, _, lease):
        return self.write(lease, uid=f"lease-{self.revision}")

    async def replace(self, path, lease):
        if lease["metadata"]["resourceVersion"] != (await self.get(path))["metadata"]["resourceVersion"]:
            raise Conflict(path)
        self.write(lease)
        if self.loses_answers:
            raise Unreachable("lost")
        return self.stored

    def write(self, lease, **metadata):
        self.revision += 1
        self.stored = lease | {
            "metadata": lease["metadata"] | metadata | {"resourceVersion": str(self.revision)}
        }
        return self.stored


@pytest.mark.parametrize("revision", [50, 1_000_000])
@pytest.mark.parametrize("had_lease", [True, False])
@simulated
async def test_a_restore_is_noticed_once_wherever_the_revision_has_got_to(world, revision, had_lease):
    leases = Leases(world)
    await asyncio.sleep(MINUTE)
    snapshot = leases.stored if had_lease else None
    await asyncio.sleep(MINUTE)
    before = leases.stored["spec"]["renewTime"]
    leases.stored, leases.revision = snapshot, revision
    await asyncio.sleep(11)
    assert leases.alarms and leases.stored["spec"]["renewTime"] > before
    leases.alarms.clear()
    await asyncio.sleep(MINUTE)
    assert not leases.alarms


@simulated
async def test_a_lost_answer_or_another_writer_is_no_restore(world):
    leases = Leases(world)
    for loses_answers in (False, True, False):
        leases.loses_answers = loses_answers
        await asyncio.sleep(MINUTE)
        leases.write(leases.stored)
    await asyncio.sleep(MINUTE)
    assert leases.revision > 120 and not leases.alarms
