"""Every status that the API server sees, in order. The sequences are those of kubelet 1.34.3.

A line is the phase, the conditions that are False (with any reason but the usual) or unusual, and each
container's state. `+` marks a ready container, `<` its last state, and `#` its restarts.
"""

import asyncio
import json

import pytest
from msgspec import structs

from nodeagent.config.gates import enabled_gates
from nodeagent.model.causes import StorageLimitEviction
from nodeagent.model.pod_view import pod_list_json
from nodeagent.pods.lifecycle.pacing import HOLD_SECONDS
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.lifecycle.worker import BRIEF_RUN_SECONDS
from nodeagent.sim.programs import Behaviour
from tests.support.pods import IMAGE, container
from tests.support.sim import simulated, until
from tests.support.sim_cluster import NODE_PATH, PODS, api_pod, join, stored

OTHER, ABSENT = "localhost/other:1", "example.test/absent:1"
WEB = f"{PODS}/web"
PROBE = {"httpGet": {"port": 80}, "periodSeconds": 2, "failureThreshold": 1}
SIDECAR = {"name": "side", "restartPolicy": "Always"}
LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
NAMES = {"PodReadyToStartContainers": "Sandbox", "Initialized": "Init", "Ready": "Ready"}


def script(text, **fields):
    return {"command": ["sh", "-c", text]} | fields


def state(of):
    ((kind, details),) = of.items()
    return {"running": "run", "terminated": f"exit{details.get('exitCode')}"}.get(kind) or details["reason"]


def line(status):
    words = [status["phase"], status.get("reason"), "" if status.get("podIP") else "-IP"]
    for each in status["conditions"]:
        name, reason = NAMES.get(each["type"]), each.get("reason") or "ContainersNot"
        if name and each["status"] == "False":
            words.append(f"-{name}" + ("" if reason.startswith("ContainersNot") else f":{reason}"))
        elif not name and each["type"] not in ("ContainersReady", "PodScheduled"):
            words.append(each["type"])
    for each in (each for name in LISTS for each in status.get(name) or ()):
        last = f"<{state(each['lastState'])}" if each["lastState"] else ""
        count = f"#{each['restartCount']}" if each["restartCount"] else ""
        words.append(f"{each['name']}={state(each['state'])}{'+' * each['ready']}{last}{count}")
    return " ".join(filter(None, words))


class Watched:
    """The pod "web", on a runtime whose calls take long enough for any status between them to be sent."""

    def __init__(self, world):
        self.world, self.lines, self.statuses = world, [], []

    async def start(self, **spec):
        def slowed(call):
            async def slow(*arguments):
                await asyncio.sleep(0.2)
                return await call(*arguments)

            return slow

        runtime = self.world.runtime
        calls = ("run_sandbox", "create_container", "stop_container", "stop_sandbox", "update_container")
        for name in calls:
            setattr(runtime, name, slowed(getattr(runtime, name)))
        runtime.preload(OTHER)
        runtime.registry.refuse(ABSENT)
        self.world.configure(gates=enabled_gates({}))
        self.agent, self.api = await join(self.world)
        await asyncio.sleep(5)
        self.api.create(PODS, api_pod("web", **spec))
        self.api.subscribe(self._written)
        return self

    async def ready(self, **spec):
        await self.start(**spec)
        await self.after(10)
        assert self.agent.status("web").holds("Ready")
        return self

    def _written(self, write):
        if write.resource == "pods" and write.new:
            self.statuses.append(write.new["status"])
            if [shown := line(write.new["status"])] != self.lines[-1:]:
                self.lines.append(shown)

    async def after(self, seconds):
        """What was new in that time."""
        known = len(self.lines)
        await asyncio.sleep(seconds)
        return self.lines[known:]

    def listed_status(self):
        """In /pods."""
        return json.loads(pod_list_json([self.agent.view("web")]))["items"][0]["status"]

    def edit(self, field="containers", name="main", path=WEB, **changes):
        self.api.patch(path, {"spec": {field: [{"name": name} | changes]}})

    def sicken(self, name="main"):
        process = self.agent.process("web", name)
        process.behave(structs.replace(process.behaviour, healthy=False))

    def lose_sandbox(self):
        self.agent.process("web").sandbox.die()


