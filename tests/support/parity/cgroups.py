"""`scripts/parity cgroups`: huge pages, qosReserved and the daemons' cgroups, on a node with all of them.

The lab is only shown huge pages, so none can be used. The VM test has real ones.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from nodeagent.model.quantity import to_units
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.cgroup_lab import DAEMON_CGROUPS, SAMPLES, make_cgroups, show_huge_pages, with_medium
from tests.support.parity.demos import looking
from tests.support.parity.inspect_node import cgroups, runtime
from tests.support.parity.side import AGENTS, started

_SETTINGS = DAEMON_CGROUPS | {"featureGates": {"QOSReserved": True}, "qosReserved": {"memory": "50%"}}
_PAGES = {"memory": "32Mi", "hugepages-2Mi": "4Mi"}
_UNSET = {"name": "UNSET", "valueFrom": {"resourceFieldRef": {"resource": "limits.hugepages-2Mi"}}}
_RUNNING = [
    *(yaml.safe_load(path.read_text()) for path in sorted(SAMPLES.iterdir())),
    pod("guaranteed", container={"resources": {"limits": {"cpu": "100m", "memory": "100Mi"}}}),
    pod("none", container={"env": [_UNSET]}, resources={"limits": _PAGES}),
    with_medium("group", "HugePages-2048Ki", _PAGES, securityContext={"fsGroup": 7}),
]
_STUCK = [
    with_medium("unrequested", "HugePages", {"memory": "32Mi"}),
    with_medium("other-size", "HugePages-1Gi", {"memory": "32Mi", "hugepages-2Mi": "0"}),
    with_medium("two-sizes", "HugePages", {"memory": "32Mi", "hugepages-2Mi": "0", "hugepages-1Gi": "0"}),
]
_REFUSED = [
    pod(name, container={"resources": {"limits": {"memory": "32Mi", resource: amount}}})
    for name, resource, amount in (
        ("too-many", "hugepages-2Mi", "30Mi"),
        ("none-set-aside", "hugepages-1Gi", "1Gi"),
        ("no-such-size", "hugepages-16Mi", "16Mi"),
    )
]
_NONE = {"hugepages-2Mi": "0"}  # so that those which are valid take none
_STATIC = {
    "valid": ({"limits": {"memory": "8Mi"} | _NONE}, None),
    "alone": ({"limits": _NONE}, None),
    "no-limit": ({"requests": {"memory": "8Mi"} | _NONE}, None),
    "unequal": ({"limits": _PAGES, "requests": _NONE}, None),
    "part": ({"limits": {"memory": "8Mi", "hugepages-2Mi": "3Mi"}}, None),
    "no-size": ({"limits": {"memory": "8Mi", "hugepages-big": "0"}}, None),
    "pod-valid": ({}, {"limits": {"memory": "8Mi"} | _NONE}),
    "pod-inherits": ({"requests": {"memory": "8Mi"}}, {"limits": _NONE}),
}


def add_arguments(parser):
    parser.add_argument("--all", action="store_true", help="also print what both agree on")


def run(options):
    with ThreadPoolExecutor() as pool:
        theirs, ours = pool.map(_observe, AGENTS)
    differing = [key for key in theirs if not _agrees(key, theirs[key], ours[key])]
    for key in theirs:
        if key in differing:
            print(f"FAILED {key}\n  kubelet:   {theirs[key]}\n  nodeagent: {ours[key]}")
        elif options.all:
            print(f"ok     {key}: {theirs[key]}")
    print(f"{len(theirs)} facts, {len(differing)} differ")
    return 1 if differing else 0


def _agrees(key, theirs, ours):
    """Our explanation follows the kubelet's message."""
    return ours.startswith(theirs) if key.endswith("/message") else ours == theirs


def _observe(agent):
    with started(agent) as side:
        show_huge_pages(side.lab, 16)
        make_cgroups(side.lab)
        looking.join(side, "--runtime-cgroups=/agent", settings=_SETTINGS)
        running = looking.run_pods(side, *_RUNNING)
        facts = _of_node(side)
        for found in running:
            facts |= _of_running(side, found)
        facts |= _of_resize(side) | _of_failing(side) | _of_static(side)
    with started(agent) as side:
        return facts | _of_nothing_left(side)


