"""What is wrong with the node, and that no answer blames what may be over."""

import asyncio
import dataclasses
import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec import structs

from nodeagent.agent.diagnosis import RuntimeDiagnosis
from nodeagent.agent.routes import build_explainer
from nodeagent.cluster.api.errors import Forbidden, Unauthorized
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.explain import node as explained
from nodeagent.host.seam import PathHung
from nodeagent.model.node_problems import NodeCause
from nodeagent.model.problem import Problem
from nodeagent.sim.programs import Behaviour
from tests.support.asking import AskedNode, freeze, questions, slow_down, told
from tests.support.pods import container
from tests.support.pressure import NODE as NODE_DISK
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_agent import MANIFESTS, is_finished
from tests.support.sim_cluster import MAPS, join, with_volume

CRASH = [container(command=["sh", "-c", "exit 3"])]


def causes(answer):
    return [each.cause for each in answer.findings]


def lines(answer, cause):
    (finding,) = (each for each in answer.findings if each.cause == cause)
    return [line for each in finding.evidence for line in each.lines]


def set_network(runtime, is_ready):
    message = "" if is_ready else "cni plugin not initialized"
    runtime.description = structs.replace(
        runtime.description, network_ready=is_ready, network_message=message
    )


def test_every_cause_has_words_and_is_in_the_manual_in_its_order():
    manual = (Path(__file__).parents[3] / "docs/why.md").read_text().partition("\n| Error |")[2]
    rows = re.findall(r"^\| (`.*?) \|", manual.partition("\n## ")[0], re.MULTILINE)
    assert re.findall(r"\w+", " ".join(rows)) == list(get_args(NodeCause)) == list(explained._WORDS)


