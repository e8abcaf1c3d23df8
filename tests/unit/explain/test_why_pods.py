"""Why a pod is as it is, asked of the whole agent. Where an answer names a time, the test waits for it."""

import asyncio
from datetime import datetime

import pytest
from aiohttp import web
from msgspec import structs

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.journal import MAX_EVENTS
from nodeagent.model.event import NODE
from nodeagent.model.pod import Resources
from nodeagent.pods.lifecycle.resize import with_resources
from nodeagent.sim.programs import Behaviour
from tests.support.asking import AskedNode, told
from tests.support.cri_pods import CriPod
from tests.support.pods import container, make_pod
from tests.support.pressure import NODE as NODE_DISK
from tests.support.sim import MIB, MINUTE, simulated, until
from tests.support.sim_agent import MANIFESTS, is_finished

CHECK = {"exec": {"command": ["check"]}}
CRASH = ["sh", "-c", "echo no database; exit 3"]
SICK = Behaviour(healthy=False)


def seconds_to(answer, world):
    return datetime.fromisoformat(answer.next_at).timestamp() - world.clock.wall()


async def forget_events(node):
    for number in range(MAX_EVENTS):
        node.core.journal.normal(NODE, "Noise", str(number))


async def restart(node):
    await node.restart()
    await asyncio.sleep(1)


async def nothing(_):
    pass


with_and_without_memory = pytest.mark.parametrize("lapse", [nothing, forget_events, restart])


def from_api(pod, **metadata):
    annotations = {"kubernetes.io/config.source": "api"}
    own = structs.replace(pod.metadata, annotations=annotations, **metadata)
    return structs.replace(pod, metadata=own, source="")


