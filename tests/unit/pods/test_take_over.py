"""What a take-over refuses, and how it bears faults. tests/integration has it with the real kubelet."""

import asyncio
import errno
import json

import pytest
from msgspec.structs import replace

from nodeagent.config.load import load
from nodeagent.cri.errors import TimedOut
from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import OWNER_LABEL, POD_UID_LABEL
from nodeagent.model.problem import Refusal, UsageError
from nodeagent.pods.lifecycle.state import RESOURCES_ANNOTATION, RESTART_DELAY_ANNOTATION
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.programs import Behaviour
from tests.support.devices import RESOURCE, asking
from tests.support.pods import container, manifest
from tests.support.sim import simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished
from tests.support.sim_cluster import PODS, api_pod, gone, join, stored
from tests.unit.devices.test_allocation import DeviceAgent
from tests.unit.pods.manifests.test_url_source import start as start_with_url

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
async def test_so_does_a_pod_of_the_url(world):
    agent, site = await start_with_url(world, manifest("web", {"annotations": {"hashed": "otherwise"}}))
    await agent.until("web")
    before = agent.view("web").pod.uid, await running(world)
    await as_a_kubelets(agent)
    site.answer = manifest("web")
    for start in (agent.start, agent.restart):
        await start()
        await asyncio.sleep(60)
        assert (agent.view("web").pod.uid, await running(world)) == before


@simulated
async def test_a_static_pod_that_the_kubelet_stopped_for_a_shutdown_runs_again(world):
    agent, api = await join(world)
    agent.add("web")
    await agent.until("web")
    await until(lambda: api.get(f"{PODS}/web-node"))
    await as_a_kubelets(agent)
    api.patch(f"{PODS}/web-node/status", {"status": {"phase": "Failed", "reason": "Terminated"}})
    world.runtime.reboot()
    await agent.start()
    await agent.until("web")
    assert agent.container("web").restart_count == 1


@simulated
async def test_a_startup_probe_that_has_had_its_time_does_not_run_again(world):
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 5, "failureThreshold": 2}
    agent, _ = await static_pod_of_a_kubelet(world, containers=[{"startupProbe": probe}])
    await asyncio.sleep(11)
    await agent.start()
    await agent.until("web", within=1)
    assert not any(family.samples for family in agent.core.probe_registry.collect())


@pytest.mark.parametrize("text", [None, "kind: [broken"])
@simulated
async def test_a_static_pod_without_a_manifest_is_not_stopped(world, text):
    agent, uid = await static_pod_of_a_kubelet(world)
    before = await running(world)
    agent.remove("web")
    if text:
        world.files.put(f"{MANIFESTS}/web.json", text)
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
        ("iscsi", "a volume of type iscsi"),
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
        case "iscsi":
            world.files.put(f"{HOME}/{uid_of(api)}/volumes/kubernetes.io~iscsi/data/mount/file", "kept")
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
    lacking = {"securityContext": {"seccompProfile": {"type": "Future"}}, "containers": [container()]}
    api.patch(f"{PODS}/web", {"spec": lacking})
    before = await running(world)
    await agent.start()
    await agent.until("web")
    assert await running(world) == before
    agent.process("web").exit(1)
    waiting = await until(lambda: agent.container("web").state.waiting)
    assert (waiting.reason, "seccompProfile" in waiting.message) == ("CreateContainerConfigError", True)


@pytest.mark.parametrize(
    "flags", [["--dry-run"], ["--take-over", "--observe-only"], ["--take-over", "--simulated"]]
)
def test_flags_that_do_not_go_together(flags):
    with pytest.raises(UsageError, match="--take-over"):
        load(flags)


def sized(memory, **more):
    return container(resources={"requests": {"memory": "32Mi"}, "limits": {"memory": memory}}, **more)


async def ours_running(world, **spec):
    agent, api = await join(world, api_pod("web", **spec))
    await stored(api, "web", lambda status: status["phase"] == "Running")
    await asyncio.sleep(5)
    return agent, api


@simulated
async def test_with_the_flag_left_on_a_never_pod_whose_sandbox_has_gone_does_not_run_twice(world):
    agent, api = await ours_running(world, restartPolicy="Never")
    await agent.stop()
    sandbox = (await world.runtime.sandboxes())[0].id
    await world.runtime.stop_sandbox(sandbox)
    await world.runtime.remove_sandbox(sandbox)
    world.configure(take_over=True)
    await agent.start()
    await asyncio.sleep(60)
    assert (api.get(f"{PODS}/web")["status"]["phase"], await running(world)) == ("Failed", set())


