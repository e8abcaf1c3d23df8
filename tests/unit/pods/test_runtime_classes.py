import pytest
from msgspec.structs import replace

from nodeagent.config.settings import CgroupSettings
from nodeagent.cri.state import Handler
from nodeagent.host.seam import MachineFacts
from nodeagent.pods.resources import pod_cgroup_limits, pod_requests, sandbox_resources
from tests.support.pods import container, make_pod
from tests.support.sim import MIB, simulated, until
from tests.support.sim_agent import SimAgent, is_finished, is_held_back
from tests.support.sim_cluster import join

MACHINE = MachineFacts(2, 1 << 30, 0, 1000, 0, 2, "amd64", "6.1")

OVERHEAD = {"cpu": "100m", "memory": "16Mi"}


async def in_cluster(world, **classes):
    world.configure(
        cluster={"kubeconfig": "/etc/kubernetes/kubelet.conf"}, gates=frozenset({"UserNamespacesSupport"})
    )
    agent = await SimAgent(world).start()
    agent.want()
    agent.core.runtime_classes.replace(classes)
    return agent


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"limits": {"cpu": "200m", "memory": "32Mi"}}, (307, 30_000, 48 * MIB)),
        ({"requests": {"cpu": "200m"}}, (307, None, None)),
        ({}, (2, None, None)),
    ],
)
def test_overhead_widens_the_pod_cgroup_and_makes_no_limit(resources, expected):
    spec = make_pod("web", overhead=OVERHEAD, containers=[container(resources=resources)]).spec
    limits = pod_cgroup_limits(spec, CgroupSettings(), MACHINE)
    assert (limits.cpu_shares, limits.cpu_quota, limits.memory) == expected
    assert pod_requests(spec)["memory"] == (expected[2] or 16 * MIB)
    assert sandbox_resources(spec, CgroupSettings()).memory_limit in (0, 32 * MIB)


@simulated
async def test_overhead_counts_in_admission_and_reaches_the_sandbox(world):
    agent = await SimAgent(world).start()
    agent.add("heavy", overhead={"cpu": "1000"})
    agent.add("light", overhead=OVERHEAD)
    assert (await agent.until("heavy", is_finished)).reason == "OutOfcpu"
    await agent.until("light")
    overhead = agent.process("light").sandbox.config.overhead
    assert (overhead.cpu_quota, overhead.memory_limit) == (10_000, 16 * MIB)


@simulated
async def test_class_without_a_cluster_is_refused(world):
    agent = await SimAgent(world).start()
    agent.add("web", runtimeClassName="crun")
    assert "--kubeconfig" in (await agent.until("web", is_held_back)).message
    assert await world.runtime.sandboxes() == []


@simulated
async def test_a_node_with_an_api_server_and_no_kubeconfig_waits_for_the_class(world):
    agent, _ = await join(world)
    agent.add("web", runtimeClassName="fast")
    await until(lambda: any('"fast" not found' in each for each in agent.messages("FailedCreatePodSandBox")))
    assert not is_held_back(agent.status("web"))


@simulated
async def test_pod_waits_for_its_class_and_then_outlives_it(world):
    agent = await in_cluster(world)
    agent.add("web", runtimeClassName="fast")
    [message] = await until(lambda: agent.messages("FailedCreatePodSandBox"))
    assert '"fast" not found' in message and await world.runtime.sandboxes() == []
    agent.core.runtime_classes.replace({"fast": "crun"})
    await agent.until("web")
    await agent.restart()
    agent.process("web").exit(1)
    await until(lambda: agent.container("web").restart_count)
    assert [sandbox.runtime_handler for sandbox in await world.runtime.sandboxes()] == ["crun"]


@simulated
async def test_features_are_those_of_the_pods_own_handler(world):
    handlers = (Handler("", True, True), Handler("crun"))
    world.runtime.description = replace(
        world.runtime.description, handlers=handlers, recursive_read_only_mounts=True
    )
    agent = await in_cluster(world, fast="crun")
    agent.add("mapped", runtimeClassName="fast", hostUsers=False)
    for asked in ("IfPossible", "Enabled"):
        mounts = [{"name": "data", "mountPath": "/data", "readOnly": True, "recursiveReadOnly": asked}]
        spec = {"containers": [container(volumeMounts=mounts)], "volumes": [{"name": "data", "emptyDir": {}}]}
        agent.add(asked.lower(), runtimeClassName="fast", **spec)
    assert 'the handler "crun"' in (await agent.until("mapped", is_held_back)).message
    await agent.until("ifpossible")
    assert not agent.process("ifpossible").config.mounts[0].recursive_read_only
    assert agent.container("ifpossible").volume_mounts[0].recursive_read_only == "Disabled"
    [message] = await until(lambda: agent.messages("CreateContainerConfigError"))
    assert '"crun" cannot give Enabled' in message