@simulated
async def test_the_containers_of_a_pod_are_shown_to_start_together(world):
    hooked = {"name": "a", "lifecycle": {"postStart": {"sleep": {"seconds": 3}}}}
    pod = await Watched(world).start(containers=[{"name": "b"}, hooked, {"name": "c"}])
    assert await pod.after(20) == [
        "Pending -IP -Sandbox -Ready a=ContainerCreating b=ContainerCreating c=ContainerCreating",
        "Running a=run+ b=run+ c=run+",
    ]


@simulated
async def test_each_init_container_and_sidecar_has_its_own_statuses(world):
    pod = await Watched(world).start(initContainers=[script("sleep 3", name="init"), SIDECAR])
    assert await pod.after(20) == [
        "Pending -IP -Sandbox -Init -Ready init=PodInitializing side=PodInitializing main=PodInitializing",
        "Pending -Init -Ready init=run side=PodInitializing main=PodInitializing",
        "Pending -Init -Ready init=exit0+ side=PodInitializing main=PodInitializing",
        "Pending -Ready init=exit0+ side=run+ main=PodInitializing",
        "Running init=exit0+ side=run+ main=run+",
    ]


@simulated
async def test_a_run_that_is_over_at_once_is_shown_only_as_ended_and_holds_nothing_up(world):
    brief = script("sleep 0.1", name="init")
    pod = await Watched(world).start(
        initContainers=[brief], containers=[script("true")], restartPolicy="Never"
    )
    assert await pod.after(1.2) == [
        "Pending -IP -Sandbox -Init -Ready init=PodInitializing main=PodInitializing",
        "Pending -Ready init=exit0+ main=PodInitializing",
        "Pending -Ready:PodCompleted init=exit0+ main=exit0",
        "Succeeded -Sandbox -Ready:PodCompleted init=exit0+ main=exit0",
    ]


@simulated
async def test_a_run_that_is_removed_before_it_was_looked_at_is_not_repeated(world):
    pod = await Watched(world).start(restartPolicy="Never")
    await until(lambda: world.runtime.faults.calls["start_container"])
    await asyncio.sleep(BRIEF_RUN_SECONDS / 2)
    await world.runtime.remove_container((await world.runtime.containers())[0].id)
    assert (await pod.after(20))[-1] == "Failed -Sandbox -Ready:PodFailed main=exit137"
    assert world.runtime.faults.calls["start_container"] == 1


@pytest.mark.parametrize(("policy", "seconds"), [("Always", 0.5), ("Never", 0.5 + BRIEF_RUN_SECONDS)])
@simulated
async def test_only_a_run_that_is_meant_to_end_is_shown_late(world, policy, seconds):
    pod = await Watched(world).start(restartPolicy=policy)
    assert (await pod.after(seconds))[-1] == "Running main=run+"


@pytest.mark.parametrize(
    ("code", "phase", "reason"), [(0, "Succeeded", "PodCompleted"), (3, "Failed", "PodFailed")]
)
@simulated
async def test_the_conditions_tell_the_outcome_before_the_phase_does(world, code, phase, reason):
    pod = await Watched(world).ready(restartPolicy="Never")
    pod.agent.process("web").exit(code)
    assert await pod.after(20) == [
        f"Running -Ready:{reason} main=exit{code}",
        f"{phase} -Sandbox -Ready:{reason} main=exit{code}",
    ]


@simulated
async def test_a_change_to_a_finished_pod_is_not_observed(world):
    pod = await Watched(world).start(restartPolicy="Never", containers=[script("true")])
    await pod.after(10)
    pod.edit("ephemeralContainers", path=f"{WEB}/ephemeralcontainers", **container("debug"))
    assert await pod.after(10) == []
    found = pod.api.get(WEB)
    assert (found["metadata"]["generation"], found["status"]["observedGeneration"]) == (2, 1)


