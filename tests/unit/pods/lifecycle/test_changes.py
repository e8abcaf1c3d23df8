"""What a cluster, or the node itself, can do to a running pod: delete, evict, preempt, debug, resize."""

import asyncio

import pytest
from msgspec import structs

from nodeagent.config.gates import enabled_gates
from nodeagent.model.causes import StorageLimitEviction
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.sim.programs import Behaviour
from tests.support.pods import api_pod, container
from tests.support.sim import MIB, simulated, until
from tests.support.sim_agent import SimAgent, is_finished


def sized(name, cpu, memory="64Mi", generation=1, **fields):
    amounts = {"cpu": cpu, "memory": memory}
    main = {"resources": {"requests": amounts, "limits": amounts}} | fields
    return api_pod(name, {"generation": generation}, containers=[main])


def deleted(name, grace):
    return api_pod(name, {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace})


def condition(status, name):
    return next((each for each in status.conditions if each.type == name), None)


def is_resized(generation):
    def check(status):
        return status.observed_generation == generation and not any(
            "Resize" in c.type for c in status.conditions
        )

    return check


def pod_cgroup(world, uid):
    return next(limits for name, limits in world.host.machine.cgroups.values() if name[-1] == f"pod{uid}")


async def running(world, *pods):
    world.configure(cluster={"kubeconfig": "unused"}, gates=enabled_gates({}))
    agent = await SimAgent(world).start()
    agent.want(*pods)
    for pod in pods:
        await agent.until(pod.metadata.name)
    return agent


@simulated
async def test_a_second_deletion_shortens_the_grace_period(world):
    world.runtime.behave(Behaviour(stop_seconds=None))
    agent = await running(world, api_pod("web"))
    agent.want(deleted("web", 600))
    await asyncio.sleep(100)
    assert agent.status("web").phase == "Running"
    agent.want(deleted("web", 5))
    assert (await agent.until("web", is_finished, within=6)).phase == "Failed"
    assert await world.runtime.sandboxes() != []
    agent.want()
    await until(lambda: not agent.core.manager.pods())


@simulated
async def test_until_the_api_server_reports_only_static_pods_are_removed(world):
    agent = await running(world, api_pod("web"))
    agent.add("edited")
    agent.add("dropped")
    before = [await agent.until(name) and agent.process(name) for name in ("web", "dropped", "edited")]
    await agent.stop()
    agent.remove("dropped")
    agent.add("edited", containers=[{"args": ["new"]}])
    await agent.start()
    await asyncio.sleep(600)
    assert [process.state for process in before] == ["running", "exited", "exited"]
    assert agent.status("edited").holds("Ready")


@simulated
async def test_an_evicted_pod_loses_its_containers_and_stays_failed(world):
    agent = await running(world, api_pod("web"))
    await agent.core.manager.evict(
        "web", PodFailure(StorageLimitEviction("no room"), grace=1, disruption=True)
    )
    assert (await world.runtime.containers(), world.files.names("/var/log/containers")) == ([], [])
    await agent.restart()
    agent.want(api_pod("web"))
    await asyncio.sleep(60)
    status = agent.status("web")
    assert (status.phase, status.reason, status.message) == ("Failed", "Evicted", "no room")
    assert condition(status, "DisruptionTarget").reason == "TerminationByKubelet"
    assert await world.runtime.sandboxes() == []


@simulated
async def test_a_critical_pod_preempts_no_more_than_it_needs(world):
    def asking(name, cpu):
        return api_pod(name, containers=[{"resources": {"requests": {"cpu": cpu}}}])

    agent = await running(
        world, sized("guaranteed", "1"), asking("large", "2"), asking("small", "1"), api_pod("none")
    )
    agent.add("critical", containers=[{"resources": {"requests": {"cpu": "1"}}}])
    await agent.until("critical")
    reasons = {name: agent.status(name).reason for name in ("guaranteed", "large", "small", "none")}
    assert reasons == {"guaranteed": "", "large": "", "small": "Preempting", "none": ""}


@simulated
async def test_an_ephemeral_container_joins_its_target_and_runs_once(world):
    agent = await running(world, api_pod("web"))
    debugger = container("debug", command=["sleep", "5"], targetContainerName="main")
    agent.want(api_pod("web", ephemeralContainers=[debugger]))
    await asyncio.sleep(600)
    status = agent.status("web")
    (debug,) = status.ephemeral_container_statuses
    assert (debug.state.terminated.exit_code, debug.restart_count, status.holds("Ready")) == (0, 0, True)
    config = world.runtime.container(debug.container_id.partition("://")[2]).config
    assert config.security.namespaces.target_id == agent.process("web").id


