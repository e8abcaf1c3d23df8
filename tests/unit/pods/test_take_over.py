"""What a take-over refuses, and how it bears faults. tests/integration has it with the real kubelet."""

import asyncio
import errno
import json

import pytest
from msgspec.structs import replace

from nodeagent.config.load import load
from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import OWNER_LABEL, POD_UID_LABEL
from nodeagent.model.problem import Refusal, UsageError
from nodeagent.pods.lifecycle.state import RESOURCES_ANNOTATION, RESTART_DELAY_ANNOTATION
from tests.support.pods import container
from tests.support.sim import simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished
from tests.support.sim_cluster import PODS, api_pod, gone, join, stored

HOME = "/var/lib/kubelet/pods"
ADOPTED = "/var/lib/kubelet/nodeagent/adopted.json"
THEIR_DEVICES = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"


async def as_a_kubelets(agent):
    """Stops the agent, and takes away all that tells its work from a kubelet's."""
    await agent.stop()
    world = agent.world
    for sandbox in await world.runtime.sandboxes():
        world.runtime.sandbox(sandbox.id).config.labels.pop(OWNER_LABEL)
    await unmark_containers(world)
    for uid in world.files.names(HOME):
        world.files.remove(f"{HOME}/{uid}/nodeagent.json")
    world.configure(take_over=True)


async def unmark_containers(world):
    for listed in await world.runtime.containers():
        for mark in (RESTART_DELAY_ANNOTATION, RESOURCES_ANNOTATION):
            world.runtime.container(listed.id).config.annotations.pop(mark, None)


async def running(world):
    return {listed.id for listed in await world.runtime.containers() if listed.state == "running"}


async def static_pod_of_a_kubelet(world, **spec):
    """Its UID is not the one that we make from its manifest."""
    agent = await SimAgent(world).start()
    agent.add("web", {"annotations": {"hashed": "otherwise"}}, **spec)
    await agent.until("web")
    uid = agent.view("web").pod.uid
    await as_a_kubelets(agent)
    agent.add("web", **spec)
    return agent, uid


async def cluster_pod_of_a_kubelet(world, **spec):
    agent, api = await join(world, api_pod("web", **spec))
    await stored(api, "web", lambda status: status["phase"] == "Running")
    await agent.until("web")
    await as_a_kubelets(agent)
    return agent, api


def uid_of(api):
    return api.get(f"{PODS}/web")["metadata"]["uid"]


def warnings(agent):
    return " ".join(map(str, agent.problems()))


@simulated
async def test_a_static_pod_keeps_the_kubelets_uid_until_its_manifest_changes(world):
    agent, uid = await static_pod_of_a_kubelet(world)
    before = await running(world)
    await agent.start()
    assert "was written after pod default/web-node started" in agent.messages("TakeOverWarning")[0]
    world.configure(take_over=False)
    for _ in range(2):
        await asyncio.sleep(60)
        assert (agent.view("web").pod.uid, await running(world)) == (uid, before)
        await agent.restart()
    agent.add("web", containers=[{"args": ["new"]}])
    await until(lambda: uid not in world.files.names(HOME))
    await agent.until("web")
    await agent.restart()
    assert json.loads(world.files.read(ADOPTED))["data"] == {}


@simulated
async def test_a_startup_probe_that_has_had_its_time_does_not_run_again(world):
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 5, "failureThreshold": 2}
    agent, _ = await static_pod_of_a_kubelet(world, containers=[{"startupProbe": probe}])
    await asyncio.sleep(11)
    await agent.start()
    await agent.until("web", within=1)
    assert not any(family.samples for family in agent.core.probe_registry.collect())


@pytest.mark.parametrize("manifest", [None, "kind: [broken"])
@simulated
async def test_a_static_pod_without_a_manifest_is_not_stopped(world, manifest):
    agent, uid = await static_pod_of_a_kubelet(world)
    before = await running(world)
    agent.remove("web")
    if manifest:
        world.files.put(f"{MANIFESTS}/web.json", manifest)
    await agent.start()
    await asyncio.sleep(120)
    assert await running(world) == before and "no manifest that this agent accepts" in warnings(agent)
    assert not any(name.startswith("nodeagent") for name in world.files.names(f"{HOME}/{uid}"))


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        ("no cluster", "Give the kubelet's --kubeconfig"),
        ("another root", "Give the kubelet's --root-dir"),
        ("another driver", "Set cgroupDriver: systemd"),
        ("csi", "a volume of type csi"),
    ],
)
@simulated
async def test_a_pod_that_we_could_only_harm_is_left_as_it_is(world, mistake, remedy):
    agent, api = await cluster_pod_of_a_kubelet(world)
    before, status = await running(world), api.get(f"{PODS}/web")["status"]
    match mistake:
        case "no cluster":
            agent.api = None
        case "another root":
            world.configure(root_dir="/var/lib/other")
        case "another driver":
            sandbox = world.runtime.sandbox((await world.runtime.sandboxes())[0].id)
            sandbox.config = replace(sandbox.config, cgroup_parent="/kubepods.slice/kubepods-podweb.slice")
        case "csi":
            world.files.put(f"{HOME}/{uid_of(api)}/volumes/kubernetes.io~csi/data/mount/file", "kept")
    await agent.start()
    await asyncio.sleep(120)
    assert (await running(world), api.get(f"{PODS}/web")["status"]) == (before, status)
    assert remedy in warnings(agent) and not world.files.info(ADOPTED)


