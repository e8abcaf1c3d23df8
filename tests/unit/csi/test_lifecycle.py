"""A CSI volume from its first pod to its last, on a simulated node."""

import asyncio
import json

import pytest
from msgspec import structs

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.csi.layout import digest
from tests.support.claims import CLAIMS, DRIVER, add_secret, attach, claim, inline
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_cluster import PODS, gone
from tests.support.sim_csi import CsiNode

IN_USE = f"kubernetes.io/csi/{DRIVER}^data"
KEY = "csi.storage.k8s.io/"


async def with_claim(world, *mode, spec=None, **options):
    node = await CsiNode(world, **spec or {}).start()
    node.add_claim("data", *mode, **options)
    return node


async def delete(node, *names):
    for name in names:
        node.api.delete(f"{PODS}/{name}")
        await gone(node.api, name)


@simulated
async def test_it_is_staged_once_published_for_each_pod_and_leaves_nothing(world):
    node = await with_claim(world, mountOptions=["noatime"])
    uid = node.run("a", claim("data"))
    node.run("b", claim("data", readOnly=True), {"subPath": "."})
    await node.until("a"), await node.until("b")
    assert node.calls() == ["Stage", "Publish", "Publish"]
    assert node.last("Stage").staging_target_path.endswith(f"/csi/{DRIVER}/{digest('data')}/globalmount")
    assert node.last("Stage").volume_capability.mount.mount_flags == ["noatime"]
    (mount, *_), (read_only, *_) = (node.process(name).config.mounts for name in "ab")
    assert mount.host_path == f"{node.root}/pods/{uid}/volumes/kubernetes.io~csi/pv-data/mount"
    assert (mount.read_only, read_only.read_only, node.last("Publish").readonly) == (False, True, True)
    assert "/volume-subpaths/pv-data/" in read_only.host_path
    world.files.put(f"{mount.host_path}/precious", "kept")
    await delete(node, "a")
    assert node.calls()[3:] == ["Unpublish"]
    await delete(node, "b")
    await until(lambda: not node.leftovers())
    assert (node.calls()[4:], node.driver.violations) == (["Unpublish", "Unstage"], [])
    assert list(node.driver.disks["data"].children) == ["precious"]
    assert not node.messages("FailedMount", "FailedCleanup")


@simulated
async def test_nothing_is_staged_until_it_is_attached_and_the_name_leaves_last(world):
    node = await with_claim(world, spec={"attachRequired": True})
    node.run("web", claim("data"))
    await until(lambda: node.api.get("/api/v1/nodes/node") and node.in_use() == [IN_USE], 5)
    attach(node.api, "data", attached=False, attachError={"message": "no free slot"})
    await asyncio.sleep(5 * MINUTE)
    assert (node.calls(), node.messages("FailedMount")) == ([], [])
    assert [(w.step, w.error) for w in node.core.volumes.reports()[0].waits] == [("attach", "no free slot")]
    attach(node.api, "data", attachError=None)
    await node.until("web", within=1)
    assert node.last("Stage").publish_context == node.last("Publish").publish_context == {"slot": "3"}
    node.orders["NodeUnstageVolume"] = "Internal"
    await delete(node, "web")
    await asyncio.sleep(5 * MINUTE)
    assert node.in_use() == [IN_USE] and "NodeUnstageVolume: rpc error" in str(node.problems()[0])
    node.orders.clear()
    await until(lambda: not node.in_use())
    assert not node.driver.volumes


@simulated
async def test_a_pod_that_waits_for_its_attachment_can_be_deleted(world):
    node = await with_claim(world, spec={"attachRequired": True})
    node.run("web", claim("data"))
    await asyncio.sleep(MINUTE)
    node.api.delete(f"{PODS}/web")
    await gone(node.api, "web", within=5)
    await until(lambda: not node.in_use() and not node.leftovers(), 5)
    assert node.calls() == []


@pytest.mark.parametrize(
    ("mode", "tells_apart", "number"),
    [
        *(("ReadWriteOnce", True, 7), ("ReadWriteOnce", False, 1), ("ReadWriteOncePod", True, 6)),
        *(("ReadWriteOncePod", False, 1), ("ReadOnlyMany", True, 3), ("ReadWriteMany", False, 5)),
    ],
)
@simulated
async def test_access_modes(world, mode, tells_apart, number):
    node = await with_claim(world, mode)
    node.driver.capabilities = ["SINGLE_NODE_MULTI_WRITER"] * tells_apart
    node.run("web", claim("data"))
    await node.until("web")
    request = node.last("Publish")
    assert (node.calls(), request.staging_target_path) == (["Publish"], "")
    assert request.volume_capability.access_mode.mode == number