def _of_node(side):
    def system_containers():
        listed = side.get("/stats/summary").json()["node"].get("systemContainers", ())
        return sorted(each["name"] for each in listed)

    def enforced():
        return sorted(each["message"] for each in looking.events(side, "lab", "NodeAllocatableEnforced"))

    looking.happens(lambda: len(system_containers()) == len(enforced()) == 3, within=60)
    status = side.cluster.get(f"{NODES}/lab")["status"]
    places = Path(f"/proc/{side.process.pid}/cgroup").read_text().split()
    return {
        **{
            f"node/{kind}/{name}": status[kind].get(name)
            for kind in ("capacity", "allocatable")
            for name in ("memory", "hugepages-2Mi", "hugepages-1Gi")
        },
        **{f"cgroups/{name}": values for name, values in cgroups.of_node(side.lab).items()},
        **{f"cgroups{path}": cgroups.values(side.lab, path) for path in ("/daemons", "/kube")},
        "node/events": enforced(),
        "node/systemContainers": system_containers(),
        "agent/cgroups": [line.split(":")[1] for line in places if line.endswith("/agent/inner")],
    }


def _of_running(side, found):
    name = found["metadata"]["name"]
    has_volume = any(volume["name"] == "huge" for volume in found["spec"].get("volumes", ()))
    mounts = looking.execute(side, name, "grep /huge /proc/mounts") if has_volume else ""
    variables = looking.execute(side, name, "env").split()
    containers = runtime.list_pods(side.lab)[found["metadata"]["uid"]].latest
    limits = {
        name: sorted(each.info["config"]["linux"]["resources"].get("hugepage_limits", ()), key=str)
        for name, each in containers.items()
    }
    return {
        f"{name}/qosClass": found["status"]["qosClass"],
        f"{name}/resources": [each.get("resources") for each in found["status"]["containerStatuses"]],
        f"{name}/hugepage_limits": limits,
        f"{name}/mount": mounts,
        f"{name}/folder": mounts and looking.execute(side, name, "stat -c %a:%u:%g /huge"),
        f"{name}/variables": sorted(each for each in variables if each.startswith(("LIMIT=", "UNSET="))),
    }


def _of_resize(side):
    def resources(found):
        return found["status"]["containerStatuses"][0].get("resources", {})

    larger = {"requests": {"memory": "48Mi"}, "limits": {"memory": "48Mi"}}
    patch = {"spec": {"containers": [{"name": "main", "resources": larger}]}}
    side.cluster.patch(f"{DEFAULT}/pods/group/resize", patch, "strategic-merge")
    found = side.cluster.wait_for_pod(
        "group", lambda p: resources(p)["limits"]["memory"] == "48Mi", looking.PATIENCE
    )
    return {"resized/resources": resources(found)}


def _of_failing(side):
    facts = {}
    for manifest in (*_STUCK, *_REFUSED):
        side.cluster.run_pod(manifest)
    for name in (each["metadata"]["name"] for each in _STUCK):
        (event, *_) = wait_until(
            lambda n=name: looking.events(side, n, "FailedMount"), name, looking.PATIENCE
        )
        facts[f"{name}/message"] = event["message"]
    for name in (each["metadata"]["name"] for each in _REFUSED):
        status = side.cluster.wait_for_pod(name, lambda p: "reason" in p["status"], looking.PATIENCE)[
            "status"
        ]
        facts |= {f"{name}/{field}": status[field] for field in ("phase", "reason", "message")}
    return facts


def _of_static(side):
    """Whether each manifest is taken. Files are read in the order of their names."""
    for name, (resources, own) in _STATIC.items():
        whole = {"resources": own} if own else {}
        side.lab.add_manifest(name, pod(name, container={"resources": resources}, **whole))
    side.lab.add_manifest("z", pod("z"))
    wait_until(lambda: is_ready(looking.static_pod(side, "z") or {}), "the last manifest", looking.PATIENCE)
    return {f"manifest/{name}": looking.static_pod(side, name) is not None for name in _STATIC}


def _of_nothing_left(side):
    """Two Burstable pods request all of the node's memory, and qosReserved keeps all that they request."""
    everything = {"qosReserved": {"memory": "100%"}, "evictionHard": {"memory.available": "0%"}}
    looking.join(side, settings={"featureGates": _SETTINGS["featureGates"]} | everything)
    memory = to_units(side.cluster.get(f"{NODES}/lab")["status"]["allocatable"]["memory"])
    for name, size in (("some", 1 << 30), ("the-rest", memory - (1 << 30))):
        looking.run_pods(side, pod(name, container={"resources": {"requests": {"memory": str(size)}}}))
    return {f"nothing-left/{name}": values for name, values in cgroups.of_node(side.lab).items()}
