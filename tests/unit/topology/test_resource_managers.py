"""The CPU, memory and topology managers in a whole simulated agent."""

import asyncio
import json

import pytest
from msgspec import structs

from nodeagent.agent.topology_report import topology_report
from nodeagent.config.settings import MemoryManagerSettings, ResourceManagerSettings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.pods.topology.checkpoint import TOPOLOGY_ANNOTATION, kubelet_assignments
from nodeagent.pods.topology.recovery import Recovery
from nodeagent.server.metrics import page
from tests.support.parity.topology.counters import manager_counters
from tests.support.pods import api_pod
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_finished
from tests.support.topology import TWO_NODES, give_machine, guaranteed, managers

STATE = "/var/lib/kubelet/nodeagent/topology.json"
KUBELET_STATE = "/var/lib/kubelet/cpu_manager_state"


async def started(world, settings, machine=TWO_NODES):
    give_machine(world.host, machine)
    world.configure(resource_managers=settings, gates=frozenset({"DisableCPUQuotaWithExclusiveCPUs"}))
    return await SimAgent(world).start()


async def run(agent, name, *containers, **spec):
    agent.add(name, containers=list(containers or [{}]), **spec)
    await agent.until(name)


async def restart_with(agent, settings):
    agent.world.configure(resource_managers=settings)
    await agent.restart()


def resources(agent, name, container="main"):
    return agent.process(name, container).config.resources


def cpus(agent, name, container="main"):
    return agent.status(name) and resources(agent, name, container).cpuset_cpus


def problems(agent):
    return [str(each) for each in agent.problems() if each.cause == "ResourceManagerProblem"]


@simulated
async def test_the_shared_pool_shrinks_before_a_pinned_container_is_made_and_grows_when_it_has_gone(world):
    agent = await started(world, managers())
    await run(agent, "shared")
    await run(agent, "fraction", guaranteed("1500m"))
    assert cpus(agent, "shared") == cpus(agent, "fraction") == "0-7"
    create, pools = world.runtime.create_container, []

    async def noting_the_pool(*arguments):
        pools.append(cpus(agent, "shared"))
        return await create(*arguments)

    agent.built.core.view._runtime.create_container = noting_the_pool
    await run(agent, "pinned", guaranteed(2))
    assert (cpus(agent, "pinned"), pools) == ("1,5", ["0,2-4,6-7"])
    assert (resources(agent, "pinned").cpu_quota, resources(agent, "fraction").cpu_quota) == (-1, 150_000)
    agent.remove("pinned")
    await until(lambda: cpus(agent, "shared") == "0-7", within=5)


@simulated
async def test_a_pod_that_has_finished_gives_its_cpus_to_one_that_was_refused(world):
    agent = await started(world, managers())
    await run(agent, "first", guaranteed(6), restartPolicy="Never")
    agent.add("second", containers=[guaranteed(1), guaranteed(1, name="other")])
    status = await agent.until("second", is_finished)
    assert status.reason == "UnexpectedAdmissionError"
    assert "not enough cpus available to satisfy request: requested=1, available=0" in status.message
    assert len(agent.built.pods.allocations.pods) == 1  # not even the CPU of its first container
    agent.process("first").exit(0)
    await agent.until("second")


@simulated
async def test_a_pod_waits_for_the_cpus_of_one_that_is_stopping(world):
    agent = await started(world, managers())
    await run(agent, "old", guaranteed(6), terminationGracePeriodSeconds=30)
    old = agent.process("old")
    old.behave(structs.replace(old.behaviour, stop_seconds=None))
    agent.remove("old")
    await until(lambda: agent.view("old") is None)
    agent.add("new", containers=[guaranteed(6)])
    waiting = await agent.until("new", lambda status: status.message)
    assert waiting.phase == "Pending" and waiting.message.startswith("Waiting for other pods to stop")
    await agent.until("new")
    assert old.state == "exited"


@simulated
async def test_a_refusal_says_what_fitted_on_which_numa_node(world):
    agent = await started(world, managers("single-numa-node", memory=True))
    await run(agent, "hog", guaranteed(4, "64Mi"))
    agent.add("wide", containers=[guaranteed(2, "1950Mi")])
    status = await agent.until("wide", is_finished)
    assert status.reason == "TopologyAffinityError"
    assert status.message.startswith("Pod was rejected: Resources cannot be allocated with Topology locality")
    assert [str(each) for each in agent.view("wide").failure.shortage.fits] == [
        "cpu: 2 fits on node 0 (free: 3 on node 0, 0 on node 1)",
        "memory: 1.9 GiB fits on node 1 (free: 1.9 GiB on node 0, 1.9 GiB on node 1)",
    ]


