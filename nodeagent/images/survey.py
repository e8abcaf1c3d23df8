"""Gathers the facts that the planner needs. It can only read the runtime."""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Collection

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Image, RuntimeInfo, SandboxStatus, dialect_of
from nodeagent.cri.view import Listing, PodListing, RuntimeView, Status
from nodeagent.host.seam import Host
from nodeagent.images.holds import ImageHolds, keys_for, keys_of
from nodeagent.images.keep import KeepList
from nodeagent.images.layout import Layout, LayoutFinder, disk_at
from nodeagent.images.plan import ImageFacts, Protection, WatchedDisk
from nodeagent.images.records import ImageRecord, ImageRecords
from nodeagent.images.users import (
    PER_HANDLER_GATE,
    STATUS_TIMEOUT,
    Copies,
    ImageUser,
    MountedImages,
    users_of_containers,
)
from nodeagent.model.event import Subject
from nodeagent.model.rules import ImageGcRules
from nodeagent.waiting import Live


class ImageGcWarning(Struct, frozen=True):
    """Something that the operator should know, for as long as it lasts."""

    reason: str
    message: str


class ImageSurvey(Struct, frozen=True):
    images: tuple[ImageFacts, ...]
    layout: Layout | None  # None if the disks could not be measured
    disks: tuple[WatchedDisk, ...]
    warnings: tuple[ImageGcWarning, ...]


class _Users(Struct, frozen=True):
    """What the runtime itself is using."""

    info: RuntimeInfo
    listing: Listing
    containers: dict[str, set[ImageUser]]  # by image name or ID
    sandbox_keys: set[str]
    standing_keys: set[str]  # in use other than as a pod's container's image; only a survey renews these


class _Assessment(Struct, frozen=True):
    images: frozenset[Image]  # the runtime lists them in no fixed order
    by_key: dict[str, Image]  # by each name and ID
    users: _Users
    facts: tuple[ImageFacts, ...]
    warnings: list[ImageGcWarning]


