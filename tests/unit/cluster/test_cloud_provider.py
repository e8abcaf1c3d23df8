"""--cloud-provider=external, and the label that names our version."""

import asyncio

import pytest

from nodeagent.cluster.node import reporter
from nodeagent.cluster.node.api_node import NodeAddress
from nodeagent.cluster.node.cloud import PROVIDED_NODE_IP, UNINITIALIZED, host_ips
from nodeagent.sim.api.server import SimApiServer
from tests.support.machine import ROOT
from tests.support.pods import NODE_NAME
from tests.support.sim import HOUR, MINUTE, simulated
from tests.support.sim_cluster import NODE_PATH, api_pod, join, sent, stored


def addresses(api):
    return [(each["type"], each["address"]) for each in api.get(NODE_PATH)["status"].get("addresses", ())]


def assign(api, *pairs):
    listed = [{"type": kind, "address": address} for kind, address in pairs]
    api.patch(f"{NODE_PATH}/status", {"status": {"addresses": [*listed, {"$patch": "replace"}]}})


def told(agent):
    return " ".join(map(str, agent.problems()))


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        (
            [("ExternalIP", "192.0.2.9"), ("InternalIP", "10.0.0.7"), ("InternalIP", "10.0.0.8")],
            ("10.0.0.7",),
        ),
        ([("ExternalIP", "192.0.2.9"), ("InternalIP", "FD00::0:7")], ("fd00::7", "192.0.2.9")),
        ([("InternalIP", "nonsense"), ("Hostname", "10.0.0.7")], ()),
    ],
)
def test_pods_get_an_internal_address_before_an_external_one_and_one_of_each_family(listed, chosen):
    assert host_ips([NodeAddress(*each) for each in listed]) == chosen


@simulated
async def test_without_a_node_ip_the_node_waits_for_its_controller_and_then_follows_it(world):
    world.configure(cluster={"external_cloud_provider": True})
    agent, api = await join(world, api_pod("host", hostNetwork=True))
    assert "hostIP" not in await stored(api, "host", lambda status: status["phase"] == "Running")
    node = api.get(NODE_PATH)
    assert UNINITIALIZED.key in [taint["key"] for taint in node["spec"]["taints"]]
    assert PROVIDED_NODE_IP not in node["metadata"]["annotations"]
    assert addresses(api) == [("Hostname", NODE_NAME)]
    assert "has no address" in told(agent) and "no controller has initialized" in told(agent)

    assign(api, ("ExternalIP", "192.0.2.9"))
    api.patch(NODE_PATH, {"spec": {"taints": None}})
    await asyncio.sleep(HOUR)
    assert addresses(api) == [("ExternalIP", "192.0.2.9")] and not told(agent)
    await stored(api, "host", lambda status: status["hostIP"] == status["podIP"] == "192.0.2.9")

    reports = len(sent(api, "patch", "/pods/"))
    await agent.restart()
    assert agent.core.node.value.ips == ("192.0.2.9",)  # before any call
    await asyncio.sleep(MINUTE)
    assert len(sent(api, "patch", "/pods/")) == reports and not api.get(NODE_PATH)["spec"].get("taints")


@pytest.mark.parametrize("is_named", [True, False])
@simulated
async def test_our_own_address_only_fills_a_node_that_has_none(world, is_named):
    own = world.host.machine.addresses()[0]
    world.configure(node_ips=(own if is_named else "0.0.0.0",), cluster={"external_cloud_provider": True})
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    ours = [("InternalIP", own), ("Hostname", NODE_NAME)]
    assert addresses(api) == ours
    assert api.get(NODE_PATH)["metadata"]["annotations"].get(PROVIDED_NODE_IP) == (own if is_named else None)
    assign(api, ("InternalIP", "10.9.9.9"))
    await asyncio.sleep(HOUR)
    assert addresses(api) == [("InternalIP", "10.9.9.9")] and agent.core.node.value.ips == ("10.9.9.9",)
    api.patch(f"{NODE_PATH}/status", {"status": {"addresses": None}})
    await asyncio.sleep(MINUTE)
    assert addresses(api) == ours and agent.core.node.value.ips == (own,)

    world.configure(cluster={"external_cloud_provider": False})
    await agent.restart()
    await asyncio.sleep(MINUTE)
    assert PROVIDED_NODE_IP not in api.get(NODE_PATH)["metadata"]["annotations"]


@simulated
async def test_a_node_ip_that_the_machine_lacks_is_not_passed_on(world):
    world.configure(node_ips=("192.0.2.77",), cluster={"external_cloud_provider": True})
    world.host.machine.addressing.assigned = ()
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    assert PROVIDED_NODE_IP not in api.get(NODE_PATH)["metadata"]["annotations"] and not addresses(api)
    assert "no interface of this machine has 192.0.2.77" in told(agent)
    world.host.machine.addressing.assigned = ("192.0.2.77",)
    world.host.machine.addressing.announce()
    await asyncio.sleep(MINUTE)
    assert api.get(NODE_PATH)["metadata"]["annotations"][PROVIDED_NODE_IP] == "192.0.2.77"
    assert addresses(api)[0] == ("InternalIP", "192.0.2.77")


@simulated
async def test_the_first_format_of_the_stored_addresses_opens(world):
    world.configure(cluster={"external_cloud_provider": True})
    sample = ROOT / "tests/cases/state/added/cloud-addresses.json"
    world.files.put(f"{world.settings.value.state_dir}/{sample.name}", sample.read_text())
    agent, _ = await join(world)
    assert agent.core.node.value.ips == ("10.0.0.7", "fd00::7")


@simulated
async def test_the_version_label_follows_an_upgrade(world, monkeypatch):
    api = SimApiServer(world.clock)
    agent, _ = await join(world, api=api)
    await asyncio.sleep(MINUTE)
    assert api.get(NODE_PATH)["metadata"]["labels"]["nodeagent/version"] == reporter.__version__
    monkeypatch.setattr(reporter, "__version__", "1!2.0+local.")
    await agent.restart()
    await asyncio.sleep(MINUTE)
    assert api.get(NODE_PATH)["metadata"]["labels"]["nodeagent/version"] == "1_2.0_local"