@simulated
async def test_an_init_containers_memory_is_freed_once_it_is_passed_but_not_its_cpus(world):
    agent = await started(world, managers("single-numa-node", memory=True))
    agent.add("web", initContainers=[guaranteed(3, "1Gi", name="init")], containers=[guaranteed(2, "100Mi")])
    await agent.until("web", lambda status: status.init_container_statuses[0].state.running)

    async def held():
        report = await topology_report(agent.core, agent.built.pods, world.host)
        return report.numa_nodes[0].memory[0].held >> 20, report.shared_pool

    assert await held() == (1024, (0, 2, 3, 6, 7))
    agent.process("web", "init").exit(0)
    await agent.until("web")
    assert await held() == (100, (0, 2, 3, 6, 7))
    assert (cpus(agent, "web"), resources(agent, "web").cpuset_mems) == ("1,5", "0")


@pytest.mark.parametrize("state", [None, "", "{]", '{"version": 1, "data": {"pods": {}}}'])
@simulated
async def test_allocations_outlast_the_agent_whatever_has_become_of_its_file(world, state):
    agent = await started(world, managers("single-numa-node", memory=True))
    await run(agent, "gone", guaranteed(2))
    await run(agent, "kept", guaranteed(2))
    agent.remove("gone")
    await until(lambda: len(agent.built.pods.allocations.pods) == 1)
    before = dict(agent.built.pods.allocations.pods)
    await agent.stop()
    if state is not None:
        world.files.put(STATE, state)
    agent.add("new", containers=[guaranteed(2)])
    await agent.start()
    await agent.until("new")
    assert (cpus(agent, "kept"), cpus(agent, "new")) == ("2,6", "1,5")
    assert before.items() <= agent.built.pods.allocations.pods.items()
    assert agent.container("kept").restart_count == 0


@simulated
async def test_a_policy_that_is_turned_off_leaves_pods_their_cpus_and_says_what_to_do(world):
    agent = await started(world, managers())
    await run(agent, "pinned", guaranteed(2))
    await run(agent, "shared")
    await restart_with(agent, ResourceManagerSettings())
    await run(agent, "later", guaranteed(2))
    assert [cpus(agent, name) for name in ("pinned", "shared", "later")] == ["1,5", *["0,2-4,6-7"] * 2]
    [problem] = problems(agent)
    assert "holds CPUs 1,5, though cpuManagerPolicy is no longer static" in problem
    assert "pinned" in problem and "make that pod anew" in problem
    agent.remove("pinned")
    await until(lambda: world.files.info(STATE) is None)
    assert (cpus(agent, "shared"), problems(agent)) == ("0-7", [])
    await agent.restart()
    assert agent.built.pods.allocations is None


@simulated
async def test_a_policy_that_is_turned_on_pins_running_pods_where_it_can_and_restarts_none(world):
    agent = await started(world, ResourceManagerSettings())
    await run(agent, "even", guaranteed(2))
    await run(agent, "odd", guaranteed(3))
    ids = {name: agent.process(name).id for name in ("even", "odd")}
    await restart_with(agent, managers(full_pcpus_only=True))
    await until(lambda: (cpus(agent, "even"), cpus(agent, "odd")) == ("1,5", "0,2-4,6-7"))
    [problem] = problems(agent)
    assert "odd" in problem and "is not pinned" in problem and "SMT Alignment Error" in problem
    assert ids == {name: agent.process(name).id for name in ids}
    agent.process("odd").exit(1)
    await agent.until(
        "odd", lambda status: status.container_statuses[0].restart_count and status.holds("Ready")
    )


@simulated
async def test_cpus_that_are_now_reserved_are_exchanged_when_the_pod_next_starts(world):
    agent = await started(world, managers())
    await run(agent, "pinned", guaranteed(2))
    await restart_with(agent, managers(reserved=frozenset({0, 1})))
    assert "holds CPUs 1, which are now reserved" in (await until(lambda: problems(agent)))[0]
    await agent.stop()
    world.runtime.reboot()
    await agent.start()
    await agent.until(
        "pinned", lambda status: status.container_statuses[0].restart_count and status.holds("Ready")
    )
    assert (cpus(agent, "pinned"), problems(agent)) == ("2,6", [])


@simulated
async def test_under_a_strict_reservation_others_never_share_exclusive_cpus(world):
    agent = await started(world, managers(strict_reservation=True))
    await run(agent, "shared")
    assert cpus(agent, "shared") == "1-7"
    await run(agent, "all", guaranteed(7))
    assert cpus(agent, "shared") == "0"


