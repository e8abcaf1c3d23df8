"""Huge pages, from the machine to the container. The values are those of `scripts/parity cgroups`."""

import pytest
from msgspec.structs import replace

from nodeagent.model.pod import ResourceFieldRef
from nodeagent.model.problem import Refusal
from nodeagent.pods import downward, resources
from nodeagent.pods.errors import SetupError
from tests.support.pod_setup import NODE, Bench
from tests.support.pods import make_pod
from tests.support.sim import GIB, MIB, simulated, until
from tests.support.sim_agent import SimAgent

SMALL, LARGE = 2 * MIB, GIB


def set_aside(world, small):
    machine = world.host.machine
    machine.facts = replace(machine.facts, huge_pages={SMALL: small, LARGE: 0})


def asking(amount, size="2Mi", **more):
    return {"resources": {"limits": {"memory": "32Mi", f"hugepages-{size}": amount}}} | more


def with_medium(medium, *containers):
    first = containers[0] | {"volumeMounts": [{"name": "huge", "mountPath": "/huge"}]}
    volumes = [{"name": "huge", "emptyDir": {"medium": medium}}]
    return make_pod("web", containers=[first, *containers[1:]], volumes=volumes)


def limits(world, *name):
    return world.host.cgroups("cgroupfs").limits(("kubepods", *name)).huge_pages


@simulated
async def test_pages_come_out_of_allocatable_memory_and_a_new_count_is_followed(world):
    set_aside(world, 16)
    agent = await SimAgent(world).start()
    node = agent.core.node
    assert (node.value.capacity["hugepages-2Mi"], node.value.allocatable["hugepages-1Gi"]) == (32 * MIB, 0)
    assert node.value.allocatable["memory"] == 8 * GIB - 32 * MIB
    set_aside(world, 512)
    world.host.machine.addressing.announce()  # a simulated machine is not polled
    await until(lambda: node.value.allocatable["hugepages-2Mi"] == GIB, 20)
    assert node.value.allocatable["memory"] == 7 * GIB
    agent.add("web", containers=[asking("1Gi")])
    await agent.until("web")
    assert limits(world) == {SMALL: 1 << 62, LARGE: 1 << 62}


@pytest.mark.parametrize(("size", "amount"), [("2Mi", "18Mi"), ("1Gi", "1Gi"), ("16Mi", "16Mi")])
@simulated
async def test_a_pod_fails_without_enough_pages_of_its_size(world, size, amount):
    set_aside(world, 16)
    agent = await SimAgent(world).start()
    agent.add("first", containers=[asking("16Mi")])
    await agent.until("first")
    await agent.restart()
    agent.add("web", containers=[asking(amount, size)])
    status = await agent.until("web", lambda status: status.reason)
    assert (status.phase, status.reason) == ("Failed", f"OutOfhugepages-{size}")


@simulated
async def test_each_cgroup_has_a_limit_for_every_size(world):
    set_aside(world, 16)
    bench = await Bench.start(world)
    pod = make_pod(
        "web", containers=[asking("4Mi"), asking("2Mi", name="b")], initContainers=[asking("8Mi", name="i")]
    )
    pod = replace(pod, spec=replace(pod.spec, overhead={"hugepages-2Mi": "2Mi"}))
    request = await bench.container(pod)
    assert request.resources.hugepage_limits == {"2MB": 4 * MIB, "1GB": 0}
    assert await bench.setup.container_resources(pod, pod.spec.containers[0]) == request.resources  # a resize
    assert limits(world, "burstable", f"pod{pod.uid}") == {SMALL: 10 * MIB, LARGE: 0}
    assert limits(world, "burstable") == limits(world, "besteffort") == {SMALL: 1 << 62, LARGE: 1 << 62}


