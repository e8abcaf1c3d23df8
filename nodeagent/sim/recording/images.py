"""The images of a history: their names, their layers, their pulls, and which are new at each repeat."""

import bisect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nodeagent.images.reports import title
from nodeagent.model.image_reference import repository_of
from nodeagent.sim.recording.history import FRAME_SECONDS, ImageChange, NodeHistory
from nodeagent.sim.scenario.from_snapshot import scenario_names
from nodeagent.sim.scenario.read_images import MAX_LAYERS


@dataclass(frozen=True)
class ImageStep:
    """A pull or a removal, with the listed bytes by which it changed what is stored."""

    change: ImageChange
    began: float
    ended: float
    size: int
    has_pod: bool = False


@dataclass(frozen=True)
class ImageLayers:
    """Layers that always come together are taken as one."""

    shared: dict[str, int]  # sizes, by a name that we give
    below: dict[str, list[str]]  # names of those, by image ID
    own: dict[str, int]

    def stored(self, image_ids: Iterable[str]) -> int:
        ids = list(image_ids)
        names = {name for image_id in ids for name in self.below[image_id]}
        return sum(self.own[image_id] for image_id in ids) + sum(self.shared[name] for name in names)


def image_names(history: NodeHistory) -> dict[str, list[str]]:
    """By ID. When a tag has moved to a later image, that gets its ID after the tag."""
    taken: set[str] = set()
    names = {}
    for image in history.images.values():
        listed = scenario_names(image.id, image.names, history.node.sandbox_image)
        free = [name for name in listed if name not in taken]
        tag = listed[0].rpartition(":")[2][:64]
        names[image.id] = free or [f"{repository_of(listed[0])}:{tag}-{title(image.id, ())}"]
        taken.update(names[image.id])
    return names


def families_of(names: Mapping[str, list[str]]) -> dict[str, str]:
    """By ID. Versions of one image differ in their tag, or in a number in their repository's name."""
    return {image_id: re.sub(r"[0-9]+", "0", repository_of(each[0])) for image_id, each in names.items()}


def image_layers(history: NodeHistory) -> ImageLayers:
    holders: dict[tuple[str, int], list[str]] = defaultdict(list)
    for image_id in history.images:
        for layer in history.layers.get(image_id, {}).items():
            holders[layer].append(image_id)
    sizes: Counter[tuple[str, ...]] = Counter()
    for (_, size), image_ids in holders.items():
        if len(image_ids) > 1:
            sizes[tuple(image_ids)] += size
    own = {image.id: image.size_bytes for image in history.images.values()}
    layers = ImageLayers({}, {image_id: [] for image_id in own}, own)
    for number, (together, size) in enumerate(sizes.most_common(), 1):
        if size >= 1 << 10 and all(len(layers.below[each]) < MAX_LAYERS for each in together):
            layers.shared[name := f"shared-{number}"] = size
            for image_id in together:
                layers.below[image_id].append(name)
                own[image_id] = max(0, own[image_id] - size)
    return layers


def image_steps(history: NodeHistory, layers: ImageLayers) -> list[ImageStep]:
    """In order. No runtime tells how long a pull took: it is how long its pod waited for the container."""
    waits: dict[str, list[tuple[float, float]]] = defaultdict(list)  # by ID: until when, and since when
    for life in history.pods:
        moments = [life.start, *life.created.values()]
        for image_id, (since, until) in zip(life.created, itertools.pairwise(moments), strict=True):
            bisect.insort(waits[image_id], (until, since))
    in_turn = history.node.settings.get("serializeImagePulls", True)
    copies = Counter(name for image_id in history.present_at_start for name in layers.below[image_id])
    steps, last_pull = [], 0.0
    for change in history.changes:
        below = layers.below[change.image_id]
        alone = [name for name in below if copies[name] == int(not change.is_pull)]
        size = layers.own[change.image_id] + sum(layers.shared[name] for name in alone)
        (copies.update if change.is_pull else copies.subtract)(below)
        if not change.is_pull:
            steps.append(ImageStep(change, change.after, change.by, -size))
            continue
        # A frame is timed as it arrives, a little after its images were listed.
        waiting = [
            (until, since)
            for until, since in waits[change.image_id]
            if since <= change.by and until >= change.after - FRAME_SECONDS
        ]
        ended = min(change.by, waiting[0][0]) if waiting else change.by
        began = max(0, min(since for _, since in waiting)) if waiting else change.after
        if in_turn and last_pull < ended:
            began = max(began, last_pull)
        steps.append(ImageStep(change, min(began, ended), ended, size, has_pod=bool(waiting)))
        last_pull = ended
    return steps


def new_images(history: NodeHistory, families: Mapping[str, str]) -> set[str]:
    """The IDs of those that are one version in a row of many, so that a repeat must pull the next."""
    starts: dict[str, list[float]] = defaultdict(list)
    for life in history.pods:
        for image_id in life.created:
            starts[image_id].append(life.start)
    pulled: dict[str, list[float]] = defaultdict(list)
    for change in history.changes:
        if change.is_pull and change.image_id not in history.present_at_start:
            pulled[change.image_id].append(change.by)
    arrivals: dict[str, list[str]] = defaultdict(list)
    for image_id in pulled:
        arrivals[families[image_id]].append(image_id)
    versions = Counter(families.values())

    def is_kept_up(image_id: str) -> bool:
        times = starts[image_id] or [0]
        return len(pulled[image_id]) > 1 or max(times) - min(times) > history.length / 2

    def is_a_pool(image_ids: list[str]) -> bool:
        """New ones have stopped coming, and pods have gone back to earlier ones."""
        times = [pulled[image_id][0] for image_id in image_ids]
        longest = max((later - earlier for earlier, later in itertools.pairwise(times)), default=0)
        went_back = any(start > times[-1] for image_id in image_ids[:-1] for start in starts[image_id])
        return went_back and history.length - times[-1] > 2 * longest

    return {
        image_id
        for family, image_ids in arrivals.items()
        if versions[family] > 1 and not is_a_pool(image_ids)
        for image_id in image_ids
        if not is_kept_up(image_id)
    }