@simulated
async def test_with_the_flag_left_on_a_run_that_we_cut_short_is_no_success(world):
    agent, api = await ours_running(world, restartPolicy="OnFailure")
    world.runtime.faults.fail("run_sandbox", times=None)
    world.runtime.sandbox((await world.runtime.sandboxes())[0].id).die()
    await asyncio.sleep(90)  # the agent has stopped the container, which exits with 0 on SIGTERM
    assert not await running(world)
    await agent.stop()
    world.runtime.faults.heal()
    world.configure(take_over=True)
    await agent.start()
    await asyncio.sleep(60)
    assert api.get(f"{PODS}/web")["status"]["phase"] == "Running"


@simulated
async def test_with_the_flag_left_on_it_starts_on_a_full_disk(world, monkeypatch):
    agent, _ = await ours_running(world)
    await agent.stop()
    await world.runtime.stop_sandbox((await world.runtime.sandboxes())[0].id)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(world.files, "write", full)
    world.configure(take_over=True)
    await agent.start()
    assert agent.view("web") and not agent.messages("TookOver")


@simulated
async def test_with_the_flag_left_on_it_restarts_a_pod_while_the_api_server_is_down(world):
    agent, api = await ours_running(world)
    await agent.stop()
    await world.runtime.stop_sandbox((await world.runtime.sandboxes())[0].id)
    api.faults.outage()
    world.configure(take_over=True)
    await agent.start()
    await asyncio.sleep(120)
    assert await running(world)


@simulated
async def test_a_resize_asked_for_between_the_two_agents_is_made(world):
    world.configure(gates=frozenset({"InPlacePodVerticalScaling"}))
    agent, api = await cluster_pod_of_a_kubelet(world, containers=[sized("64Mi")])
    api.patch(f"{PODS}/web", {"spec": {"containers": [sized("256Mi")]}})
    await agent.start()
    await asyncio.sleep(120)
    (id,) = await running(world)
    shown = api.get(f"{PODS}/web")["status"]["containerStatuses"][0]["resources"]["limits"]["memory"]
    actual = (await world.runtime.container_status(id)).resources.memory_limit >> 20
    assert (shown, actual) == ("256Mi", 256)


@simulated
async def test_an_open_resize_with_restart_container_restarts(world):
    world.configure(gates=frozenset({"InPlacePodVerticalScaling"}))
    policy = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}
    agent, api = await cluster_pod_of_a_kubelet(world, containers=[sized("64Mi", **policy)])
    api.patch(f"{PODS}/web", {"spec": {"containers": [sized("256Mi", **policy)]}})
    conditions = api.get(f"{PODS}/web")["status"]["conditions"]
    opened = conditions[0] | {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
    api.patch(f"{PODS}/web/status", {"status": {"conditions": [*conditions, opened]}})
    before = await running(world)
    await agent.start()
    await asyncio.sleep(120)
    assert await running(world) != before


@simulated
async def test_one_sandbox_that_does_not_answer_does_not_hold_up_the_start(world, monkeypatch):
    agent, _ = await join(world, api_pod("web"), api_pod("stuck"))
    await agent.until("web")
    await agent.until("stuck")
    await as_a_kubelets(agent)
    stuck = next(each.id for each in await world.runtime.sandboxes() if each.name == "stuck")
    status = world.runtime.sandbox_status

    async def unless_stuck(id):
        if id == stuck:
            raise TimedOut("PodSandboxStatus timed out")
        return await status(id)

    monkeypatch.setattr(world.runtime, "sandbox_status", unless_stuck)
    async with asyncio.timeout(600):
        await agent.start()
    await agent.until("web")


@simulated
async def test_a_pod_with_a_claim_stays_ready(world):
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 10, "successThreshold": 3}
    agent, api = await cluster_pod_of_a_kubelet(world, containers=[container(readinessProbe=probe)])
    shown = api.get(f"{PODS}/web")["status"]["containerStatuses"]
    assert shown[0]["ready"]
    shown[0]["resources"] = {"claims": [{"name": "gpu"}]}
    api.patch(f"{PODS}/web/status", {"status": {"containerStatuses": shown}})
    await agent.start()
    await asyncio.sleep(3)
    assert api.get(f"{PODS}/web")["status"]["containerStatuses"][0]["ready"]


