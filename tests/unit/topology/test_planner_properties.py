"""What must hold of the planners on any machine, lopsided ones too."""

import itertools
from collections import Counter
from random import Random

import pytest

from nodeagent.config.settings import TopologyManagerSettings
from nodeagent.model.causes import NumaMisfit
from nodeagent.model.cpuset import format_cpuset, parse_cpuset
from nodeagent.pods.topology.checkpoint import from_annotation, to_annotation, without_clashes
from nodeagent.topology.assignment import Demand, exclusive_cpus, memory_blocks
from nodeagent.topology.cpu_manager import shared_pool
from nodeagent.topology.device_manager import DevicePool, DeviceShortage
from nodeagent.topology.hints import Hint, merge_hints, node_sets
from nodeagent.topology.machine import Cpu, NumaNode, Topology
from nodeagent.topology.plan import Allocatable, place_pod
from tests.support.topology import managers

GPU, HUGE = "example.com/gpu", "hugepages-2Mi"
OPTIONS = (
    *("full_pcpus_only", "strict_reservation", "distribute_across_numa"),
    *("distribute_across_cores", "prefer_uncore_cache", "align_by_socket"),
)


def random_machine(random):
    """Cores may differ in threads, and a NUMA node may have no CPUs or no huge pages."""
    nodes, sockets = sorted(random.sample(range(6), random.randint(1, 4))), random.randint(1, 3)
    threads, places = random.choice([[1], [2], [2], [4], [1, 2]]), []
    for core in range(random.randint(2, 12)):
        place = core, random.randrange(sockets), random.choice(nodes), random.randrange(3)
        places += [place] * random.choice(threads)
    random.shuffle(places)
    cpus = {number: Cpu(places.index(place), *place[1:]) for number, place in enumerate(places)}
    return Topology(
        cpus,
        {n: NumaNode(random.randint(2, 9) << 28, {HUGE: random.choice([0, 1 << 27])}) for n in nodes},
    )


def random_pod(random):
    kinds = [random.choice(["init", "sidecar"]) for _ in range(random.randint(0, 2))]
    return [
        Demand(
            f"{kind}{number}",
            kind == "init",
            kind == "sidecar",
            random.choice([0, 1, 2, 2, 4, 5]),
            {"memory": random.randint(1, 9) << 26} | random.choice([{}, {}, {HUGE: 1 << 26}]),
            random.choice([{}, {}, {GPU: 1}, {GPU: 2}]),
        )
        for number, kind in enumerate(kinds + ["main"] * random.randint(1, 2))
    ]


def devices_of(held):
    return {name for each in held.values() for name in each.devices.get(GPU, ())}


def check_pod(demands, held, machine, homes):
    for number, demand in enumerate(demands):
        own = held[demand.name]
        assert len(set(own.cpus)) == demand.cpus
        assert len(set(own.devices.get(GPU, ()))) == demand.devices.get(GPU, 0)
        if not demand.is_init:
            assert {block.type: block.size for block in own.memory} == demand.memory
        for earlier in (held[each.name] for each in demands[:number] if not each.is_init):
            assert set(earlier.cpus).isdisjoint(own.cpus)
            assert set(earlier.devices.get(GPU, ())).isdisjoint(own.devices.get(GPU, ()))
        settings = machine.settings
        if settings.topology.policy == "single-numa-node" and not settings.cpu.align_by_socket:
            nodes = {machine.topology.cpus[cpu].numa_node for cpu in own.cpus} | set(own.memory_nodes)
            assert len(nodes | {homes[name][0] for name in own.devices.get(GPU, ())}) == 1


