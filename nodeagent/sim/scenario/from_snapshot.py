"""A starting scenario from what a live agent says of its node."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from nodeagent.config.defaults import HARD_THRESHOLDS
from nodeagent.images.reports import ImageReport, title
from nodeagent.model.rules import RULES, Rules
from nodeagent.model.times import format_age
from nodeagent.server.snapshot_answer import PodFacts, SnapshotAnswer, Usage
from nodeagent.sim.scenario.model import DiskName
from nodeagent.sim.scenario.read_images import UNPACK_FACTOR, full_name
from nodeagent.sim.scenario.read_pods import MAX_NAME, MAX_SIDECARS
from nodeagent.sim.scenario.units import spell_size

ADVICE = """\
# The node as it is now. It stands still: no pod comes, goes or grows, so most settings play out the same.
# To get what happens on it, run: nodeagent snapshot --record 1h
# Or add that yourself (every, diskGrowth, memoryGrowth, files, restarts).
# A runtime does not say which layers images share, so here each image has its own, sized to fit the disk.
"""

MOST_UNPACKING = 5.0


def scenario_from(node: SnapshotAnswer) -> dict[str, Any]:
    names = {image.id: scenario_names(image.id, image.names, node.sandbox_image) for image in node.images}
    pods = [pod for pod in node.pods if not names.keys().isdisjoint(pod.image_ids)]
    written = sum(pod.written_bytes for pod in pods)
    beside_images = 0 if node.layout == "split-image" else written
    unpacking, scale = _fit_images(node, beside_images)
    of_images = int(sum(image.size_bytes for image in node.images) * scale * (1 + unpacking))
    others: dict[DiskName, float] = {
        "disk": _used(node.node_disk) - written + beside_images,
        "imageDisk": _used(node.image_disk) - of_images - beside_images,
    }
    if node.layout == "single":
        others = {"disk": others["imageDisk"]}
    machine = machine_keys(node, names, others, _used(node.memory) - sum(pod.memory_bytes for pod in pods))
    entries = PodEntries(names, node.node)
    heading = node_title(node.node, node.is_kubelets)
    return given(
        description=f"{heading} at {node.time}, standing still: see snapshot --record",
        duration="30d",
        settings=nested_settings(node.settings),
        node=machine,
        unpackFactor=unpacking,
        images=[_image(image, names[image.id], scale, node.time) for image in node.images],
        pods=[entries.entry(pod) for pod in sorted(pods, key=lambda pod: (pod.namespace, pod.name))],
    )


def node_title(name: str, is_kubelets: bool) -> str:
    return f"Node {name}" + " (a kubelet's: use --rules kubelet)" * is_kubelets


def rules_of(is_kubelets: bool) -> Rules:
    return RULES["kubelet" if is_kubelets else "nodeagent"]


def machine_keys(
    node: SnapshotAnswer, names: Mapping[str, Sequence[str]], disks: Mapping[DiskName, float], memory: float
) -> dict[str, Any]:
    """`disks` and `memory` are what is used by neither pods nor images."""
    sizes = {"disk": node.node_disk, "imageDisk": node.image_disk}
    sandbox_images = [
        names[image.id][0] for image in node.images if image.state == "SandboxImage" and image.id in names
    ]
    return given(
        layout=node.layout,
        **{name: _capacity(sizes[name], used) for name, used in disks.items()},
        memory=_capacity(node.memory, memory),
        cpus=node.cpus,
        sandboxImage=node.sandbox_image or next(iter(sandbox_images), None),
    )


def _fit_images(node: SnapshotAnswer, written: int) -> tuple[float, float]:
    """The unpack factor, and by how much listed sizes must shrink: they count a shared layer many times."""
    listed, unpacked = max(1, sum(image.size_bytes for image in node.images)), node.snapshot_bytes - written
    unpacking = round(min(max(unpacked / listed, 1), MOST_UNPACKING), 2) if unpacked > 0 else UNPACK_FACTOR
    room = max(0, node.image_disk.used_bytes - written) / (1 + unpacking)
    return unpacking, min(listed, room, unpacked if unpacked > 0 else listed) / listed


def scenario_names(image_id: str, listed: Sequence[str], sandbox_image: str) -> list[str]:
    """The first is what the scenario calls it."""
    names = _valid(name for name in listed if "@" not in name) or _valid(listed)[:1]
    names.sort(key=lambda name: [name] != _valid([sandbox_image]))
    return names or [f"untagged.invalid/{title(image_id, ())}:none"]


def _valid(names: Iterable[str]) -> list[str]:
    valid = []
    for name in names:
        try:
            valid.append(full_name(name))
        except ValueError:
            continue
    return list(dict.fromkeys(valid))


def _image(image: ImageReport, names: list[str], scale: float, now: str) -> dict[str, Any]:
    size = spell_size(image.size_bytes * scale)
    return given(name=names[0], aliases=names[1:], size=size) | present_keys(image, now)


def present_keys(image: ImageReport, now: str) -> dict[str, Any]:
    idle = datetime.fromisoformat(now) - datetime.fromisoformat(image.last_used or image.first_seen)
    return given(
        present=True,
        idle=format_age(idle.total_seconds()) if idle.total_seconds() >= 1 else None,
        pinned=image.state == "Pinned",
    )


class PodEntries:
    """Gives each pod an entry with a name of its own. `names` are the scenario's for images, by ID."""

    def __init__(self, names: Mapping[str, Sequence[str]], node_name: str) -> None:
        self._names = names
        self._node_name = node_name
        self._taken: set[tuple[str, str]] = set()
        self._stems: set[tuple[str, str]] = set()

    def entry(self, pod: PodFacts, repeats: bool = False) -> dict[str, Any]:
        """Those that repeat come last, since no number after their names may spell another's."""
        image, *sidecars = (self._names[each][0] for each in pod.image_ids if each in self._names)
        namespace = _label(pod.namespace)
        name = _label(pod.name.removesuffix(f"-{self._node_name}" * pod.static))
        spellings = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        barred = self._stems if repeats else set()
        name = next(
            each for each in spellings if (key := (namespace, each)) not in self._taken and key not in barred
        )
        self._taken.add((namespace, name))
        if not repeats and (numbered := re.fullmatch(r"(.*)-[0-9]+", name)):
            self._stems.add((namespace, numbered[1]))
        # The limits of some containers are no limit for a pod that has others.
        used = {"memory": pod.memory_bytes, "ephemeral-storage": pod.written_bytes}
        limits = {
            key: limit
            for key, limit in pod.limits.items()
            if limit >= max(used.get(key, 0), pod.requests.get(key, 0))
        }
        return given(
            name=name,
            namespace=None if namespace == "default" else namespace,
            image=image,
            sidecars=sidecars[:MAX_SIDECARS],
            memory=spell_size(pod.memory_bytes),
            disk=spell_size(pod.written_bytes),
            requests=_resources(pod.requests),
            limits=_resources(limits),
            priority=pod.priority,
            static=pod.static,
        )


def _label(text: str) -> str:
    """A foreign sandbox can call itself anything."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[: MAX_NAME - 5].strip("-") or "unnamed"


def _resources(amounts: Mapping[str, int]) -> dict[str, str]:
    sizes = {key: spell_size(amounts[key]) for key in ("memory", "ephemeral-storage") if key in amounts}
    return ({"cpu": f"{amounts['cpu']}m"} if "cpu" in amounts else {}) | sizes


def _used(usage: Usage) -> int:
    return min(usage.used_bytes, usage.capacity_bytes)


def _capacity(usage: Usage, used: float) -> dict[str, str]:
    size = usage.capacity_bytes
    return {"size": spell_size(size), "used": spell_size(min(max(0, used), size >> 20 << 20))}


def nested_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    # Each is spelt out, since a scenario would give a default to one that this node has off.
    hard = dict.fromkeys(HARD_THRESHOLDS, "0%") | settings.get("evictionHard", {})
    for name, value in {**settings, "evictionHard": hard}.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    return nested


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