@simulated
async def test_a_container_that_cannot_be_moved_is_named_and_holds_up_no_other(world):
    agent = await started(world, managers())
    await run(agent, "stuck")
    await run(agent, "shared")
    stuck = agent.process("stuck")

    def refuse(_):
        raise RuntimeFailure("the shim is gone")

    stuck.update = refuse
    await run(agent, "pinned", guaranteed(2))
    assert cpus(agent, "shared") == "0,2-4,6-7"
    assert "container main cannot be moved to its CPUs: the shim is gone" in problems(agent)[0]
    del stuck.update
    await until(lambda: cpus(agent, "stuck") == "0,2-4,6-7" and not problems(agent), within=15)


@simulated
async def test_a_machine_with_more_numa_nodes_than_allowed_keeps_pinned_pods_waiting(world):
    nine = structs.replace(TWO_NODES, sockets=1, cores=9, memory=[512] * 9, distances=[[10] * 9] * 9)
    agent = await started(world, managers("restricted"), nine)
    await run(agent, "shared")
    agent.add("pinned", containers=[guaranteed(1)])
    status = await agent.until("pinned", lambda status: status.reason)
    assert status.phase == "Pending" and "Raise max-allowable-numa-nodes" in status.message


@simulated
async def test_no_container_is_started_on_a_guess_while_the_topology_cannot_be_read(world):
    agent = await started(world, managers("single-numa-node", memory=True))
    await run(agent, "first", guaranteed(4))
    await agent.stop()
    world.runtime.reboot()
    world.files.rename(online := "/sys/devices/system/cpu/online", "/online")
    world.files.make_directory(online)
    await agent.start()
    await asyncio.sleep(30)
    assert "No container starts until it can" in problems(agent)[0]
    assert not [each for each in await world.runtime.containers() if each.state == "running"]
    world.files.remove(online)
    world.files.rename("/online", online)
    await agent.until("first", lambda status: status.container_statuses[0].restart_count)
    assert (cpus(agent, "first"), resources(agent, "first").cpuset_mems) == ("2-3,6-7", "1")


@simulated
async def test_memory_that_is_reserved_on_an_absent_numa_node_is_named(world):
    settings = ResourceManagerSettings(memory=MemoryManagerSettings(True, {7: {"memory": 1}}))
    assert "reservedMemory: names NUMA node 7" in problems(await started(world, settings))[0]


@simulated
async def test_the_kubelets_checkpoints_are_read_and_a_damaged_one_is_named(world):
    cpu = {
        "policyName": "static",
        "defaultCpuSet": "0,2-4,6-7",
        "entries": {"u": {"c": "1,5"}},
        "checksum": 1,
    }
    block = {"numaAffinity": [0, 1], "type": "memory", "size": 7}
    world.files.put(KUBELET_STATE, json.dumps(cpu))
    world.files.put("/var/lib/kubelet/memory_manager_state", json.dumps({"entries": {"u": {"c": [block]}}}))
    held = (await kubelet_assignments(world.host, world.settings.value, world.journal))["u"]["c"]
    assert (held.cpus, held.memory_nodes, world.reasons()) == ((1, 5), (0, 1), [])
    world.files.put(KUBELET_STATE, json.dumps(cpu | {"entries": {"u": {"c": "x"}}}))
    held = (await kubelet_assignments(world.host, world.settings.value, world.journal))["u"]["c"]
    assert (held.cpus, held.memory_nodes, world.reasons()) == ((), (0, 1), ["StateDamaged"])


@simulated
async def test_a_container_that_hangs_holds_up_others_only_once(world):
    agent = await started(world, managers())
    await run(agent, "stuck")
    await run(agent, "shared")
    agent.process("stuck").sandbox.frozen = True
    await run(agent, "first", guaranteed(2))
    agent.add("second", containers=[guaranteed(1), guaranteed(1, name="other")])
    await agent.until("second", within=4)
    agent.remove("first")
    await until(lambda: cpus(agent, "shared") == "0-1,3,5-7", within=4)