@pytest.mark.parametrize("namespaces", [{}, {"shareProcessNamespace": True}])
@simulated
async def test_an_ephemeral_container_waits_for_a_target_that_has_never_run(world, namespaces):
    spec = {"containers": [container(image="localhost/absent:1", imagePullPolicy="Never")]} | namespaces
    agent = await running(world)
    agent.want(api_pod("web", ephemeralContainers=[container("debug", targetContainerName="main")], **spec))
    await asyncio.sleep(5)
    (debug,) = agent.status("web").ephemeral_container_statuses
    assert debug.state.waiting.message.startswith("unable to find target container main")


@simulated
async def test_the_runtime_refuses_an_ephemeral_container_whose_target_has_ended(world):
    spec = {"containers": [container("done", command=["true"]), container()], "restartPolicy": "Never"}
    agent = await running(world)
    agent.want(api_pod("web", **spec))
    await asyncio.sleep(5)
    agent.want(api_pod("web", ephemeralContainers=[container("debug", targetContainerName="done")], **spec))
    await asyncio.sleep(5)
    (debug,) = agent.status("web").ephemeral_container_statuses
    assert debug.state.waiting.reason == "CreateContainerError"


@simulated
async def test_a_resize_restarts_nothing_and_keeps_the_pod_cgroup_the_larger(world):
    agent = await running(world, sized("web", "500m", "64Mi"))
    during, update = [], world.runtime.update_container

    async def watched(*arguments):
        during.append(pod_cgroup(world, "web"))
        await update(*arguments)

    world.runtime.update_container = watched
    agent.want(sized("web", "200m", "128Mi", generation=2))
    await agent.until("web", is_resized(2))
    limits = [*during, pod_cgroup(world, "web")]
    assert [(each.cpu_quota, each.memory) for each in limits] == [(50000, 128 * MIB), (20000, 128 * MIB)]
    main = agent.container("web")
    assert (main.restart_count, main.resources["limits"]) == (0, {"cpu": "200m", "memory": "128Mi"})


@simulated
async def test_a_memory_limit_below_current_use_waits(world):
    world.runtime.behave(Behaviour(memory=50 * MIB))
    agent = await running(world, sized("web", "1"))
    agent.want(sized("web", "1", "32Mi", generation=2))
    await asyncio.sleep(60)
    shown = condition(agent.status("web"), "PodResizeInProgress")
    opening = (
        f"cannot decrease memory limits: [attempting to set pod memory limit ({32 * MIB}) below current usage"
    )
    assert (shown.reason, shown.message[: len(opening)]) == ("Error", opening)
    main = agent.container("web")
    assert (main.allocated_resources["memory"], main.resources["limits"]["memory"]) == ("32Mi", "64Mi")
    await agent.restart()
    agent.want(sized("web", "1", "32Mi", generation=2))
    await asyncio.sleep(60)
    assert pod_cgroup(world, "web").memory == 64 * MIB
    world.runtime.behave(Behaviour(memory=10 * MIB))
    await agent.until("web", is_resized(2), within=11)
    assert (pod_cgroup(world, "web").memory, agent.container("web").restart_count) == (32 * MIB, 0)


@simulated
async def test_a_refused_resize_changes_nothing_until_there_is_room(world):
    other = sized("other", "2")
    agent = await running(world, sized("web", "1"), other)
    for cpu, reason in (("5", "Infeasible"), ("3", "Deferred")):
        agent.want(sized("web", cpu, generation=2), other)
        await asyncio.sleep(5)
        await agent.restart()
        agent.want(sized("web", cpu, generation=2), other)
        await asyncio.sleep(5)
        assert condition(agent.status("web"), "PodResizePending").reason == reason
        assert (agent.container("web").allocated_resources["cpu"], pod_cgroup(world, "web").cpu_quota) == (
            "1",
            100000,
        )
    agent.want(sized("web", "3", generation=2))
    await agent.until("web", is_resized(2))
    assert pod_cgroup(world, "web").cpu_quota == 300000