@simulated
async def test_a_failed_init_container_ends_a_pending_pod(world):
    failing = script("sleep 3; exit 1", name="init")
    pod = await Watched(world).start(restartPolicy="Never", initContainers=[failing])
    assert (await pod.after(20))[2:] == [
        "Pending -Init -Ready:PodFailed init=exit1 main=PodInitializing",
        "Failed -Sandbox -Init -Ready:PodFailed init=exit1 main=PodInitializing",
    ]


@simulated
async def test_a_job_is_not_completed_while_its_sidecar_runs(world):
    pod = await Watched(world).ready(restartPolicy="Never", initContainers=[SIDECAR])
    pod.agent.process("web").exit(0)
    assert await pod.after(20) == [
        "Running -Ready side=run+ main=exit0",
        "Running -Sandbox -Ready:PodCompleted side=exit0 main=exit0",
        "Succeeded -Sandbox -Ready:PodCompleted side=exit0 main=exit0",
    ]


@simulated
async def test_a_debugger_does_not_put_off_the_final_phase(world):
    pod = await Watched(world).ready(restartPolicy="Never", ephemeralContainers=[container("debug")])
    pod.agent.process("web").exit(1)
    assert await pod.after(20) == [
        "Running -Ready:PodFailed main=exit1 debug=run",
        "Failed -Sandbox -Ready:PodFailed main=exit1 debug=exit0",
    ]


@simulated
async def test_each_exit_is_shown_before_its_back_off(world):
    pod = await Watched(world).start(containers=[script("sleep 4; exit 1")])
    assert (await pod.after(21))[1:] == [
        "Running main=run+",
        "Running -Ready main=exit1",
        "Running main=run+<exit1#1",
        "Running -Ready main=exit1<exit1#1",
        "Running -Ready main=CrashLoopBackOff<exit1#1",
        "Running main=run+<exit1#2",
    ]


@simulated
async def test_an_exit_in_the_middle_of_the_start_is_shown_before_the_restart(world):
    slow = {"name": "slow", "lifecycle": {"postStart": {"sleep": {"seconds": 3}}}}
    pod = await Watched(world).start(containers=[script("sleep 1; exit 1"), slow])
    assert (await pod.after(10))[1:3] == [
        "Running -Ready main=exit1 slow=run+",
        "Running main=run+<exit1#1 slow=run+",
    ]


@simulated
async def test_a_start_that_fails_is_a_run_container_error(world):
    world.runtime.behave(Behaviour(start_error="no such file"))
    pod = await Watched(world).start()
    assert (await pod.after(8))[1:] == [
        "Running -Ready main=RunContainerError<exit128",
        "Running -Ready main=RunContainerError<exit128#1",
        "Running -Ready main=CrashLoopBackOff<exit128#1",
    ]


@pytest.mark.parametrize("hook", [{"exec": {"command": ["false"]}}, {"tcpSocket": {"port": 80}}])
@simulated
async def test_a_hook_that_fails_is_a_post_start_hook_error(world, hook):
    pod = await Watched(world).start(containers=[{"lifecycle": {"postStart": hook}}])
    assert (await pod.after(8))[1:] == [
        "Running -Ready main=PostStartHookError<exit0",
        "Running -Ready main=PostStartHookError<exit0#1",
        "Running -Ready main=CrashLoopBackOff<exit0#1",
    ]


@simulated
async def test_each_failed_pull_is_shown_before_its_back_off_and_a_corrected_image_ends_that(world):
    pod = await Watched(world).start(containers=[{"image": ABSENT}])
    failure = ["Pending -Ready main=ErrImagePull", "Pending -Ready main=ImagePullBackOff"]
    assert (await pod.after(80))[1:] == failure * 4
    pod.edit(image=IMAGE)
    assert await pod.after(2) == ["Running main=run+"]


