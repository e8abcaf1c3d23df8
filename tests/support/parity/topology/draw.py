"""A random case for each seed."""

from random import Random

from tests.support.devices import RESOURCE
from tests.support.parity.topology.case import Case, Container, Step
from tests.support.parity.topology.machine import Machine

POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
_STEPS = 16
_EVICTION_MIB = 100


def draw(seed):
    random = Random(f"topology {seed}")
    machine = _machine(random)
    # These go round, so that any eight seeds in a row have each policy in each scope.
    settings = {
        "topologyManagerPolicy": POLICIES[seed % 4],
        "topologyManagerScope": ("container", "pod")[seed // 4 % 2],
        "evictionHard": {"memory.available": f"{_EVICTION_MIB}Mi"},
    }
    if random.random() < 0.5:
        settings["topologyManagerPolicyOptions"] = {"prefer-closest-numa-nodes": "true"}
    if random.random() < 0.9:
        settings |= _cpu_settings(random, machine)
    if random.random() < 0.6:
        settings |= _memory_settings(random, machine)
    devices = _devices(random, machine) if random.random() < 0.5 else {}
    steps, added = [], []
    for number in range(1, _STEPS + 1):
        if len(added) > 2 and random.random() < 0.35:
            steps.append(Step(added.pop(random.randrange(len(added)))))
        else:
            added.append(f"p{number}")
            steps.append(Step(added[-1], _containers(random, machine, devices)))
    return Case(seed, machine, settings, devices, steps)


def _machine(random):
    sockets, nodes = random.choice(
        [(1, 1), (2, 1), (1, 2), (2, 2), (2, 2), (1, 4), (2, 4), (2, 4), (3, 3), (4, 4)]
    )
    parts = max(sockets, nodes)
    caches = random.choice([sockets, parts, 2 * parts, 2 * parts])
    cores = max(caches, parts) * random.choice([2, 3, 4] if caches > parts else [3, 4, 6, 8])
    distances = [[10] * nodes for _ in range(nodes)]
    for one in range(nodes):
        for other in range(one):
            is_near = one * sockets // nodes == other * sockets // nodes
            distances[one][other] = distances[other][one] = random.choice([11, 12] if is_near else [21, 32])
    has_pages = random.random() < 0.6
    return Machine(
        sockets=sockets,
        caches=caches,
        cores=cores,
        threads=random.choice([1, 2, 2, 2]),
        numbering=random.choice(["adjacent", "split", "alternating"]),
        memory=[random.choice([12, 16, 16, 24]) << 10 for _ in range(nodes)],
        huge_pages={
            size: [random.choice(counts) * has_pages for _ in range(nodes)]
            for size, counts in {"2Mi": [0, 256, 512, 1024], "1Gi": [0, 2, 3]}.items()
        },
        distances=distances,
    )


def _cpu_settings(random, machine):
    spread = random.choice([None, "distribute-cpus-across-numa", "prefer-align-cpus-by-uncorecache"])
    options = [name for name in ("full-pcpus-only", "strict-cpu-reservation") if random.random() < 0.35]
    settings = {
        "cpuManagerPolicy": "static",
        "cpuManagerPolicyOptions": dict.fromkeys(filter(None, [spread, *options]), "true"),
    }
    if random.random() < 0.5:
        return settings | {"kubeReserved": {"cpu": random.choice(["100m", "1", "1500m", "2"])}}
    reserved = random.sample(range(machine.cores * machine.threads), random.choice([1, 2, 2]))
    return settings | {"reservedSystemCPUs": ",".join(map(str, sorted(reserved)))}


def _memory_settings(random, machine):
    nodes = sorted(random.sample(range(machine.nodes), random.randint(1, machine.nodes)))
    mib = {node: random.choice([512, 1024, 2048]) for node in nodes}
    return {
        "memoryManagerPolicy": "Static",
        "reservedMemory": [{"numaNode": node, "limits": {"memory": f"{mib[node]}Mi"}} for node in nodes],
        "systemReserved": {"memory": f"{sum(mib.values()) - _EVICTION_MIB}Mi"},
    }


def _devices(random, machine):
    places = [[node] for node in range(machine.nodes)] * 4 + [[]]
    if machine.nodes > 1:
        places.append([0, 1])
    return {f"d{number}": random.choice(places) for number in range(random.randint(3, 9))}


def _containers(random, machine, devices):
    kinds = random.choices(["init", "sidecar"], k=random.choice([0, 0, 0, 1, 1, 2, 3]))
    kinds += ["main"] * random.choice([1, 1, 1, 2, 2, 3])
    is_guaranteed = random.random() < 0.9
    return [
        Container(
            f"{kind}{number}",
            _limits(random, machine, len(kinds)) | _device_limit(random, kind, devices),
            {} if is_guaranteed else {"cpu": "100m"},
        )
        for number, kind in enumerate(kinds)
    ]


def _limits(random, machine, containers):
    """Mostly small enough for several pods to fit, and now and then more than a NUMA node has."""
    on_a_node = machine.cores * machine.threads // max(machine.nodes, 2)
    cpus = random.randint(1, max(2, int(on_a_node * random.choice([0.3, 0.5, 0.7, 1.8]) / containers)))
    if random.random() < 0.6:
        cpus += -cpus % machine.threads
    limits = {
        "cpu": str(cpus) if random.random() < 0.88 else random.choice(["500m", "1500m"]),
        "memory": f"{random.choice([128, 512, 512, 1024, 2048, 3072, 6144, 15360]) // containers}Mi",
    }
    for size, amounts in {"2Mi": ["64Mi", "256Mi", "768Mi"], "1Gi": ["1Gi", "1Gi", "3Gi"]}.items():
        if any(machine.huge_pages[size]) and random.random() < 0.3 / containers:
            limits[f"hugepages-{size}"] = random.choice(amounts)
    return limits


def _device_limit(random, kind, devices):
    if not devices or random.random() > 0.25:
        return {}
    # Of several that an init container leaves, the kubelet would pass on a random one.
    return {RESOURCE: "1" if kind == "init" else random.choice("1123")}
