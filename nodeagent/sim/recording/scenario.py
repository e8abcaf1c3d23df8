"""From a history to the scenario that replays and repeats it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nodeagent.documents.tree import MAX_VALUES
from nodeagent.model.image_reference import repository_of
from nodeagent.model.rules import Rules
from nodeagent.server.snapshot_answer import PodFacts, SnapshotAnswer
from nodeagent.sim.recording.disks import PRECISION, OtherUse, cost_on_disk, other_use
from nodeagent.sim.recording.history import NodeHistory
from nodeagent.sim.recording.images import (
    ImageLayers,
    ImageStep,
    families_of,
    image_layers,
    image_names,
    image_steps,
    new_images,
)
from nodeagent.sim.recording.notes import filling, missed
from nodeagent.sim.recording.pods import PlayedPod, Ramp, played_pods, pod_entry
from nodeagent.sim.runtime import SANDBOX_IMAGE
from nodeagent.sim.scenario.from_snapshot import (
    MOST_UNPACKING,
    PodEntries,
    given,
    machine_keys,
    nested_settings,
    node_title,
    present_keys,
    rules_of,
)
from nodeagent.sim.scenario.model import DiskName
from nodeagent.sim.scenario.read import MAX_FILES
from nodeagent.sim.scenario.read_images import MAX_IMAGES, UNPACK_FACTOR, full_name
from nodeagent.sim.scenario.read_pods import MAX_PODS
from nodeagent.sim.scenario.read_recording import most_repeats
from nodeagent.sim.scenario.units import DAY, spell_size, spell_time

DURATION = 30 * DAY
GROWTH_STEPS = 500  # at most, for each disk
ROUND_SECONDS = 10  # removals that lie so close together are of one round

# How many keys and values each takes in the file, at most.
_VALUES_OF_POD, _VALUES_OF_IMAGE, _VALUES_OF_PULL, _OTHER_VALUES = 30, 24, 13, 5000


@dataclass(frozen=True)
class RecordedScenario:
    keys: dict[str, Any]
    rules: Rules  # those that the node ran by
    notes: list[str]  # what was cut or missed


def is_full(history: NodeHistory) -> bool:
    """Then little more would fit into a scenario's file."""
    of_pods = sum(
        _VALUES_OF_POD + len(life.created) + 2 * len(life.facts.requests) + 2 * len(life.facts.limits)
        for life in history.pods
    )
    of_images = _VALUES_OF_IMAGE * len(history.images)
    of_pulls = _VALUES_OF_PULL * sum(change.is_pull for change in history.changes)  # if no pod made them
    return (
        of_pods + of_images + of_pulls > MAX_VALUES - _OTHER_VALUES or len(history.images) > 0.95 * MAX_IMAGES
    )


