"""A machine, settings and steps; what an agent made of them; and the files in tests/cases/topology."""

import json

import msgspec
from msgspec import Struct

from nodeagent.lab.blueprint import BUSYBOX_IMAGE
from tests.support.machine import ROOT
from tests.support.parity.topology.machine import Machine

CASES = ROOT / "tests" / "cases" / "topology"


class Container(Struct, frozen=True, omit_defaults=True):
    name: str  # init... and sidecar... are init containers
    limits: dict[str, str]
    requests: dict[str, str] = {}  # those that are lower than the limits


class Step(Struct, frozen=True, omit_defaults=True):
    """Adds that pod, or without containers deletes it. One that is refused is deleted at once."""

    pod: str
    containers: list[Container] = []

    def manifest(self):
        """It waits for ever for a volume, as nothing could start on CPUs that are not there."""
        spec = {
            "automountServiceAccountToken": False,
            "volumes": [{"name": "absent", "hostPath": {"path": "/absent", "type": "Directory"}}],
        }
        for each in self.containers:
            container = {
                "name": each.name,
                "image": BUSYBOX_IMAGE,
                "resources": {"limits": each.limits, "requests": each.limits | each.requests},
                "volumeMounts": [{"name": "absent", "mountPath": "/absent"}],
            } | ({"restartPolicy": "Always"} if each.name.startswith("sidecar") else {})
            field = "containers" if each.name.startswith("main") else "initContainers"
            spec.setdefault(field, []).append(container)
        metadata = {"name": self.pod, "namespace": "default"}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


class Case(Struct, frozen=True):
    seed: int
    machine: Machine
    settings: dict
    devices: dict[str, list[int]]  # ID -> NUMA nodes
    steps: list[Step]


class Recording(Struct, frozen=True):
    case: Case
    kubelet: list[dict]  # what is allocatable, and then the outcome of each step


def held(holder):
    """What the pod-resources socket says of a container, or of all that is allocatable, in a fixed order."""
    memory = sorted(
        [block.memory_type, block.size, [node.ID for node in block.topology.nodes]] for block in holder.memory
    )
    devices = sorted(
        [name, *(node.ID for node in device.topology.nodes)]
        for device in holder.devices
        for name in device.device_ids
    )
    parts = {"cpus": sorted(holder.cpu_ids), "memory": memory, "devices": devices}
    return {name: part for name, part in parts.items() if part}


def holdings(listing):
    """Pod -> container -> what it holds, from the answer to List."""
    return {
        pod.name: {container.name: held(container) for container in pod.containers}
        for pod in listing.pod_resources
    }


def changes(before, after):
    """Between two `holdings`. A pod that is gone has None."""
    return {pod: after.get(pod) for pod in sorted(before | after) if before.get(pod) != after.get(pod)}


def agrees(kubelet, ours):
    """Whether two outcomes are the same. Our explanation may follow the kubelet's message."""
    said = kubelet.get("message", "")
    return ours.get("message", "").startswith(said) and ours | {"message": said} == kubelet | {
        "message": said
    }


def first_disagreement(case, kubelet, ours):
    """In words, or None. All later steps depend on it, so they tell nothing."""
    steps = ["allocatable", *(msgspec.json.encode(step).decode() for step in case.steps)]
    for number, (step, theirs, mine) in enumerate(zip(steps, kubelet, ours, strict=True)):
        if not agrees(theirs, mine):
            return (
                f"step {number}: {step}\n  kubelet:   {json.dumps(theirs)}\n  nodeagent: {json.dumps(mine)}"
            )
    return None


def record(case, kubelet):
    """With a line for each step and each outcome, so that a change shows where it is."""

    def compact(value):
        return msgspec.json.encode(value).decode()

    def lines(values):
        return "[\n" + ",\n".join(map(compact, values)) + "\n]"

    fields = [f'"{name}":{compact(getattr(case, name))},\n' for name in Case.__struct_fields__[:-1]]
    text = f'{{"case":{{{"".join(fields)}"steps":{lines(case.steps)}}},\n"kubelet":{lines(kubelet)}}}\n'
    (CASES / f"{case.seed}.json").write_text(text)


def recordings():
    return [msgspec.json.decode(path.read_bytes(), type=Recording) for path in sorted(CASES.glob("*.json"))]
