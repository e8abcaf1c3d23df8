"""The Events that reach the API server. The integration tests hold their words to the kubelet's."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from nodeagent.cluster import kubelet_events
from nodeagent.cluster.api.errors import Forbidden
from nodeagent.cluster.event_correlator import COMBINED, SIMILAR_SECONDS
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.host.seam import OomVictim
from nodeagent.model.causes import HookFailed, StepFailed
from nodeagent.model.event import Event, Subject
from tests.support.machine import ROOT
from tests.support.pods import NODE_NAME
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_cluster import NODE_PATH, PODS, api_pod, join, with_volume

WEB = Subject("Pod", "web", "shop", "uid-1")


def posted(api, *reasons):
    return [event for event in api.items("/api/v1/events") if event["reason"] in reasons]


def said(api, *reasons):
    return [(event["message"], event["count"]) for event in posted(api, *reasons)]


async def journal_and_api(world):
    agent, api = await join(world)
    return agent.core.journal, api


@simulated
async def test_the_journal_keeps_its_reason_where_the_cluster_gets_the_kubelets(world):
    agent, api = await join(world, api_pod("web", securityContext={"runAsNonRoot": True, "runAsUser": 0}))
    (event,) = await until(lambda: posted(api, "Failed", "CreateContainerConfigError"))
    (ours,) = agent.messages("CreateContainerConfigError")
    assert (event["type"], event["reason"], event["message"]) == ("Warning", "Failed", f"Error: {ours}")
    assert event["involvedObject"]["fieldPath"] == "spec.containers{main}"
    assert event["involvedObject"]["resourceVersion"].isdecimal()
    assert agent.messages("Failed") == []


@simulated
async def test_entries_that_differ_only_in_our_words_are_one_event(world):
    journal, api = await journal_and_api(world)
    for output in ("a secret", "another"):
        journal.warning(WEB, "FailedPreStopHook", HookFailed(output, "PreStop"))
        await asyncio.sleep(5)
    assert said(api, "FailedPreStopHook") == [("PreStopHook failed", 2)]
    (event,) = posted(api, "FailedPreStopHook")
    assert event["firstTimestamp"] < event["lastTimestamp"]


@simulated
async def test_from_the_tenth_message_on_similar_events_are_combined_until_ten_quiet_minutes(world):
    journal, api = await journal_and_api(world)
    for number in range(1, 13):
        journal.warning(replace(WEB, container=f"c{number % 2}"), "Unhealthy", f"try {number}")
        await asyncio.sleep(1)
    assert said(api, "Unhealthy") == [*((f"try {n}", 1) for n in range(1, 10)), (f"{COMBINED}try 12", 3)]
    await asyncio.sleep(SIMILAR_SECONDS + 1)
    journal.warning(WEB, "Unhealthy", "try 13")
    await asyncio.sleep(1)
    assert said(api, "Unhealthy")[-1] == ("try 13", 1)


@simulated
async def test_the_counts_of_a_pod_go_with_it_and_those_of_others_stay(world):
    agent, api = await join(world, api_pod("web"), api_pod("db"))
    subjects = [(await agent.until(name), agent.view(name).pod.subject())[1] for name in ("web", "db")]
    for subject in subjects:
        agent.core.journal.warning(subject, "Unhealthy", subject.name)
    api.delete(f"{PODS}/web")
    await until(lambda: agent.messages("Removed"))
    for subject in subjects:
        agent.core.journal.warning(subject, "Unhealthy", subject.name)
    await asyncio.sleep(5)
    assert sorted(said(api, "Unhealthy")) == [("db", 2), ("web", 1), ("web", 1)]


@simulated
async def test_a_crash_loop_is_told_by_one_event_that_counts_and_exits_are_not_posted(world):
    agent, api = await join(world, api_pod("web"))
    for _ in range(4):
        await agent.until("web")
        agent.process("web").exit(1)
        await asyncio.sleep(9)
    uid = agent.view("web").pod.uid
    assert said(api, "BackOff") == [
        (f"Back-off restarting failed container main in pod web_default({uid})", 3)
    ]
    assert agent.messages("Exited") and not posted(api, "Exited")


@pytest.mark.parametrize(
    ("call", "error", "reason", "message"),
    [
        (
            "run_sandbox",
            RuntimeNotFound("gone"),
            "FailedCreatePodSandBox",
            "Failed to create pod sandbox: rpc error: code = NotFound desc = gone",
        ),
        ("create_container", RuntimeFailure("odd"), "Failed", "Error: odd"),
        ("start_container", RuntimeFailure("odd"), "Failed", "Error: odd"),
        (
            "stop_sandbox",
            RuntimeFailure("odd"),
            "FailedKillPod",
            "error killing pod: rpc error: code = Unknown desc = odd",
        ),
        (
            "container_status",
            RuntimeFailure("odd"),
            "FailedSync",
            "error determining status: rpc error: code = Unknown desc = odd",
        ),
    ],
)
@simulated
async def test_the_runtimes_error_is_quoted_as_by_the_kubelet(world, call, error, reason, message):
    world.runtime.faults.fail(call, error)
    _, api = await join(world, api_pod("web"))
    await asyncio.sleep(MINUTE)
    api.delete(f"{PODS}/web")
    assert (await until(lambda: posted(api, reason)))[0]["message"] == message


@pytest.mark.parametrize(
    ("ours", "reason", "opening"),
    [
        ("FailedToCreatePodContainer", "FailedCreatePodContainer", "unable to ensure pod container exists"),
        ("FailedToMakePodDataDirectories", "Failed", "error making pod data directories"),
    ],
)
def test_a_step_of_the_whole_pod_names_no_container(ours, reason, opening):
    cause = StepFailed("no room", ours, "cannot make it")
    entry = Event(1, "Warning", replace(WEB, container="main"), ours, str(cause), "", "", cause=cause)
    (event,) = kubelet_events.kubelet_events(entry, None, NODE_NAME)
    assert (event.subject, event.reason, event.message) == (
        WEB,
        reason,
        f"{opening}: cannot make it: no room",
    )


@simulated
async def test_a_new_sandbox_is_announced_once_and_before_the_containers_are_stopped(world):
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    for _ in range(2):
        agent.process("web").sandbox.die()
        await asyncio.sleep(MINUTE)
    found = sorted(posted(api, "Killing", "SandboxChanged"), key=lambda event: event["metadata"]["name"])
    assert [(event["reason"], event["count"]) for event in found] == [("SandboxChanged", 2), ("Killing", 2)]


@simulated
async def test_a_token_that_cannot_be_renewed_is_a_failure_of_its_volume(world):
    token = {"serviceAccountToken": {"path": "token", "expirationSeconds": 600}}
    agent, api = await join(world)
    api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
    api.create(PODS, with_volume("web", {"projected": {"sources": [token]}}))
    await agent.until("web")
    api.faults.fail("", "serviceaccounts/token", Forbidden("no"), times=None)
    (event,) = await until(lambda: posted(api, "FailedMount"), within=20 * MINUTE)
    assert event["message"].startswith('MountVolume.SetUp failed for volume "v" : cannot keep a token')


@simulated
async def test_the_node_tells_of_its_start_a_cordon_and_a_lack_of_memory(world):
    machine = world.host.machine
    machine.facts = replace(machine.facts, cgroup_version=1, swap=1 << 30)
    _, api = await join(world)
    for is_cordoned in (True, False):
        await asyncio.sleep(MINUTE)
        api.patch(NODE_PATH, {"spec": {"unschedulable": is_cordoned}})
    machine.oom_victims.put_nowait(OomVictim("java", 42))
    await asyncio.sleep(MINUTE)
    events = api.items("/api/v1/events")
    assert {(event["type"], event["reason"]) for event in events} >= {
        *(("Normal", f"NodeHas{state}") for state in ("SufficientMemory", "NoDiskPressure", "SufficientPID")),
        *(
            ("Normal", reason)
            for reason in ("NodeAllocatableEnforced", "NodeNotSchedulable", "NodeSchedulable")
        ),
        *(("Warning", reason) for reason in ("CgroupV1", "PossibleMemoryBackedVolumesOnDisk")),
    }
    assert said(api, "SystemOOM") == [("System OOM encountered, victim process: java, pid: 42", 1)]
    assert all(e["involvedObject"] == {"kind": "Node", "name": NODE_NAME, "uid": NODE_NAME} for e in events)


@simulated
async def test_a_machine_with_cgroup_v2_and_swap_that_tmpfs_avoids_gets_no_warning(world):
    machine = world.host.machine
    machine.facts = replace(machine.facts, swap=1 << 30, kernel="6.12.1")
    _, api = await join(world)
    await asyncio.sleep(MINUTE)
    assert posted(api, "NodeReady") and not posted(api, "CgroupV1", "PossibleMemoryBackedVolumesOnDisk")


def test_the_manual_names_every_reason_that_has_a_rule():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "events.md").read_text()))
    assert (kubelet_events.NORMAL_REASONS | kubelet_events.WARNINGS_LEFT_OUT) - named == set()
