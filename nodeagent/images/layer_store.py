"""Measures CRI-O's layers, which containers/storage keeps and CRI says little about. It only reads.

A root has a folder in `overlay` for each layer, and JSON lists of its layers, images and containers.
"""

import math
import posixpath
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from nodeagent.cri.usage import FilesystemUsage
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host, TreeUsage
from nodeagent.model.times import SECOND

# What can change is walked as often as containerd would, unless that would take much of a core.
SHORTEST_REST = 10.0
REST_PER_SECOND_OF_WALK = 50

_LayerId = Annotated[str, Meta(pattern=r"\A[0-9a-f]*\Z")]  # it becomes part of a path


class StoreRoots(Struct, frozen=True):
    images: str
    containers: str  # the same, unless `imagestore` is set

    @property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys((self.images, self.containers)))


def store_roots(image_mountpoint: str, container_mountpoint: str) -> StoreRoots | None:
    """From what ImageFsInfo names. None for a storage driver other than overlay."""
    if posixpath.basename(image_mountpoint) != "overlay-images":
        return None
    return StoreRoots(posixpath.dirname(image_mountpoint), posixpath.dirname(container_mountpoint))


class _StoreEntry(Struct, frozen=True, gc=False):
    id: str
    layer: _LayerId = ""  # an image's top one, or a container's own
    parent: _LayerId = ""  # of a layer


class LayerStore:
    """Every call raises OSError."""

    def __init__(self, roots: StoreRoots, host: Host, clock: Clock) -> None:
        self.roots = roots
        self._host = host
        self._clock = clock
        self._fixed: dict[str, TreeUsage] = {}  # by folder: an image's layer never changes
        self._changing: dict[str, TreeUsage] = {}
        self._changing_time = 0
        self._rests_until = -math.inf

    async def usage(self) -> dict[str, FilesystemUsage]:
        """All that each root holds."""
        of_images = {layer for layers in (await self.image_layers()).values() for layer in layers}
        if is_due := self._clock.monotonic() >= self._rests_until:
            self._changing, self._changing_time = {}, int(self._clock.wall() * SECOND)
        found, seen, walking = {}, set(), 0.0
        for root in self.roots.distinct:
            parts = []
            for folder in await self._host.offload_at(root, self._folders, root):
                seen.add(folder)
                if posixpath.basename(folder) in of_images:
                    parts.append(await self._walk_once(folder, self._fixed))
                else:
                    began = self._clock.monotonic()
                    parts.append(await self._walk_once(folder, self._changing))
                    walking += self._clock.monotonic() - began
            total = _total(parts)
            found[root] = FilesystemUsage(self._changing_time, root, total.bytes, total.inodes)
        if is_due:
            self._rests_until = self._clock.monotonic() + max(
                SHORTEST_REST, REST_PER_SECOND_OF_WALK * walking
            )
        self._fixed = {folder: usage for folder, usage in self._fixed.items() if folder in seen}
        return found

    async def image_layers(self) -> dict[str, set[str]]:
        """The IDs of each image's layers, by its own."""
        images = await self._list("images")  # first: an image is listed only after its layers are
        parents = {layer.id: layer.parent for layer in await self._list("layers")}
        found: dict[str, set[str]] = {}
        for image in images:
            layer, layers = image.layer, found.setdefault(image.id, set())
            while layer and layer not in layers:
                layers.add(layer)
                layer = parents.get(layer, "")
        return found

    async def on_image_disk(self, layer: str) -> TreeUsage:
        """What this layer of an image takes there."""
        return await self._walk_once(f"{self.roots.images}/overlay/{layer}", self._fixed)

    async def writable_layers(self) -> dict[str, str]:
        """Their folders, by the ID of a container, running or dead."""
        containers = await self._list("containers")
        return {c.id: f"{self.roots.containers}/overlay/{c.layer}/diff" for c in containers if c.layer}

    async def _walk_once(self, folder: str, known: dict[str, TreeUsage]) -> TreeUsage:
        if (usage := known.get(folder)) is None:
            try:
                usage = await self._host.offload_at(folder, self._host.files.tree_usage, folder)
            except FileNotFoundError:
                return TreeUsage(0, 0)  # removed since it was listed
            if not usage.unread:
                known[folder] = usage
        return usage

    async def _list(self, kind: str) -> list[_StoreEntry]:
        return [
            entry
            for root in self.roots.distinct
            for entry in await self._host.offload_at(root, self._read_list, root, kind)
        ]

    def _read_list(self, root: str, kind: str) -> list[_StoreEntry]:
        entries: list[_StoreEntry] = []
        for path in (f"{root}/overlay-{kind}/{prefix}{kind}.json" for prefix in ("", "volatile-")):
            try:
                text = self._host.files.read(path) or b"[]"
                entries += msgspec.json.decode(text, type=list[_StoreEntry] | None) or ()
            except FileNotFoundError:
                continue  # it is written with the first entry
            except msgspec.DecodeError as error:
                raise OSError(f"{path} is not the list that containers/storage writes: {error}") from None
        return entries

    def _folders(self, root: str) -> list[str]:
        names = self._host.files.names(root)
        layers = self._host.files.names(f"{root}/overlay") if "overlay" in names else []
        lists = [name for name in names if name.startswith("overlay-")]
        return [*(f"{root}/overlay/{name}" for name in layers), *(f"{root}/{name}" for name in lists)]


def _total(parts: list[TreeUsage]) -> TreeUsage:
    return TreeUsage(sum(part.bytes for part in parts), sum(part.inodes for part in parts))
