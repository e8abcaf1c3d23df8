"""Which disks hold the node's files, the images and the writable layers. Devices decide, not paths."""

import logging
import posixpath
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import dialect_of
from nodeagent.cri.usage import FilesystemUsage
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Disk, Files, Host
from nodeagent.images.layer_store import LayerStore, store_roots
from nodeagent.waiting import Live, SlowQuery

log = logging.getLogger(__name__)

LayoutKind = Literal["single", "dedicated-image", "split-image"]

SPLIT_GATE = "KubeletSeparateDiskGC"
MOUNT_TABLE = "/proc/self/mountinfo"
USAGE_PATIENCE = 0.5

_OVERLAY_ROOT = re.compile(r"/([^/ ]+)/rootfs .* - overlay .*[ ,]upperdir=(\S+?/snapshots/\d+/fs)\b")


class Layout(Struct, frozen=True):
    """Every path in it exists, so it can be measured."""

    kind: LayoutKind
    reason: str
    node_path: str
    image_path: str
    container_path: str
    content_path: str  # the runtime's root, unless that is known to be on the image filesystem
    image_usage: FilesystemUsage
    container_usage: FilesystemUsage
    image_disk_known: bool = True  # False: `image_path` is only the nearest folder that exists


class _Place(Struct, frozen=True):
    path: str
    disk: Disk
    exact: bool


