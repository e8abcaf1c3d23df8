"""Drivers that come, go and come again."""

import asyncio
import json
import subprocess
import sys

import pytest

from nodeagent.cluster.api.errors import Invalid
from nodeagent.cluster.storage.csi_node import CSI_NODES, NODE_ID
from nodeagent.sim.csi import SimCsiDriver
from tests.support.claims import DRIVER, inline
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_cluster import NODE_PATH
from tests.support.sim_csi import CsiNode

CSI_NODE = f"{CSI_NODES}/node"


def entries(node):
    return (node.api.get(CSI_NODE) or {"spec": {"drivers": None}})["spec"]["drivers"]


def metadata(node):
    return node.api.get(NODE_PATH)["metadata"]


@simulated
async def test_a_driver_is_shown_while_its_registrar_is_there(world):
    node = CsiNode(world)
    node.driver.info.max_volumes_per_node, node.driver.info.accessible_topology.segments["rack"] = 9, "r1"
    await node.start()
    entry = {"name": DRIVER, "nodeID": "id-1", "topologyKeys": ["rack"], "allocatable": {"count": 9}}
    assert await until(lambda: entries(node)) == [entry]
    assert json.loads(metadata(node)["annotations"][NODE_ID]) == {DRIVER: "id-1"}
    written = node.api.get(CSI_NODE)
    await node.restart()
    await asyncio.sleep(MINUTE)
    assert node.api.get(CSI_NODE) == written
    node.driver_task.cancel()
    await until(lambda: entries(node) == [])
    assert NODE_ID not in metadata(node)["annotations"] and metadata(node)["labels"]["rack"] == "r1"
    node.driver.info.node_id = "id-2"
    node.start_driver()
    assert await until(lambda: entries(node)) == [entry | {"nodeID": "id-2"}]


@simulated
async def test_a_new_node_object_gets_its_drivers_back(world):
    node = await CsiNode(world).start()
    await until(lambda: entries(node))
    node.api.delete(NODE_PATH)
    await asyncio.sleep(MINUTE)
    assert node.api.get(CSI_NODE)["metadata"]["ownerReferences"][0]["uid"] == metadata(node)["uid"]
    assert entries(node) and NODE_ID in metadata(node)["annotations"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.info.ClearField("node_id"), "no node ID"),
        (lambda d: setattr(d, "name", "not_a_name"), "name is invalid"),
        (lambda d: d.info.accessible_topology.segments.update({"kubernetes.io/os": "x"}), "value collision"),
    ],
)
@simulated
async def test_a_driver_that_cannot_be_taken_is_told_why(world, change, words):
    node = CsiNode(world)
    change(node.driver)
    await node.start()
    assert words in await until(lambda: node.driver.registration)
    await asyncio.sleep(MINUTE)
    assert entries(node) == [] and words in node.messages("CSIDriverRefused")[0]


@simulated
async def test_an_entry_that_the_cluster_refuses_keeps_no_other_driver_out(world):
    node = CsiNode(world)
    node.api.faults.fail("update", "csinodes", Invalid("nodeID: Too long", 422))
    await node.start()
    assert "Too long" in await until(lambda: node.driver.registration)
    world.start(SimCsiDriver("other", "id-2", world.host).run(node.sockets, node.root))
    await until(lambda: "other" in str(entries(node)))


@simulated
async def test_an_outage_does_not_turn_a_driver_away(world):
    node = CsiNode(world)
    node.api.faults.outage()
    await node.start()
    await until(lambda: node.messages("CSIDriverRegistered"))
    node.api.faults.heal()
    await until(lambda: entries(node))


@simulated
async def test_a_pod_starts_as_soon_as_its_driver_comes(world):
    node = CsiNode(world)
    node.driver_task.cancel()
    await node.start()
    await until(lambda: entries(node) == [])
    assert node.built.pods.csi.loaded is None
    node.run("web", inline())
    await asyncio.sleep(10 * MINUTE)
    assert "mounter.SetUpAt failed to get CSI client: driver name" in node.messages("FailedMount")[0]
    node.start_driver()
    await node.until("web", within=1)


def test_a_node_without_csi_loads_neither_its_stubs_nor_its_manager():
    source = "import sys, nodeagent.agent.daemon, nodeagent.agent.cluster; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert "csi.on_demand" in loaded and "csi_pb2" not in loaded and "csi.manager" not in loaded