def recorded_scenario(history: NodeHistory) -> RecordedScenario:
    node, length = history.node, max(1, round(history.length))
    names, layers = image_names(history), image_layers(history)
    families, steps = families_of(names), image_steps(history, layers)
    seen = played_pods(history, families)
    pods = seen + _pullers(steps)
    cost, scale_at_start = _fit(history, layers, steps, seen)
    # Listed sizes that count shared layers many times can cost less than a byte for each.
    unpacking, scale = round(max(0, cost - 1), 2), min(cost, 1)
    at_start = layers.stored(history.present_at_start) * cost * scale_at_start
    others = {
        disk: other_use(history, disk, seen, steps, at_start, cost)
        if disk == history.image_disk
        else other_use(history, disk, seen, (), 0, 0)
        for disk in history.used
    }
    lead_in, entries = _lead_in(history), PodEntries(names, node.node)
    standing = [pod_entry(pod, entries, lead_in, length) for pod in pods if not pod.repeats]
    coming = [pod_entry(pod, entries, lead_in, length) for pod in pods if pod.repeats]
    files = [_file(disk, file, length) for disk, other in others.items() for file in other.files]
    memory = statistics.median([used for _, used in history.other_memory.points] or [node.memory.used_bytes])
    machine = machine_keys(node, names, {disk: other.base for disk, other in others.items()}, memory)
    sandbox_image = full_name(machine.get("sandboxImage", SANDBOX_IMAGE))  # which no scenario pulls
    renewed = {each for each in new_images(history, families) if names[each][0] != sandbox_image}
    repeats, cut = _repeats(history, length, len(standing), len(coming), len(files), len(renewed))
    duration = min(lead_in + repeats * length, max(DURATION, lead_in + length))
    title = node_title(node.node, history.is_kubelets)
    keys = given(
        description=f"{title}, recorded for {spell_time(length)} from {node.time}",
        duration=spell_time(duration),
        settings=nested_settings(node.settings),
        node=machine,
        unpackFactor=unpacking or "0",
        layers={name: spell_size(size * scale * scale_at_start) for name, size in layers.shared.items()},
        images=_images(history, names, layers, steps, scale, scale_at_start, lead_in),
        pods=standing,
        files=[_growth(history, disk, other, duration) for disk, other in others.items() if other.growth],
        recording=given(
            at=lead_in and spell_time(lead_in),
            length=spell_time(length),
            happened=_happened(history, steps, scale),
            newImages=_patterns(renewed, names, history.present_at_start),
            pods=coming,
            files=files,
        ),
    )
    notes = [*cut, *filling(history, others, seen, duration), *missed(history, len(seen))]
    return RecordedScenario(keys, rules_of(history.is_kubelets), notes)


def _pullers(steps: Iterable[ImageStep]) -> list[PlayedPod]:
    """Only a pod pulls in a scenario, so a brief one stands for whatever else fetched an image."""
    return [
        PlayedPod(
            PodFacts("default", "pull", (step.change.image_id,), 0, 0, static=True),
            repeats=True,
            start=step.began,
            running_from=step.ended,
            finished=None,
            end=step.ended + 2,
            memory=Ramp(),
            written=Ramp(),
        )
        for step in steps
        if step.change.is_pull and not step.has_pod
    ]


def _fit(
    history: NodeHistory, layers: ImageLayers, steps: Sequence[ImageStep], pods: Sequence[PlayedPod]
) -> tuple[float, float]:
    """What a listed byte takes on disk, and by how much the first images must shrink to fit what was used."""
    node, stored = history.node, max(1, layers.stored(history.present_at_start))
    written = 0 if node.layout == "split-image" else sum(pod.written_bytes for pod in node.pods)
    unpacked = node.snapshot_bytes - written
    usual = 1 + (min(unpacked / stored, MOST_UNPACKING) if unpacked > 0 else UNPACK_FACTOR)
    cost = min(cost_on_disk(history, steps, pods) or usual, 1 + 2 * MOST_UNPACKING)
    room = max(0, history.used[history.image_disk][0] - written)
    return cost, min(1, room / (stored * cost))


def _images(
    history: NodeHistory,
    names: Mapping[str, list[str]],
    layers: ImageLayers,
    steps: Iterable[ImageStep],
    scale: float,
    scale_at_start: float,
    lead_in: float,
) -> list[dict[str, Any]]:
    unseen = _came_within(history.node, lead_in)  # since the kubelet's last round
    reports = {image.id: image for image in history.node.images}
    pull_times = defaultdict(list)
    for step in steps:
        if step.change.is_pull:
            pull_times[step.change.image_id].append(step.ended - step.began)
    images = []
    for image_id, (name, *aliases) in names.items():
        is_present, times = image_id in history.present_at_start, pull_times[image_id]
        keys = given(
            name=name,
            size=spell_size(layers.own[image_id] * scale * (scale_at_start if is_present else 1)),
            layers=layers.below[image_id],
            pullTime=times and spell_time(statistics.median(times)),
            aliases=is_present and aliases,
            present=is_present,
            unseen=is_present and image_id in unseen,
        )
        report = reports.get(image_id)
        images.append(keys | present_keys(report, history.node.time) if is_present and report else keys)
    return images