@simulated
async def test_second_take_over_takes_readiness_from_the_kubelet(world):
    world.runtime.behave(Behaviour(healthy_after=30))
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 10, "successThreshold": 3}
    agent, api = await ours_running(world, containers=[container(readinessProbe=probe)])
    await agent.stop()
    await asyncio.sleep(3600)  # the kubelet's turn, in which the pod turns ready
    status = api.get(f"{PODS}/web")["status"]
    status["containerStatuses"][0]["ready"] = True
    for each in status["conditions"]:
        each["status"] = "True"
    api.patch(f"{PODS}/web/status", {"status": status})
    world.configure(take_over=True)
    await agent.start()
    await asyncio.sleep(5)
    assert api.get(f"{PODS}/web")["status"]["containerStatuses"][0]["ready"]


@simulated
async def test_a_never_container_that_the_kubelet_could_not_start_stays_failed(world):
    world.runtime.behave(Behaviour(start_error="no such file"))
    agent, api = await join(world, api_pod("web", restartPolicy="Never"))
    before = await stored(api, "web", lambda status: status["phase"] == "Failed")
    await asyncio.sleep(10)
    await as_a_kubelets(agent)
    await agent.start()
    await asyncio.sleep(60)
    assert api.get(f"{PODS}/web")["status"]["containerStatuses"] == before["containerStatuses"]


@simulated
async def test_a_never_pod_whose_sandbox_the_kubelet_lost_does_not_run_twice(world):
    agent, _ = await cluster_pod_of_a_kubelet(world, restartPolicy="Never")
    sandbox = (await world.runtime.sandboxes())[0].id
    await world.runtime.stop_sandbox(sandbox)
    await world.runtime.remove_sandbox(sandbox)
    await agent.start()
    await asyncio.sleep(60)
    assert not await running(world)


class DeviceNode(DeviceAgent):
    start = SimAgent.start


async def kubelets_device_pod(world):
    """It holds "a" by the kubelet's checkpoint alone."""
    agent = DeviceNode(world)
    agent.api = api = SimApiServer(world.clock)
    await agent.start()
    await agent.plug(["a", "b"])
    await asyncio.sleep(15)
    api.create(PODS, api_pod("web", containers=[asking()]))
    assert await agent.ids("web") == "a"
    await asyncio.sleep(5)
    process = agent.process("web")
    await as_a_kubelets(agent)
    process.config.annotations.pop("nodeagent.devices")
    world.files.remove("/var/lib/kubelet/nodeagent/devices.json")
    entry = {
        "PodUID": uid_of(api),
        "ContainerName": "main",
        "ResourceName": RESOURCE,
        "DeviceIDs": {"-1": ["a"]},
    }
    world.files.put(THEIR_DEVICES, json.dumps({"Data": {"PodDeviceEntries": [entry]}}))
    return agent, api, process


@pytest.mark.parametrize("how", ["adopted", "iscsi", "no flag"])
@simulated
async def test_the_device_of_a_running_pod_is_not_given_again(world, how):
    agent, api, _ = await kubelets_device_pod(world)
    if how == "iscsi":
        world.files.put(f"{HOME}/{uid_of(api)}/volumes/kubernetes.io~iscsi/data/mount/file", "kept")
    world.configure(take_over=how != "no flag")
    await agent.start()
    await agent.plug(["a", "b"])
    await asyncio.sleep(15)
    api.create(PODS, api_pod("new", containers=[asking()]))
    assert await agent.ids("new") == "b"


@simulated
async def test_a_crash_looping_pod_keeps_its_device(world):
    agent, api, process = await kubelets_device_pod(world)
    process.exit(1)
    api.faults.outage()
    await agent.start()
    await asyncio.sleep(1)
    api.faults.heal()
    await agent.plug(["b", "a"])
    await asyncio.sleep(60)
    assert await agent.ids("web") == "a"


@simulated
async def test_a_never_container_that_could_not_start_is_not_tried_again(world):
    agent, api = await join(world)
    await agent.stop()
    pair = [container(name="main"), container(name="second")]
    start = world.runtime.start_container

    async def failing_second(id):
        bad = world.runtime.container(id).config.name == "second"
        world.runtime.behave(Behaviour(start_error="no such file" if bad else ""))
        await start(id)

    world.runtime.start_container = failing_second
    api.create(PODS, api_pod("web", restartPolicy="Never", containers=pair))
    await agent.start()
    await asyncio.sleep(60)
    assert agent.container("web", "second").state.terminated.exit_code == 128
    await as_a_kubelets(agent)
    before = {each.id for each in await world.runtime.containers()}
    await agent.start()
    await asyncio.sleep(60)
    assert {each.id for each in await world.runtime.containers()} == before