@simulated
async def test_a_pod_that_never_started_is_deleted_without_a_verdict_on_its_containers(world):
    pod = await Watched(world).start(containers=[{"image": ABSENT}])
    await pod.after(5)
    pod.api.delete(WEB)
    assert await pod.after(20) == [
        "Pending -Ready main=ContainerCreating",
        "Pending -Sandbox -Ready main=ContainerCreating",
        "Failed -Sandbox -Ready main=exit137",
    ]


@pytest.mark.parametrize("policy", ["Always", "Never"])
@pytest.mark.parametrize("fields", [{}, {"lifecycle": {"postStart": {"sleep": {"seconds": 3}}}}])
@simulated
async def test_a_new_image_is_one_change(world, policy, fields):
    world.runtime.behave(Behaviour(stop_seconds=20))
    pod = await Watched(world).ready(restartPolicy=policy, containers=[fields])
    pod.edit(image=OTHER)
    assert await pod.after(60) == ["Running main=run+<exit0#1"]


@simulated
async def test_new_images_for_a_sidecar_and_a_container_are_one_change(world):
    pod = await Watched(world).ready(initContainers=[SIDECAR])
    pod.edit(image=OTHER)
    pod.edit("initContainers", "side", image=OTHER)
    assert await pod.after(60) == ["Running side=run+<exit0#1 main=run+<exit0#1"]


@simulated
async def test_a_container_that_is_being_replaced_is_ready_until_its_probe_says_otherwise(world):
    world.runtime.behave(Behaviour(stop_seconds=20))
    pod = await Watched(world).ready(containers=[{"readinessProbe": PROBE}])
    pod.edit(image=OTHER)
    assert await pod.after(10) == []
    pod.sicken()
    assert await pod.after(30) == [
        "Running -Ready main=run",
        "Running -Ready main=run<exit0#1",
        "Running main=run+<exit0#1",
    ]


@simulated
async def test_liveness_kills_that_are_far_apart_are_one_change_each_without_a_back_off(world):
    world.runtime.behave(Behaviour(stop_seconds=5))
    pod = await Watched(world).ready(containers=[{"livenessProbe": PROBE}])
    for count in range(1, 5):
        pod.sicken()
        assert await pod.after(25) == [f"Running main=run+<exit0#{count}"]


@simulated
async def test_the_third_quick_liveness_kill_backs_off(world):
    world.runtime.behave(Behaviour(healthy=False))
    pod = await Watched(world).start(containers=[{"livenessProbe": PROBE}])
    assert (await pod.after(15))[1:] == [
        "Running main=run+",
        "Running main=run+<exit0#1",
        "Running main=run+<exit0#2",
        "Running -Ready main=CrashLoopBackOff<exit0#2",
    ]


@simulated
async def test_a_liveness_kill_that_ends_the_pod_takes_the_sandbox_with_it(world):
    pod = await Watched(world).ready(restartPolicy="Never", containers=[{"livenessProbe": PROBE}])
    pod.sicken()
    assert await pod.after(30) == [
        "Running -Sandbox -Ready:PodCompleted main=exit0",
        "Succeeded -Sandbox -Ready:PodCompleted main=exit0",
    ]


@simulated
async def test_a_crash_beside_a_slow_replacement_is_shown_at_once(world):
    world.runtime.behave(Behaviour(stop_seconds=20))
    pod = await Watched(world).ready(containers=[{}, {"name": "other"}])
    pod.edit(image=OTHER)
    await pod.after(3)
    pod.agent.process("web", "other").exit(1)
    assert await pod.after(2) == ["Running -Ready main=run+ other=exit1"]
    assert await pod.after(30) == ["Running main=run+<exit0#1 other=run+<exit1#1"]


@simulated
async def test_a_lost_sandbox_is_told_and_then_replaced_in_one_change(world):
    world.runtime.behave(Behaviour(stop_seconds=5))
    pod = await Watched(world).ready()
    pod.lose_sandbox()
    assert await pod.after(30) == ["Running -Sandbox main=run+", "Running main=run+<exit0#1"]