@simulated
async def test_nothing_is_wrong_with_a_node_whose_pods_run_are_done_or_have_just_come(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web")
    node.add("job", restartPolicy="Never", containers=[container(command=["true"])])
    await node.until("job", is_finished)
    answer = await node.why()
    assert (answer.kind, answer.name, answer.cause, answer.findings) == ("Node", "node", "Healthy", ())
    node.runtime.registry.publish("slow:1", seconds=10 * MINUTE)
    node.add("slow", containers=[container(image="slow:1")])
    await asyncio.sleep(MINUTE)
    assert ((answer := await node.why()).cause, causes(answer)) == ("Healthy", ["PodsInTransition"])
    await asyncio.sleep(5 * MINUTE)
    assert (await node.why()).cause == "PodsInTrouble"


@simulated
async def test_the_word_node_is_the_node_and_a_pod_of_that_name_stays_in_reach(world, tmp_path):
    node = AskedNode(world, tmp_path)
    node.config.replace(
        structs.replace(node.config.value, settings=structs.replace(world.settings.value, node_name="n1"))
    )
    world.configure(node_name="n1")
    await node.start()
    node.runtime.preload("node:22")
    assert [(await node.why(name)).name for name in ("node", "node/n1", "n1")] == ["n1"] * 3
    node.add("node")
    node.add("n1")
    await asyncio.sleep(10)
    kinds = {"node": "Node", "node/n1": "Node", "n1": "Pod", "pod/node": "Pod", "image/node": "Image"}
    assert {name: (await node.why(name)).kind for name in kinds} == kinds
    assert (await node.retry("node")).name == "default/node-n1"


@simulated
async def test_many_troubles_come_worst_first_and_each_goes_with_its_cause(world, tmp_path):
    settings = "nodeagent: {allowPressureOverrides: true}", "evictionHard: {memory.available: 100Mi}"
    node = await AskedNode(world, tmp_path, *settings).start()
    node.add("crash", containers=CRASH)
    await node.why_once("crash", "CrashLoop")
    world.files.put(f"{MANIFESTS}/bad.yaml", "kind: Deployment\n")
    sound = node.config.value
    node.config.replace(structs.replace(sound, refused=(Problem("is no number", field="maxPods"),)))
    await node.impose("memory.available=1Mi")
    recover = world.host.hang("/mnt/dead")
    with pytest.raises(PathHung):
        await world.host.offload_at("/mnt/dead/x", int)
    set_network(node.runtime, False)
    node.core.is_shutting_down.replace(True)
    answer = await node.why()
    assert causes(answer) == [
        *("ShuttingDown", "NetworkNotReady", "MemoryPressure", "PathHung", "ReloadRefused"),
        *("ManifestRejected", "PodsInTrouble", "PressureOverride"),
    ]
    assert answer.cause == "ShuttingDown" and "Also: NetworkNotReady" in told(answer)
    for undo in (recover, lambda: node.remove("crash"), lambda: world.files.remove(f"{MANIFESTS}/bad.yaml")):
        undo()
    node.config.replace(sound)
    node.core.is_shutting_down.replace(False)
    set_network(node.runtime, True)
    await node.built.pressure.clear(())
    await asyncio.sleep(MINUTE)
    assert ((answer := await node.why()).cause, causes(answer)) == ("Healthy", ["PressureRelieved"])


@simulated
async def test_an_observer_vouches_for_no_pod_and_promises_no_eviction(world, tmp_path):
    node = AskedNode(world, tmp_path, "evictionHard: {nodefs.available: 10%}")
    world.configure(mode="observe")
    node.config.replace(structs.replace(node.config.value, settings=world.settings.value))
    await node.start()
    await asyncio.sleep(5)
    assert "has not judged the kubelet or its pods" in (await node.why()).summary
    node.leave(NODE_DISK, 1)
    answer = await node.why()
    assert answer.cause == "DiskPressure" and answer.next.startswith("This agent only observes")


@simulated
async def test_a_runtime_that_is_not_ready_is_named_until_it_is(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("web")
    for is_ready, expected in ((False, ["RuntimeNotReady"]), (True, [])):
        node.runtime.description = structs.replace(node.runtime.description, ready=is_ready)
        assert causes(await node.why()) == expected


@simulated
async def test_a_hung_root_directory_is_named_until_it_answers(world, tmp_path):
    node = await AskedNode(world, tmp_path, "evictionHard: {nodefs.available: 10%}").start()
    await node.run("web")
    recover = world.host.hang(world.settings.value.root_dir)
    await asyncio.sleep(2 * MINUTE)
    found = causes(await node.why())
    assert found[:2] == ["RootDirUnusable", "PathHung"] and "EvictionBlind" in found
    assert "FolderProblem" not in found
    recover()
    await asyncio.sleep(2 * MINUTE)
    assert causes(await node.why()) == []


@simulated
async def test_a_slow_answer_does_not_have_the_runtimes_warnings_told_again(world, tmp_path):
    set_network(world.runtime, False)
    node = await AskedNode(world, tmp_path).start()
    core = node.core
    diagnosis = RuntimeDiagnosis(world.settings.value, node.runtime, core.view, core.journal)
    task = asyncio.create_task(diagnosis.run())
    slow_down(node.runtime, 4)
    await asyncio.sleep(5 * MINUTE)
    task.cancel()
    counts = [e.count for e in core.journal.events() if e.reason == "RuntimeProblem" and "CNI" in e.message]
    assert counts == [1]


@simulated
async def test_a_pod_between_two_crashes_is_in_trouble_and_a_long_list_is_cut(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    await node.run("flaky", Behaviour(exit_after=40, exit_code=1))
    await node.why_once("flaky", "Restarted")
    assert lines(await node.why(), "PodsInTrouble")[0].startswith("default/flaky-node (Restarted)")
    node.runtime.registry.refuse("absent:1")
    for number in range(11):
        node.add(f"lost-{number}", containers=[container(image="absent:1")])
    await asyncio.sleep(5)
    *named, rest = lines(await node.why(), "PodsInTrouble")
    assert all("(PullFailed)" in line for line in named) and rest == "and 2 more"


@simulated
async def test_image_collection_fails_only_while_it_would_fail_now(world, tmp_path):
    node = await AskedNode(
        world, tmp_path, "evictionHard: {memory.available: 1Mi}", "imageMaximumGCAge: 5m"
    ).start()
    await node.run("web")
    node.leave(NODE_DISK, 10)
    await asyncio.sleep(10)
    assert (await node.why()).cause == "ImageGCFailing"
    node.leave(NODE_DISK, 50)
    assert node.messages("FreeDiskSpaceFailed") and (await node.why()).cause == "Healthy"
    node.runtime.faults.fail("remove_image", RuntimeFailure("it is locked"), times=None)
    node.runtime.preload("old:1")
    await asyncio.sleep(30 * MINUTE)
    assert "it is locked" in lines(await node.why(), "ImageGCFailing")[0]
    node.runtime.faults.heal()
    await node.core.images.collect(dry_run=False)
    assert (await node.why()).cause == "Healthy"


@pytest.mark.parametrize("silence", [freeze, lambda runtime: runtime.stop() or runtime.start])
@simulated
async def test_the_network_of_a_silent_runtime_is_not_blamed(world, tmp_path, silence):
    set_network(world.runtime, False)
    node = await AskedNode(world, tmp_path).start()
    node.add("web")
    await node.why_once("web", "NetworkNotReady")
    mend = silence(node.runtime)
    set_network(node.runtime, True)
    began = world.clock.monotonic()
    for name in ("web", "node"):
        answer = await node.why(name)
        assert answer.cause == "RuntimeDown" and not re.search(
            "cni|NetworkNotReady", told(answer), re.IGNORECASE
        )
    assert causes(answer) == ["RuntimeDown"] and world.clock.monotonic() - began < 4
    mend()
    await node.until("web")
    assert (await node.why()).cause == "Healthy"


@simulated
async def test_a_network_that_is_back_is_not_blamed_until_the_next_try(world, tmp_path):
    set_network(world.runtime, False)
    node = await AskedNode(world, tmp_path).start()
    node.add("web")
    await until(
        lambda: any(e.reason == "NetworkNotReady" and e.count == 7 for e in node.core.journal.events())
    )
    set_network(node.runtime, True)
    answer = await node.why("web")
    assert answer.cause == "Starting" and "cni" not in told(answer).lower()
    assert answer.next.endswith("nodeagent retry default/web-node")


@simulated
async def test_a_registry_is_not_blamed_while_the_next_pull_from_it_goes_well(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.runtime.registry.refuse("big:1")
    node.add("web", containers=[container(image="big:1")])
    await node.why_once("web", "PullFailed")
    node.runtime.registry.publish("big:1", seconds=100)
    await asyncio.sleep(4)
    assert "Last try: failed 4s ago" in told(await node.why("web"))
    await asyncio.sleep(30)
    answer = await node.why("web")
    assert answer.cause == "Retrying" and "does not have it" not in told(answer)


@simulated
async def test_a_config_map_is_not_blamed_while_the_api_server_cannot_tell(world):
    agent, api = await join(world, with_volume("web", {"configMap": {"name": "late"}}))
    why, _ = questions(agent)
    await asyncio.sleep(MINUTE)
    assert (await why("web")).cause == "FailedMount"
    api.faults.outage()
    api.create(MAPS, {"metadata": {"name": "late"}})
    await asyncio.sleep(15)
    assert (await why("web")).cause == "ApiServerDown"
    assert causes(await why()) == ["ApiServerUnreachable", "PodsInTrouble"]
    api.faults.heal()
    await asyncio.sleep(MINUTE)
    assert (await why()).findings == ()


@pytest.mark.parametrize(
    ("error", "cause"),
    [(Unauthorized("no", 401), "CredentialsRefused"), (Forbidden("no", 403), "ClusterCallFailing")],
)
@simulated
async def test_a_failing_call_has_the_cause_of_its_error(world, error, cause):
    agent, api = await join(world)
    await asyncio.sleep(5)
    api.faults.fail("", "leases", error, times=None)
    await asyncio.sleep(15)
    assert causes(await questions(agent)[0]()) == [cause]


@simulated
async def test_a_certificate_that_has_expired_or_never_came_is_named(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    built, ends = node.built, {"client": world.clock.wall() + MINUTE, "serving": None}
    membership = dataclasses.replace(built.membership, certificate_ends=ends.copy)
    why = build_explainer(
        built.core, membership, built.pods, built.pressure, node.seams(), node.config, list
    ).explain
    await asyncio.sleep(5)
    assert causes(await why()) == ["CertificateProblem"]
    await asyncio.sleep(MINUTE)
    assert lines(await why(), "CertificateExpired") == ["The client certificate expired 5s ago."]
