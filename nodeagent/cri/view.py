"""One shared, current listing of the runtime's sandboxes and containers."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NoReturn

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Change, RuntimeContainer, RuntimeInfo, Sandbox
from nodeagent.waiting import Live, Wakeup

RETRY_SECONDS = 0.5
UNREADY_SECONDS = 2
REST_SECONDS = 0.25  # between listings, so that a burst of events costs few of them
RECENT_SECONDS = 0.1


class PodListing(Struct, frozen=True):
    """Everything that the runtime holds for one pod UID, newest first."""

    sandboxes: tuple[Sandbox, ...] = ()
    containers: tuple[RuntimeContainer, ...] = ()

    @classmethod
    def of(cls, sandboxes: Iterable[Sandbox], containers: Iterable[RuntimeContainer]) -> "PodListing":
        # Attempts order them even where the wall clock has been set back.
        return cls(
            tuple(sorted(sandboxes, key=lambda s: (s.attempt, s.created_at, s.id), reverse=True)),
            tuple(sorted(containers, key=lambda c: (c.attempt, c.created_at, c.id), reverse=True)),
        )


class Listing(Struct, frozen=True):
    pods: dict[str, PodListing]  # by UID
    image_ids: frozenset[str]  # of every container, running or not, with a listed sandbox or without


class RuntimeView:
    def __init__(self, runtime: RuntimeReader) -> None:
        self._runtime = runtime
        self.info: Live[RuntimeInfo | None] = Live(None)  # None until the runtime has first answered
        self.listing: Live[Listing | None] = Live(None)
        self.error: Live[str] = Live("not asked yet")  # empty while the runtime answers
        self._listeners: list[Callable[[Change], None]] = []
        self._wakeup = Wakeup()
        self._images_wakeup = Wakeup()
        self._listing_lock = asyncio.Lock()
        self._listed: frozenset[Sandbox | RuntimeContainer] = frozenset()  # what `listing` was made from
        self._listed_at = -math.inf  # when that listing began
        self._hints = self._hints_before_listing = 0  # counts of those that may concern pods
        self._answered = asyncio.Event()
        self._info_is_stale = True

    def subscribe(self, listener: Callable[[Change], None]) -> None:
        """Hear of each pod that may have changed, by UID, and of hints about images."""
        self._listeners.append(listener)

    def look_again(self) -> None:
        self._hints += 1
        self._wakeup.set()

    async def connected(self) -> RuntimeInfo:
        """Wait until `info` and `listing` are filled and the runtime is answering."""
        await self._answered.wait()
        assert self.info.value is not None
        return self.info.value

    async def refresh(self) -> Listing:
        """A listing begun after this call, for decisions that cannot be taken back."""
        async with self._listing_lock:
            began, hints = asyncio.get_running_loop().time(), self._hints
            # Containers first: each one's sandbox is then listed too, unless both have gone.
            containers = await self._runtime.containers()
            sandboxes = await self._runtime.sandboxes()
            self._listed_at, self._hints_before_listing = began, hints
            listed = frozenset[Sandbox | RuntimeContainer](
                (*sandboxes, *containers)
            )  # they come in no fixed order
            if self.listing.value and listed == self._listed:
                return self.listing.value
            self._listed, listing = listed, _group(sandboxes, containers)
            before = self.listing.value.pods if self.listing.value else {}
            self.listing.replace(listing)
        for uid in sorted(before.keys() | listing.pods.keys()):
            if before.get(uid) != listing.pods.get(uid):
                self._tell(Change("pods", uid))
        return listing

    async def recent(self) -> Listing:
        """As `refresh`, unless a listing began within RECENT_SECONDS and nothing has been hinted since."""
        age = asyncio.get_running_loop().time() - self._listed_at
        if self.listing.value and age < RECENT_SECONDS and self._hints == self._hints_before_listing:
            return self.listing.value
        return await self.refresh()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._runtime.watch(self._hint), name="runtime-watch")
            tasks.create_task(self._tell_of_images(), name="image-hints")
            while True:
                answered = await self._look()
                await asyncio.sleep(REST_SECONDS)
                await self._wakeup.wait(self._patience() if answered else RETRY_SECONDS)
        raise AssertionError("unreachable")

    async def _tell_of_images(self) -> NoReturn:
        """A burst of hints is passed on as few, because each makes the listeners look at every pod."""
        while True:
            await self._images_wakeup.wait()
            self._tell(Change("images"))
            await asyncio.sleep(REST_SECONDS)

    def _patience(self) -> float | None:
        """No hint comes when a network plugin has written its file."""
        info = self.info.value
        if info and info.ready and info.network_ready:
            return None
        self._info_is_stale = True
        return UNREADY_SECONDS

    async def _look(self) -> bool:
        try:
            if self._info_is_stale:
                self._info_is_stale = False
                self.info.replace(await self._runtime.info())
            await self.refresh()
        except RuntimeFailure as failure:
            self._info_is_stale = True
            self._answered.clear()
            self.error.replace(str(failure) or type(failure).__name__)
            return False
        self._answered.set()
        self.error.replace("")
        return True

    def _hint(self, change: Change) -> None:
        if change.topic == "images":
            self._images_wakeup.set()
            return
        if change.topic == "runtime":
            self._info_is_stale = True
        self.look_again()
        if change.pod_uid:
            self._tell(change)

    def _tell(self, change: Change) -> None:
        for listener in self._listeners:
            listener(change)


def _group(sandboxes: list[Sandbox], containers: list[RuntimeContainer]) -> Listing:
    uid_of = {sandbox.id: sandbox.uid for sandbox in sandboxes}
    groups: dict[str, tuple[list[Sandbox], list[RuntimeContainer]]] = defaultdict(lambda: ([], []))
    for sandbox in sandboxes:
        groups[sandbox.uid][0].append(sandbox)
    for container in containers:
        if container.sandbox_id in uid_of:
            groups[uid_of[container.sandbox_id]][1].append(container)
    pods = {uid: PodListing.of(*group) for uid, group in groups.items()}
    return Listing(pods, frozenset(container.image_id for container in containers))