@pytest.mark.parametrize(
    ("own", "shared"),
    [({"limits": {"memory": "1Gi", "hugepages-2Mi": "8Mi"}}, 8), ({"requests": {"cpu": "1"}}, 2)],
)
@simulated
async def test_a_container_without_a_limit_shares_the_pods_pages(world, own, shared):
    set_aside(world, 16)
    setup = (await Bench.start(world)).setup
    pod = make_pod("web", resources=own, containers=[{}, asking("2Mi", name="b"), asking("0", name="c")])
    given = [
        (await setup.container_resources(pod, each)).hugepage_limits["2MB"] for each in pod.spec.containers
    ]
    assert given == [shared * MIB, 2 * MIB, 0]
    assert resources.pod_requests(pod.spec)["hugepages-2Mi"] == shared * MIB


def test_the_downward_api_gives_only_a_containers_own_pages():
    pod = make_pod("web", resources=asking("8Mi")["resources"], containers=[{}, asking("2Mi", name="b")])
    node = replace(NODE, allocatable={"hugepages-2Mi": GIB})
    ref = ResourceFieldRef(resource="limits.hugepages-2Mi", divisor="1Mi")
    assert [downward.resource_value(ref, pod, node, each) for each in pod.spec.containers] == ["0", "2"]


@pytest.mark.parametrize(
    ("medium", "size"),
    [("HugePages-1Gi", LARGE), ("HugePages-2048Ki", SMALL)],
    ids=["large", "other-spelling"],
)
@simulated
async def test_an_empty_dir_is_a_hugetlbfs_of_the_size_that_it_names(world, medium, size):
    bench, mounts = await Bench.start(world), world.host.mounts
    pod = with_medium(medium, asking("2Mi"), asking("1Gi", "1Gi", name="b"))
    folder = (await bench.container(pod)).mounts[0].host_path
    assert (mounts.filesystem_at(folder), world.files.disk(folder).capacity) == ("hugetlbfs", size << 20)
    await bench.setup.release(pod)
    assert not mounts.filesystem_at(folder)


@pytest.mark.parametrize(
    ("medium", "containers", "words"),
    [
        ("HugePages", [{}], "no resource request for huge pages; give a container"),
        ("HugePages-1Gi", [asking("2Mi")], "no resource request for huge pages; .* hugepages-1Gi"),
        ("HugePages-big", [asking("2Mi")], "no resource request for huge pages"),
        ("HugePages", [asking("2Mi"), asking("1Gi", "1Gi", name="b")], "multiple huge page sizes; name one"),
    ],
)
@simulated
async def test_an_empty_dir_needs_a_request_of_its_size(world, medium, containers, words):
    with pytest.raises(SetupError, match=words):
        await (await Bench.start(world)).container(with_medium(medium, *containers))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"containers": [asking("3Mi")]}, "hugepages-2Mi.*not a whole number of pages"),
        ({"containers": [asking("2Mi", "big")]}, "does not name a page size"),
        ({"containers": [asking("2Mi", "0")]}, "does not name a page size"),
        ({"containers": [{"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}]}, "need cpu or memory"),
        (
            {"containers": [{"resources": {"requests": {"cpu": "1", "hugepages-2Mi": "2Mi"}}}]},
            "an equal limit",
        ),
        ({"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}, "need cpu or memory"),
        (
            {"resources": asking("2Mi")["resources"], "containers": [asking("4Mi")]},
            "less than the containers",
        ),
    ],
)
def test_a_manifest_that_the_api_would_refuse_is_rejected(spec, words):
    with pytest.raises(Refusal, match=words):
        make_pod("web", **spec)


@simulated
async def test_a_pod_that_runs_without_a_limit_is_not_given_one(world):
    """As after an upgrade from a release that set none."""
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    set_aside(world, 16)
    await agent.restart()
    agent.add("new")
    await agent.until("new")
    agent.process("web").exit(1)
    await agent.until("web", lambda status: status.container_statuses[0].restart_count)
    given = [limits(world, "besteffort", f"pod{agent.view(name).pod.uid}") for name in ("web", "new")]
    assert given == [{}, {SMALL: 0, LARGE: 0}]