class LayoutFinder:
    def __init__(
        self, runtime: RuntimeReader, view: RuntimeView, host: Host, settings: Live[Settings], clock: Clock
    ) -> None:
        self._runtime = runtime
        self._view = view
        self._host = host
        self._settings = settings
        self._clock = clock
        self.store: LayerStore | None = None  # as of the last `find`, if the runtime has one that we can read
        self._store_usage: SlowQuery[dict[str, FilesystemUsage]] = SlowQuery("layer-store")
        self._store_failure = ""
        self._moved_root = ""  # remembered, because only a running sandbox shows it
        # Changes when a `find` sees another layout, as after the runtime has been configured anew.
        self.places: Live[tuple[str | int, ...]] = Live(())

    async def find(self, with_usage: bool = False) -> Layout:
        """Asks the runtime each time. Raises RuntimeFailure or OSError.

        Where the runtime does not count its layers, the usage is unknown unless `with_usage` has them walked.
        """
        reported = await self._runtime.image_filesystems()
        if not reported.images or not reported.images[0].mountpoint:
            raise RuntimeFailure("the runtime names no image filesystem")
        images = reported.images[0]
        containers = next((usage for usage in reported.containers[:1] if usage.mountpoint), images)
        info = self._view.info.value or await self._runtime.info()
        if not dialect_of(info).has_layer_store:
            self.store = None
            return await self._measure(images, containers, info.root_dir)
        roots = store_roots(images.mountpoint, containers.mountpoint)
        if roots != (self.store.roots if self.store else None):
            self.store = LayerStore(roots, self._host, self._clock) if roots else None
        images, containers = FilesystemUsage(0, images.mountpoint), FilesystemUsage(0, containers.mountpoint)
        layout = await self._measure(images, containers, info.root_dir)
        return await self._with_usage(layout, self.store) if with_usage and self.store else layout

    async def writable_layers(self) -> dict[str, str]:
        """The folders that can be found, by container ID."""
        try:
            if self.store:
                return await self.store.writable_layers()
        except OSError as error:
            self._tell_store_failure(error)
            return {}
        return await self._host.offload(mounted_layers, self._host.files)

    async def _with_usage(self, layout: Layout, store: LayerStore) -> Layout:
        by_root = await self._store_usage.latest(lambda: self._walk(store), USAGE_PATIENCE) or {}
        roots = store.roots
        if not by_root.keys() >= set(roots.distinct):
            return layout
        images, containers = by_root[roots.images], by_root[roots.containers]
        if layout.kind != "split-image":
            devices = {(await disk_at(self._host, root)).device for root in roots.distinct}
            if len(devices) < len(roots.distinct):  # two roots on one disk
                images = replace(
                    images,
                    used_bytes=(images.used_bytes or 0) + (containers.used_bytes or 0),
                    inodes_used=(images.inodes_used or 0) + (containers.inodes_used or 0),
                )
            containers = images
        return replace(layout, image_usage=images, container_usage=containers)

    async def _walk(self, store: LayerStore) -> dict[str, FilesystemUsage]:
        try:
            found = await store.usage()
        except OSError as error:
            self._tell_store_failure(error)
            return {}
        self._store_failure = ""
        return found

    def _tell_store_failure(self, error: OSError) -> None:
        if str(error) != self._store_failure:
            self._store_failure = str(error)
            log.warning("cannot measure the runtime's layers: %s", error)

    async def _measure(
        self, images: FilesystemUsage, containers: FilesystemUsage, runtime_root: str
    ) -> Layout:
        settings = self._settings.value
        node = await self._place(settings.root_dir)
        image, doubt = await self._image_place(images.mountpoint)
        container = (
            image if containers.mountpoint == images.mountpoint else await self._place(containers.mountpoint)
        )
        if not container.exact:
            container = image
        if container.disk.device != image.disk.device and SPLIT_GATE not in settings.gates:
            doubt += (
                f" The runtime keeps writable layers on {container.disk.mountpoint}, which is ignored"
                f" while the feature gate {SPLIT_GATE} is off."
            )
            container = image
        kind, reason = _classify(node.disk, image.disk, container.disk)
        content = await self._place(runtime_root) if runtime_root else None
        if content and (not content.exact or (image.exact and content.disk.device == image.disk.device)):
            content = None
        if content and image.exact:
            reason += f" Compressed layers are in the runtime's content store on {content.disk.mountpoint}."
        places = filter(None, (node, image, container, content))
        self.places.replace(tuple(part for place in places for part in (place.path, place.disk.device)))
        return Layout(
            kind=kind,
            reason=reason + doubt,
            node_path=node.path,
            image_path=image.path,
            container_path=container.path,
            content_path=content.path if content else "",
            image_usage=images,
            container_usage=containers if kind == "split-image" else images,
            image_disk_known=image.exact,
        )

    async def _place(self, wanted: str) -> _Place:
        return await self._host.offload_at(wanted, self._nearest, wanted)

    def _nearest(self, wanted: str) -> _Place:
        path = wanted
        while path != "/" and self._host.files.info(path) is None:
            parent = posixpath.dirname(path)
            path = parent if parent and parent != path else "/"
        return _Place(path, self._host.files.disk(path), exact=path == wanted)

    async def _image_place(self, reported: str) -> tuple[_Place, str]:
        """containerd 1.6 reports the snapshotter's default folder even when `root_path` has moved it."""
        place = await self._place(reported)
        if place.exact:
            return place, ""
        missing = f" The runtime names {reported}, which does not exist"
        self._moved_root = await self._host.offload(self._root_of_sandbox_mounts) or self._moved_root
        if self._moved_root and (moved := await self._place(self._moved_root)).exact:
            return moved, f"{missing}; its sandboxes are mounted from {moved.path}."
        return place, (
            f"{missing} (containerd 1.6 does so when the snapshotter's root_path is set), so this is a guess,"
            " and the image disk is not watched until a running pod shows where it is."
        )

    def _root_of_sandbox_mounts(self) -> str:
        listing = self._view.listing.value
        ids = {sandbox.id for pod in listing.pods.values() for sandbox in pod.sandboxes} if listing else set()
        layers = mounted_layers(self._host.files) if ids else {}
        return next((path.rpartition("/snapshots/")[0] for key, path in layers.items() if key in ids), "")


def mounted_layers(files: Files) -> dict[str, str]:
    """The folders of containerd's writable layers, by the ID of a sandbox or container that runs. Blocks."""
    try:
        table = files.read(MOUNT_TABLE).decode(errors="surrogateescape")
    except OSError:
        return {}
    return {
        runtime_id: re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)
        for runtime_id, path in _OVERLAY_ROOT.findall(table)
    }


async def disk_at(host: Host, path: str) -> Disk:
    """Raises OSError, also if the disk hangs."""
    return await host.offload_at(path, host.usage.disk, path)


def _classify(node: Disk, image: Disk, container: Disk) -> tuple[LayoutKind, str]:
    if image.device != container.device:
        reason = f"Images are on {image.mountpoint} and writable layers on {container.mountpoint}"
        if container.device == node.device:
            return "split-image", f"{reason}, which also holds the root directory."
        return "split-image", (
            f"{reason}, but the root directory is on {node.mountpoint}; Kubernetes supports a split only"
            " with writable layers beside the root directory."
        )
    if image.device != node.device:
        return "dedicated-image", (
            f"Images and writable layers are on {image.mountpoint}, and the root directory is on"
            f" another device, {node.mountpoint}."
        )
    return "single", f"Images, writable layers and the root directory share the device of {node.mountpoint}."
