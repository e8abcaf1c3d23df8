import asyncio
import json

import pytest
from msgspec.structs import replace

from nodeagent.cri.requests import IdRange, Namespaces, SandboxConfig, Security
from nodeagent.cri.state import Handler
from nodeagent.pods.features.id_pool import read_pool
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_held_back

UNIT = 65536
STATE = "/var/lib/kubelet/nodeagent/user-namespaces.json"
PASSWD = "root:x:0:0::/root:/bin/sh\nkubelet:x:998:998::/:/bin/false\n"


def delegate(world, users, groups=None):
    world.files.put("/etc/passwd", PASSWD)
    world.files.put("/etc/subuid", users)
    world.files.put("/etc/subgid", users if groups is None else groups)


async def start(world):
    world.configure(gates=frozenset({"UserNamespacesSupport"}))
    return await SimAgent(world).start()


def ids_of(agent, name):
    return agent.process(name).sandbox.user_namespace


async def run(agent, name, **spec):
    agent.add(name, hostUsers=False, **spec)
    await agent.until(name)
    return ids_of(agent, name)


async def held_up(agent, name):
    def says_why(status):
        return status.container_statuses and status.container_statuses[0].state.waiting.message

    return says_why(await agent.until(name, says_why))


@pytest.mark.parametrize(
    "text",
    [
        "alice:100000:65536\nkubelet:262144:131072\n",
        "\ufeffkubelet:262144:131072\r\n",
        "# pods\n\n998:262144:131072",
    ],
)
@simulated
async def test_pool_is_the_range_of_the_user_kubelet(world, text):
    delegate(world, text)
    pool = read_pool(world.files, UNIT)
    assert (pool.ids, pool.warning) == (IdRange(4 * UNIT, 2 * UNIT), "")


@pytest.mark.parametrize(
    ("users", "groups", "complaint"),
    [
        ("kubelet:100000:65536", None, "/etc/subuid:1: .* multiples of userNamespaces.idsPerPod"),
        ("kubelet:0:65536", None, "/etc/subuid:1: .* above 0"),
        ("a:1:1\nkubelet:65536", None, "/etc/subuid:2: write kubelet:FIRST:COUNT"),
        ("kubelet:65536:65536", "kubelet:65536:many", "/etc/subgid:1: write"),
        ("kubelet:65536:65536\n998:131072:65536", None, "/etc/subuid:2: a second range"),
        ("kubelet:65536:4294967296", None, "passes the last ID"),
        ("kubelet:65536:65536", "", "differ"),
    ],
)
@simulated
async def test_unusable_range_is_named_with_its_line(world, users, groups, complaint):
    delegate(world, users, groups)
    with pytest.raises(ValueError, match=complaint):
        read_pool(world.files, UNIT)


@simulated
async def test_line_without_its_user_is_ignored_aloud(world):
    world.files.put("/etc/subuid", "kubelet:262144:131072\n")
    agent = await start(world)
    assert await run(agent, "web") == IdRange(UNIT, UNIT)
    assert "no such user" in agent.messages("DefaultIDRange")[0]


@simulated
async def test_range_that_holds_the_invalid_id_is_never_given(world):
    delegate(world, f"kubelet:{2**32 - 2 * UNIT}:{2 * UNIT}")
    pool = read_pool(world.files, UNIT)
    with pytest.raises(ValueError, match="are taken"):
        pool.first_free([pool.first_free([])])


@simulated
async def test_pods_that_start_together_get_ranges_of_their_own_on_every_mount(world):
    agent = await start(world)
    ranges = await asyncio.gather(*(run(agent, name) for name in "abc"))
    assert set(ranges) == {IdRange(place * UNIT, UNIT) for place in (1, 2, 3)}
    config = agent.process("b").config
    assert {mount.id_map for mount in config.mounts} == {config.security.namespaces.user} == {ranges[1]}