@simulated
async def test_a_healthy_pod_has_nothing_planned_but_its_deadline(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web")
    await node.run("brief", activeDeadlineSeconds=100)
    answer = await node.why("web")
    assert (answer.name, answer.cause, answer.next_at) == ("default/web-node", "Healthy", None)
    await asyncio.sleep(seconds_to(await node.why("brief"), world) + 2)
    assert "activeDeadlineSeconds is 100" in told(await node.why("brief"))


@simulated
async def test_a_missing_image(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("web", containers=[container(image="absent:1", imagePullPolicy="Never")])
    assert "absent:1 is not on the node" in (await node.why_once("web", "ImageMissing")).summary
    image = await node.why("absent:1")
    assert (image.kind, image.cause) == ("Image", "Absent")
    assert "Wanted by: default/web-node" in told(image)


@pytest.mark.parametrize(
    ("error", "gist"),
    [
        ("pulling from host r.test failed with status code: 401 Unauthorized", "refuses access"),
        ("r.test/app:403: not found", "does not have it"),
        ("dial tcp: lookup r.test: no such host", "cannot be reached"),
        ("something new", "cannot be pulled."),
    ],
)
@simulated
async def test_a_refused_pull_is_tried_again_at_the_time_given(world, tmp_path, error, gist):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.registry.refuse("r.test/app:403", RuntimeFailure(error))
    node.add("web", containers=[container(image="r.test/app:403")])
    await asyncio.sleep(45)
    answer, pulls = await node.why("web"), node.runtime.registry.pulls
    assert answer.cause == "PullFailed"
    assert gist in answer.summary
    assert told(answer).count(error) == 1
    before = len(pulls)
    await asyncio.sleep(seconds_to(answer, world) - 1)
    assert len(pulls) == before
    await asyncio.sleep(2.5)
    assert len(pulls) == before + 1


@simulated
async def test_a_slow_pull(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.registry.publish("slow:1", seconds=100)
    node.add("web", containers=[container(image="slow:1")])
    assert "waits for its image slow:1" in (await node.why_once("web", "Pulling")).summary


@with_and_without_memory
@simulated
async def test_a_crash_loop_shows_the_last_lines_and_the_next_start(world, tmp_path, lapse):
    lines = (
        "crashLoopBackOff: {maxContainerRestartPeriod: 1m0s}",
        "featureGates: {KubeletCrashLoopBackOffMax: true}",
    )
    node = await AskedNode(world, tmp_path, *lines).start()
    node.add("web", containers=[container(command=CRASH)])
    await node.until("web", lambda status: any(c.restart_count == 4 for c in status.container_statuses))
    await asyncio.sleep(2)
    await lapse(node)
    answer = await node.why("web")
    assert answer.cause == "CrashLoop"
    assert "exited with code 3. It has been restarted 4 times, and now waits 1m" in answer.summary
    assert "Last output: no database" in told(answer)
    assert f"is 1m0s ({node.origin(1)})" in told(answer)
    await asyncio.sleep(seconds_to(answer, world) - 1)
    assert node.container("web").restart_count == 4
    await asyncio.sleep(3)
    assert node.container("web").restart_count == 5


@simulated
async def test_a_crash_loop_caught_between_crashes_is_not_called_healthy(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web", Behaviour(exit_after=30, exit_code=139))
    assert "exited with code 139 (SIGSEGV)" in (await node.why_once("web", "Restarted")).summary
    node.runtime.behave(Behaviour(), pod="web-*")
    await asyncio.sleep(11 * MINUTE)
    assert (await node.why("web")).cause == "Healthy"


@with_and_without_memory
@simulated
async def test_an_oom_kill_names_the_limit(world, tmp_path, lapse):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(Behaviour(memory_growth=20 * MIB))
    node.add("web", containers=[container(resources={"limits": {"memory": "64Mi"}})])
    await node.until("web", lambda status: "CrashLoopBackOff" in str(status))
    await lapse(node)
    answer = await node.why("web")
    assert answer.cause == "OOMKilled"
    assert "its limit is 64.0 MiB" in answer.summary


@with_and_without_memory
@pytest.mark.parametrize(
    ("fields", "cause", "phrase", "label"),
    [
        ({"livenessProbe": CHECK}, "ProbeFailed", "it failed its liveness probe", "Probe said"),
        ({"lifecycle": {"postStart": CHECK}}, "HookFailed", "its postStart hook failed", "Hook said"),
    ],
)
@simulated
async def test_a_failed_probe_or_hook_is_quoted(world, tmp_path, lapse, fields, cause, phrase, label):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(SICK)
    node.add("web", containers=[container(**fields)])
    await node.until("web", lambda status: "CrashLoopBackOff" in str(status), within=300)
    await lapse(node)
    answer = await node.why("web")
    assert answer.cause == cause
    assert phrase in answer.summary
    assert f"{label}: command ['check'] exited with 1" in told(answer)


@simulated
async def test_a_long_probe_command_does_not_hide_its_result(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(SICK)
    node.add("web", containers=[container(livenessProbe={"exec": {"command": ["x" * 300]}})])
    await node.until("web", lambda status: "CrashLoopBackOff" in str(status), within=300)
    assert (
        "'] exited with 1"
        in next(e for e in (await node.why("web")).evidence if e.label == "Probe said").lines[0]
    )


@simulated
async def test_a_failing_readiness_probe_and_what_is_no_longer_known_of_it(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(SICK)
    node.add("web", containers=[container(readinessProbe=CHECK | {"periodSeconds": 60})])
    await asyncio.sleep(70)
    assert "Probe said: command ['check'] exited with 1" in told(await node.why("web"))
    await forget_events(node)
    answer = await node.why("web")
    assert answer.cause == "NotReady"
    assert "no failure is on record" in told(answer)


@simulated
async def test_a_waiting_sidecar_and_a_failing_init_container_name_what_they_hold_up(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(SICK, container="proxy")
    sidecar = container("proxy", restartPolicy="Always", startupProbe=CHECK | {"failureThreshold": 99})
    node.add("web", initContainers=[sidecar, container("migrate")])
    node.add("job", initContainers=[container("migrate", command=CRASH)])
    await asyncio.sleep(25)
    answer = await node.why("web")
    assert answer.cause == "WaitingForSidecar"
    assert answer.summary.endswith("has not passed its startup probe yet. It holds up migrate, main.")
    assert "Probe said: command ['check']" in told(answer)
    assert (await node.why("job")).summary.startswith("Init container migrate exited with code 3.")


@simulated
async def test_of_several_findings_the_worst_leads(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.behave(SICK, container="slow")
    slow = container("slow", startupProbe=CHECK | {"failureThreshold": 99})
    node.add("web", containers=[slow, container("bad", command=CRASH)])
    assert "Also: Container slow started" in told(await node.why_once("web", "CrashLoop"))


@simulated
async def test_an_admission_refusal_names_the_setting(world, tmp_path):
    node = await AskedNode(world, tmp_path, "maxPods: 1").start()
    await node.run("first")
    node.add("second")
    assert f"maxPods is 1 ({node.origin(1)})" in told(await node.why_once("second", "Refused"))


@with_and_without_memory
@simulated
async def test_an_eviction_names_the_threshold_and_its_line(world, tmp_path, lapse):
    lines = ("nodeagent: {evictStaticPods: true}", "evictionHard:", "  nodefs.available: 12%")
    world.files.make_directory(NODE_DISK)
    node = await AskedNode(world, tmp_path, *lines).start()
    await node.run("web")
    node.leave(NODE_DISK, 5)
    await node.until("web", is_finished)
    await lapse(node)
    answer = await node.why("web")
    assert answer.cause == "Evicted"
    assert "fell below the hard threshold of 12%" in answer.summary
    assert f"evictionHard.nodefs.available is 12% ({node.origin(3)})" in told(answer)
    assert "Node now: DiskPressure" in told(answer)
    assert "Warnings" not in told(answer)


@simulated
async def test_pressure_that_was_only_imposed_is_shown_as_such(world, tmp_path):
    own = "nodeagent: {evictStaticPods: true, allowPressureOverrides: true}"
    node = await AskedNode(world, tmp_path, own, "evictionHard: {memory.available: 100Mi}").start()
    await node.run("web")
    await node.impose("memory.available=50Mi")
    evicted = await node.why_once("web", "Evicted")
    node.add("late")
    for answer in (evicted, await node.why_once("late", "Refused")):
        assert f"evictionHard.memory.available is 100Mi ({node.origin(2)})" in told(answer)
        assert "memory.available=50Mi" in told(answer).partition("Overrides:")[2]


@simulated
async def test_the_way_given_to_run_a_finished_pod_again_works(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("good", containers=[container(command=["true"])], restartPolicy="Never")
    node.add("bad", containers=[container(command=CRASH)], restartPolicy="Never")
    assert "move that away and back" in (await node.why_once("good", "Completed")).next
    assert "Last output: no database" in told(await node.why_once("bad", "Failed"))
    first = node.container("good").container_id
    node.remove("good")
    await asyncio.sleep(10)
    node.add("good", containers=[container(command=["true"])], restartPolicy="Never")
    await node.why_once("good", "Completed")
    assert node.container("good").container_id != first


@simulated
async def test_a_pod_is_followed_as_it_stops_and_after_it_has_gone(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web", Behaviour(stop_seconds=None), terminationGracePeriodSeconds=40)
    node.remove("web")
    await asyncio.sleep(15)
    answer = await node.why("web")
    assert answer.cause == "Terminating"
    await asyncio.sleep(seconds_to(answer, world) - 1)
    assert (await node.why("web")).cause == "Terminating"
    await asyncio.sleep(4)
    assert (await node.why("web")).cause == "Removed"
    for lapse, admission in ((forget_events, "keeps 2000 events"), (restart, "agent started 1s ago")):
        await lapse(node)
        with pytest.raises(web.HTTPNotFound) as raised:
            await node.why("web")
        assert admission in raised.value.text


@simulated
async def test_a_rejected_manifest_by_its_name_and_through_the_pod_it_had(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web")
    node.add("needy", volumes=[{"name": "v", "configMap": {"name": "settings"}}])
    world.files.put(f"{MANIFESTS}/web.json", "apiVersion: apps/v1\nkind: Deployment\n")
    await asyncio.sleep(5)
    file = await node.why("web.json")
    assert (file.kind, file.cause) == ("File", "ManifestRejected")
    assert "pod default/web-node goes on as it was last described. At line 2, kind" in file.summary
    assert "Manifest: is rejected now" in told(await node.why("web"))
    assert "spec.volumes[0].configMap" in (await node.why("needy")).summary


@simulated
async def test_a_failed_mount(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add(
        "web",
        containers=[container(volumeMounts=[{"name": "v", "mountPath": "/v"}])],
        volumes=[{"name": "v", "hostPath": {"path": "/absent", "type": "Directory"}}],
    )
    answer = await node.why_once("web", "FailedMount")
    assert "/absent" in answer.summary
    assert answer.next.startswith("The agent tries again")


@simulated
async def test_a_pending_resize(world, tmp_path):
    node = AskedNode(world, tmp_path)
    world.configure(cluster={"kubeconfig": "/kubeconfig"})
    await node.start()
    cpu = node.core.node.value.allocatable["cpu"]
    web_pod, hog = (
        from_api(make_pod(name, containers=[container(resources={"requests": {"cpu": f"{share}m"}})]))
        for name, share in (("web", 100), ("hog", cpu - 200))
    )
    node.want(web_pod, hog)
    await node.until("web")
    node.want(with_resources(web_pod, {"main": Resources({"cpu": "500m"})}), hog)
    answer = await node.why_once("web", "ResizePending")
    assert "deferred" in answer.summary
    assert "default/hog-node has the most" in answer.summary


@pytest.mark.parametrize("mode", ["act", "observe"])
@simulated
async def test_a_foreign_pod(world, tmp_path, mode):
    node = AskedNode(world, tmp_path)
    world.configure(mode=mode)
    await node.start()
    await CriPod(node.runtime, "guest").start()
    await asyncio.sleep(30)
    answer = await node.why("guest")
    assert answer.cause == "Foreign"
    assert "is running" in told(answer)


@simulated
async def test_while_the_runtime_is_down_nothing_is_passed_off_as_current(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web")
    node.runtime.stop()
    await until(lambda: node.core.view.error.value)
    answer = await node.why("web")
    assert answer.cause == "RuntimeDown"
    assert "Last known: The pod is running and ready." in told(answer)
    with pytest.raises(web.HTTPServiceUnavailable):
        await node.why("busybox")
