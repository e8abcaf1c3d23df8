"""A claim is prepared for its first pod, and unprepared after its last."""

import asyncio

import pytest
from msgspec.structs import replace

from nodeagent.config.load import load
from nodeagent.waiting import Live
from tests.support.pods import container
from tests.support.sim import simulated, until
from tests.support.sim_agent import is_held_back
from tests.support.sim_cluster import PODS, api_pod, gone, stored
from tests.support.sim_dra import CLAIMS, DRIVER, DraNode, reserve, result, using

FAILED = "FailedPrepareDynamicResources"
OPENING = "Failed to prepare dynamic resources: prepare dynamic resources: "
FROM_TEMPLATE = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]


async def failure(node):
    """The last, without the words that all have."""
    message = (await until(lambda: node.messages(FAILED)))[-1]
    assert message.startswith(OPENING) and not await node.runtime.sandboxes()
    return message.removeprefix(OPENING)


async def why(node, name, tmp_path):
    config = Live(load(["--config-dir", str(tmp_path)]))
    return str(await node.built.explainer(config, list).explain(name))


@simulated
async def test_each_container_gets_just_the_devices_that_it_names(world):
    node = await DraNode(world).start()
    node.start_driver(node.new_driver("nic.example.com"))
    results = [
        result("gpu-0", "big/first"),
        result("gpu-1", "small"),
        result("nic-0", "net", "nic.example.com"),
    ]
    containers = [using("set"), using("set/big", name="big"), container("none")]
    await until(lambda: len(node.messages("DRADriverRegistered")) == 2)
    uid = node.run("web", {"set": results, "spare": ["gpu-2"]}, containers=containers)
    status = await stored(node.api, "web", lambda status: status["phase"] == "Running")
    assert [node.devices("web", name) for name in ("main", "big", "none")] == [
        ["gpu-0", "gpu-1", "nic-0"],
        ["gpu-0"],
        [],
    ]
    assert sorted(node.calls) == [("Prepare", "set"), ("Prepare", "set"), ("Prepare", "spare")]
    assert status["containerStatuses"][0]["resources"] == {"claims": [{"name": "set", "request": "big"}]}
    assert {(h.pod_uid, h.container, h.device) for h in node.built.pods.claims.holders()} == {
        (uid, "big", "gpu-0"),
        (uid, "main", "gpu-0"),
        (uid, "main", "gpu-1"),
        (uid, "main", "nic-0"),
        (uid, "", "gpu-2"),
    }


@simulated
async def test_a_shared_claim_stays_prepared_until_its_last_pod_has_stopped(world):
    node = await DraNode(world).start()
    for name in ("first", "second"):
        node.run(name, {"gpu": ["gpu-0"]}, restartPolicy="Never")
    for name in ("first", "second"):
        await node.until(name)
        assert node.devices(name) == ["gpu-0"]
    sample = node.registry.get_sample_value
    assert sample("dra_resource_claims_in_use", {"driver_name": DRIVER}) == 1
    node.api.delete(f"{PODS}/first")
    await gone(node.api, "first")
    assert node.calls == [("Prepare", "gpu")]
    node.process("second").exit(0)
    await stored(node.api, "second", lambda status: status["phase"] == "Succeeded")
    assert (node.calls[1:], node.driver.prepared) == ([("Unprepare", "gpu")], {})
    assert sample("dra_resource_claims_in_use", {"driver_name": "<any>"}) == 0
    operation = {"operation_name": "UnprepareResources", "is_error": "true"}
    assert sample("dra_operations_duration_seconds_count", operation) == 2
    method = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources"
    call = {"driver_name": DRIVER, "grpc_status_code": "OK", "method_name": method}
    assert sample("dra_grpc_operations_duration_seconds_count", call) == 1


@simulated
async def test_a_claim_from_a_template_must_be_named_by_the_status_and_owned_by_the_pod(world):
    node = await DraNode(world).start()
    uid = node.run("web", {}, containers=[using("gpu")], resourceClaims=FROM_TEMPLATE)
    assert (await failure(node)).startswith('pod "default/web": ResourceClaim not created yet')
    reserve(node.api, "web-gpu", ["gpu-0"], uid)
    named = [{"name": "gpu", "resourceClaimName": "web-gpu"}]
    node.api.patch(f"{PODS}/web/status", {"status": {"resourceClaimStatuses": named}})
    await asyncio.sleep(20)
    assert "was not created for pod default/web (pod is not owner)" in await failure(node)
    node.api.patch(f"{CLAIMS}/web-gpu", {"metadata": {"ownerReferences": [{"uid": uid, "controller": True}]}})
    await node.until("web")
    assert node.devices("web") == ["gpu-0"]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (None, 'fetch ResourceClaim gpu: resourceclaims "gpu" not found'),
        ({"reservedFor": []}, "pod web ({}) is not allowed to use ResourceClaim gpu"),
        ({"allocation": None}, "ResourceClaim gpu: not allocated"),
    ],
)
@simulated
async def test_a_pod_waits_for_a_claim_that_is_not_its_to_use(world, status, words):
    node = await DraNode(world).start()
    uid = node.run("web", {"gpu": status and ["gpu-0"]})
    if status:
        node.api.patch(f"{CLAIMS}/gpu/status", {"status": status})
    assert (await failure(node)).startswith(words.format(uid))
    assert node.calls == []