def check_node(pods, machine):
    cpus = [cpu for held in pods.values() for cpu in exclusive_cpus([held])]
    devices = [name for held in pods.values() for name in devices_of(held)]
    assert len(cpus) == len(set(cpus)) and len(devices) == len(set(devices))
    pool = shared_pool(machine.topology, machine.settings.cpu, machine.reserved_cpus, frozenset(cpus))
    assert pool and pool.isdisjoint(cpus) and machine.reserved_cpus.isdisjoint(cpus)
    assert set(cpus) <= machine.topology.cpus.keys()
    promised = Counter()
    for block in memory_blocks(pods.values()):
        promised[block.numa_affinity, block.type] += block.size
    for nodes, resource in promised:
        within = sum(
            size for key, size in promised.items() if key[1] == resource and set(key[0]) <= set(nodes)
        )
        assert within <= sum(machine.memory[node][resource] for node in nodes)
    # Only best-effort may pick one node out of a group, as it does in the kubelet.
    if machine.settings.topology.policy != "best-effort":
        for (one, _), (other, _) in itertools.combinations(promised, 2):
            assert one == other or set(one).isdisjoint(other)


@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted", "single-numa-node"])
def test_nothing_is_given_twice_and_each_gets_what_it_asks_for(policy):
    outcomes = Counter()
    for seed in range(60):
        random = Random(f"{policy} {seed}")
        topology, options = random_machine(random), {name: random.random() < 0.25 for name in OPTIONS}
        options |= {"reserved": frozenset(random.choice([(), (0,), (1, 99), (99,)]))}
        settings = managers(policy, random.choice(["pod", "container"]), memory=True, **options)
        machine, pods = Allocatable.of(topology, settings), {}
        homes = {f"gpu{number}": (random.choice(list(topology.nodes)),) for number in range(5)}
        for uid in map(str, range(12)):
            if pods and random.random() < 0.3:
                del pods[random.choice(list(pods))]
            taken, before = set().union(*map(devices_of, pods.values())), dict(pods)
            pool, demands = DevicePool(homes, tuple(sorted(homes.keys() - taken))), random_pod(random)
            try:
                held = place_pod(demands, machine, pods.values(), {GPU: pool})
            except DeviceShortage:
                continue
            assert pods == before
            outcomes[type(held)] += 1
            if not isinstance(held, NumaMisfit):
                pods[uid] = from_annotation(to_annotation(held))
                assert pods[uid] == held
                check_pod(demands, held, machine, homes)
                check_node(pods, machine)
        stale = [(f"stale {uid}", [held]) for uid, held in pods.items() if exclusive_cpus([held])]
        assert without_clashes([*((uid, [{}, held]) for uid, held in pods.items()), *stale]) == pods
    assert min(outcomes[dict], outcomes[NumaMisfit]) > 80


def test_merging_hints_finds_what_trying_every_combination_finds():
    topology = Topology({}, dict.fromkeys(range(3), NumaNode(0)))
    for seed in range(300):
        random = Random(seed)
        offers = [
            [Hint(nodes, random.random() < 0.3) for nodes in random.sample(list(node_sets(range(3))), 3)]
            for _ in range(random.randint(1, 3))
        ]
        needed, merged = max(min(len(hint.nodes) for hint in offer) for offer in offers), []
        for hints in itertools.product(*offers):
            if nodes := tuple(sorted(set.intersection(*(set(hint.nodes) for hint in hints)))):
                is_preferred = all(hint.preferred and hint.nodes == nodes for hint in hints)
                width = (
                    (0, len(nodes)) if is_preferred else (1 + (len(nodes) > needed), abs(len(nodes) - needed))
                )
                merged.append((width, sum(2**node for node in nodes), nodes, is_preferred))
        best = Hint(*min(merged)[2:]) if merged else Hint((0, 1, 2))
        assert merge_hints(offers, topology, TopologyManagerSettings("best-effort")) == best
        strict = merge_hints(offers, topology, TopologyManagerSettings("restricted"))
        assert strict == (best if best.preferred else None)


@pytest.mark.parametrize("text", ["", "0", "0-1", "0,2-4,6-7", "65535"])
def test_a_cpuset_is_written_as_the_kernel_writes_it(text):
    assert format_cpuset(parse_cpuset(text)) == text