@simulated
async def test_a_read_write_once_pod_volume_passes_on_only_once_it_is_unpublished(world):
    node = await with_claim(world, "ReadWriteOncePod")
    node.run("first", claim("data"))
    await node.until("first")
    node.run("second", claim("data"))
    node.orders["NodeUnpublishVolume"] = "Internal"
    node.api.delete(f"{PODS}/first")
    await asyncio.sleep(5 * MINUTE)
    assert node.api.get(f"{PODS}/first") and node.calls().count("Publish") == 1
    assert "ReadWriteOncePod access mode and is already in use" in node.messages("FailedMount")[0]
    node.orders.clear()
    await gone(node.api, "first")
    await node.until("second", within=1)
    assert node.driver.violations == []


@pytest.mark.parametrize(
    ("policy", "mode", "fs_type", "read_only", "sets_group", "is_applied"),
    [
        ("ReadWriteOnceWithFSType", "ReadWriteOnce", "ext4", False, False, True),
        ("ReadWriteOnceWithFSType", "ReadWriteOncePod", "ext4", False, False, True),
        ("ReadWriteOnceWithFSType", "ReadWriteOnce", "", False, False, False),
        ("ReadWriteOnceWithFSType", "ReadWriteMany", "ext4", False, False, False),
        ("File", "ReadWriteMany", "", False, False, True),
        ("File", "ReadWriteMany", "", True, False, False),
        ("File", "ReadWriteMany", "", False, True, False),
        ("None", "ReadWriteOnce", "ext4", False, False, False),
    ],
)
@simulated
async def test_fs_group(world, policy, mode, fs_type, read_only, sets_group, is_applied):
    node = await with_claim(world, mode, spec={"fsGroupPolicy": policy}, csi={"fsType": fs_type})
    node.driver.capabilities += ["VOLUME_MOUNT_GROUP"] * sets_group
    node.run("web", claim("data", readOnly=read_only), securityContext={"fsGroup": 7})
    await node.until("web")
    assert (node.driver.volumes["data"].top.gid == 7) == is_applied
    groups = {node.last(call).volume_capability.mount.volume_mount_group for call in ("Stage", "Publish")}
    assert groups == {"7" * sets_group}


@simulated
async def test_secrets_pod_facts_and_tokens_reach_the_driver_and_nothing_else(world, caplog):
    node = await CsiNode(world, tokenRequests=[{"audience": "vault"}], requiresRepublish=True).start()
    staging, publishing = add_secret(node.api, "s", 'sta"ge\nword'), add_secret(node.api, "p", "pw")
    node.add_claim("data", csi={"nodeStageSecretRef": staging, "nodePublishSecretRef": publishing})
    uid = node.run("web", claim("data"), serviceAccountName="robot")
    await node.until("web")
    stage, context = node.last("Stage"), dict(node.last("Publish").volume_context)
    assert (stage.secrets, node.last("Publish").secrets) == ({"key": 'sta"ge\nword'}, {"key": "pw"})
    token = json.loads(context.pop(f"{KEY}serviceAccount.tokens"))["vault"]
    facts = {"pod.name": "web", "pod.namespace": "default", "pod.uid": uid, "serviceAccount.name": "robot"}
    assert context == {
        **stage.volume_context,
        **{KEY + k: v for k, v in (facts | {"ephemeral": "false"}).items()},
    }
    await asyncio.sleep(3.5 * MINUTE)
    assert node.calls() == ["Stage", *["Publish"] * 4]
    assert token["token"] in node.last("Publish").volume_context[f"{KEY}serviceAccount.tokens"]
    node.orders["NodePublishVolume"] = "Internal"
    await until(lambda: node.messages("FailedMount"), 2 * MINUTE)
    told = f"{node.core.journal.events()} {node.core.volumes.reports()} {node.status('web')} {caplog.text}"
    assert "on fire ['***'" in told and token["token"] not in told and "'pw'" not in told
    assert node.status("web").holds("Ready") and "Unpublish" not in node.calls()
    node.orders.clear()
    await asyncio.sleep(60 * MINUTE)
    assert token["token"] not in node.last("Publish").volume_context[f"{KEY}serviceAccount.tokens"]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "fetching NodeStageSecretRef default/s failed: kubernetes.io/csi: failed"),
        (b"\xff", "not UTF-8"),
    ],
)
@simulated
async def test_a_secret_that_is_no_use_is_named(world, value, words):
    node = await with_claim(world, csi={"nodeStageSecretRef": {"name": "s", "namespace": "default"}})
    if value:
        add_secret(node.api, "s", value)
    node.run("web", claim("data"))
    (message,) = await until(lambda: node.messages("FailedMount"))
    assert message.startswith('MountVolume.MountDevice failed for volume "pv-data" : ') and words in message
    assert node.calls() == []


