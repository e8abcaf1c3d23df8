"""What each pod's eviction would free on a disk that holds only images."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from nodeagent.images.collector import ImageCollector
from nodeagent.images.layout import LayoutFinder
from nodeagent.pressure.pod_usage import PodUsage
from nodeagent.pressure.signals import Resource
from nodeagent.stats.storage import Unmeasured


class ImageUsageMeter:
    def __init__(self, images: ImageCollector, layouts: LayoutFinder) -> None:
        self._images = images
        self._layouts = layouts

    async def measure(
        self, priorities: Mapping[str, int], resource: Resource, patience: float
    ) -> dict[str, PodUsage]:
        """For each pod that may be evicted, which `priorities` has by UID. Raises RuntimeFailure."""
        images = await self._images.keepers()
        keepers = {image.id: uids for image, uids in images.items()}
        cause, is_slow = "the runtime does not count their inodes", False
        if store := self._layouts.store:
            try:
                async with asyncio.timeout(patience) as deadline:
                    layers = _keepers_of_layers(await store.image_layers(), keepers)
                    amounts = {layer: await store.on_image_disk(layer) for layer in layers}
            except OSError as error:
                cause, is_slow = str(error) or "measuring it takes too long", deadline.expired()
            else:
                sizes = {
                    key: each.inodes if resource == "inodes" else each.bytes for key, each in amounts.items()
                }
                return _holdings(sizes, layers, priorities)
        # As listed, with the layers that they share.
        found = _holdings({image.id: image.size for image in images}, keepers, priorities)
        if resource != "inodes":
            return found
        unknown = PodUsage(0, (Unmeasured("images", "", cause, is_slow),))
        return {uid: unknown if held.amount else held for uid, held in found.items()}


def _keepers_of_layers(
    layers: Mapping[str, Collection[str]], keepers: Mapping[str, set[str]]
) -> dict[str, set[str]]:
    """Both arguments are by image ID."""
    found: dict[str, set[str]] = defaultdict(set)
    for image_id, uids in keepers.items():
        for layer in layers.get(image_id, ()):
            found[layer] |= uids
    return found


def _holdings(
    sizes: Mapping[str, int], keepers: Mapping[str, set[str]], priorities: Mapping[str, int]
) -> dict[str, PodUsage]:
    """What several pods keep goes only with the last of them, so it counts for those of the top priority."""
    own, shared = Counter[str](), Counter[str]()
    for key, uids in keepers.items():
        if uids <= priorities.keys():
            top = max(priorities[uid] for uid in uids)
            (own if len(uids) == 1 else shared).update(
                {uid: sizes[key] for uid in uids if priorities[uid] == top}
            )
    return {uid: PodUsage(own[uid], shared=shared[uid]) for uid in priorities}