@simulated
async def test_a_back_off_that_runs_out_while_the_sandbox_is_replaced_does_not_begin_again(world):
    slow = {"name": "slow", "lifecycle": {"preStop": {"sleep": {"seconds": 6}}}}
    pod = await Watched(world).ready(containers=[{"name": "main"}, slow])
    pod.agent.process("web").exit(1)
    await pod.after(5)
    pod.lose_sandbox()
    assert (await pod.after(30))[1:] == ["Running main=run+<exit0#2 slow=run+<exit0#1"]


@simulated
async def test_containers_start_in_order_in_a_new_sandbox_too(world):
    hooked = {"name": "a", "lifecycle": {"postStart": {"sleep": {"seconds": 3}}}}
    pod = await Watched(world).ready(containers=[hooked, {"name": "main"}])
    pod.lose_sandbox()
    await pod.after(20)
    first, second = (pod.agent.process("web", name).status() for name in ("a", "main"))
    assert (second.attempt, second.started_at - first.started_at >= 3e9) == (1, True)


@simulated
async def test_the_removal_of_an_earlier_run_does_not_split_the_change_of_sandbox(world):
    pod = await Watched(world).ready(
        containers=[{"name": "main"}, {"name": "slow", "lifecycle": {"preStop": {"sleep": {"seconds": 2}}}}]
    )
    remove = world.runtime.remove_container

    async def slowly(container_id):
        await asyncio.sleep(5)
        await remove(container_id)

    world.runtime.remove_container = slowly
    pod.agent.process("web").exit(1)
    await pod.after(700)
    pod.lose_sandbox()
    assert not [each for each in await pod.after(30) if "-IP" in each]


@pytest.mark.parametrize(("inits", "backs_off"), [([], False), ([script("true", name="init")], True)])
@simulated
async def test_a_restart_in_a_new_sandbox_begins_a_back_off_only_after_init_containers(
    world, inits, backs_off
):
    pod = await Watched(world).ready(initContainers=inits)
    pod.lose_sandbox()
    await pod.after(10)
    pod.agent.process("web").exit(1)
    assert any("CrashLoopBackOff" in each for each in await pod.after(20)) == backs_off


@simulated
async def test_a_pod_with_a_sidecar_is_pending_again_until_its_new_sandbox_has_its_containers(world):
    pod = await Watched(world).ready(initContainers=[SIDECAR])
    pod.lose_sandbox()
    assert await pod.after(30) == [
        "Pending -Sandbox side=run+ main=run+",
        "Pending -Ready side=run+<exit0#1 main=exit0",
        "Running side=run+<exit0#1 main=run+<exit0#1",
    ]


@simulated
async def test_nothing_is_started_in_a_sandbox_whose_process_has_ended(world):
    pod = await Watched(world).ready()
    process = pod.agent.process("web")
    status = await world.runtime.sandbox_status(process.sandbox.id)
    world.host.machine.exit(status.pid)
    process.exit(137)
    await asyncio.sleep(0.5)  # the runtime has yet to notice
    world.runtime.sandbox(process.sandbox.id).die()
    await pod.after(10)
    assert pod.lines[2:] == ["Running -Sandbox -Ready main=exit137", "Running main=run+<exit137#1"]


@simulated
async def test_a_deleted_pod_goes_from_running_to_its_final_phase(world):
    world.runtime.behave(Behaviour(stop_seconds=4))
    pod = await Watched(world).ready(initContainers=[SIDECAR])
    pod.api.delete(WEB)
    assert await pod.after(30) == ["Succeeded -Sandbox -Ready:PodCompleted side=exit0 main=exit0"]


