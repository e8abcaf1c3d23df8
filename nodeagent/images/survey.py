"""Gathers the facts that the planner needs. It can only read the runtime."""

import asyncio

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.cri.view import Listing, RuntimeView
from nodeagent.host.seam import Host
from nodeagent.images.holds import ImageHolds, keys_for, keys_of
from nodeagent.images.keep import KeepList
from nodeagent.images.layout import Layout, LayoutFinder, disk_at
from nodeagent.images.plan import ImageFacts, Protection, WatchedDisk
from nodeagent.images.records import ImageRecords
from nodeagent.images.users import (
    PER_HANDLER_GATE,
    STATUS_TIMEOUT,
    Copies,
    ImageUser,
    MountedImages,
    users_of_containers,
)
from nodeagent.model.event import Subject
from nodeagent.waiting import Live


class ImageGcWarning(Struct, frozen=True):
    """Something that the operator should know, for as long as it lasts."""

    reason: str
    message: str


class ImageSurvey(Struct, frozen=True):
    images: tuple[ImageFacts, ...]
    layout: Layout | None  # None if the disks could not be measured
    disks: tuple[WatchedDisk, ...]
    findings: tuple[ImageGcWarning, ...]


class _Users(Struct, frozen=True):
    """What the runtime itself is using."""

    info: RuntimeInfo
    listing: Listing
    containers: dict[str, set[ImageUser]]  # by image name or ID
    sandbox_keys: set[str]


class _Assessment(Struct, frozen=True):
    images: frozenset[Image]  # the runtime lists them in no fixed order
    users: _Users
    facts: tuple[ImageFacts, ...]
    findings: list[ImageGcWarning]


