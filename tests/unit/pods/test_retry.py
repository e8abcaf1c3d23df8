"""`nodeagent retry` ends each kind of back-off, and nothing else."""

import asyncio

import pytest
from aiohttp import web

from nodeagent.sim.programs import Behaviour
from tests.support.asking import AskedNode, questions
from tests.support.claims import claim
from tests.support.pods import container
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_agent import SimAgent, is_finished
from tests.support.sim_cluster import api_pod, join
from tests.support.sim_csi import CsiNode

CRASH = {"command": ["sh", "-c", "exit 3"]}


async def in_a_long_wait(why, name):
    """`why` suggests a retry only where the next try is 5 s off or more."""
    await asyncio.sleep(2 * MINUTE)
    async with asyncio.timeout(MINUTE):
        while "nodeagent retry" not in (await why(name)).next:
            await asyncio.sleep(0.5)


def kinds(answer):
    return [(each.kind, each.reason, each.name) for each in answer.ended]


@pytest.mark.parametrize(
    "spec", [{"containers": [container(**CRASH)]}, {"initContainers": [container("init", **CRASH)]}]
)
@simulated
async def test_a_crash_loop_has_one_run_now_and_its_series_goes_on(world, tmp_path, spec):
    node, name = await AskedNode(world, tmp_path).start(), "init" if "initContainers" in spec else "main"
    node.add("web", **spec)
    await asyncio.sleep(45)
    assert node.container("web", name).restart_count == 3
    assert (await node.why("web")).next.endswith("nodeagent retry default/web-node")
    first, second = await asyncio.gather(node.retry("web"), node.retry("web"))
    assert (kinds(first), second.ended) == ([("CrashLoop", "CrashLoopBackOff", name)], ())
    assert 20 < first.ended[0].seconds_left < 40
    await asyncio.sleep(2)
    assert node.container("web", name).restart_count == 4
    await asyncio.sleep(75)
    assert node.container("web", name).restart_count == 4
    await asyncio.sleep(10)
    assert node.container("web", name).restart_count == 5
    assert len(node.messages("BackOffEnded")) == 1


def lack_image(node):
    node.runtime.registry.refuse("late:1")
    node.add("web", containers=[container(image="late:1")])
    return lambda: node.runtime.registry.publish("late:1", seconds=0.1)


def refuse(operation):
    def plant(node):
        node.runtime.faults.fail(operation, times=None)
        node.add("web")
        return node.runtime.faults.heal

    return plant


def lack_path(node):
    mount = container(volumeMounts=[{"name": "v", "mountPath": "/v"}])
    node.add(
        "web", containers=[mount], volumes=[{"name": "v", "hostPath": {"path": "/d", "type": "Directory"}}]
    )
    return lambda: node.world.files.make_directory("/d")


@pytest.mark.parametrize(
    ("plant", "ended"),
    [
        (lack_image, ("ImagePull", "ImagePullBackOff", "main")),
        (refuse("run_sandbox"), ("Step", "FailedCreatePodSandBox", "")),
        (refuse("create_container"), ("Step", "CreateContainerError", "main")),
        (lack_path, ("Step", "FailedMount", "")),
    ],
)
@simulated
async def test_a_failed_step_is_tried_now(world, tmp_path, plant, ended):
    node = await AskedNode(world, tmp_path).start()
    mend = plant(node)
    await in_a_long_wait(node.why, "web")
    mend()
    assert kinds(await node.retry("web")) == [ended]
    await node.until("web", within=2)


@simulated
async def test_a_csi_call_is_made_again_now_and_only_for_that_pod(world):
    node = await CsiNode(world).start()
    why, retry = questions(node)
    node.orders["NodeStageVolume"] = "Internal"
    for name in ("web", "other"):
        node.add_claim(name)
        node.run(name, claim(name))
    await in_a_long_wait(why, "web")
    node.orders.clear()
    assert ("Volume", "stage", "pv-web") in kinds(await retry("web"))
    await node.until("web", within=2)
    assert node.status("other").phase == "Pending"


@simulated
async def test_a_claim_is_asked_for_again_now(world):
    node = await CsiNode(world).start()
    node.run("web", claim("data"))
    await asyncio.sleep(MINUTE)
    calls = len(node.api.trace)
    await until(lambda: any("claims/data" in call.path for call in node.api.trace[calls:]))
    await asyncio.sleep(0.1)
    node.add_claim("data")
    assert ("Reference", "", 'claim "data"') in kinds(await questions(node)[1]("web"))
    await node.until("web", within=2)


@simulated
async def test_a_refused_static_pod_is_judged_again(world, tmp_path):
    node = await AskedNode(world, tmp_path).start()
    node.add("big", containers=[container(resources={"requests": {"cpu": "999"}})])
    await node.until("big", is_finished)
    await asyncio.sleep(MINUTE)
    node.core.node.value.allocatable["cpu"] = 10**7  # behind the agent's back
    assert kinds(await node.retry("big")) == [("Admission", "OutOfcpu", "")]
    await node.until("big", within=2)


@simulated
async def test_what_has_ended_for_good_stays_so(world):
    big = api_pod("big", containers=[container(resources={"requests": {"cpu": "999"}})])
    world.runtime.behave(Behaviour(exit_after=1, exit_code=1), pod="job")
    agent, _ = await join(world, big, api_pod("job", restartPolicy="Never"))
    for name in ("big", "job"):
        await agent.until(name, is_finished)
        answer = await questions(agent)[1](name)
        assert answer.ended == () and "Only a new pod runs again" in answer.next
    assert agent.messages("BackOffEnded") == []


@simulated
async def test_an_observer_refuses(world):
    world.configure(mode="observe")
    with pytest.raises(web.HTTPConflict) as refusal:
        await questions(await SimAgent(world).start())[1]("web")
    assert "--observe-only" in refusal.value.text
