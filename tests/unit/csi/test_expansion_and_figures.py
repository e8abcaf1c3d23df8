"""Claims that grow, and what is measured of volumes."""

import asyncio
import json

import pytest
from prometheus_client import generate_latest

from tests.support.claims import CLAIMS, DRIVER, add_secret, claim, grow, inline
from tests.support.sim import GIB, MIB, MINUTE, simulated, until
from tests.support.sim_cluster import DEFAULT
from tests.support.sim_csi import CsiNode


def status(node):
    return node.api.get(f"{CLAIMS}/data")["status"]


def conditions(node):
    return [each["type"] for each in status(node).get("conditions", ())]


async def with_pods(world, *names, mode="ReadWriteOnce"):
    node = await CsiNode(world).start()
    node.add_claim("data", mode, csi={"nodeExpandSecretRef": add_secret(node.api, "grow", "word")})
    for name in names:
        node.run(name, claim("data"))
        await node.until(name)
    return node


@simulated
async def test_a_grown_claim_is_expanded_once_within_ten_seconds(world):
    node, states = await with_pods(world, "a", "b"), []
    await asyncio.sleep(3 * MINUTE)
    grow(node.api, "data", "2G")
    node.api.patch(f"{CLAIMS}/data/status", {"status": {"conditions": [{"type": "ModifyingVolume"}]}})
    node.api.subscribe(
        lambda write: write.name == "data" and states.append(status(node).get("allocatedResourceStatuses"))
    )
    await until(lambda: status(node)["capacity"] == {"storage": "2G"}, 10)
    await asyncio.sleep(MINUTE)
    request = node.last("Expand")
    assert (request.capacity_range.required_bytes, request.secrets) == (2 * 10**9, {"key": "word"})
    assert (states, conditions(node)) == ([{"storage": "NodeResizeInProgress"}, None], ["ModifyingVolume"])
    assert node.calls() == ["Stage", "Publish", "Publish", "Expand"]
    told = [e for e in node.api.items(f"{DEFAULT}/events") if e["reason"] == "FileSystemResizeSuccessful"]
    assert sorted(each["involvedObject"]["kind"] for each in told) == ["PersistentVolumeClaim", "Pod"]


@simulated
async def test_a_claim_that_grew_while_unused_is_expanded_before_the_container_starts(world):
    node = await with_pods(world)
    grow(node.api, "data", "2Gi")
    node.orders["NodeExpandVolume"] = "Internal"
    node.run("web", claim("data"))
    await asyncio.sleep(MINUTE)
    assert node.status("web").phase == "Pending" and "NodeResizeError" in conditions(node)
    assert "word" not in json.dumps(status(node))
    node.orders.clear()
    await node.until("web")
    assert (node.driver.volumes["data"].top.disk.capacity, conditions(node)) == (2 * GIB, [])


@simulated
async def test_a_size_that_the_driver_cannot_give_is_marked_and_the_pod_runs_on(world):
    node = await with_pods(world, "web")
    node.orders["NodeExpandVolume"] = "OutOfRange"
    grow(node.api, "data", "9Ti")
    await asyncio.sleep(5 * MINUTE)
    assert status(node)["allocatedResourceStatuses"] == {"storage": "NodeResizeInfeasible"}
    assert node.calls().count("Expand") == len(node.messages("VolumeResizeFailed")) == 1
    assert node.status("web").holds("Ready") and status(node)["capacity"] == {"storage": "1Gi"}


@pytest.mark.parametrize(("mode", "calls"), [("ReadWriteMany", 1), ("ReadWriteOnce", 0)])
@simulated
async def test_a_shared_volume_follows_an_expansion_that_another_node_has_finished(world, mode, calls):
    node = await with_pods(world, "web", mode=mode)
    node.api.patch(f"{CLAIMS}/data/status", {"status": {"capacity": {"storage": "2Gi"}}})
    await asyncio.sleep(MINUTE)
    assert node.calls().count("Expand") == calls


@simulated
async def test_nobody_asks_after_a_claim_whose_driver_cannot_expand(world):
    node = await with_pods(world)
    node.driver.capabilities.remove("EXPAND_VOLUME")
    node.run("web", claim("data"))
    await node.until("web")
    await asyncio.sleep(5 * MINUTE)
    assert sum("persistentvolumeclaims" in call.path for call in node.api.trace) == 1
    assert [name for name, _ in node.requests] == ["NodeStageVolume", "NodePublishVolume"]


@simulated
async def test_figures_of_claims_and_of_inline_and_local_volumes(world):
    node = await with_pods(world, "a", "b")
    world.host.add_disk("/mnt/ssd", 3 * GIB)
    node.add_claim("near", local={"path": "/mnt/ssd"})
    node.run("near", claim("near")), node.run("own", inline())
    await node.until("near"), await node.until("own")
    world.files.allocate(f"{node.process('a').config.mounts[0].host_path}/big", 5 * MIB)
    await node.core.volumes.fresh_reports()
    page = generate_latest(node.registry).decode().splitlines()
    series = [
        line.removeprefix("kubelet_volume_stats_")
        for line in page
        if line.startswith("kubelet_volume_stats_")
    ]
    assert len(series) == 12
    assert 'used_bytes{namespace="default",persistentvolumeclaim="data"} 5.24288e+06' in series
    assert 'capacity_bytes{namespace="default",persistentvolumeclaim="near"} 3.221225472e+09' in series
    plugin = f'plugin_name="kubernetes.io/csi:{DRIVER}"'
    assert f'volume_manager_total_volumes{{{plugin},state="actual_state_of_world"}} 3.0' in page
    pods = json.loads((await node.core.sampler.answer("summary", "test", False))[0])["pods"]
    volumes = {each["podRef"]["name"]: each["volume"][0] for each in pods}
    assert (
        volumes["b"]["pvcRef"] == {"name": "data", "namespace": "default"} and "pvcRef" not in volumes["own"]
    )
    assert (volumes["b"]["name"], volumes["b"]["usedBytes"]) == ("v", 5 * MIB)
    node.orders["NodeGetVolumeStats"] = "Internal"
    await node.core.volumes.fresh_reports()
    assert [user.pod for user, _ in node.core.volumes.measured()] == ["near"]
