"""The simulated runtime's images and writable layers, and the disk space that they take."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import Image
from nodeagent.cri.usage import FilesystemUsage, ImageFilesystems
from nodeagent.host.seam import Disk
from nodeagent.model.image_reference import normalise, repository_of
from nodeagent.sim.registry import ImageContent, Layer, digest_of

ROOT = "/var/lib/containerd"
SNAPSHOTS = f"{ROOT}/io.containerd.snapshotter.v1.overlayfs"
EMPTY_LAYER = 4096  # a writable layer is never smaller


class Space(Protocol):
    """Where the bytes go. Failures are OSErrors."""

    def make_directory(self, path: str) -> None: ...

    def allocate(self, path: str, size: int) -> None: ...

    def remove(self, path: str) -> None: ...

    def disk(self, path: str) -> Disk: ...


class Storage(Struct, frozen=True):
    """The disks under these folders make the layout.

    Single: no disk of their own. Dedicated image: one at `root` or `images`. Split image: as that, with
    `containers` set to a folder on the node's disk.
    """

    root: str = ROOT  # holds the blobs
    images: str = SNAPSHOTS  # unpacked layers
    containers: str = ""  # writable layers. Empty: beside the unpacked ones, and not reported apart
    space: Space | None = None  # None: the simulated host's files


@dataclass(eq=False)
class StoredImage:
    id: str
    content: ImageContent
    names: list[str] = field(default_factory=list)  # tags and digests
    pinned: bool = False
    handlers: set[str] = field(default_factory=set)  # those that have a copy; all share the layers

    def listed(self, handler: str = "") -> Image:
        user = self.content.user.partition(":")[0]
        return Image(
            id=self.id,
            tags=tuple(name for name in self.names if "@" not in name),
            digests=tuple(name for name in self.names if "@" in name),
            size=sum(layer.size for layer in self.content.layers),
            pinned=self.pinned,
            uid=int(user) if user.isdecimal() else None,
            username="" if user.isdecimal() else user,
            handler=handler,
        )


class ImageStore:
    def __init__(self, storage: Storage, space: Space) -> None:
        self._storage = storage
        self._space = space
        self._writable = storage.containers or storage.images
        self.images: dict[str, StoredImage] = {}  # by ID
        self._named: dict[str, StoredImage] = {}
        self._images_with: Counter[Layer] = Counter()
        self._mounts_with: Counter[Layer] = Counter()
        self._blobs: dict[Layer, int] = {}  # the size on disk, here and below
        self._unpacked: dict[Layer, int] = {}
        self._written: dict[str, int] = {}  # by the ID of the container or sandbox
        self._mounted: dict[str, ImageContent] = {}
        for folder in (storage.root, storage.images, self._writable):
            space.make_directory(folder)

    def find(self, reference: str) -> StoredImage | None:
        if found := self.images.get(reference):
            return found
        try:
            name = normalise(reference)
        except ValueError:
            return None
        return self._named.get(name)

    def missing_bytes(self, content: ImageContent) -> int:
        return sum(layer.size for layer in content.layers if layer not in self._blobs)

    def add(self, content: ImageContent, names: Iterable[str], handler: str = "") -> StoredImage:
        """A name that another image had moves to this one, which leaves that image listed without it."""
        with _undone_on_failure("failed to pull and unpack image", lambda: self._collect(content)):
            for layer in content.layers:
                unpacked = layer.size if layer.unpacked is None else layer.unpacked
                self._blobs[layer], self._unpacked[layer] = layer.size, unpacked
                self._space.allocate(self._blob_path(layer), layer.size)
                self._space.allocate(self._unpacked_path(layer), unpacked)
        if (image := self.images.get(content.id)) is None:
            image = self.images[content.id] = StoredImage(content.id, content)
            self._images_with.update(content.layers)
        image.handlers.add(handler)
        for name in names:
            if holder := self._named.get(name):
                holder.names.remove(name)
            image.names.append(name)
            self._named[name] = image
        return image

    def add_pulled(self, name: str, content: ImageContent, handler: str) -> StoredImage:
        names = [name] if "@" in name else [name, f"{repository_of(name)}@{content.digest}"]
        return self.add(content, names, handler)

    def remove(self, reference: str, handler: str) -> None:
        if (image := self.find(reference)) is None:
            return
        image.handlers.discard(handler)
        if not image.handlers:
            del self.images[image.id]
            for name in image.names:
                del self._named[name]
            self._images_with.subtract(image.content.layers)
            self._collect(image.content)

    def mount(self, owner: str, content: ImageContent) -> None:
        """Give a container or sandbox its writable layer, which keeps the unpacked layers below it."""
        self._written[owner], self._mounted[owner] = EMPTY_LAYER, content
        self._mounts_with.update(content.layers)
        with _undone_on_failure("failed to create snapshot", lambda: self.unmount(owner)):
            self._space.allocate(self._writable_path(owner), EMPTY_LAYER)

    def unmount(self, owner: str) -> None:
        del self._written[owner]
        content = self._mounted.pop(owner)
        self._discard(self._writable_path(owner))
        self._mounts_with.subtract(content.layers)
        self._collect(content)

    def write(self, owner: str, size: int) -> bool:
        """Grow a writable layer by `size`. False if the disk took only a part."""
        fits = min(size, self.writable_disk().available)
        try:
            self._space.allocate(self._writable_path(owner), self._written[owner] + fits)
        except OSError:
            return False
        self._written[owner] += fits
        return fits == size

    def writable_disk(self) -> Disk:
        return self._space.disk(self._writable)

    def writable_layer(self, owner: str, now: int) -> FilesystemUsage:
        return FilesystemUsage(now, self._writable, self._written[owner], 1)

    def filesystems(self, now: int) -> ImageFilesystems:
        def usage(folder: str, sizes: list[int]) -> tuple[FilesystemUsage]:
            return (
                FilesystemUsage(now, folder, sum(sizes), len(sizes)) if sizes else FilesystemUsage(0, folder),
            )

        unpacked, written = list(self._unpacked.values()), list(self._written.values())
        if self._storage.containers:
            return ImageFilesystems(usage(self._storage.images, unpacked), usage(self._writable, written))
        return ImageFilesystems(usage(self._storage.images, unpacked + written))

    def _collect(self, content: ImageContent) -> None:
        """Free those of its layers that nothing needs any more."""
        for layer in (layer for layer in content.layers if not self._images_with[layer]):
            del self._images_with[layer]
            if self._blobs.pop(layer, None) is not None:
                self._discard(self._blob_path(layer))
            if not self._mounts_with[layer]:
                del self._mounts_with[layer]
                if self._unpacked.pop(layer, None) is not None:
                    self._discard(self._unpacked_path(layer))

    def _discard(self, path: str) -> None:
        with contextlib.suppress(OSError):  # containerd frees space afterwards, and only logs a failure
            self._space.remove(path)

    def _blob_path(self, layer: Layer) -> str:
        return f"{self._storage.root}/blob-{digest_of(layer)}"

    def _unpacked_path(self, layer: Layer) -> str:
        return f"{self._storage.images}/layer-{digest_of(layer)}"

    def _writable_path(self, owner: str) -> str:
        return f"{self._writable}/writable-{owner}"


@contextlib.contextmanager
def _undone_on_failure(doing: str, undo: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        undo()
        raise RuntimeFailure(f"{doing}: write {error.filename}: {str(error.strerror).lower()}") from None
