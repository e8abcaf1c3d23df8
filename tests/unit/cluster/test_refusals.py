"""Pods that this node cannot serve, pods of a newer API server, and a listing that goes back in time."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from nodeagent.cluster.pods.decoding import decode_pod
from nodeagent.cluster.pods.status_patch import status_patch
from nodeagent.config.settings import Settings
from nodeagent.cri.requests import SandboxConfig
from nodeagent.documents import format_path
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.node import Node, Taint
from nodeagent.model.pod import EnvVar
from nodeagent.pods.admission import AdmittedPods, admit
from nodeagent.pods.manifests.decode import pod_from_json
from nodeagent.pods.manifests.fields import TYPES
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.programs import Behaviour
from tests.support.pods import SEEN, container
from tests.support.sim import GIB, HOUR, simulated, until
from tests.support.sim_agent import SimAgent, is_finished, is_held_back
from tests.support.sim_cluster import (
    PODS,
    api_pod,
    gone,
    join,
    sent,
    stored,
    with_volume,
)

ROOM = {"cpu": 2000, "memory": GIB, "pods": 3}
NODE = Node("node", ("10.0.0.1",), {"cores": "4"}, ROOM, ROOM)
FC = {"fc": {"wwids": ["3600508b400105e210000900000490000"]}}
TRUST = {"projected": {"sources": [{"clusterTrustBundle": {"name": "a", "path": "a"}}]}}
LACKS = {
    "volume": with_volume("web", FC),
    "image-volume": with_volume("web", {"image": {"reference": "data:1"}}),
    "trust-bundle": with_volume("web", TRUST),
    "medium": with_volume("web", {"emptyDir": {"medium": "Tape"}}),
    "user-namespace": api_pod("web", hostUsers=False),
    "unreadable": api_pod("web", hostname={"of": "a new type"}),
    "new-profile": api_pod("web", securityContext={"seccompProfile": {"type": "Future"}}),
    "name": api_pod("taken"),
    "uid": api_pod("twin"),
}


def decoded(**spec):
    return decode_pod(api_pod("web", **spec), None, SEEN)[0]


def phases_sent(api):
    return {patch["status"]["phase"] for patch in sent(api, "patch", "/pods/") if "phase" in patch["status"]}


@pytest.mark.parametrize("lack", LACKS)
@simulated
async def test_a_pod_that_we_cannot_serve_stays_pending_until_it_is_deleted(world, lack):
    world.runtime.description = replace(world.runtime.description, handlers=())
    api = SimApiServer(world.clock)
    metadata = api.create(PODS, LACKS[lack])["metadata"]
    twin = metadata["uid"] if lack == "uid" else "another"
    foreign = [SandboxConfig("taken", "default", "theirs"), SandboxConfig("other", "default", twin)]
    for sandbox in foreign:
        await world.runtime.run_sandbox(sandbox)
    agent, _ = await join(world, api=api)
    name = metadata["name"]
    status = await agent.until(name, lambda status: status.reason)
    agent.core.conditions.replace({"DiskPressure": ThresholdCrossed("nodefs.available", "hard", "10%", "/")})
    await asyncio.sleep(60)
    assert phases_sent(api) == set() and agent.status(name) == status
    assert {"phase": "Pending", "reason": status.reason}.items() <= api.get(f"{PODS}/{name}")[
        "status"
    ].items()
    assert [event.count for event in agent.core.journal.events() if event.reason == status.reason] == [1]
    api.delete(f"{PODS}/{name}")
    await gone(api, name)
    assert phases_sent(api) == {"Failed"} and len(await world.runtime.sandboxes()) == len(foreign)


@pytest.mark.parametrize("lack", ["volume", "image-volume", "trust-bundle", "medium"])
@simulated
async def test_a_pod_that_we_cannot_serve_looks_like_one_that_the_kubelet_cannot_set_up(world, lack):
    agent, api = await join(world, LACKS[lack])
    status = await stored(api, "web", lambda status: "containerStatuses" in status)
    assert [each["state"] for each in status["containerStatuses"]] == [
        {"waiting": {"reason": "ContainerCreating"}}
    ]
    assert {each["type"]: each["status"] for each in status["conditions"]} == {
        "PodReadyToStartContainers": "False",
        "Initialized": "True",
        "Ready": "False",
        "ContainersReady": "False",
        "PodScheduled": "True",
    }
    assert status["hostIP"] == agent.core.node.value.ips[0]
    opening = "Unable to attach or mount volumes: unmounted volumes=[v], unattached volumes=[], failed to"
    assert [each.startswith(opening) for each in agent.messages("FailedMount")] == [True]


@simulated
async def test_a_restart_of_the_agent_is_no_news_of_a_pod_that_waits(world):
    agent = await SimAgent(world).start()
    agent.add("web", volumes=[{"name": "v", **FC}])
    before = msgspec.json.decode(msgspec.json.encode(await agent.until("web", is_held_back)))
    await asyncio.sleep(HOUR)
    await agent.restart()
    assert status_patch(await agent.until("web", is_held_back), before) == {}


@simulated
async def test_a_pod_whose_name_is_taken_starts_once_it_is_free(world):
    foreign = await world.runtime.run_sandbox(SandboxConfig("web", "default", "theirs"))
    agent, _ = await join(world, api_pod("web"))
    await agent.until("web", lambda status: status.reason == "NameTaken")
    await world.runtime.remove_sandbox(foreign)
    assert (await agent.until("web")).reason == ""


@simulated
async def test_a_pod_that_waits_is_still_held_to_its_deadline(world):
    item = with_volume("web", FC)
    item["spec"]["activeDeadlineSeconds"] = HOUR
    agent, _ = await join(world, item)
    await asyncio.sleep(HOUR - 5)
    assert is_held_back(agent.status("web"))
    status = await agent.until("web", is_finished, within=10)
    assert status.reason == "DeadlineExceeded" and status.container_statuses[0].state.terminated


@pytest.mark.parametrize("source", [FC, {"futureDisk": {}}, {"image": {"reference": "data:1"}}])
@simulated
async def test_a_volume_that_we_lack_holds_up_only_a_container_that_mounts_it(world, source):
    agent, api = await join(world, api_pod("web", volumes=[{"name": "v", **source}]))
    await agent.until("web")
    debugger = container("debug", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    api.patch(f"{PODS}/web/ephemeralcontainers", {"spec": {"ephemeralContainers": [debugger]}})
    await until(lambda: agent.messages("CreateContainerConfigError"))
    await agent.restart()
    agent.process("web").exit(1)
    await agent.until("web", lambda s: s.holds("Ready") and s.container_statuses[0].restart_count == 1)
    assert agent.status("web").ephemeral_container_statuses[0].state.waiting


def every_field(type_name, path):
    for name, field in TYPES[type_name].items():
        place = (*path, name, 0) if field.shape == "list" else (*path, name)
        yield field, place
        if field.type in TYPES and field.fate == "supported":
            yield from every_field(field.type, place)


def setting(path, value):
    item = part = api_pod("web")
    for key, inner in zip(path, (*path[1:], None), strict=True):
        if isinstance(part, list) and not part:
            part.append(None)
        there = part[key] if isinstance(part, list) else part.get(key)
        part[key] = value if inner is None else there or ([] if inner == 0 else {})
        part = part[key]
    return item


def test_no_word_name_number_or_field_makes_a_pod_unreadable():
    count = 0
    for field, path in every_field("PodSpec", ("spec",)):
        if path[1] == "initContainers" or field.shape == "map" or field.type in ("bool", "quantity"):
            continue
        is_number = field.type in ("int32", "int64", "count", "positive", "id", "mode", "port")
        value = {"future": 1} if field.type in TYPES else 2**40 if is_number else "Future/*"
        pod = decode_pod(setting(path, value), None, SEEN)[0]
        assert pod.spec.containers, (format_path(path), pod.unsupported)
        assert pod_from_json(pod.metadata_json, pod.spec_json, "") == pod
        count += 1
    assert count > 400


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("restartPolicy",), "Future"),
        (("dnsPolicy",), "Future"),
        (("workloadRef",), {"name": "a"}),
        (("hostnameOverride",), "a"),
        (("containers", 0, "restartPolicy"), "Always"),
        (("containers", 0, "restartPolicy"), "Never"),
        (("containers", 0, "restartPolicyRules"), [{"action": "RestartAllContainers"}]),
        (("containers", 0, "imagePullPolicy"), "Future"),
        (("containers", 0, "lifecycle", "stopSignal"), "SIGUSR1"),
        (("containers", 0, "securityContext", "procMount"), "Future"),
    ],
)
def test_what_the_kubelet_passes_over_has_no_effect_and_is_named(path, value):
    pod = decode_pod(setting(("spec", *path), value), None, SEEN)[0]
    assert (pod.spec, pod.unsupported) == (decoded().spec, ())
    (note,) = pod.ignored
    assert note.startswith(f"{format_path(('spec', *path))}: ")


def test_a_container_has_a_restart_policy_only_as_a_sidecar_while_the_gate_is_off():
    pod = decoded(
        initContainers=[{"name": word.lower(), "restartPolicy": word} for word in ("Always", "Never")]
    )
    assert [each.restart_policy for each in pod.spec.init_containers] == ["Always", None]
    assert admit(pod, AdmittedPods(), NODE, Settings()) is None


def test_an_unknown_operator_matches_nothing():
    pod = decoded(tolerations=[{"key": "level", "operator": "Gt", "value": "5"}])
    assert admit(pod, AdmittedPods(), NODE, Settings()) is None
    tainted = replace(NODE, taints=(Taint("level", "NoExecute", "5"),))
    assert admit(pod, AdmittedPods(), tainted, Settings()).reason == "TaintToleration"
    terms = [{"matchExpressions": [{"key": "cores", "operator": "SemverLt", "values": ["9"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    assert (
        admit(decoded(affinity={"nodeAffinity": required}), AdmittedPods(), NODE, Settings()).reason
        == "NodeAffinity"
    )


@simulated
async def test_a_pod_runs_without_sources_that_are_newer_than_the_kubelet_and_each_is_said_once(world):
    item = with_volume("web", {"projected": {"sources": [{"futureToken": {"path": "a"}}]}, "futureOption": 1})
    item["spec"]["containers"][0] |= {
        "env": [{"name": "A", "valueFrom": {"futureRef": {}}}],
        "envFrom": [{"futureRef": {}}],
    }
    agent, api = await join(world, item)
    await agent.until("web")
    assert agent.view("web").pod.spec.containers[0].env == (EnvVar("A"),)
    api.patch(f"{PODS}/web", {"metadata": {"labels": {"edited": "yes"}}})
    await until(lambda: agent.view("web").pod.metadata.labels)
    assert [event.count for event in agent.core.journal.events() if event.reason == "FieldIgnored"] == [1] * 4


@simulated
async def test_after_a_restore_pods_follow_the_older_listing_and_its_lower_versions(world):
    agent, api = await join(world, api_pod("gone"), api_pod("stays"))
    backup = api.snapshot()
    api.delete(f"{PODS}/gone")
    api.create(PODS, api_pod("young"))
    young, staying = [await agent.until(name) and agent.process(name) for name in ("young", "stays")]
    await asyncio.sleep(HOUR)
    api.restore(backup)
    await agent.until("gone")
    await until(lambda: young.state == "exited")
    await stored(api, "stays", lambda status: status["phase"] == "Running")
    assert staying.state == "running"
    api.delete(f"{PODS}/stays")
    await gone(api, "stays")


@pytest.mark.parametrize("grace", [30, 0])
@simulated
async def test_a_pod_that_a_restore_brings_back_while_it_stops_runs_again(world, grace):
    agent, api = await join(world, api_pod("web"))
    world.runtime.behave(Behaviour(stop_seconds=20))
    await stored(api, "web", lambda status: status["phase"] == "Running")
    first, backup = agent.process("web"), api.snapshot()
    api.delete(f"{PODS}/web", gracePeriodSeconds=grace)
    await asyncio.sleep(0.5)
    assert first.state == "running" and agent.core.manager.pods()[0].pod.is_deleted == bool(grace)
    api.restore(backup)
    await until(lambda: first.state == "exited")
    await agent.until(
        "web", lambda s: s.holds("Ready") and first.id not in s.container_statuses[0].container_id
    )
    assert not sent(api, "delete") and not phases_sent(api) & {"Failed", "Succeeded"}
