"""Every way in which a container ends and may run again. conftest.py judges each status on the way."""

import asyncio
import gc
import random
import weakref

import pytest
from msgspec import structs

from nodeagent.config.gates import enabled_gates
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.model.causes import StorageLimitEviction
from nodeagent.pods.lifecycle.pacing import HOLD_SECONDS
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.manifests.decode import pod_from_api
from nodeagent.pods.paths import PodPaths
from nodeagent.sim.programs import Behaviour
from tests.support.pods import IMAGE, container, manifest
from tests.support.sim import MIB, simulated, until
from tests.support.sim_agent import SimAgent, is_finished

OTHER = "localhost/other:1"
PROBE = {"httpGet": {"port": 80}, "periodSeconds": 5}
LIVES = 6
ROOT = "/var/lib/kubelet"


def api_pod(metadata=None, **spec):
    source = {"uid": "web", "generation": 1, "annotations": {"kubernetes.io/config.source": "api"}}
    return pod_from_api(manifest("web", source | (metadata or {}), **spec), "api")


async def given(world, pod):
    world.configure(cluster={"kubeconfig": "unused"}, gates=enabled_gates({}))
    world.runtime.preload(OTHER)
    agent = await SimAgent(world).start()
    agent.want(pod)
    return agent


def history(agent):
    seen = []
    agent.core.manager.subscribe(lambda uid: seen.append(agent.status("web")))
    return seen


def restarted(times=1):
    return lambda status: status.container_statuses[0].restart_count >= times


def paths(agent):
    return PodPaths.of(agent.world.settings.value, agent.view("web").pod.metadata)


async def remove_sandboxes(runtime):
    for sandbox in await runtime.sandboxes():
        await runtime.stop_sandbox(sandbox.id)
        await runtime.remove_sandbox(sandbox.id)