@simulated
async def test_an_exit_is_hidden_for_no_longer_than_the_hold(world):
    pod = await Watched(world).ready(containers=[{}, {"name": "deaf"}], terminationGracePeriodSeconds=100)
    deaf = pod.agent.process("web", "deaf")
    deaf.behave(structs.replace(deaf.behaviour, stop_seconds=None))
    pod.api.delete(WEB)
    assert await pod.after(HOLD_SECONDS - 1) == []
    assert await pod.after(4) == ["Running -Ready deaf=run+ main=exit0"]


@simulated
async def test_an_eviction_is_told_with_the_final_phase(world):
    pod = await Watched(world).ready()
    uid = pod.agent.view("web").pod.uid
    pod.agent.core.manager.fail(uid, PodFailure(StorageLimitEviction("no room"), disruption=True))
    assert await pod.after(30) == ["Failed Evicted DisruptionTarget -Sandbox -Ready:PodFailed main=exit0"]


@simulated
async def test_a_pod_past_its_deadline_is_unready_while_it_is_stopped(world):
    pod = await Watched(world).ready(activeDeadlineSeconds=15)
    assert await pod.after(30) == [
        "Running -Ready:PodFailed main=run+",
        "Failed DeadlineExceeded -Sandbox -Ready:PodFailed main=exit0",
    ]


@pytest.mark.parametrize(
    ("policy", "result"), [("NotRequired", "run+"), ("RestartContainer", "run+<exit0#1")]
)
@simulated
async def test_a_resize_is_two_changes(world, policy, result):
    def sized(memory):
        return {"resources": {"requests": {"memory": memory}, "limits": {"memory": memory}}}

    resize_policy = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": policy}]}
    pod = await Watched(world).ready(containers=[sized("64Mi") | resize_policy])
    pod.edit(path=f"{WEB}/resize", **sized("96Mi"))
    assert await pod.after(30) == ["Running PodResizeInProgress main=run+", f"Running main={result}"]
    during = [each for each in pod.statuses if each["conditions"][0]["type"] == "PodResizeInProgress"]
    assert [each["containerStatuses"][0]["resources"] for each in during] == [sized("64Mi")["resources"]]
    assert during[0]["conditions"][0]["lastProbeTime"]


@pytest.mark.parametrize(
    ("first", "change", "during", "last"),
    [
        ({"cpu": "1"}, {"memory": "20Mi"}, {"cpu": "1", "memory": "0"}, {"cpu": "1", "memory": "20Mi"}),
        ({"cpu": "1m"}, {"cpu": "2m"}, {"cpu": "2m"}, {"cpu": "2m"}),
        ({"memory": "16777216"}, {"cpu": "1"}, {"memory": "16777216"}, {"cpu": "1", "memory": "16Mi"}),
        ({"memory": "15e6"}, {"cpu": "1"}, {"memory": "15e6"}, {"cpu": "1", "memory": "15M"}),
    ],
)
@simulated
async def test_the_requests_that_a_resize_shows(world, first, change, during, last):
    pod = await Watched(world).ready(containers=[{"resources": {"requests": first}}])
    pod.edit(path=f"{WEB}/resize", resources={"requests": change})
    await pod.after(10)
    assert [each["containerStatuses"][0]["resources"]["requests"] for each in pod.statuses[-2:]] == [
        during,
        last,
    ]


@simulated
async def test_a_resize_that_can_never_fit_is_refused_in_the_kubelets_words_in_both_places(world):
    pod = await Watched(world).ready(containers=[{"resources": {"requests": {"cpu": "1"}}}])
    pod.edit(path=f"{WEB}/resize", resources={"requests": {"cpu": "5000"}})
    await pod.after(10)
    refusal = pod.statuses[-1]["conditions"][0]
    assert refusal["message"].startswith(
        "Node didn't have enough capacity: cpu, requested: 5000000, capacity: "
    )
    assert pod.listed_status()["conditions"][0] == refusal
    pod.api.patch(WEB, {"spec": {"activeDeadlineSeconds": 3600}})
    await pod.after(5)
    assert (pod.statuses[-1]["observedGeneration"], pod.statuses[-1]["conditions"][0]) == (3, refusal)
    pod.edit(path=f"{WEB}/resize", resources={"requests": {"memory": "20Mi"}})
    await pod.after(5)
    assert pod.statuses[-1]["conditions"][0]["observedGeneration"] == 4


