"""What each pod's eviction would free on a disk that holds only images."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping

from nodeagent.images.collector import ImageCollector
from nodeagent.images.layer_store import LayerStore
from nodeagent.images.layout import LayoutFinder
from nodeagent.pressure.pod_usage import PodUsage
from nodeagent.pressure.signals import Resource
from nodeagent.stats.storage import Unmeasured


def own_layers(layers: Mapping[str, Collection[str]], keepers: Mapping[str, str]) -> dict[str, list[str]]:
    """By UID, the layers that nothing but that pod keeps. Both arguments are by image ID."""
    kept_by: dict[str, set[str]] = defaultdict(set)
    for image_id, keeper in keepers.items():
        for layer in layers.get(image_id, ()):
            kept_by[layer].add(keeper)
    found: dict[str, list[str]] = defaultdict(list)
    for layer, (keeper, *others) in sorted(kept_by.items()):
        if keeper and not others:
            found[keeper].append(layer)
    return dict(found)


class ImageUsageMeter:
    def __init__(self, images: ImageCollector, layouts: LayoutFinder) -> None:
        self._images = images
        self._layouts = layouts

    async def measure(self, resource: Resource, patience: float) -> dict[str, PodUsage]:
        """By UID, for the pods that alone hold an image. Raises RuntimeFailure."""
        keepers = await self._images.keepers()
        sizes: dict[str, int] = defaultdict(int)
        for image, uid in keepers.items():
            if uid:
                sizes[uid] += image.size
        cause, is_slow = "the runtime does not count their inodes", False
        if sizes and (store := self._layouts.store):
            try:
                async with asyncio.timeout(patience) as deadline:
                    return await _in_layers(
                        store, {image.id: uid for image, uid in keepers.items()}, resource
                    )
            except OSError as error:
                cause, is_slow = str(error) or "the walk takes too long", deadline.expired()
        if resource == "inodes":
            return dict.fromkeys(sizes, PodUsage(0, (Unmeasured("images", "", cause, is_slow),)))
        return {
            uid: PodUsage(size) for uid, size in sizes.items()
        }  # as listed, with the layers that they share


async def _in_layers(store: LayerStore, keepers: dict[str, str], resource: Resource) -> dict[str, PodUsage]:
    found = {}
    for uid, layers in own_layers(await store.image_layers(), keepers).items():
        usage = await store.on_image_disk(layers)
        found[uid] = PodUsage(usage.inodes if resource == "inodes" else usage.bytes)
    return found
