"""A path that hangs costs the pod that uses it, which says so and can still be removed."""

import asyncio
import errno

import pytest

from nodeagent.pods.errors import SetupError
from tests.support.pod_setup import Bench
from tests.support.pods import make_pod
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.volumes import cluster_pod, mounting, supply

SHARE = "/mnt/share"
SECCOMP = {"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "a.json"}}}


CASES = {
    "typed hostPath": (SHARE, mounting({"hostPath": {"path": f"{SHARE}/data", "type": "DirectoryOrCreate"}})),
    "untyped hostPath": (SHARE, mounting({"hostPath": {"path": f"{SHARE}/data"}})),
    "subPath": (SHARE, mounting({"hostPath": {"path": "/mnt"}}, subPath="share/data")),
    "seccomp profile": ("/var/lib/kubelet/seccomp", SECCOMP),
    "hosts file": ("/etc/hosts", {"hostNetwork": True}),
    "resolv.conf": ("/etc/resolv.conf", {}),
}


def names(path):
    def says_so(status):
        states = (each.state.waiting for each in status.container_statuses)
        return any(state and path in state.message and "does not answer" in state.message for state in states)

    return says_so


@pytest.mark.parametrize("case", CASES)
@simulated
async def test_the_pod_names_the_path_and_starts_once_it_answers(world, case):
    path, spec = CASES[case]
    world.files.put("/var/lib/kubelet/seccomp/a.json", "{}")
    world.files.make_directory(f"{SHARE}/data")
    recover = world.host.hang(path)
    agent = await SimAgent(world).start()
    for name in ("stays", "goes"):
        agent.add(name, **spec)
        await agent.until(name, names(path))
    agent.add("other", dnsPolicy="None", dnsConfig={"nameservers": ["192.0.2.53"]})
    await agent.until("other")
    agent.remove("goes")
    await until(lambda: len(world.files.names("/var/lib/kubelet/pods")) == 2)
    recover()
    await agent.until("stays")


@simulated
async def test_a_path_that_comes_from_a_secret_is_not_shown_when_it_hangs(world):
    bench = await Bench.start(world)
    env = [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}}]
    pod = cluster_pod(mounting({"hostPath": {"path": "/mnt"}}, {"env": env}, subPathExpr="$(WORD)"))
    supply(bench, key=b"swordfish")
    world.files.make_directory("/mnt")
    world.host.hang(bench.paths(pod).sub_paths)
    with pytest.raises(SetupError, match="does not answer") as caught:
        await bench.container(pod)
    assert "swordfish" not in f"{caught.value} {world.host.hung_paths()}"


@simulated
async def test_a_hung_host_path_does_not_delay_the_pods_refresh_or_clean_up(world):
    bench = await Bench.start(world)
    spec = mounting({"hostPath": {"path": SHARE, "type": "Directory"}})
    pod = make_pod("web", **spec)
    world.host.hang(SHARE)
    preparing = asyncio.create_task(bench.setup.prepare(pod))
    await asyncio.sleep(1)
    assert await bench.setup.refresh(pod)
    await bench.setup.remove(pod)
    assert not preparing.done() and world.files.info(bench.paths(pod).home) is None
    with pytest.raises(SetupError, match=SHARE):
        await preparing


@pytest.mark.parametrize("obstacle", ["cgroup", "logs"])
@simulated
async def test_volumes_are_freed_though_another_part_of_the_clean_up_fails(world, obstacle):
    async def busy(uid):
        raise OSError(errno.EBUSY, "Device or resource busy")

    bench = await Bench.start(world)
    pod = make_pod("web", **mounting({"emptyDir": {}}))
    await bench.container(pod)
    if obstacle == "cgroup":
        bench.cgroups.remove = busy
    else:
        world.host.hang("/var/log")
    with pytest.raises(SetupError, match=obstacle):
        await bench.setup.remove(pod)
    paths = bench.paths(pod)
    assert world.files.info(paths.volumes) is None and world.files.info(paths.home)