@simulated
async def test_a_deleted_pod_loses_its_pending_resize_with_its_sandbox(world):
    def web(cpu, metadata):
        never_starts = {"name": "other", "image": "localhost/absent:1", "imagePullPolicy": "Never"}
        return api_pod("web", metadata, containers=[{"resources": {"requests": {"cpu": cpu}}}, never_starts])

    agent, seen = await running(world), []
    agent.want(web("1", {"generation": 1}))
    await agent.until("web", lambda _: agent.container("web").ready)
    agent.want(too_big := web("5", {"generation": 2}))
    await agent.until("web", lambda status: condition(status, "PodResizePending"))
    agent.core.manager.subscribe(lambda _: seen.append(agent.status("web")))
    agent.want(structs.replace(too_big, metadata=deleted("web", 5).metadata))
    await agent.until("web", is_finished)
    stopped = [status for status in seen if not status.holds("PodReadyToStartContainers")]
    assert stopped and not any(condition(status, "PodResizePending") for status in stopped)


@simulated
async def test_a_pod_that_has_ended_keeps_its_size(world):
    def job(cpu, generation):
        pod = sized("web", cpu, generation=generation, command=["sleep", "5"])
        return structs.replace(pod, spec=structs.replace(pod.spec, restart_policy="Never"))

    agent = await running(world, job("1", 1))
    before = await agent.until("web", is_finished)
    agent.want(job("2", 2))
    await asyncio.sleep(30)
    assert agent.status("web") == before


@pytest.mark.parametrize(
    ("story", "resize_policy", "waits"),
    [  # as under kubelet 1.34
        ("exit resize exit exit", "NotRequired", [0, 0, 10]),
        ("exit resize exit", "RestartContainer", [0, 10]),
        ("resize exit exit", "RestartContainer", [0, 10]),
        ("exit exit resize exit", "RestartContainer", [0, 10, 10]),
        ("exit image exit", "NotRequired", [0, 10]),
        ("image exit exit", "NotRequired", [0, 10]),
        ("exit exit image exit", "NotRequired", [0, 10, 10]),
    ],
)
@simulated
async def test_a_new_image_or_size_begins_the_back_off_again(world, story, resize_policy, waits):
    world.runtime.preload("localhost/other:1")
    fields = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": resize_policy}]}
    agent, waited = await running(world, sized("web", "1", **fields)), []
    for step in story.split():
        began, restarts = world.clock.elapsed(), agent.container("web").restart_count
        if step == "exit":
            agent.process("web").exit(1)
            await until(lambda restarts=restarts: agent.container("web").restart_count > restarts)
            waited.append(round(world.clock.elapsed() - began, -1))
        else:
            change = {"image": "localhost/other:1"} if step == "image" else {"memory": "96Mi"}
            agent.want(sized("web", "1", generation=2, **fields, **change))
            await asyncio.sleep(3)
    assert waited == waits


@simulated
async def test_no_probe_runs_while_a_failed_pod_stops(world):
    world.runtime.behave(Behaviour(stop_seconds=20))
    probe = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1}}
    world.configure(cluster={"kubeconfig": "unused"})
    agent, failures = await SimAgent(world).start(), []
    agent.core.journal.subscribe(lambda event: event.reason == "Unhealthy" and failures.append(event))
    agent.want(api_pod("web", containers=[probe]))
    await until(lambda: failures)
    agent.core.manager.fail("web", PodFailure(StorageLimitEviction("too much")))
    await asyncio.sleep(0.5)
    before = agent.core.probe_registry.collect()
    tries = [sample.value for family in before for sample in family.samples]
    await asyncio.sleep(10)
    assert agent.container("web").state.running
    after = agent.core.probe_registry.collect()
    assert [sample.value for family in after for sample in family.samples] == tries != []


@simulated
async def test_resize_policy_restarts_the_container_without_back_off(world):
    policy = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}
    agent = await running(world, sized("web", "1", **policy))
    for generation, (cpu, memory, restarts) in enumerate(
        (("2", "64Mi", 0), ("2", "32Mi", 1), ("2", "96Mi", 2)), 2
    ):
        agent.want(sized("web", cpu, memory, generation, **policy))
        resized = is_resized(generation)
        await agent.until("web", lambda s, resized=resized: resized(s) and s.holds("Ready"), within=2)
        assert agent.container("web").restart_count == restarts
    assert pod_cgroup(world, "web").memory == 96 * MIB