class ImageSurveyor:
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        holds: ImageHolds,
        layouts: LayoutFinder,
        settings: Live[Settings],
        ledger: ImageRecords,
    ) -> None:
        self._runtime = runtime
        self._view = view
        self._host = host
        self._holds = holds
        self._layouts = layouts
        self._settings = settings
        self._ledger = ledger
        self._keep = KeepList(())
        self._sandbox_images: dict[str, str] = {}  # by sandbox ID; a sandbox never changes its image
        self._mounted = MountedImages(runtime, holds)
        self._copies = Copies()
        self._used_lately: dict[str, set[str | None]] = {}  # since the last survey: name or ID -> handlers
        self._last_users: _Users | None = None
        self._last: _Assessment | None = None
        self._is_outdated = True  # `_last` is, even if the runtime answers the same
        view.listing.subscribe(self._note_containers)
        for source in (view.listing, holds, settings):
            source.subscribe(self._outdate)

    async def survey(self, fresh: bool = True) -> ImageSurvey:
        """Without `fresh`, the view's last listing will do: each removal is checked afresh anyway."""
        await self._ledger.load()
        images = await self._runtime.images()
        info, listing = self._view.info.value, self._view.listing.value
        if fresh or info is None or listing is None:
            info, listing = await self._runtime.info(), await self._view.refresh()
        users = await self._users(info, listing)  # first: finding the layout may need a listed sandbox
        layout, disks, findings = await self._disks(images)
        last = self._last
        if fresh or self._is_outdated or not last or last.users is not users or last.images != set(images):
            last = self._last = self._assess(images, users)
        return ImageSurvey(last.facts, layout, disks, (*findings, *last.findings))

    async def recheck(self, listed: Image) -> ImageFacts | None:
        """Fresh facts about one image, None if it has gone. Holds are read after the last `await`."""
        if (image := await self._runtime.image(listed.id, listed.handler)) is None:
            return None
        users = await self._users(await self._runtime.info(), await self._view.recent())
        self._outdate()
        return self._facts(image, users)

    def note_latest_uses(self) -> None:
        """Record the uses heard of since the last survey, without asking the runtime."""
        self._note_containers()
        for image in self._last.images if self._last else ():
            if self._was_used(image) or self._holder(image):
                self._ledger.note(image.key, in_use=True, was_used=True)

    def _outdate(self) -> None:
        self._is_outdated = True

    def _assess(self, images: list[Image], users: _Users) -> _Assessment:
        per_handler = images if PER_HANDLER_GATE in self._settings.value.gates else ()
        self._copies = Copies(frozenset((image.id, image.handler) for image in per_handler))
        facts = tuple(self._facts(image, users) for image in images)
        self._used_lately.clear()
        self._ledger.keep_only(image.key for image in images)
        self._is_outdated = False
        return _Assessment(frozenset(images), users, facts, self._missing_images(images, users))

    def _note_containers(self) -> None:
        if listing := self._view.listing.value:
            for key, users in users_of_containers(listing, self._mounted.by_container).items():
                self._used_lately.setdefault(key, set()).update(user.handler for user in users)

    def _was_used(self, image: Image) -> bool:
        for key in self._holds.take_released():
            self._used_lately.setdefault(key, set()).add(None)
        handlers = (handler for key in keys_of(image) for handler in self._used_lately.get(key, ()))
        return any(self._copies.serves(image, handler) for handler in handlers)

    def _holder(self, image: Image) -> Subject | None:
        """Until a pod has a sandbox, it may want any copy."""
        pods = self._view.listing.value.pods if self._view.listing.value else {}
        for pod in self._holds.holders(image):
            sandbox = pods[pod.uid].sandboxes[0] if pod.uid in pods else None
            if self._copies.serves(image, sandbox.runtime_handler if sandbox and sandbox.ready else None):
                return pod
        return None

    def _facts(self, image: Image, users: _Users) -> ImageFacts:
        protection = self._need_for(image, users)
        use = self._ledger.note(image.key, in_use=protection is not None, was_used=self._was_used(image))
        return ImageFacts(image, use, protection or self._rule_for(image))

    def _need_for(self, image: Image, users: _Users) -> Protection | None:
        keys = keys_of(image)
        found = (user for key in keys for user in users.containers.get(key, ()))
        if user := min((each.name for each in found if self._copies.serves(image, each.handler)), default=""):
            return Protection("InUse", f"used by {user}")
        if not users.sandbox_keys.isdisjoint(keys):
            return Protection("SandboxImage", "the runtime's sandbox image")
        if pod := self._holder(image):
            return Protection("Wanted", f"wanted by pod {pod.namespace}/{pod.name}")
        return None

    def _rule_for(self, image: Image) -> Protection | None:
        if image.pinned:
            return Protection("Pinned", "pinned by the runtime")
        if entries := self._keep_list().matches(image):
            return Protection("Kept", f'keepImages has "{entries[0]}"')
        if not self._holds.complete:
            return Protection("AwaitingPods", "not every pod source has reported yet")
        return None

    def _keep_list(self) -> KeepList:
        if self._keep.entries != self._settings.value.image_gc.keep:
            self._keep = KeepList(self._settings.value.image_gc.keep)
        return self._keep

    async def _users(self, info: RuntimeInfo, listing: Listing) -> _Users:
        if (last := self._last_users) and last.listing is listing and last.info == info:
            return last
        configured = info.sandbox_image
        sandbox_images = await self._images_of_sandboxes(listing, another_is_known=bool(configured))
        mounted = {} if info.is_containerd_before(2, 1) else await self._mounted.look(listing)
        containers = users_of_containers(listing, mounted)
        self._last_users = _Users(info, listing, containers, keys_for({configured, *sandbox_images}))
        return self._last_users

    async def _images_of_sandboxes(self, listing: Listing, another_is_known: bool) -> set[str]:
        ids = [sandbox.id for pod in listing.pods.values() for sandbox in pod.sandboxes]
        known = {i: self._sandbox_images[i] for i in ids if i in self._sandbox_images}
        trouble: RuntimeFailure | None = None
        for sandbox_id in (i for i in ids if i not in known):
            try:
                known[sandbox_id] = await self._image_of_sandbox(sandbox_id)
            except Unavailable:
                raise
            except RuntimeFailure as failure:
                trouble = failure
                if isinstance(failure, TimedOut):  # to ask again would slow every round
                    known[sandbox_id] = ""
        # One stuck sandbox must not stop collection for good, unless only it could name the image.
        if trouble and not another_is_known and not any(known.values()):
            raise trouble
        self._sandbox_images = known
        return set(known.values())

    async def _image_of_sandbox(self, sandbox_id: str) -> str:
        try:
            async with asyncio.timeout(STATUS_TIMEOUT):
                return (await self._runtime.sandbox_status(sandbox_id)).image
        except RuntimeNotFound:
            return ""
        except TimeoutError:
            raise TimedOut(f"no status for sandbox {sandbox_id} within {STATUS_TIMEOUT:g} s") from None

    async def _disks(
        self, images: list[Image]
    ) -> tuple[Layout | None, tuple[WatchedDisk, ...], list[ImageGcWarning]]:
        try:
            layout = await self._layouts.find()
            disks = await self._measure(layout, sum(image.size for image in images))
        except Unavailable:
            raise
        except (RuntimeFailure, OSError) as error:
            message = f"Cannot measure the image disk, so images go by age only: {error}"
            return None, (), [ImageGcWarning("ImageDiskUnknown", message)]
        findings = [] if layout.image_disk_known else [ImageGcWarning("ImageDiskUnknown", layout.reason)]
        findings += [
            ImageGcWarning(
                "InvalidDiskCapacity", f"{watched.path} is on a filesystem that reports a capacity of 0"
            )
            for watched in disks
            if not watched.disk.capacity
        ]
        return layout, disks, findings

    async def _measure(self, layout: Layout, compressed: int) -> tuple[WatchedDisk, ...]:
        disks = []
        if layout.image_disk_known:
            size = layout.image_usage.used_bytes or compressed  # not measured in containerd's first 10 s
            if not layout.content_path:
                size += compressed  # containerd's figure leaves out the content store
            disks.append(
                WatchedDisk(layout.image_path, await disk_at(self._host, layout.image_path), "images", size)
            )
        if layout.content_path:
            disks.append(
                WatchedDisk(
                    layout.content_path, await disk_at(self._host, layout.content_path), "content", compressed
                )
            )
        return tuple(disks)

    def _missing_images(self, images: list[Image], users: _Users) -> list[ImageGcWarning]:
        findings = []
        sandbox_keys = keys_for([users.info.sandbox_image])
        if sandbox_keys and all(sandbox_keys.isdisjoint(keys_of(image)) for image in images):
            message = (
                f"The sandbox image {users.info.sandbox_image} is not on this node. No pod can start"
                " until the runtime has pulled it, or it is imported."
            )
            findings.append(ImageGcWarning("SandboxImageMissing", message))
        keep = self._keep_list()
        matched = {entry for image in images for entry in keep.matches(image)}
        findings += [
            ImageGcWarning(
                "KeepImagesUnmatched",
                f'nodeagent.keepImages: "{entry}" matches no image on this node. A name without a tag'
                " means :latest; write NAME:* for every tag.",
            )
            for entry in keep.entries
            if entry not in matched
        ]
        return findings