class ImageSurveyor:
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        holds: ImageHolds,
        layouts: LayoutFinder,
        settings: Live[Settings],
        records: ImageRecords,
        rules: ImageGcRules,
    ) -> None:
        self._runtime = runtime
        self._view = view
        self._host = host
        self._holds = holds
        self._layouts = layouts
        self._settings = settings
        self._records = records
        self._rules = rules
        self._keep = KeepList(())
        self._sandbox_images: dict[str, str] = {}  # by sandbox ID; a sandbox never changes its image
        self._mounted = MountedImages(runtime, holds)
        self._copies = Copies()
        self._used_lately: dict[str, set[str | None]] = {}  # since the last survey: name or ID -> handlers
        self._last_users: _Users | None = None
        self._last: _Assessment | None = None
        self._is_outdated = True  # `_last` is, even if the runtime answers the same
        self._containers: Counter[str] = Counter()  # how many are listed, by image ID
        self._stray_image_ids: frozenset[str] = frozenset()
        self._changed_keys: set[str] | None = None  # whose use may have changed; None: only a survey can tell
        self._listeners: list[Callable[[], None]] = []
        for uid, pod in view.listing.value.pods.items() if view.listing.value else ():
            self._note_pod(uid, PodListing(), pod)
        view.subscribe_to_pods(self._note_pod)
        view.subscribe_to_statuses(self._note_status)
        view.listing.subscribe(self._note_strays)
        holds.subscribe(self._note_change)
        settings.subscribe(self._outdate)

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Hear when an image may have come into use, or gone out of it."""
        self._listeners.append(listener)

    async def survey(self, fresh: bool = True) -> ImageSurvey:
        """Without `fresh`, the view's last listing will do: each removal is checked afresh anyway."""
        await self._records.load()
        if not fresh:
            self._changed_keys = set()
        images = await self._runtime.images()
        info, listing = self._view.info.value, self._view.listing.value
        if fresh or info is None or listing is None:
            info, listing = await self._runtime.info(), await self._view.refresh()
        users = await self._users(info, listing)  # first: finding the layout may need a listed sandbox
        layout, disks, warnings = await self._disks(images)
        last = self._last
        if fresh or self._is_outdated or not last or last.users is not users or last.images != set(images):
            last = self._last = self._assess(images, users)
        return ImageSurvey(last.facts, layout, disks, (*warnings, *last.warnings))

    async def recheck(self, listed: Image) -> ImageFacts | None:
        """Fresh facts about one image, None if it has gone. Holds are read after the last `await`."""
        if (image := await self._runtime.image(listed.id, listed.handler)) is None:
            return None
        users = await self._users(await self._runtime.info(), await self._view.recent())
        self._outdate()
        return self._facts(image, users)

    async def keepers(self) -> dict[Image, set[str]]:
        """For each image that must stay, the UIDs of the pods that keep it, and "" if anything else does."""
        images = await self._runtime.images()
        users = await self._users(await self._runtime.info(), await self._view.refresh())
        found = {}
        for image in images:
            keys = keys_of(image)
            uids = {user.pod_uid for key in keys for user in users.containers.get(key, ())}
            uids |= {pod.uid for pod in self._holds.holders(image)}
            is_needed = not (users.sandbox_keys | users.listing.stray_image_ids).isdisjoint(keys)
            if is_needed or image.pinned or self._keep_list().matches(image):
                uids.add("")
            if uids:
                found[image] = uids
        return found

    def note_changed_uses(self) -> list[ImageRecord] | None:
        """Record the uses that have begun or ended, without asking the runtime. None if that takes a survey.

        Nothing is removed on these records alone: a survey comes first.
        """
        keys, last = self._changed_keys, self._last
        if keys is None or last is None or PER_HANDLER_GATE in self._settings.value.gates:
            return None
        if not self._rules.sees_every_use:
            return None
        if any(key in self._containers and key not in last.by_key for key in keys):
            return None  # a new image
        self._changed_keys, records = set(), []
        self._note_released()
        for image in dict.fromkeys(last.by_key[key] for key in sorted(keys) if key in last.by_key):
            names = keys_of(image)
            is_run = any(name in self._containers or name in last.users.standing_keys for name in names)
            in_use = is_run or self._holds.holder(image) is not None
            records.append(self._records.note(image.key, in_use, was_used=True))
            self._outdate()  # a survey since the change has kept the record that this one replaces
            for name in names:
                self._used_lately.pop(name, None)
        return records

    def note_latest_uses(self) -> None:
        """Record the uses heard of since the last survey, without asking the runtime."""
        if listing := self._view.listing.value:
            self._note_used(listing)
        for image in self._last.images if self._last else ():
            if self._was_used(image) or self._holder(image):
                self._records.note(image.key, in_use=True, was_used=True)

    def _outdate(self) -> None:
        self._is_outdated = True

    def _assess(self, images: list[Image], users: _Users) -> _Assessment:
        per_handler = images if PER_HANDLER_GATE in self._settings.value.gates else ()
        self._copies = Copies(frozenset((image.id, image.handler) for image in per_handler))
        facts = tuple(self._facts(image, users) for image in images)
        self._used_lately.clear()
        self._records.keep_only(image.key for image in images)
        self._is_outdated = False
        by_key = {key: image for image in images for key in keys_of(image)}
        return _Assessment(frozenset(images), by_key, users, facts, self._missing_images(images, users))

    def _note_pod(self, uid: str, before: PodListing, now: PodListing) -> None:
        self._outdate()
        self._note_used(Listing({uid: now}))
        were, are = ({each.id: each.image_id for each in pod.containers} for pod in (before, now))
        self._containers.update(are.values())
        for image_id in were.values():
            self._containers[image_id] -= 1
            if not self._containers[image_id]:
                del self._containers[image_id]
        old, new = ({each.id for each in pod.sandboxes} for pod in (before, now))
        # Only their statuses tell which images another's pod mounts, and which its sandbox runs.
        is_unknown = bool(are.keys() - were.keys() or new - old) and not self._holds.knows(uid)
        unmounts = [key for key in were.keys() - are.keys() if self._mounted.forget(key)]
        frees_sandbox_image = [key for key in old - new if self._forget_sandbox(key)]
        is_first_sandbox = bool(new - old) and not (self._last and self._last.users.sandbox_keys)
        if is_unknown or unmounts or frees_sandbox_image or is_first_sandbox:
            self._note_change(None)
        elif were != are:
            self._note_change({image_id for _, image_id in were.items() ^ are.items()})

    def _note_status(self, status: Status) -> None:
        info = self._view.info.value
        if isinstance(status, SandboxStatus):
            if status.image:
                self._sandbox_images[status.id] = sys.intern(status.image)
        elif info and _tells_image_volumes(info):
            self._mounted.note(status)

    def _forget_sandbox(self, sandbox_id: str) -> bool:
        """True if it was the last that is known to run its image."""
        image = self._sandbox_images.pop(sandbox_id, "")
        configured = self._view.info.value.sandbox_image if self._view.info.value else ""
        return image not in ("", configured) and image not in self._sandbox_images.values()

    def _note_strays(self) -> None:
        listing = self._view.listing.value
        if listing and listing.stray_image_ids != self._stray_image_ids:
            self._stray_image_ids = listing.stray_image_ids
            self._note_used(Listing({}, listing.stray_image_ids))
            self._note_change(None)

    def _note_used(self, listing: Listing) -> None:
        for key, users in users_of_containers(listing, self._mounted.by_container).items():
            self._used_lately.setdefault(key, set()).update(user.handler for user in users)

    def _note_change(self, keys: Collection[str] | None) -> None:
        self._outdate()
        if keys is None:
            self._changed_keys = None
        elif self._changed_keys is not None:
            self._changed_keys.update(keys)
        for listener in self._listeners:
            listener()

    def _note_released(self) -> None:
        for key in self._holds.take_released():
            self._used_lately.setdefault(key, set()).add(None)

    def _was_used(self, image: Image) -> bool:
        self._note_released()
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
        record = self._records.note(image.key, in_use=protection is not None, was_used=self._was_used(image))
        return ImageFacts(image, record, protection or self._rule_for(image))

    def _need_for(self, image: Image, users: _Users) -> Protection | None:
        keys = keys_of(image)
        found = (user for key in keys for user in users.containers.get(key, ()))
        if user := min((each.name for each in found if self._copies.serves(image, each.handler)), default=""):
            return Protection("InUse", f"used by {user}")
        if not users.sandbox_keys.isdisjoint(keys):
            return Protection("SandboxImage", "the runtime's sandbox image")
        if self._rules.sees_every_use and (pod := self._holder(image)):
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
        mounted = await self._mounted.look(listing) if _tells_image_volumes(info) else {}
        containers = users_of_containers(listing, mounted)
        sandbox_keys = keys_for({configured, *sandbox_images})
        standing_keys = sandbox_keys.union(listing.stray_image_ids, *mounted.values())
        self._last_users = _Users(info, listing, containers, sandbox_keys, standing_keys)
        return self._last_users

    async def _images_of_sandboxes(self, listing: Listing, another_is_known: bool) -> set[str]:
        ids = [sandbox.id for pod in listing.pods.values() for sandbox in pod.sandboxes]
        known = {i: self._sandbox_images[i] for i in ids if i in self._sandbox_images}
        last_failure: RuntimeFailure | None = None
        for sandbox_id in (i for i in ids if i not in known):
            try:
                known[sandbox_id] = await self._image_of_sandbox(sandbox_id)
            except Unavailable:
                raise
            except RuntimeFailure as failure:
                last_failure = failure
                if isinstance(failure, TimedOut):  # to ask again would slow every round
                    known[sandbox_id] = ""
        # One stuck sandbox must not stop collection for good, unless only it could name the image.
        if last_failure and not another_is_known and not any(known.values()):
            raise last_failure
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
            layout = await self._layouts.find(with_usage=True)
            disks = await self._measure(layout, sum(image.size for image in images))
        except Unavailable:
            raise
        except (RuntimeFailure, OSError) as error:
            message = f"Cannot measure the image disk, so images go by age only: {error}"
            return None, (), [ImageGcWarning("ImageDiskUnknown", message)]
        warnings = [] if layout.image_disk_known else [ImageGcWarning("ImageDiskUnknown", layout.reason)]
        warnings += [
            ImageGcWarning(
                "InvalidDiskCapacity", f"invalid capacity 0 on image filesystem: that of {watched.path}"
            )
            for watched in disks
            if not watched.disk.capacity
        ]
        return layout, disks, warnings

    async def _measure(self, layout: Layout, compressed: int) -> tuple[WatchedDisk, ...]:
        disks = []
        if layout.image_disk_known:
            size = layout.image_usage.used_bytes or compressed  # not measured in containerd's first 10 s
            if not layout.content_path and dialect_of(self._view.info.value).has_content_store:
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
        warnings = []
        sandbox_keys = keys_for([users.info.sandbox_image])
        if sandbox_keys and all(sandbox_keys.isdisjoint(keys_of(image)) for image in images):
            message = (
                f"The sandbox image {users.info.sandbox_image} is not on this node. No pod can start"
                " until the runtime has pulled it, or it is imported."
            )
            warnings.append(ImageGcWarning("SandboxImageMissing", message))
        keep = self._keep_list()
        matched = {entry for image in images for entry in keep.matches(image)}
        warnings += [
            ImageGcWarning(
                "KeepImagesUnmatched",
                f'nodeagent.keepImages: "{entry}" matches no image on this node. A name without a tag'
                " means :latest; write NAME:* for every tag.",
            )
            for entry in keep.entries
            if entry not in matched
        ]
        return warnings


def _tells_image_volumes(info: RuntimeInfo) -> bool:
    return not info.is_containerd_before(2, 1)
