"""nfs volumes, with a stand-in for the system's `mount`."""

import asyncio

import pytest

from nodeagent.host.children import ChildFailed
from nodeagent.model.pod import NfsSource
from nodeagent.pods.volumes.nfs import share_of
from tests.support.claims import claim
from tests.support.pods import container
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_cluster import PODS, api_pod, gone
from tests.support.sim_csi import CsiNode

SHARE = {"server": "nas", "path": "/export"}


async def node_with(world, outcome="mounts"):
    """With the arguments that `mount` has been given."""
    node, calls, export = CsiNode(world), [], world.host.mounts.new_volume(1 << 20, False)

    async def mount(arguments, stdin, variables):
        calls.append(list(arguments))
        if outcome == "fails":
            raise ChildFailed("access denied by server")
        if outcome == "mounts":
            world.host.mounts.mount_volume(export, arguments[-1])
        return b""

    node._seams["children"].installed["mount"] = mount
    return await node.start(), calls


@simulated
async def test_a_share_is_mounted_with_its_options_and_keeps_its_files(world):
    node, calls = await node_with(world)
    node.add_claim("data", nfs=SHARE, mountOptions=["vers=4.2", "hard"])
    node.run("web", claim("data"))
    await node.until("web")
    path = node.process("web").config.mounts[0].host_path
    assert calls == [["-t", "nfs", "-o", "hard,vers=4.2", "nas:/export", path]]
    assert path.endswith("/volumes/kubernetes.io~nfs/pv-data")
    world.files.put(f"{path}/file", "kept")
    node.api.delete(f"{PODS}/web")
    await until(lambda: not node.leftovers())
    node.run("reader", {"nfs": SHARE | {"readOnly": True}})
    await node.until("reader")
    (mount,) = node.process("reader").config.mounts[:1]
    assert world.files.read(f"{mount.host_path}/file") == b"kept" and calls[1][2:4] == ["-o", "ro"]


@pytest.mark.parametrize(("outcome", "words"), [("fails", "access denied"), ("detaches", "option bg")])
@simulated
async def test_a_pod_waits_until_its_share_is_mounted(world, outcome, words):
    node, _ = await node_with(world, outcome)
    node.run("web", {"nfs": SHARE})
    await asyncio.sleep(MINUTE)
    assert node.status("web").phase == "Pending" and words in node.messages("FailedMount")[0]
    node.api.delete(f"{PODS}/web")
    await gone(node.api, "web")


@simulated
async def test_files_in_the_place_of_a_share_are_never_deleted(world):
    node, calls = await node_with(world)
    node.run("web", {"nfs": SHARE})
    await node.until("web")
    world.host.mounts.unmount(path := calls[0][-1])
    world.files.put(f"{path}/file", "kept")
    node.api.delete(f"{PODS}/web")
    await until(lambda: node.messages("FailedCleanup"))
    assert world.files.read(f"{path}/file") == b"kept"


def test_a_server_is_never_taken_for_an_option_or_a_path():
    assert share_of(NfsSource("fd00::1", "/a")) == share_of(NfsSource("[fd00::1]", "/a")) == "[fd00::1]:/a"
    with pytest.raises(ValueError, match="write a host name"):
        share_of(NfsSource("-a", "/"))


def with_two(node, first, second):
    mounts = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in (first, second)]
    node.add_claim("data", nfs=SHARE)
    node.api.create(
        PODS, api_pod("web", containers=[container(volumeMounts=mounts)], volumes=[first, second])
    )


@simulated
async def test_a_claim_that_is_listed_twice_is_writable_if_either_is(world):
    node, calls = await node_with(world)
    with_two(node, {"name": "a", **claim("data", readOnly=True)}, {"name": "b", **claim("data")})
    await node.until("web")
    assert [call[:3] for call in calls] == [["-t", "nfs", "nas:/export"]]
    assert [mount.read_only for mount in node.process("web").config.mounts[:2]] == [True, False]


@simulated
async def test_two_shares_never_have_one_folder(world):
    node, _ = await node_with(world)
    with_two(node, {"name": "a", **claim("data")}, {"name": "pv-data", "nfs": SHARE | {"server": "other"}})
    assert "rename that one" in (await until(lambda: node.messages("FailedMount")))[0]
