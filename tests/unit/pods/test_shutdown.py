"""Graceful node shutdown, with a logind that the test steers. The VM test has the real one."""

import asyncio
import errno

import pytest

from nodeagent.config.load import load
from nodeagent.config.settings import ShutdownPeriod
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.programs import Behaviour
from tests.support.config import HEADER
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import NODE_PATH, PODS, api_pod, stored

PERIODS = (ShutdownPeriod(0, 10), ShutdownPeriod(1000, 20), ShutdownPeriod(2_000_000_000, 30))


class SteeredLogind:
    def __init__(self, allowed=600):
        self.allowed, self.is_up, self.is_held = allowed, True, False
        self.announcements = asyncio.Queue()

    async def connect(self, seconds):
        if not self.is_up:
            raise OSError(errno.ENOENT, "No such file or directory")
        return self.allowed

    async def inhibit(self):
        self.is_held = True

    def release(self):
        self.is_held = False

    close = release

    async def next_announcement(self):
        return await self.announcements.get()


async def started(world, logind, *pods):
    world.configure(shutdown_periods=PERIODS)
    world.files.make_directory(world.settings.value.root_dir)
    agent = await SimAgent(world, api := SimApiServer(world.clock), logind=logind).start()
    for pod in pods:
        api.create(PODS, pod)
        await agent.until(pod["metadata"]["name"])
    return agent, api


def readiness(api):
    ready = next(each for each in api.get(NODE_PATH)["status"]["conditions"] if each["type"] == "Ready")
    return ready["status"], ready["message"]


@simulated
async def test_each_group_has_its_period_unless_it_needs_less(world):
    world.runtime.behave(Behaviour(stop_seconds=None))
    world.runtime.behave(Behaviour(stop_seconds=3), pod="quick")
    priorities = {"below": -5, "low": 999, "quick": 1000, "critical": 2_000_001_000}
    pods = [api_pod(name, priority=n, terminationGracePeriodSeconds=25) for name, n in priorities.items()]
    agent, api = await started(world, logind := SteeredLogind(), *pods)
    began, told = world.clock.elapsed(), {}

    def note(event):
        if event.reason == "Killing":
            told[event.subject.name] = round(world.clock.elapsed() - began)

    agent.core.journal.subscribe(note)
    assert logind.is_held
    logind.announcements.put_nowait(True)
    await until(lambda: not logind.is_held)
    assert told == {"below": 0, "low": 0, "quick": 10, "critical": 13}
    assert round(world.clock.elapsed() - began) == 13 + 25
    status = await stored(api, "critical", lambda status: status["phase"] == "Failed")
    assert status["reason"] == "Terminated"
    assert status["message"] == "Pod was terminated in response to imminent node shutdown."
    assert "TerminationByKubelet" in [each.get("reason") for each in status["conditions"]]
    assert readiness(api) == ("False", "node is shutting down")
    api.create(PODS, api_pod("late"))
    assert (await stored(api, "late", lambda status: status["phase"] == "Failed"))["reason"] == "NodeShutdown"


@pytest.mark.parametrize("then", ["it is called off", "the machine boots"])
@simulated
async def test_a_static_pod_comes_back_and_a_cluster_pod_does_not(world, then):
    agent, api = await started(world, logind := SteeredLogind(), api_pod("web"))
    agent.add("static")
    await agent.until("static")
    logind.announcements.put_nowait(True)
    await until(lambda: not logind.is_held)
    await stored(api, "static-node", lambda status: status["phase"] == "Failed")
    if then == "it is called off":
        logind.announcements.put_nowait(False)
    else:
        await agent.stop()
        world.runtime.reboot()
        await agent.start()
    await agent.until("static")
    await asyncio.sleep(30)
    assert agent.container("static").restart_count == 1
    assert [api.get(f"{PODS}/{name}")["status"]["phase"] for name in ("static-node", "web")] == [
        "Running",
        "Failed",
    ]
    assert logind.is_held and readiness(api)[0] == "True"


@simulated
async def test_status_says_when_logind_is_away_or_will_not_wait(world):
    logind = SteeredLogind(allowed=5)
    logind.is_up = False
    agent, _ = await started(world, logind, api_pod("web"))
    assert "pods would not be stopped before a shutdown" in str(agent.problems())
    logind.is_up = True
    await until(lambda: logind.is_held)
    assert "waits only 5 s before a shutdown, and the pods are to have 60 s" in str(agent.problems())


@pytest.mark.parametrize(
    ("text", "periods"),
    [
        ("shutdownGracePeriod: 0s", []),
        ("shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 10s", [(0, 20), (2_000_000_000, 10)]),
        (
            "shutdownGracePeriodByPodPriority: [{priority: 9, shutdownGracePeriodSeconds: 4}, {}]",
            [(0, 0), (9, 4)],
        ),
    ],
)
def test_the_settings_give_the_periods(tmp_path, text, periods):
    (tmp_path / "10.conf").write_text(f"{HEADER}{text}\n")
    settings = load(["--config-dir", str(tmp_path)]).settings
    assert settings.shutdown_periods == tuple(ShutdownPeriod(*each) for each in periods)