@pytest.mark.parametrize("state", ["kept", "damaged", "gone", "swapped"])
@simulated
async def test_range_stays_with_its_pod_whatever_befalls_the_file(world, state):
    agent = await start(world)
    first, second = await run(agent, "a"), await run(agent, "b")
    await agent.stop()
    saved = json.loads(world.files.read(STATE))
    if state == "damaged":
        world.files.put(STATE, "{")
    elif state == "gone":
        world.files.remove(STATE)
    elif state == "swapped":
        saved["data"] = dict.fromkeys(saved["data"], saved["data"][agent.view("b").pod.uid])
        del saved["crc32"]
        world.files.put(STATE, json.dumps(saved))
    await agent.start()
    assert await run(agent, "c") not in (first, second)
    old = agent.process("a").sandbox
    old.die()
    await until(lambda: agent.container("a").restart_count)
    assert agent.process("a").sandbox is not old and ids_of(agent, "a") == first


@simulated
async def test_range_survives_a_reboot_that_leaves_no_sandbox(world):
    agent = await start(world)
    await run(agent, "a")
    second = await run(agent, "b")
    agent.remove("a")
    await until(lambda: len(agent.core.manager.pods()) == 1)
    await agent.stop()
    await world.runtime.remove_sandbox(agent.process("b").sandbox.id)
    await agent.start()
    await until(lambda: agent.container("b").restart_count)
    assert ids_of(agent, "b") == second


@simulated
async def test_foreign_ranges_are_passed_over_whatever_their_length(world):
    world.configure(pods={"ids_per_pod": 2 * UNIT})
    security = Security(Namespaces(user=IdRange(3 * UNIT, 2 * UNIT)))
    await world.runtime.run_sandbox(SandboxConfig("other", "default", "other", security=security))
    assert await run(await start(world), "web") == IdRange(6 * UNIT, 2 * UNIT)


@simulated
async def test_pod_waits_for_a_range_until_another_has_finished(world):
    delegate(world, f"kubelet:{4 * UNIT}:{UNIT}")
    agent = await start(world)
    only = await run(agent, "job", restartPolicy="Never")
    agent.add("next", hostUsers=False)
    assert "all 1 ranges of 65536 IDs are taken" in await held_up(agent, "next")
    agent.process("job").exit(0)
    await agent.until("next")
    assert ids_of(agent, "next") == only == IdRange(4 * UNIT, UNIT)


@pytest.mark.parametrize("handlers", [(), (Handler(""), Handler("crun", user_namespaces=True))])
@simulated
async def test_runtime_without_them_refuses_the_pod(world, handlers):
    world.runtime.description = replace(world.runtime.description, handlers=handlers)
    agent = await start(world)
    agent.add("web", hostUsers=False)
    status = await agent.until("web", is_held_back)
    assert (
        status.reason == "UnsupportedFeature" and "containerd 2.0 or later, with runc 1.2" in status.message
    )
    assert await world.runtime.sandboxes() == []


@simulated
async def test_gate_turned_off_refuses_new_pods_and_never_restarts_old_ones_as_root(world):
    agent = await start(world)
    await run(agent, "old")
    world.configure(gates=world.settings.value.gates - {"UserNamespacesSupport"})
    await agent.restart()
    agent.add("new", hostUsers=False)
    agent.process("old").sandbox.die()
    assert "UserNamespacesSupport" in (await agent.until("new", is_held_back)).message
    await until(lambda: agent.messages("FailedCreatePodSandBox"))
    assert not any(sandbox.ready for sandbox in await world.runtime.sandboxes())


@simulated
async def test_no_container_starts_where_the_runtime_ignored_the_request(world):
    agent = await start(world)
    await agent.core.view.connected()
    world.runtime.description = replace(world.runtime.description, handlers=(Handler(""),))
    agent.add("web", hostUsers=False)
    assert "without a user namespace" in await held_up(agent, "web")
    assert await world.runtime.containers() == []