@simulated
async def test_a_sandbox_that_was_made_by_hand_is_not_adopted(world):
    by_hand = await world.runtime.run_sandbox(SandboxConfig("debug", "default", "by-hand"))
    world.configure(take_over=True)
    await join(world)
    await asyncio.sleep(120)
    assert [(sandbox.id, sandbox.ready) for sandbox in await world.runtime.sandboxes()] == [(by_hand, True)]


@simulated
async def test_what_the_kubelet_had_yet_to_collect_goes_and_frees_its_name(world):
    dead = SandboxConfig("web", "default", "earlier", labels={POD_UID_LABEL: "earlier"})
    await world.runtime.stop_sandbox(await world.runtime.run_sandbox(dead))
    world.files.put(f"{HOME}/orphan/etc-hosts", "")
    world.configure(take_over=True)
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    await until(lambda: world.files.names(HOME) == [uid_of(api)])
    assert [sandbox.uid for sandbox in await world.runtime.sandboxes()] == [uid_of(api)]


@simulated
async def test_it_waits_for_the_runtime(world):
    agent, _ = await cluster_pod_of_a_kubelet(world)
    before = await running(world)
    world.runtime.stop()
    starting = asyncio.create_task(agent.start())
    await asyncio.sleep(30)
    world.runtime.start()
    await starting
    await agent.until("web")
    assert await running(world) == before and len(agent.messages("RuntimeProblem")) == 1


@pytest.mark.parametrize("refused", ["adopted.json", "nodeagent.json.unsaved"])
@simulated
async def test_a_full_disk_refuses_it_and_the_next_try_finishes_it(world, monkeypatch, refused):
    agent, api = await cluster_pod_of_a_kubelet(world)
    before, write = await running(world), world.files.write

    def unless_refused(path, *rest, **options):
        if path.endswith(refused):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *rest, **options)

    with monkeypatch.context() as patch, pytest.raises(Refusal, match="Check that disk"):
        patch.setattr(world.files, "write", unless_refused)
        await agent.start()
    await agent.start()
    await agent.until("web")
    assert await running(world) == before
    api.delete(f"{PODS}/web")
    await gone(api, "web")
    await until(lambda: not world.files.names(HOME))


@simulated
async def test_a_damaged_list_of_devices_refuses_it(world):
    agent, _ = await cluster_pod_of_a_kubelet(world)
    world.files.put(THEIR_DEVICES, '{"Data":')
    with pytest.raises(Refusal, match="kubelet_internal_checkpoint: cannot tell which devices are in use"):
        await agent.start()
    assert not world.files.info(ADOPTED)


@simulated
async def test_losing_the_file_stops_nothing(world):
    agent, _ = await cluster_pod_of_a_kubelet(world)
    before = await running(world)
    await agent.start()
    await agent.until("web")
    world.files.put(ADOPTED, "damaged")
    world.configure(take_over=False)
    await agent.restart()
    await asyncio.sleep(120)
    assert await running(world) == before and "--take-over" in warnings(agent)


@simulated
async def test_a_pod_that_a_kubelet_evicted_in_its_turn_does_not_run_again(world):
    agent, api = await join(world, api_pod("web"))
    await stored(api, "web", lambda status: status["phase"] == "Running")
    await agent.stop()
    await world.runtime.stop_sandbox((await world.runtime.sandboxes())[0].id)
    api.patch(f"{PODS}/web/status", {"status": {"phase": "Failed", "reason": "Evicted", "message": "Low."}})
    world.configure(take_over=True)
    await agent.start()
    status = await agent.until("web", is_finished)
    await asyncio.sleep(120)
    assert (status.reason, status.message, await running(world)) == ("Evicted", "Low.", set())
    assert world.files.names("/var/log/pods") == [f"default_web_{uid_of(api)}"]


@simulated
async def test_a_pod_that_asks_for_what_we_lack_runs_on_but_gets_no_new_container(world):
    agent, api = await cluster_pod_of_a_kubelet(world)
    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}], "containers": [container()]}
    api.patch(f"{PODS}/web", {"spec": claims})
    before = await running(world)
    await agent.start()
    await agent.until("web")
    assert await running(world) == before
    agent.process("web").exit(1)
    waiting = await until(lambda: agent.container("web").state.waiting)
    assert (waiting.reason, "resourceClaims" in waiting.message) == ("CreateContainerConfigError", True)


@pytest.mark.parametrize(
    "flags", [["--dry-run"], ["--take-over", "--observe-only"], ["--take-over", "--simulated"]]
)
def test_flags_that_do_not_go_together(flags):
    with pytest.raises(UsageError, match="--take-over"):
        load(flags)
