"""What the agent promises to a hook, whatever the hook is for."""

import asyncio

import pytest

from nodeagent.agent import pods as builder
from nodeagent.pods.admission import Rejection
from nodeagent.pods.errors import SetupError
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.lifecycle.worker import PodWorker
from tests.support.pods import api_pod, container
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_agent import SimAgent, is_finished

NO_ROOM = Rejection("NoWidget", "There is no widget.")


class Noting(PodHook):
    """`acts[call]` is awaited for a pod whose name begins with "odd"."""

    def __init__(self, name, calls):
        self.name, self.calls, self.acts = name, calls, {}

    async def _called(self, call, pod):
        self.calls.append((pod.metadata.name.removesuffix("-node"), f"{self.name}.{call}"))
        if call in self.acts and pod.metadata.name.startswith("odd"):
            return await self.acts[call]()
        return None

    async def admit(self, pod):
        return await self._called("admit", pod)

    async def reserve(self, pod):
        return await self._called("reserve", pod)

    async def unreserve(self, pod):
        await self._called("unreserve", pod)

    async def prepare(self, pod):
        await self._called("prepare", pod)

    async def release(self, pod):
        await self._called("release", pod)


class TwoHooks:
    def __init__(self):
        self.calls = []
        self.a, self.b = Noting("a", self.calls), Noting("b", self.calls)

    def take(self, name):
        taken = " ".join(call for pod, call in self.calls if pod == name)
        self.calls.clear()
        return taken


@pytest.fixture
def hooks(monkeypatch):
    two, usual = TwoHooks(), builder.volume_hooks
    monkeypatch.setattr(builder, "volume_hooks", lambda *given: (*usual(*given), two.a, two.b))
    return two


async def refuse():
    return NO_ROOM


@simulated
async def test_hooks_are_called_in_order_and_released_in_reverse(world, hooks):
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    assert hooks.take("web") == "a.admit b.admit a.reserve b.reserve a.prepare b.prepare"
    agent.remove("web")
    await until(lambda: agent.messages("Removed"))
    calls = hooks.take("web").split()
    assert [call for call in calls if "release" in call][-2:] == ["b.release", "a.release"]
    assert [call for call in calls if "reserve" in call] == ["b.unreserve", "a.unreserve"]


@simulated
async def test_nothing_is_reserved_for_a_pod_that_the_node_or_any_hook_refuses(world, hooks):
    hooks.b.acts["admit"] = refuse
    agent = await SimAgent(world).start()
    agent.add("odd")
    agent.add("big", containers=[container(resources={"requests": {"cpu": "999"}})])
    assert (await agent.until("odd", is_finished)).reason == "NoWidget"
    assert (await agent.until("big", is_finished)).reason == "OutOfcpu"
    assert {call for _, call in hooks.calls} == {"a.admit", "b.admit"}


@simulated
async def test_a_refused_reservation_rolls_the_others_back(world, hooks):
    hooks.b.acts["reserve"] = refuse
    agent = await SimAgent(world).start()
    agent.add("odd")
    assert (await agent.until("odd", is_finished)).reason == "NoWidget"
    assert hooks.take("odd").endswith("a.reserve b.reserve b.unreserve a.unreserve")
    assert await world.runtime.sandboxes() == []


@simulated
async def test_a_pod_that_runs_from_before_a_restart_is_reserved_for_and_never_refused(world, hooks):
    agent = await SimAgent(world).start()
    agent.add("odd")
    before = await agent.until("odd")
    hooks.calls.clear()
    hooks.a.acts["admit"] = hooks.a.acts["reserve"] = refuse
    await agent.restart()
    await asyncio.sleep(MINUTE)
    assert (hooks.take("odd"), agent.status("odd")) == ("a.reserve b.reserve", before)


@pytest.mark.parametrize("call", ["admit", "reserve"])
@simulated
async def test_a_hook_that_hangs_in_admission_costs_only_its_pod(world, hooks, call):
    hooks.b.acts[call] = asyncio.Event().wait
    agent = await SimAgent(world).start()
    agent.add("odd")
    agent.add("web")
    await agent.until("web", within=10)
    assert agent.status("odd").phase == "Pending"
    assert "Noting has not answered within 2 s" in agent.status("odd").message
    hooks.b.acts.clear()
    await agent.until("odd", within=30)


@simulated
async def test_a_hook_that_raises_in_unreserve_costs_no_other_hook_or_pod(world, hooks):
    async def crash():
        raise KeyError("surprise")

    hooks.b.acts["unreserve"] = crash
    agent = await SimAgent(world).start()
    agent.add("odd", restartPolicy="Never", containers=[container(command=["true"])])
    await until(lambda: ("odd", "a.unreserve") in hooks.calls)
    assert "surprise" in agent.messages("FailedSync")[0]
    agent.add("web")
    await agent.until("web")


@simulated
async def test_a_hook_that_raises_after_a_pods_deadline_sets_off_no_busy_loop(world, hooks):
    crashes = []

    async def wait_then_crash():
        if agent.status("odd") and len(crashes) < 100:
            crashes.append(world.clock.monotonic())
            raise KeyError("surprise")
        return Rejection("", "Not yet", lasting=False)

    hooks.b.acts["admit"] = wait_then_crash
    agent = await SimAgent(world).start()
    agent.want(api_pod("odd", activeDeadlineSeconds=30))
    await asyncio.sleep(MINUTE)
    assert 0 < len(crashes) < 10


@simulated
async def test_a_pod_that_is_removed_while_a_hook_thinks_is_not_started(world, hooks):
    agent = await SimAgent(world).start()

    async def think():
        agent.want()
        await asyncio.sleep(1)

    hooks.b.acts["reserve"] = think
    agent.want(api_pod("odd"))
    await asyncio.sleep(MINUTE)
    assert hooks.take("odd").endswith("b.reserve b.unreserve a.unreserve")
    assert (agent.core.manager.pods(), await world.runtime.sandboxes()) == ([], [])


@simulated
async def test_a_release_that_fails_keeps_no_other_from_running_and_is_tried_again(world, hooks):
    async def fail():
        raise SetupError("FailedCleanup", "the widget is busy")

    hooks.b.acts["release"] = fail
    agent = await SimAgent(world).start()
    agent.add("odd")
    await agent.until("odd")
    agent.remove("odd")
    await until(lambda: agent.messages("FailedCleanup"))
    assert "b.release a.release" in hooks.take("odd") and not agent.messages("Removed")
    hooks.b.acts.clear()
    await until(lambda: agent.messages("Removed"), within=MINUTE)


@simulated
async def test_a_new_pod_sets_off_no_look_at_those_that_run_or_wait(world, hooks, monkeypatch):
    async def wait():
        return Rejection("", "Not yet", lasting=False)

    hooks.a.acts["admit"] = wait
    agent = await SimAgent(world).start()
    agent.add("odd")
    agent.add("first")
    await agent.until("first")
    await asyncio.sleep(MINUTE)
    hooks.calls.clear()
    updated = []
    monkeypatch.setattr(PodWorker, "update", lambda worker, pod, refusal: updated.append(pod.metadata.name))
    agent.add("second")
    await agent.until("second")
    assert ({pod for pod, _ in hooks.calls}, "first-node" in updated) == ({"second"}, False)