def _came_within(node: SnapshotAnswer, seconds: float) -> set[str]:
    """The IDs of those images. The ones that the agent found at its own start may be of any age."""
    now = datetime.fromisoformat(node.time)
    ages = {each.id: (now - datetime.fromisoformat(each.first_seen)).total_seconds() for each in node.images}
    limit = min(seconds, max(ages.values(), default=0) - 1)  # times are whole seconds
    return {image_id for image_id, age in ages.items() if age < limit}


def _lead_in(history: NodeHistory) -> int:
    """A simulated kubelet collects at 0, 5m and so on. A later start puts the recorded rounds there."""
    removals = [change.by for change in history.changes if not change.is_pull]
    if not (removals and (period := rules_of(history.is_kubelets).image_gc.period)):
        return 0

    def rounds_in_step(first: float) -> int:
        periods = ((at - first) / period for at in removals)
        return len({round(n) for n in periods if abs(n - round(n)) * period <= ROUND_SECONDS})

    return round(-max(removals, key=rounds_in_step)) % int(period)


def _file(disk: DiskName, file: tuple[float, float, float], length: int) -> dict[str, Any]:
    since, until, size = min(int(file[0]), length - 1), math.ceil(file[1]), file[2]
    stays = spell_time(max(1, min(until, length) - since))
    return {"at": spell_time(since), "for": stays, "size": spell_size(size), "disk": disk}


def _growth(history: NodeHistory, disk: DiskName, other: OtherUse, duration: float) -> dict[str, Any]:
    until_full = min(duration, history.capacity(disk) / other.growth)
    every = math.ceil(max(PRECISION * history.capacity(disk) / other.growth, until_full / GROWTH_STEPS))
    every = min(every, math.ceil(duration / 2))
    return given(
        size=spell_size(other.growth * every),
        every=spell_time(every),
        until=until_full < duration and spell_time(math.ceil(until_full + every)),
        disk=disk,
    )


def _repeats(
    history: NodeHistory, length: int, standing: int, coming: int, files: int, renewed: int
) -> tuple[int, list[str]]:
    """How many fit into a month and into a scenario's limits, and a note if it is the limits."""
    wanted = math.ceil(DURATION / length)
    room = {
        f"{MAX_PODS} pods": (MAX_PODS - standing) // coming if coming else wanted,
        f"{MAX_FILES} files": (MAX_FILES - 2 * (GROWTH_STEPS + 2)) // files if files else wanted,
        f"{MAX_IMAGES} images": most_repeats(len(history.images) + 1, renewed) if renewed else wanted,
    }
    limit = min(room, key=room.__getitem__)
    if (repeats := max(1, room[limit])) >= wanted:
        return wanted, []
    return repeats, [
        f"The duration is {repeats} repeats of the recording, and not {spell_time(DURATION)}:"
        f" more would pass a scenario's limit of {limit}."
    ]


def _happened(history: NodeHistory, steps: Sequence[ImageStep], scale: float) -> dict[str, Any]:
    def peak(disk: DiskName) -> str:
        return f"{100 * max(history.used[disk]) / history.capacity(disk):.1f}%"

    pulls = [step for step in steps if step.change.is_pull]
    return {
        "peakDisk": peak("disk"),
        **({"peakImageDisk": peak("imageDisk")} if "imageDisk" in history.used else {}),
        "peakMemory": f"{100 * history.peak_memory / history.node.memory.capacity_bytes:.1f}%",
        "pulls": len(pulls),
        "pulled": spell_size(sum(step.size for step in pulls) * scale),
        "removals": len(steps) - len(pulls),
    }


def _patterns(renewed: set[str], names: Mapping[str, list[str]], present: frozenset[str]) -> list[str]:
    """One for a whole repository, where that is exact."""
    pulled = defaultdict(list)
    for image_id, (name, *_) in names.items():
        if image_id not in present:
            pulled[repository_of(name)].append(image_id)
    patterns = []
    for repository, image_ids in pulled.items():
        chosen = [names[image_id][0] for image_id in image_ids if image_id in renewed]
        is_whole = len(chosen) == len(image_ids) and not any("@" in name for name in chosen)
        patterns += [f"{repository}:*"] if is_whole else chosen
    return patterns