@simulated
async def test_a_container_that_is_starting_while_the_pool_shrinks_is_moved_once_it_runs(world):
    agent = await started(world, managers())
    start, may_run = world.runtime.start_container, asyncio.Event()

    async def as_containerd_starts(container_id):
        """An update that comes meanwhile changes the container's spec, but not its cgroup."""
        container = world.runtime.container(container_id)
        if container.config.name == "slow":
            before = container.config
            await may_run.wait()
            container.config = before
        await start(container_id)

    agent.built.core.view._runtime.start_container = as_containerd_starts
    agent.add("shared", containers=[{"name": "slow"}])
    await until(lambda: agent.view("shared"))
    await until(lambda: world.runtime._containers)
    await agent.core.view.refresh()
    await run(agent, "pinned", guaranteed(2))
    may_run.set()
    await agent.until("shared")
    await until(lambda: cpus(agent, "shared", "slow") == "0,2-4,6-7", within=1)


@simulated
async def test_a_static_pod_that_is_edited_keeps_its_room_from_one_that_was_refused(world):
    agent = await started(world, managers("single-numa-node", reserved=frozenset({0, 1})))
    await run(agent, "edited", guaranteed(3))
    agent.add("refused", containers=[guaranteed(3)])
    assert (await agent.until("refused", is_finished)).reason == "TopologyAffinityError"
    old = agent.view("edited").pod.uid
    agent.add("edited", containers=[guaranteed(3, args=["new"])])
    await until(lambda: old not in agent.core.manager.workers)
    await agent.until("edited", within=10)
    assert agent.status("refused").reason == "TopologyAffinityError"
    agent.remove("edited")
    await agent.until("refused")


@simulated
async def test_an_init_containers_memory_is_not_held_again_when_the_file_is_lost(world):
    agent = await started(world, managers(memory=True))
    agent.add("web", initContainers=[guaranteed(1, "1Gi", name="init")], containers=[guaranteed(1, "100Mi")])
    await agent.until("web", lambda status: status.init_container_statuses[0].state.running)
    agent.process("web", "init").exit(0)
    await agent.until("web")
    before = dict(agent.built.pods.allocations.pods)
    await agent.stop()
    world.files.remove(STATE)
    await agent.start()
    await until(lambda: agent.built.pods.allocations.pods == before, within=30)


@simulated
async def test_a_lost_file_is_rebuilt_from_the_last_sandbox_though_the_clock_was_set_back(world):
    agent = await started(world, managers())
    await run(agent, "web", guaranteed(2))
    await run(agent, "gone", guaranteed(2))
    old, elsewhere = agent.process("web"), agent.process("gone").config.annotations[TOPOLOGY_ANNOTATION]
    agent.remove("gone")
    await until(lambda: len(agent.core.manager.pods()) == 1)
    world.clock.jump(-3600)
    old.sandbox.die()
    await agent.until("web", lambda status: status.container_statuses[0].restart_count)
    before = dict(agent.built.pods.allocations.pods)
    await agent.stop()
    old.config.annotations[TOPOLOGY_ANNOTATION] = elsewhere  # as if a reboot had moved the pod
    world.files.remove(STATE)
    await agent.start()
    assert await until(lambda: dict(agent.built.pods.allocations.pods)) == before


@simulated
async def test_the_kubelets_checkpoint_does_not_undo_what_was_settled_after_a_take_over(world, monkeypatch):
    agent = await started(world, managers())
    await run(agent, "later", guaranteed(2))
    await run(agent, "adopted", guaranteed(2))
    before, adopted = dict(agent.built.pods.allocations.pods), agent.view("adopted").pod.uid
    monkeypatch.setattr(Recovery, "_is_from_a_kubelet", lambda _, uid, __: uid == adopted)
    world.files.put(KUBELET_STATE, json.dumps({"entries": {adopted: {"main": "3,7"}}}))
    await agent.restart()
    await run(agent, "shared")
    assert agent.built.pods.allocations.pods == before


@simulated
async def test_pods_that_come_and_go_in_the_shared_pool_have_no_other_pod_placed_again(world, monkeypatch):
    agent = await started(world, ResourceManagerSettings())
    await run(agent, "odd", guaranteed(3))
    await restart_with(agent, managers(full_pcpus_only=True))
    await run(agent, "first")
    assert "is not pinned" in problems(agent)[0]
    books, asked = agent.built.pods.allocations, []
    demands = books.demands
    monkeypatch.setattr(books, "demands", lambda pod: asked.append(pod.uid) or demands(pod))
    await run(agent, "second")
    assert set(asked) - {agent.view("first").pod.uid} == {agent.view("second").pod.uid}


@simulated
async def test_a_running_pod_is_pinned_once_there_is_room(world):
    agent = await started(world, ResourceManagerSettings())
    await run(agent, "one", guaranteed(4))
    await run(agent, "two", guaranteed(4))
    await restart_with(agent, managers())
    await until(lambda: problems(agent))
    pinned, other = ("one", "two") if "two" in problems(agent)[0] else ("two", "one")
    agent.remove(pinned)
    await until(lambda: cpus(agent, other) == "2-3,6-7" and not problems(agent))


