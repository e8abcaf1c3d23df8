import ipaddress
import itertools

import pytest

from nodeagent.cri.requests import SandboxConfig
from nodeagent.sim.clock import SimClock
from nodeagent.sim.host import SimHost
from nodeagent.sim.identity import MOST_NODES, NodeIdentity
from nodeagent.sim.runtime import SimRuntime
from tests.support.sim import simulated


async def marks_of(number):
    identity = NodeIdentity(number)
    clock = SimClock(identity=identity)
    host = SimHost(clock, identity)
    runtime = SimRuntime(host, clock)
    sandbox = await runtime.run_sandbox(SandboxConfig("web", "default", "uid"))
    first_boot = clock.boot_id
    clock.reboot()
    ips = (await runtime.sandbox_status(sandbox)).ips
    return [*host.machine.addresses(), *ips, first_boot, clock.boot_id, sandbox]


@simulated
async def test_nodes_share_no_address_boot_id_or_container_id():
    marks = [mark for number in (0, 1, 2, MOST_NODES - 1) for mark in await marks_of(number)]
    assert len(set(marks)) == len(marks) == 20


@simulated
async def test_a_lone_node_is_number_0():
    assert (await marks_of(0))[:3] == ["192.0.2.10", "10.88.0.2", "00000000-0000-4000-8000-000000000001"]
    assert SimHost(SimClock()).identity == NodeIdentity(0)


def test_pod_ranges_do_not_overlap():
    ranges = [ipaddress.ip_network(NodeIdentity(number).pod_cidr) for number in range(MOST_NODES)]
    assert all(a.broadcast_address < b.network_address for a, b in itertools.pairwise(ranges))
    assert ranges[-1].is_private
    with pytest.raises(ValueError, match="from 0 to 8191"):
        NodeIdentity(MOST_NODES)
