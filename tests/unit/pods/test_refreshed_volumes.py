"""Volumes that we keep current, and the containers that start while they change."""

import asyncio

import pytest
from msgspec.structs import replace

from nodeagent.model.pod import EphemeralContainer, HostPath, VolumeMount
from nodeagent.pods.errors import SetupError
from nodeagent.pods.references import BoundVolume, ClaimKey, PodReferences
from tests.support.pod_setup import POD_IP, ROOT_IMAGE, SANDBOX, Bench
from tests.support.pods import make_pod
from tests.support.sim import HOUR, simulated
from tests.support.volumes import cluster_pod, mounting, supply
from tests.unit.cluster.test_pods_over_time import content, join, with_volume

ITEMS = [{"key": "key", "path": "folder/file", "mode": 0o400}]
SOURCES = {
    "configmap": {"configMap": {"name": "s", "items": ITEMS, "optional": True}},
    "secret": {"secret": {"secretName": "s", "items": ITEMS, "optional": True}},
    "projected": {"projected": {"sources": [{"secret": {"name": "s", "items": ITEMS, "optional": True}}]}},
}


def pod_with(source, spec=None, **mount):
    return cluster_pod(mounting(source, **mount) | (spec or {}))


async def source_for(bench, pod, which=None):
    """Without `prepare`, as at a restart."""
    config = await bench.setup.container_config(
        pod, which or pod.spec.containers[0], SANDBOX, ROOT_IMAGE, 1, [POD_IP], {}
    )
    return config.mounts[0].host_path


@pytest.mark.parametrize("sub_path", ["folder", "./folder/", "..data/folder"])
@pytest.mark.parametrize("kind", SOURCES)
@simulated
async def test_a_sub_path_outlasts_an_update_and_a_restart_gets_the_new_files(world, kind, sub_path):
    bench, files = await Bench.start(world), world.files
    pod = pod_with(SOURCES[kind], {"securityContext": {"fsGroup": 7}}, subPath=sub_path)
    volume = bench.paths(pod).volume(kind, "data")
    supply(bench, key=b"one")
    bound = (await bench.container(pod)).mounts[0].host_path
    supply(bench, key=b"two")
    await bench.setup.refresh(pod)
    info = files.info(f"{bound}/file")
    assert (files.read(f"{bound}/file"), info.mode, info.gid) == (b"one", 0o440, 7)
    assert info.inode != files.info(f"{volume}/folder/file").inode
    assert len(files.names(volume)) == 3  # no older version lingers for others to read
    assert files.read(f"{await source_for(bench, pod)}/file") == b"two"
    await bench.setup.remove(pod)
    assert world.host.mounts.under("/var/lib/kubelet/pods") == []


@simulated
async def test_a_volume_that_a_power_cut_may_have_emptied_will_not_do_without_its_source(world):
    bench, pod = await Bench.start(world), pod_with({"configMap": {"name": "s"}})
    supply(bench, key=b"")
    await bench.container(pod)
    bench.references.of = lambda pod: PodReferences(pod, {})
    await bench.setup.prepare(pod)
    machine = world.host.machine
    machine.facts = replace(machine.facts, boot_time=world.clock.wall() + 1)
    with pytest.raises(SetupError):
        await bench.setup.prepare(pod)


@simulated
async def test_a_key_that_was_missing_at_the_first_start_is_there_at_the_next(world):
    bench, pod = await Bench.start(world), pod_with({"configMap": {"name": "s"}}, subPath="key")
    supply(bench)
    assert world.files.names((await bench.container(pod)).mounts[0].host_path) == []
    supply(bench, key=b"late")
    await bench.setup.refresh(pod)
    assert world.files.read(await source_for(bench, pod)) == b"late"


@simulated
async def test_a_sub_path_that_is_the_whole_volume_follows_updates(world):
    bench, pod = await Bench.start(world), pod_with({"configMap": {"name": "s"}}, subPath=".")
    supply(bench, key=b"one")
    bound = (await bench.container(pod)).mounts[0].host_path
    supply(bench, key=b"two")
    await bench.setup.refresh(pod)
    assert world.files.read(f"{bound}/key") == b"two"


