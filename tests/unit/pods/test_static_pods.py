"""Static pods in the whole agent: other tries, restarts by hand, and stopping without the API server."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from nodeagent.cri.state import Handler
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.pod_view import pod_list_json
from nodeagent.pods.manifests.decode import pod_from_api
from nodeagent.pods.paths import PodPaths
from nodeagent.sim.programs import Behaviour
from tests.support.pods import manifest
from tests.support.sim import simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished, is_held_back

PORT = {"containers": [{"ports": [{"containerPort": 80, "hostPort": 80}]}]}
MOST_CPU = {"containers": [{"resources": {"requests": {"cpu": "3"}}}]}


def paths_of(agent, name):
    return PodPaths.of(agent.world.settings.value, agent.view(name).pod.metadata)


async def put_back(agent, name, away=0.0):
    agent.world.files.rename(f"{MANIFESTS}/{name}.json", "/etc/kubernetes/away")
    await asyncio.sleep(away)
    agent.world.files.rename("/etc/kubernetes/away", f"{MANIFESTS}/{name}.json")


async def ready_anew(agent, name, process):
    await until(lambda: process.state != "running")
    await agent.until(
        name, lambda s: s.holds("Ready") and process.id not in s.container_statuses[0].container_id
    )


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("spec", "reason"), [(PORT, "NodePorts"), (MOST_CPU, "OutOfcpu")])
@simulated
async def test_a_refused_one_starts_once_the_pod_in_its_way_has_gone(world, spec, reason, restart):
    agent = await SimAgent(world).start()
    agent.add("old", **spec)
    await agent.until("old")
    agent.add("new", **spec)
    if restart:
        await agent.until("new", is_finished)
        await agent.restart()
    assert (await agent.until("new", is_finished)).reason == reason
    agent.add("bystander")
    await agent.until("bystander")
    assert [event.count for event in agent.core.journal.events() if event.reason == reason] == [1]
    agent.remove("old")
    await agent.until("new", within=10)


@simulated
async def test_a_refused_one_starts_once_the_node_has_the_label(world):
    agent = await SimAgent(world).start()
    agent.add("web", nodeSelector={"zone": "a"})
    assert (await agent.until("web", is_finished)).reason == "NodeAffinity"
    agent.core.node.replace(replace(agent.core.node.value, labels={"zone": "a"}))
    await agent.until("web", within=5)


@simulated
async def test_a_refused_one_starts_once_the_pressure_is_over(world):
    world.configure(eviction={"evict_static_pods": True, "hard": {}})
    agent = await SimAgent(world).start()
    await asyncio.sleep(5)
    agent.core.conditions.replace({"DiskPressure": ThresholdCrossed("nodefs.available", "hard", "10%", "/")})
    agent.add("web")
    assert (await agent.until("web", is_finished)).reason == "Evicted"
    agent.core.conditions.replace({})
    await agent.until("web", within=5)


@simulated
async def test_one_that_waits_for_a_feature_starts_once_the_runtime_has_it(world):
    world.configure(gates=frozenset({"UserNamespacesSupport"}))
    world.runtime.description = replace(world.runtime.description, handlers=())
    agent = await SimAgent(world).start()
    agent.add("web", hostUsers=False)
    await agent.until("web", is_held_back)
    handlers = (Handler("", user_namespaces=True),)
    world.runtime.description = replace(world.runtime.description, handlers=handlers)
    await agent.until("web")


@pytest.mark.parametrize("away", [0, 1, 10])  # at 10 s it is within its grace period
@simulated
async def test_one_that_is_put_back_restarts_with_its_count_and_logs_but_not_its_volumes(world, away):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=20))
    mounting = [{"volumeMounts": [{"name": "v", "mountPath": "/v"}]}]
    agent.add("web", containers=mounting, volumes=[{"name": "v", "emptyDir": {}}])
    await agent.until("web")
    first, paths = agent.process("web"), paths_of(agent, "web")
    world.files.put(f"{paths.volume('empty-dir', 'v')}/old", "")
    await put_back(agent, "web", away)
    await ready_anew(agent, "web", first)
    status = agent.container("web")
    assert status.restart_count == 1 and status.last_state.terminated.container_id.endswith(first.id)
    assert world.files.names(f"{paths.logs}/main") == ["0.log", "1.log"]
    assert world.files.names(paths.volume("empty-dir", "v")) == []


@simulated
async def test_one_that_is_put_back_is_listed_with_the_container_that_is_still_stopping(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=20))
    agent.add("web")
    await agent.until("web")
    first = agent.process("web")
    await put_back(agent, "web")
    await until(lambda: agent.core.manager.held_back)
    (listed,) = json.loads(pod_list_json(agent.core.manager.pods()))["items"]
    assert listed["status"]["containerStatuses"][0]["containerID"].endswith(first.id)


@simulated
async def test_a_restart_by_hand_outlasts_one_of_the_agent(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=20))
    agent.add("web")
    await agent.until("web")
    first = agent.process("web")
    await put_back(agent, "web")
    await asyncio.sleep(1)
    await agent.restart()
    await ready_anew(agent, "web", first)
    assert agent.container("web").restart_count == 1


@simulated
async def test_a_finished_one_that_is_put_back_runs_again(world):
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="Never")
    await agent.until("job")
    first = agent.process("job")
    first.exit(0)
    await agent.until("job", is_finished)
    await put_back(agent, "job")
    await ready_anew(agent, "job", first)


@pytest.mark.parametrize("is_edited", [False, True])
@simulated
async def test_one_that_restarts_keeps_its_port_from_a_refused_one(world, is_edited):
    agent = await SimAgent(world).start()
    agent.add("web", **PORT)
    await agent.until("web")
    first = agent.process("web")
    agent.add("rival", **PORT)
    await agent.until("rival", is_finished)
    agent.add("web", hostname="new", **PORT) if is_edited else await put_back(agent, "web")
    await ready_anew(agent, "web", first)
    assert agent.status("rival").reason == "NodePorts"


@simulated
async def test_one_that_no_longer_fits_when_it_is_put_back_leaves_nothing_once_it_is_removed(world):
    agent = await SimAgent(world).start()
    agent.add("web", nodeSelector={"kubernetes.io/os": "linux"})
    await agent.until("web")
    await until(lambda: agent.core.view.listing.value.pods)
    paths = paths_of(agent, "web")
    agent.core.node.replace(replace(agent.core.node.value, labels={}))
    await put_back(agent, "web")
    await agent.until("web", lambda status: status.reason == "NodeAffinity")
    agent.remove("web")
    await until(lambda: world.files.info(paths.home) is None)
    assert await world.runtime.sandboxes() == []


@pytest.mark.parametrize("record", ["kept", "lost"])
@simulated
async def test_without_the_api_server_only_its_own_pods_wait_for_it(world, record):
    world.configure(cluster={"kubeconfig": "/kubeconfig"})
    agent = await SimAgent(world).start()
    agent.want(
        pod_from_api(manifest("app", {"uid": "1-2", "annotations": {"kubernetes.io/config.source": "api"}}))
    )
    agent.add("store")
    app, store = [await agent.until(name) and agent.process(name) for name in ("app", "store")]
    await agent.stop()
    agent.remove("store")
    for name in ("app", "store") if record == "lost" else ():
        world.files.put(paths_of(agent, name).record, "damaged")
    await agent.start()
    await asyncio.sleep(300)
    assert (app.state, store.state) == ("running", "exited")
    agent.want()
    await until(lambda: app.state == "exited")


@simulated
async def test_a_pod_whose_files_will_not_go_holds_up_no_successor(world, monkeypatch):
    agent = await SimAgent(world).start()
    agent.add("web", **PORT)
    await agent.until("web")
    first, home, remove = agent.process("web"), paths_of(agent, "web").home, world.files.remove

    def refusing(path):
        if path.startswith(home):
            raise OSError(16, "Device or resource busy")
        remove(path)

    monkeypatch.setattr(world.files, "remove", refusing)
    agent.add("web", hostname="new", **PORT)
    await ready_anew(agent, "web", first)
    monkeypatch.undo()
    await until(lambda: world.files.info(home) is None, within=600)


@simulated
async def test_a_pod_folder_that_hangs_at_the_start_costs_no_pod(world):
    agent = await SimAgent(world).start()
    for name in ("stuck", "other"):
        agent.add(name)
    stuck, other = [await agent.until(name) and agent.process(name) for name in ("stuck", "other")]
    home = paths_of(agent, "stuck").home
    recover = world.host.hang(home)
    await agent.restart()
    assert "does not answer" in agent.messages("StateDamaged")[0]
    other.exit(1)
    await ready_anew(agent, "other", other)
    recover()
    await agent.until("stuck")
    assert agent.process("stuck") is stuck and stuck.state == "running"