@pytest.mark.parametrize(
    "fault",
    [
        {"livenessProbe": PROBE},
        {"startupProbe": PROBE},
        {"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}},
    ],
    ids=lambda fault: next(iter(fault)),
)
@simulated
async def test_a_container_that_is_stopped_for_a_fault_runs_again_though_it_exits_with_0(world, fault):
    world.runtime.behave(Behaviour(healthy=False))
    agent = await given(world, api_pod(restartPolicy="OnFailure", containers=[fault]))
    status = await agent.until("web", lambda s: restarted(3)(s) and s.container_statuses[0].state.waiting)
    assert status.phase == "Running"
    assert status.container_statuses[0].last_state.terminated.exit_code == 0


SLOW_COMMAND = {"exec": {"command": ["sleep", "60"]}}


@pytest.mark.parametrize(
    "check",
    [
        {"livenessProbe": SLOW_COMMAND | {"periodSeconds": 1, "timeoutSeconds": 90, "failureThreshold": 1}},
        {"lifecycle": {"postStart": SLOW_COMMAND}},
    ],
    ids=lambda check: next(iter(check)),
)
@simulated
async def test_a_probe_or_hook_that_fails_because_the_work_is_done_does_not_repeat_the_work(world, check):
    containers = [{"command": ["sleep", "5"]} | check, {"name": "other"}]
    agent = await given(world, api_pod(restartPolicy="OnFailure", containers=containers))
    await asyncio.sleep(60)
    assert agent.container("web").restart_count == 0
    assert agent.container("web").state.terminated.exit_code == 0


@pytest.mark.parametrize("call", ["container_status", "sandbox_status"])
@simulated
async def test_a_pod_whose_state_cannot_be_read_is_left_alone_but_can_be_deleted(world, call):
    agent = await given(world, pod := api_pod())
    await agent.until("web")
    world.runtime.faults.fail(call, times=None)
    await agent.restart()
    agent.want(pod)
    await asyncio.sleep(60)
    assert [container.state for container in await world.runtime.containers()] == ["running"]
    agent.want(api_pod({"deletionTimestamp": "2026-01-01T00:00:00Z"}))
    await agent.until("web", is_finished, within=60)
    agent.want()
    await until(lambda: not agent.core.manager.pods(), within=60)
    assert await world.runtime.sandboxes() == []


@simulated
async def test_a_passing_failure_to_read_a_deleted_pod_does_not_cost_its_exit_code(world):
    agent = await given(world, api_pod())
    await agent.until("web")
    world.runtime.faults.fail("container_status", times=2)
    agent.want(api_pod({"deletionTimestamp": "2026-01-01T00:00:00Z"}))
    assert (await agent.until("web", is_finished)).phase == "Succeeded"


@simulated
async def test_an_init_container_of_which_no_trace_is_left_counts_as_completed(world):
    agent = await given(world, pod := api_pod(initContainers=[{"name": "init", "command": ["true"]}]))
    await agent.until("web")
    record, init = paths(agent).record, agent.process("web", "init")
    await agent.stop()
    await world.runtime.remove_container(init.id)
    world.files.remove(record)
    await agent.start()
    agent.want(pod)
    status = await agent.until("web")
    assert status.phase == "Running"
    assert status.init_container_statuses[0].state.terminated.reason == "Completed"


@simulated
async def test_a_finished_container_is_not_discarded_until_its_end_is_recorded(world):
    world.host.add_disk(ROOT, 1000 * MIB)
    agent = await given(world, api_pod(restartPolicy="Never", containers=[{}, {"name": "other"}]))
    await agent.until("web")
    world.files.set_read_only(ROOT)
    (done := agent.process("web")).exit(0)
    await asyncio.sleep(1)
    agent.core.manager.remove_containers("web", [done.id])
    await asyncio.sleep(30)
    assert len(await world.runtime.containers()) == 2
    world.files.set_read_only(ROOT, False)
    await asyncio.sleep(15)
    assert len(await world.runtime.containers()) == 1


@simulated
async def test_a_pod_is_pending_until_its_first_post_start_hook_returns(world):
    agent = await given(world, api_pod(containers=[{"lifecycle": {"postStart": {"sleep": {"seconds": 20}}}}]))
    await asyncio.sleep(15)
    assert agent.status("web").phase == "Pending"
    await agent.until("web", lambda status: status.phase == "Running", within=6)


@simulated
async def test_a_failure_in_the_old_sandbox_is_not_shown_in_the_new(world):
    agent = await given(world, api_pod(initContainers=[{"name": "init", "command": ["sleep", "20"]}]))
    await agent.until("web")
    world.runtime.faults.fail("create_container")
    agent.process("web").exit(1)
    await agent.until("web", lambda status: status.container_statuses[0].state.waiting)
    await remove_sandboxes(world.runtime)
    await agent.until("web", lambda status: status.init_container_statuses[0].state.running)
    assert agent.container("web").state.terminated


@pytest.mark.parametrize("policy", ["Always", "Never"])
@simulated
async def test_a_pod_without_probes_stays_ready_while_its_image_changes(world, policy):
    agent = await given(world, api_pod(restartPolicy=policy))
    await agent.until("web")
    seen = history(agent)
    agent.want(api_pod(restartPolicy=policy, containers=[{"image": OTHER}]))
    await agent.until("web", restarted())
    assert all(status.holds("Ready") and status.container_statuses[0].state.running for status in seen)


@simulated
async def test_a_long_pull_of_the_new_image_is_shown_as_a_wait_also_across_a_restart(world):
    world.runtime.registry.publish("example.test/slow:1", seconds=100)
    agent = await given(world, api_pod(restartPolicy="Never"))
    await agent.until("web")
    agent.want(changed := api_pod(restartPolicy="Never", containers=[{"image": "example.test/slow:1"}]))
    await agent.until("web", lambda status: not status.holds("Ready"), within=HOLD_SECONDS + 5)
    await agent.restart()
    agent.want(changed)
    await asyncio.sleep(5)
    assert agent.container("web").state.waiting.reason == "ContainerCreating"
    await agent.until("web", restarted())


@simulated
async def test_an_image_that_is_changed_back_in_mid_stop_does_not_end_the_pod(world):
    world.runtime.behave(Behaviour(stop_seconds=5))
    agent = await given(world, first := api_pod(restartPolicy="Never"))
    await agent.until("web")
    agent.want(api_pod(restartPolicy="Never", containers=[{"image": OTHER}]))
    await asyncio.sleep(2)
    agent.want(first)
    await agent.until("web", restarted())


@simulated
async def test_a_new_image_does_not_revive_a_container_that_has_ended_for_good(world):
    def pod(image):
        sick = {"livenessProbe": {"exec": {"command": ["false"]}}, "image": image}
        return api_pod(restartPolicy="Never", containers=[sick, {"name": "other"}])

    agent = await given(world, pod(IMAGE))
    await agent.until("web", lambda status: status.container_statuses[0].state.terminated)
    agent.want(pod(OTHER))
    await asyncio.sleep(60)
    assert agent.container("web").restart_count == 0


@pytest.mark.parametrize("by_us", [False, True])
@simulated
async def test_removing_the_sandbox_ends_a_back_off_but_making_room_does_not(world, by_us):
    agent = await given(world, api_pod(containers=[{"command": ["false"]}]))
    await agent.until("web", restarted(5), within=300)
    await asyncio.sleep(1)
    if by_us:
        agent.core.manager.remove_containers("web", [agent.process("web").id])
    else:
        await remove_sandboxes(world.runtime)
    await asyncio.sleep(5)
    assert agent.container("web").restart_count == (5 if by_us else 6)


@simulated
async def test_restarts_are_counted_from_the_logs_when_all_else_is_lost(world):
    agent = await given(world, pod := api_pod())
    await agent.until("web")
    record, logs = paths(agent).record, paths(agent).logs
    await agent.stop()
    await remove_sandboxes(world.runtime)
    world.files.remove(record)
    world.files.put(f"{logs}/main/6.log.20260101-000000.gz", "")
    await agent.start()
    agent.want(pod)
    assert (await agent.until("web")).container_statuses[0].restart_count == 7


@simulated
async def test_a_pod_is_evicted_and_shown_failed_on_a_read_only_disk(world):
    world.host.add_disk(ROOT, 1000 * MIB)
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    agent = await given(world, api_pod(containers=[mounted], volumes=[{"name": "v", "emptyDir": {}}]))
    await agent.until("web")
    volumes = paths(agent).volumes
    world.files.set_read_only(ROOT)
    agent.core.manager.fail("web", PodFailure(StorageLimitEviction("no room")))
    assert (await agent.until("web", is_finished)).reason == "Evicted"
    assert "read-only" in " ".join(agent.messages("FailedCleanup")).lower()
    world.files.set_read_only(ROOT, False)
    await until(lambda: not world.files.info(volumes))


@simulated
async def test_hung_logs_and_links_hold_up_no_restart(world):
    crasher = {
        "command": ["sh", "-c", "sleep 5; exit 1"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    agent = await given(world, api_pod(containers=[crasher]))
    await agent.until("web")
    world.host.hang("/var/log/containers")
    recover = world.host.hang(f"{paths(agent).logs}/main")
    await until(
        lambda: agent.container("web").last_state.terminated or agent.container("web").state.terminated
    )
    main = agent.container("web")
    assert "cannot read" in (main.state.terminated or main.last_state.terminated).message
    recover()
    await agent.until("web", restarted(4), within=300)
    assert len(await world.runtime.containers()) <= 2
    assert agent.messages("FailedLogLink") and agent.messages("FailedCleanup")


@simulated
async def test_an_ephemeral_container_gets_its_volume_and_leaves_its_message(world):
    volumes = [{"name": "v", "emptyDir": {}}]
    agent = await given(world, api_pod(volumes=volumes))
    await agent.until("web")
    debugger = container("debug", command=["sleep", "5"], volumeMounts=[{"name": "v", "mountPath": "/v"}])
    agent.want(api_pod(volumes=volumes, ephemeralContainers=[debugger]))
    await asyncio.sleep(2)
    assert world.files.info(paths(agent).volume("empty-dir", "v"))
    world.files.put(paths(agent).termination_message("debug", 0), "found it")
    status = await agent.until("web", lambda s: s.ephemeral_container_statuses[0].state.terminated)
    assert status.ephemeral_container_statuses[0].state.terminated.message == "found it"


@simulated
async def test_the_nodes_new_address_reaches_pods_that_run(world):
    agent = await given(world, api_pod(hostNetwork=True))
    await agent.until("web")
    node = agent.core.node
    node.replace(structs.replace(node.value, ips=("192.0.2.7", "192.0.2.8")))
    await agent.until("web", lambda status: status.host_ip == status.pod_ip == "192.0.2.7", within=1)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("create_container", RuntimeFailure("lazy.sock \udcff" + "x" * MIB)),
        ("image", RuntimeFailure("cannot reach the image service at lazy.sock")),
    ],
    ids=["huge-message", "image-service"],
)
@simulated
async def test_a_failing_call_is_shown_in_a_status_that_can_be_sent_and_backs_off(world, call, error):
    world.runtime.faults.fail(call, error, times=None)
    agent = await given(world, api_pod())
    await asyncio.sleep(60)
    message = agent.container("web").state.waiting.message
    assert "lazy.sock" in message and len(message.encode()) <= 4096
    assert world.runtime.faults.calls[call] < 15


@simulated
async def test_a_removed_pods_memory_does_not_wait_for_the_garbage_collector(world):
    agent = await given(world, api_pod())
    await agent.until("web")
    worker = weakref.ref(agent.core.manager._workers["web"])
    gc.disable()
    try:
        for uid in ("second", "third"):  # the manager's loop may hold on to the last one
            agent.want(api_pod({"uid": uid}))
            await asyncio.sleep(10)
        assert worker() is None
    finally:
        gc.enable()


class Mishaps:
    """What can befall one pod with every kind of container."""

    def __init__(self, agent, policy):
        self.agent, self.runtime, self.policy, self.chance = (
            agent,
            agent.runtime,
            policy,
            random.Random(policy),
        )

    def want(self, metadata, image=IMAGE, memory="64Mi"):
        resize = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}] * (self.policy != "Never")
        main = {"image": image, "livenessProbe": PROBE, "resizePolicy": resize}
        self.pod = api_pod(
            metadata,
            restartPolicy=self.policy,
            initContainers=[
                {"name": "init", "command": ["sleep", "3"]},
                {"name": "sidecar", "restartPolicy": "Always"},
            ],
            containers=[main | {"resources": {"requests": {"memory": memory}}}, {"name": "second"}],
            ephemeralContainers=[container("debug", command=["sleep", "9"])],
        )
        self.agent.want(self.pod)

    async def running(self):
        return [self.runtime.container(c.id) for c in await self.runtime.containers() if c.state == "running"]

    async def exit(self):
        if running := await self.running():
            self.chance.choice(running).exit(self.chance.choice([0, 1]))

    async def sicken(self):
        for process in await self.running():
            process.behave(structs.replace(process.behaviour, healthy=False))

    async def remove_container(self):
        if listed := await self.runtime.containers():
            await self.runtime.remove_container(self.chance.choice(listed).id)

    async def lose_sandbox(self):
        for sandbox in await self.runtime.sandboxes():
            self.runtime.sandbox(sandbox.id).die()

    async def remove_sandbox(self):
        await remove_sandboxes(self.runtime)

    async def edit(self):
        self.want(
            {"uid": self.pod.uid}, self.chance.choice([IMAGE, OTHER]), self.chance.choice(["64Mi", "96Mi"])
        )

    async def restart(self, while_down=lambda: None):
        await self.agent.stop()
        while_down()
        await self.agent.start()
        self.agent.want(self.pod)

    async def reboot(self):
        await self.restart(self.runtime.reboot)

    ALL = (exit, sicken, remove_container, lose_sandbox, remove_sandbox, edit, edit, restart, reboot)


@pytest.mark.parametrize("policy", ["Always", "OnFailure", "Never"])
@simulated
async def test_any_run_of_mishaps_gives_lawful_statuses(world, policy):
    agent = await given(world, api_pod())
    trial = Mishaps(agent, policy)
    for life in range(LIVES):
        agent.want()
        await until(lambda: not agent.core.manager.pods(), within=300)
        trial.want(metadata := {"uid": f"life-{life}"})
        await asyncio.sleep(trial.chance.choice([1, 5]))
        for mishap in trial.chance.choices(Mishaps.ALL, k=6):
            await mishap(trial)
            await asyncio.sleep(trial.chance.choice([0, 0.01, 1, 20]))
        if life % 2:
            agent.core.manager.fail(trial.pod.uid, PodFailure(StorageLimitEviction("no room")))
        else:
            trial.want(metadata | {"deletionTimestamp": "2026-01-01T00:00:00Z"})
        await agent.until("web", is_finished)
        assert await trial.running() == []