@simulated
async def test_a_volume_that_someone_unmounted_is_filled_again_for_a_restart(world):
    bench, pod = await Bench.start(world), pod_with(SOURCES["secret"])
    supply(bench, key=b"one")
    world.host.mounts.unmount((await bench.container(pod)).mounts[0].host_path)
    assert world.files.read(f"{await source_for(bench, pod)}/folder/file") == b"one"


@simulated
async def test_an_update_that_finds_no_room_keeps_no_container_from_restarting(world):
    bench, pod = await Bench.start(world), pod_with(SOURCES["configmap"])
    world.host.add_disk("/var/lib/kubelet", 4096)
    supply(bench, key=b"one")
    await bench.container(pod)
    supply(bench, key=bytes(8192))
    assert world.files.read(f"{(await bench.container(pod)).mounts[0].host_path}/folder/file") == b"one"
    assert not await bench.setup.refresh(pod)


def debugged(pod, *mounts):
    debugger = EphemeralContainer(name="debug", image="app:1", volume_mounts=mounts)
    return replace(pod, spec=replace(pod.spec, ephemeral_containers=(debugger,))), debugger


@simulated
async def test_an_ephemeral_container_gets_its_nested_mount_points(world):
    bench, pod = await Bench.start(world), pod_with(SOURCES["secret"])
    supply(bench, key=b"one")
    await bench.container(pod)
    pod, debugger = debugged(pod, VolumeMount("data", "/a"), VolumeMount("data", "/a/b"))
    assert world.files.info(f"{await source_for(bench, pod, debugger)}/b").kind == "directory"


@simulated
async def test_a_host_path_that_only_an_ephemeral_container_mounts_is_checked(world):
    bench = await Bench.start(world)
    pod = make_pod("web", volumes=[{"name": "data", "hostPath": {"path": "/none", "type": "File"}}])
    await bench.container(pod)
    with pytest.raises(SetupError, match="/none is not a file"):
        await source_for(bench, *debugged(pod, VolumeMount("data", "/a")))


@simulated
async def test_fs_group_reaches_a_local_volume_behind_a_link_though_it_was_cut_short(world, monkeypatch):
    def killed(*arguments):
        raise asyncio.CancelledError

    bench = await Bench.start(world)
    pod = pod_with({"persistentVolumeClaim": {"claimName": "c"}}, {"securityContext": {"fsGroup": 7}})
    world.files.put("/disk/data/file", "")
    world.files.link("/disk/data", "/volume")
    volume = BoundVolume("v", "local", HostPath("/volume", "Directory"), False, False, None)
    bench.references.of = lambda pod: PodReferences(pod, {ClaimKey("default", "c"): volume})
    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(world.files, "give_to_group", killed)
        await bench.setup.prepare(pod)
    await bench.setup.prepare(pod)
    assert world.files.info("/disk/data/file").gid == 7


@simulated
async def test_a_token_that_cannot_be_renewed_is_reported_once(world):
    token = {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    agent, api = await join(world, with_volume("web", token))
    await agent.until("web")
    api.faults.outage()
    await asyncio.sleep(HOUR)
    (event,) = (event for event in agent.core.journal.events() if event.reason == "FailedMount")
    assert event.count == 1 and "token" in event.message and "connection refused" in event.message


@pytest.mark.parametrize(("jump", "within"), [(HOUR, 61), (-HOUR, 0.8 * HOUR)])
@simulated
async def test_a_token_is_renewed_in_time_though_the_machine_slept_or_its_clock_was_set(world, jump, within):
    token = {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    agent, _ = await join(world, with_volume("web", token))
    await agent.until("web")
    world.clock.jump(jump)
    await asyncio.sleep(within)
    assert content(agent, "web", "projected", "token") == b"token-2"
