"""A starting scenario from what a live agent says of its node."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from nodeagent.config.defaults import HARD_THRESHOLDS
from nodeagent.images.reports import ImageReport, title
from nodeagent.model.times import format_age
from nodeagent.server.snapshot_answer import PodFacts, SnapshotAnswer, Usage
from nodeagent.sim.scenario.read_images import UNPACK_FACTOR, full_name
from nodeagent.sim.scenario.read_pods import MAX_NAME, MAX_SIDECARS

ADVICE = """\
# The node as it is now, standing still. Add what happens to it (every, diskGrowth, memoryGrowth, files,
# restarts) and play it with: nodeagent simulate FILE
# A runtime does not say which layers images share, so here each image has its own, sized to fit the disk.
"""

_KIB, _MIB = 1 << 10, 1 << 20
_MOST_UNPACKING = 5.0


def scenario_from(node: SnapshotAnswer) -> dict[str, Any]:
    names = {image.id: _names(image, node.sandbox_image) for image in node.images}
    pods = [pod for pod in node.pods if not names.keys().isdisjoint(pod.image_ids)]
    written = sum(pod.written_bytes for pod in pods)
    beside_images = 0 if node.layout == "split-image" else written
    unpacking, scale = _fit_images(node, beside_images)
    of_images = int(sum(image.size_bytes for image in node.images) * scale * (1 + unpacking))
    image_disk = _capacity(node.image_disk, of_images + beside_images)
    disks = {"disk": _capacity(node.node_disk, written - beside_images), "imageDisk": image_disk}
    sandbox_images = [names[image.id][0] for image in node.images if image.state == "SandboxImage"]
    machine = {
        "layout": node.layout,
        **({"disk": image_disk} if node.layout == "single" else disks),
        "memory": _capacity(node.memory, sum(pod.memory_bytes for pod in pods)),
        "cpus": node.cpus,
        "sandboxImage": node.sandbox_image or next(iter(sandbox_images), None),
    }
    return _given(
        description=f"Node {node.node} at {node.time}",
        duration="30d",
        settings=_nested(node.settings),
        node=_given(**machine),
        unpackFactor=unpacking,
        images=[_image(image, names[image.id], scale, node.time) for image in node.images],
        pods=list(_pods(pods, names, node.node)),
    )


def _fit_images(node: SnapshotAnswer, written: int) -> tuple[float, float]:
    """The unpack factor, and by how much listed sizes must shrink: they count a shared layer many times."""
    listed, unpacked = max(1, sum(image.size_bytes for image in node.images)), node.snapshot_bytes - written
    unpacking = round(min(max(unpacked / listed, 1), _MOST_UNPACKING), 2) if unpacked > 0 else UNPACK_FACTOR
    room = max(0, node.image_disk.used_bytes - written) / (1 + unpacking)
    return unpacking, min(listed, room, unpacked if unpacked > 0 else listed) / listed


def _names(image: ImageReport, sandbox_image: str) -> list[str]:
    """The first is what the scenario calls it."""
    names = _valid(name for name in image.names if "@" not in name) or _valid(image.names)[:1]
    names.sort(key=lambda name: [name] != _valid([sandbox_image]))
    return names or [f"untagged.invalid/{title(image.id, ())}:none"]


def _valid(names: Iterable[str]) -> list[str]:
    valid = []
    for name in names:
        try:
            valid.append(full_name(name))
        except ValueError:
            continue
    return list(dict.fromkeys(valid))


def _image(image: ImageReport, names: list[str], scale: float, now: str) -> dict[str, Any]:
    idle = datetime.fromisoformat(now) - datetime.fromisoformat(image.last_used or image.first_seen)
    return _given(
        name=names[0],
        aliases=names[1:],
        size=_size(image.size_bytes * scale),
        present=True,
        idle=format_age(idle.total_seconds()) if idle.total_seconds() >= 1 else None,
        pinned=image.state == "Pinned",
    )


def _pods(
    pods: Iterable[PodFacts], names: Mapping[str, list[str]], node_name: str
) -> Iterator[dict[str, Any]]:
    taken: set[tuple[str, str]] = set()
    for pod in sorted(pods, key=lambda pod: (pod.namespace, pod.name)):
        image, *sidecars = (names[image_id][0] for image_id in pod.image_ids if image_id in names)
        namespace, name = _label(pod.namespace), _label(pod.name.removesuffix(f"-{node_name}" * pod.static))
        spellings = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        name = next(each for each in spellings if (namespace, each) not in taken)
        taken.add((namespace, name))
        # The limits of some containers are no limit for a pod that has others.
        used = {"memory": pod.memory_bytes, "ephemeral-storage": pod.written_bytes}
        limits = {
            key: limit
            for key, limit in pod.limits.items()
            if limit >= max(used.get(key, 0), pod.requests.get(key, 0))
        }
        yield _given(
            name=name,
            namespace=None if namespace == "default" else namespace,
            image=image,
            sidecars=sidecars[:MAX_SIDECARS],
            memory=_size(pod.memory_bytes),
            disk=_size(pod.written_bytes),
            requests=_resources(pod.requests),
            limits=_resources(limits),
            priority=pod.priority,
            static=pod.static,
        )


def _label(text: str) -> str:
    """A foreign sandbox can call itself anything."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[: MAX_NAME - 5].strip("-") or "unnamed"


def _resources(amounts: Mapping[str, int]) -> dict[str, str]:
    sizes = {key: _size(amounts[key]) for key in ("memory", "ephemeral-storage") if key in amounts}
    return ({"cpu": f"{amounts['cpu']}m"} if "cpu" in amounts else {}) | sizes


def _capacity(usage: Usage, listed_elsewhere: int) -> dict[str, str]:
    used = min(usage.used_bytes, usage.capacity_bytes) - listed_elsewhere
    return {"size": _size(usage.capacity_bytes), "used": _size(max(0, used))}


def _size(size: float) -> str:
    in_mib = size >= 100 * _MIB or size % _MIB == 0
    return f"{int(size) // _MIB}Mi" if in_mib else f"{int(size) // _KIB}Ki"


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    # Each is spelt out, since a scenario would give a default to one that this node has off.
    hard = dict.fromkeys(HARD_THRESHOLDS, "0%") | settings.get("evictionHard", {})
    for name, value in {**settings, "evictionHard": hard}.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    return nested


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