@simulated
async def test_a_resize_leaves_containers_where_they_run_unless_one_comes_to_ask_for_whole_cpus(world):
    gates = {"InPlacePodVerticalScaling", "InPlacePodVerticalScalingExclusiveCPUs"}
    give_machine(world.host)
    world.configure(resource_managers=managers(), gates=frozenset(gates), cluster={"kubeconfig": "/k"})
    agent = await SimAgent(world).start()

    def sized(generation, **counts):
        return [
            api_pod(name, {"generation": generation}, containers=[guaranteed(count)])
            for name, count in counts.items()
        ]

    agent.want(*sized(1, pinned=2, shared="500m", grown="500m"))
    for name in ("pinned", "shared", "grown"):
        await agent.until(name)
    agent.want(*sized(2, pinned=3, shared="700m", grown=1))
    await until(lambda: (resources(agent, "shared").cpu_quota, cpus(agent, "grown")) == (70_000, "4"))
    await until(lambda: (cpus(agent, "pinned"), cpus(agent, "shared")) == ("1,5", "0,2-3,6-7"), within=1)


@simulated
async def test_an_observer_shows_what_the_kubelet_has_given_to_pods_that_run(world):
    agent = await started(world, ResourceManagerSettings())
    await run(agent, "theirs")
    entries = {agent.view("theirs").pod.uid: {"main": "1,5"}, "gone": {"main": "2"}}
    world.files.put(KUBELET_STATE, json.dumps({"entries": entries}))
    world.configure(mode="observe")
    await restart_with(agent, managers())
    await agent.core.view.connected()
    report = await topology_report(agent.core, agent.built.pods, world.host)
    assert [(each.pod, each.cpus) for each in report.holders] == [("default/theirs-node", (1, 5))]
    assert report.shared_pool == (0, 2, 3, 4, 6, 7)


@simulated
async def test_a_reserved_cpu_that_is_not_online_is_named(world):
    agent = await started(world, managers(reserved=frozenset({0, 64})))
    assert "reservedSystemCPUs: names CPUs 64" in problems(agent)[0]


def counters(agent):
    return manager_counters(page(agent.registry, gzip=False).decode())


async def refuse(agent, name, *containers):
    agent.add(name, containers=list(containers))
    return await agent.until(name, lambda status: status.phase == "Failed")


@simulated
async def test_the_metrics_count_each_containers_request_and_who_refused_it(world):
    agent = await started(world, managers("single-numa-node", memory=True, full_pcpus_only=True))
    await run(agent, "shared")
    await run(agent, "pinned", guaranteed(2))
    await refuse(agent, "odd", guaranteed(2), guaranteed(1, name="odd"))
    await refuse(agent, "wide", guaranteed(6))
    aligned = "container_aligned_compute_resources"
    assert counters(agent) == {
        "cpu_manager_pinning_requests_total": 3,
        "cpu_manager_pinning_errors_total": 1,
        "memory_manager_pinning_requests_total": 2,
        "topology_manager_admission_requests_total": 4,
        "topology_manager_admission_errors_total": 2,
        "topology_manager_admission_duration_ms_count": 4,
        f'{aligned}_count{{boundary="numa_node",scope="container"}}': 3,
        f'{aligned}_count{{boundary="physical_cpu",scope="container"}}': 2,
        f'{aligned}_count{{boundary="uncore_cache",scope="container"}}': 1,
        f'{aligned}_failure_count{{boundary="numa_node",scope="container"}}': 1,
        f'{aligned}_failure_count{{boundary="physical_cpu",scope="container"}}': 1,
    }
    assert f"# TYPE kubelet_{aligned}_count counter" in page(agent.registry, gzip=False).decode()


@simulated
async def test_a_container_that_lacks_only_memory_is_not_told_that_its_cpus_are_short_too(world):
    agent = await started(world, managers("best-effort", memory=True))
    await run(agent, "small", guaranteed("100m"))
    status = await refuse(agent, "large", guaranteed(6, "3Gi"))
    assert "cpu: 6 fits on node 0+1 (free: 3 on node 0, 4 on node 1)" in status.message
    assert counters(agent)["memory_manager_pinning_errors_total"] == 1


@simulated
async def test_without_a_manager_there_are_none_of_their_metrics(world):
    agent = await started(world, ResourceManagerSettings())
    await run(agent, "plain", guaranteed(1))
    assert b"_manager_pinning" not in page(agent.registry, gzip=False)