@simulated
async def test_the_resize_of_a_container_that_does_not_run_is_never_in_progress(world):
    fields = {"image": ABSENT, "imagePullPolicy": "Never", "resources": {"requests": {"cpu": "1"}}}
    pod = await Watched(world).start(containers=[fields])
    await pod.after(10)
    pod.edit(path=f"{WEB}/resize", resources={"requests": {"cpu": "2"}})
    assert (await pod.after(10), pod.statuses[-1]["observedGeneration"]) == ([], 2)


@simulated
async def test_a_deadline_that_has_passed_when_it_is_set_fails_the_pod_in_the_next_status(world):
    pod = await Watched(world).ready()
    pod.api.patch(WEB, {"spec": {"activeDeadlineSeconds": 1}})
    await pod.after(10)
    assert next(line(each) for each in pod.statuses if each["observedGeneration"] == 2) == (
        "Running -Ready:PodFailed main=run+"
    )


@pytest.mark.parametrize(("cfs_quota", "cpu"), [(True, {"cpu": "1"}), (False, {})])
@simulated
async def test_the_pods_limits_are_shown_beside_a_running_containers_own(world, cfs_quota, cpu):
    world.configure(cgroups={"cfs_quota": cfs_quota})
    own = {"resources": {"limits": {"memory": "32Mi"}}}
    pod = await Watched(world).ready(containers=[own], resources={"limits": {"cpu": "1", "memory": "64Mi"}})
    assert pod.statuses[-1]["containerStatuses"][0]["resources"]["limits"] == cpu | {"memory": "32Mi"}


@simulated
async def test_an_ephemeral_container_has_no_started(world):
    pod = await Watched(world).ready()
    debugger = container("debug", command=["sleep", "3"])
    pod.edit("ephemeralContainers", path=f"{WEB}/ephemeralcontainers", **debugger)
    states = ("ContainerCreating", "run", "exit0")
    assert await pod.after(10) == [f"Running main=run+ debug={each}" for each in states]
    assert not any("started" in each for status in pod.statuses for each in status.get(LISTS[2], ()))
    assert pod.listed_status()[LISTS[2]] == pod.statuses[-1][LISTS[2]]


@simulated
async def test_a_restart_of_the_agent_changes_no_status(world):
    pod = await Watched(world).start(containers=[script("exit 1"), {"name": "b", "readinessProbe": PROBE}])
    await until(lambda: pod.agent.status("web") and pod.agent.container("web").restart_count == 4, 120)
    await pod.after(5)
    await pod.agent.restart()
    assert await pod.after(30) == []


@simulated
async def test_the_deadline_of_a_pod_that_waits_counts_from_its_start_time(world):
    volumes = [{"name": "v", "fc": {}}]
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    pod = await Watched(world).start(containers=[mounted], volumes=volumes, activeDeadlineSeconds=100)
    await pod.after(80)
    await pod.agent.restart()
    status = await stored(pod.api, "web", lambda status: status["phase"] == "Failed", within=25)
    assert status["reason"] == "DeadlineExceeded"


@simulated
async def test_an_extended_resource_that_an_administrator_advertises_is_counted(world):
    _, api = await join(world)
    await until(lambda: api.get(NODE_PATH))
    api.patch(
        f"{NODE_PATH}/status",
        {"status": {"capacity": {"example.com/vast": "1e102", "example.com/dongle": "1"}}},
    )
    await asyncio.sleep(5)
    for name, phase in (("first", "Running"), ("second", "Failed")):
        api.create(PODS, api_pod(name, containers=[{"resources": {"limits": {"example.com/dongle": 1}}}]))
        status = await stored(api, name, lambda status, phase=phase: status["phase"] == phase)
    assert status["reason"] == "OutOfexample.com/dongle"