@simulated
async def test_a_pod_that_waits_for_its_driver_can_be_deleted_and_starts_as_soon_as_it_comes(world, tmp_path):
    node = await DraNode(world, has_driver=False).start()
    node.run("web", {"gpu": ["gpu-0"]})
    node.run("doomed", {"other": ["gpu-1"]})
    assert (await failure(node)).startswith(f"DRA driver {DRIVER} is not registered")
    await asyncio.sleep(60)
    assert f"DRA driver {DRIVER} is not registered. Start it" in await why(node, "web", tmp_path)
    node.api.delete(f"{PODS}/doomed")
    await gone(node.api, "doomed", within=15)
    node.start_driver()
    await node.until("web", within=2)
    assert node.calls == [("Prepare", "gpu")]


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ("error", "NodePrepareResources failed for ResourceClaim gpu: it is stuck"),
        ("Internal", "NodePrepareResources: rpc error: code = Internal desc = it is stuck"),
        ("hang", "NodePrepareResources: rpc error: code = DeadlineExceeded"),
    ],
)
@simulated
async def test_a_claim_whose_preparation_has_failed_is_unprepared_all_the_same(world, order, words):
    node = DraNode(world)
    node.orders["Prepare"] = order
    await node.start()
    await until(lambda: node.messages("DRADriverRegistered"))
    node.run("web", {"gpu": ["gpu-0"]})
    assert (await failure(node)).startswith(words)
    node.api.delete(f"{PODS}/web")
    await until(lambda: not (pod := node.api.get(f"{PODS}/web")) or pod["status"]["phase"] == "Failed", 120)
    assert node.calls[-1] == ("Unprepare", "gpu")


@simulated
async def test_the_cluster_learns_of_a_pods_end_only_once_its_claim_is_unprepared(world, tmp_path):
    node = await DraNode(world).start()
    node.run("job", {"gpu": ["gpu-0"]}, restartPolicy="Never")
    await node.until("job")
    node.orders["Unprepare"] = "error"
    node.process("job").exit(0)
    await asyncio.sleep(60)
    assert node.api.get(f"{PODS}/job")["status"]["phase"] == "Running"
    assert "NodeUnprepareResources failed for ResourceClaim gpu" in await why(node, "job", tmp_path)
    node.orders.clear()
    await stored(node.api, "job", lambda status: status["phase"] == "Succeeded")
    assert node.driver.prepared == {}


@pytest.mark.parametrize("successor", ["another claim", "the same name", "other devices", "admin access"])
@simulated
async def test_what_a_pod_deleted_by_force_still_has_goes_to_no_other(world, successor):
    node = await DraNode(world).start()
    node.run("old", {"gpu": ["gpu-0"]})
    await node.until("old")
    node.orders["Unprepare"] = "error"
    node.api.delete(f"{PODS}/old", gracePeriodSeconds=0)
    if successor == "the same name":
        node.api.delete(f"{CLAIMS}/gpu")
    elif successor == "other devices":
        node.api.patch(f"{CLAIMS}/gpu/status", {"status": {"allocation": None}})
    wanted = {
        "another claim": {"next": ["gpu-0"]},
        "admin access": {"next": [result("gpu-0", adminAccess=True)]},
    }
    node.run("new", wanted.get(successor, {"gpu": ["gpu-1"]}))
    await asyncio.sleep(60)
    assert node.status("new").phase == ("Running" if successor == "admin access" else "Pending")
    node.orders.clear()
    await node.until("new")
    await until(lambda: len(node.driver.prepared) == 1)
    assert node.devices("new") == ["gpu-0" if successor in wanted else "gpu-1"]


@simulated
async def test_a_runtime_without_cdi_gets_no_container_that_would_lack_its_devices(world):
    world.runtime.description = replace(world.runtime.description, cdi=False)
    node = await DraNode(world).start()
    node.run("web", {"gpu": ["gpu-0"]})
    await node.until(
        "web", lambda _: node.container("web").state.waiting.reason == "CreateContainerConfigError"
    )
    assert "ResourceClaim gpu comes through CDI" in node.container("web").state.waiting.message
    assert not await world.runtime.containers()


@simulated
async def test_with_the_gate_off_a_pod_with_a_claim_stays_pending(world):
    node = await DraNode(world, DynamicResourceAllocation=False).start()
    node.run("web", {"gpu": ["gpu-0"]})
    assert "DynamicResourceAllocation" in (await node.until("web", is_held_back)).message
    assert "its type is 'DRAPlugin'" in await until(lambda: node.driver.registration)


@simulated
async def test_an_extended_resource_can_come_from_a_claim(world):
    node = DraNode(world, DRAExtendedResource=True)
    asking = container(resources={"limits": {"example.com/gpu": "1"}})
    uid = node.api.create(PODS, api_pod("web", containers=[asking, container("other")]))["metadata"]["uid"]
    reserve(node.api, "made", [result("gpu-0", "container-0-request-0")], uid)
    mapping = {
        "containerName": "main",
        "resourceName": "example.com/gpu",
        "requestName": "container-0-request-0",
    }
    made = {"resourceClaimName": "made", "requestMappings": [mapping]}
    node.api.patch(f"{PODS}/web/status", {"status": {"extendedResourceClaimStatus": made}})
    await (await node.start()).until("web")
    assert (node.devices("web"), node.devices("web", "other")) == (["gpu-0"], [])


@simulated
async def test_a_node_without_claims_or_drivers_loads_no_claim_manager(world):
    node = await DraNode(world, has_driver=False).start()
    node.api.create(PODS, api_pod("web"))
    await node.until("web")
    node.api.delete(f"{PODS}/web")
    await gone(node.api, "web")
    assert node.built.pods.claims.loaded is None