@simulated
async def test_an_inline_volume_is_only_published(world):
    node = await CsiNode(world, attachRequired=True).start()
    add_secret(node.api, "s", "word")
    uid = node.run("web", inline(nodePublishSecretRef={"name": "s"}, volumeAttributes={"a": "b"}))
    await node.until("web")
    request = node.last("Publish")
    assert (request.volume_id, request.secrets) == (f"csi-{digest(uid + 'v')}", {"key": "word"})
    assert (request.volume_context["a"], request.volume_context[f"{KEY}ephemeral"]) == ("b", "true")
    await delete(node, "web")
    await until(lambda: not node.leftovers())
    assert (node.calls(), node.driver.volumes, node.in_use()) == (["Publish", "Unpublish"], {}, [])


@simulated
async def test_an_inline_volume_needs_a_driver_that_offers_them(world):
    node = await CsiNode(world, volumeLifecycleModes=["Persistent"]).start()
    node.run("web", inline())
    assert 'only supports ["Persistent"]' in (await until(lambda: node.messages("FailedMount")))[0]
    node.api.patch(f"{STORAGE}/csidrivers/{DRIVER}", {"spec": {"volumeLifecycleModes": ["Ephemeral"]}})
    await node.until("web")


@simulated
async def test_an_ephemeral_volume_waits_for_a_claim_that_is_the_pods_own(world):
    node = await CsiNode(world).start()
    owner = {"uid": "an-earlier-pod", "controller": True}
    node.add_claim("web-v", metadata={"ownerReferences": [owner]})
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    uid = node.run("web", {"ephemeral": {"volumeClaimTemplate": template}})
    assert "(pod is not owner)" in (await until(lambda: node.messages("FailedMount")))[0]
    owners = [owner | {"uid": uid}, {"$patch": "replace"}]
    node.api.patch(f"{CLAIMS}/web-v", {"metadata": {"ownerReferences": owners}})
    await node.until("web")
    assert node.last("Publish").volume_context[f"{KEY}ephemeral"] == "false"


@pytest.mark.parametrize("is_local", [False, True])
@simulated
async def test_a_block_volume_is_mapped_and_let_go(world, is_local):
    world.files.make_directory("/dev")
    world.files.make_entry("/dev/sdb", "block")
    node = await with_claim(
        world, volumeMode="Block", **({"local": {"path": "/dev/sdb"}} if is_local else {})
    )
    uid = node.run("web", claim("data"), is_block=True)
    await node.until("web")
    (device,), plugin = node.process("web").config.devices, "local-volume" if is_local else "csi"
    assert device.host_path == f"{node.root}/pods/{uid}/volumeDevices/kubernetes.io~{plugin}/pv-data"
    assert (device.container_path, device.permissions, world.files.info(device.host_path).kind) == (
        "/dev/v",
        "mrw",
        "block",
    )
    assert len(node.messages("SuccessfulMountVolume")) == 2
    await node.restart()
    await delete(node, "web")
    await until(lambda: not node.leftovers())
    assert node.driver.violations == [] and world.files.info("/dev/sdb")


@pytest.mark.parametrize(("mode", "is_block"), [("Block", False), ("Filesystem", True)])
@simulated
async def test_a_volume_that_is_used_in_the_other_mode_is_not_touched(world, mode, is_block):
    node = await with_claim(world, volumeMode=mode)
    node.run("web", claim("data"), is_block=is_block)
    assert (
        f"has volumeMode {mode}, but is specified in"
        in (await until(lambda: node.messages("FailedMount")))[0]
    )
    assert node.calls() == []


@simulated
async def test_a_claim_that_is_being_deleted_serves_only_the_pods_that_have_it(world):
    node = await with_claim(world, metadata={"finalizers": ["kubernetes.io/pvc-protection"]})
    node.run("early", claim("data"))
    await node.until("early")
    node.api.delete(f"{CLAIMS}/data")
    await node.restart()
    node.run("late", claim("data"))
    node.process("early").exit(1)
    await node.until(
        "early", lambda status: status.container_statuses[0].restart_count and status.holds("Ready")
    )
    assert "PVC is being deleted" in node.container("late").state.waiting.message


@pytest.mark.parametrize("kind", ["csi", "local", "hostPath"])
@simulated
async def test_under_selinux_a_writable_claim_is_relabelled_unless_it_is_a_host_path(world, kind):
    world.host.machine.facts = structs.replace(world.host.machine.facts, selinux=True)
    world.files.make_directory("/srv/data")
    node = await with_claim(world, **({} if kind == "csi" else {kind: {"path": "/srv/data"}}))
    node.run("writes", claim("data"))
    node.run("reads", claim("data", readOnly=True))
    await node.until("writes"), await node.until("reads")
    relabelled = [node.process(name).config.mounts[0].selinux_relabel for name in ("writes", "reads")]
    assert relabelled == [kind != "hostPath", False]
