"""One shared, current listing of the runtime's sandboxes and containers: the kubelet's PLEG.

A hint about one pod has that pod listed. Any other has all of them listed, which catches what was missed.
"""

import asyncio
import contextlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.liveness import RuntimeLiveness
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import (
    Change,
    PodPart,
    RuntimeContainer,
    RuntimeContainerStatus,
    RuntimeInfo,
    Sandbox,
    SandboxStatus,
    Transition,
)
from nodeagent.waiting import Live, Wakeup

RETRY_SECONDS = 0.5
UNREADY_SECONDS = 2
REST_SECONDS = 0.25  # between listings, so that a burst of events costs few of them
RECENT_SECONDS = 0.1
PODS_PER_CALL = 20  # a full listing of so many pods costs about as much as a listing of one
_STATES_SINCE = {
    "created": ("created", "running", "exited"),
    "started": ("running", "exited"),
    "stopped": ("exited",),
}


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

    def shows(self, transition: Transition) -> bool:
        """Then its event is no news. A sandbox is unready both before its start and after its end."""
        stage = transition.stage
        if sandbox := next((each for each in self.sandboxes if each.id == transition.id), None):
            return stage == "created" or sandbox.ready == (stage == "started")
        state = next((each.state for each in self.containers if each.id == transition.id), None)
        return state in _STATES_SINCE[stage]

    def owned_by(self, owner: str) -> "PodListing":
        ids = {sandbox.id for sandbox in self.sandboxes if sandbox.owner == owner}
        return PodListing(
            tuple(sandbox for sandbox in self.sandboxes if sandbox.id in ids),
            tuple(container for container in self.containers if container.sandbox_id in ids),
        )


class Listing(Struct, frozen=True):
    """Never changed, so it may be read across an `await`."""

    pods: dict[str, PodListing]  # by UID
    stray_image_ids: frozenset[str] = frozenset()  # of the containers whose sandbox is not listed


PodListener = Callable[[str, PodListing, PodListing], None]  # the UID, its listing before, and now
Status = SandboxStatus | RuntimeContainerStatus

_NOTHING = PodListing()
_MOST_GONE = 100


class RuntimeView:
    def __init__(self, runtime: RuntimeReader) -> None:
        self._runtime = runtime
        self.info: Live[RuntimeInfo | None] = Live(None)  # None until the runtime has first answered
        self.listing: Live[Listing | None] = Live(None)
        self.error: Live[str] = Live("not asked yet")  # empty while the runtime answers
        # For what people are told. It knows of a runtime that hangs minutes before `error` does.
        self.liveness = RuntimeLiveness(runtime, self._heard)
        self.has_events = False  # since its last outage, the runtime has told of a pod's change
        self._listeners: list[Callable[[Change], None]] = []
        self._pod_listeners: list[PodListener] = []
        self._status_listeners: list[Callable[[Status], None]] = []
        self._wakeup = Wakeup()
        self._images_wakeup = Wakeup()
        self._listing_lock = asyncio.Lock()
        # Hints and listings are numbered as they begin, so that an older answer never replaces a newer.
        self._numbers = itertools.count(1)
        self._full_number = 0  # of the last full listing that has ended
        self._pod_numbers: dict[str, int] = {}  # of the listings of single pods that began after it
        self._hinted: dict[str, int] = {}  # by UID: the last hint, if no listing has followed it
        self._claimed: Counter[str] = Counter()
        self._news_number = 0  # of the last hint, or change that a single pod's listing showed
        self._full = Listing({})  # the last full listing, and when it began
        self._listed_at = -math.inf
        self._answered = asyncio.Event()
        self._info_is_stale = self._listing_is_stale = True

    def subscribe(self, listener: Callable[[Change], None]) -> None:
        """Hear of each pod that may have changed, by UID, and of hints about images."""
        self._listeners.append(listener)

    def subscribe_to_pods(self, listener: PodListener) -> None:
        """Hear of each pod whose part of `listing` has changed."""
        self._pod_listeners.append(listener)

    def subscribe_to_statuses(self, listener: Callable[[Status], None]) -> None:
        """Hear the statuses that pod workers get, so as not to ask again for what never changes."""
        self._status_listeners.append(listener)

    def share(self, status: Status) -> None:
        for listener in self._status_listeners:
            listener(status)

    @contextlib.contextmanager
    def claim(self, uid: str) -> Iterator[None]:
        """Meanwhile the pod's worker answers the hints about it, with `refresh_pod`."""
        self._claimed[uid] += 1
        try:
            yield
        finally:
            self._claimed[uid] -= 1
            if not self._claimed[uid]:
                del self._claimed[uid]
            if uid in self._hinted:
                self._wakeup.set()

    def pod(self, uid: str) -> PodListing:
        """As last listed."""
        return self.listing.value.pods.get(uid, _NOTHING) if self.listing.value else _NOTHING

    def has_no_trace_of(self, uid: str) -> bool:
        """Not in the listing, nor in the events that have kept it current."""
        is_current = self.has_events and not self._listing_is_stale and not self._listing_lock.locked()
        return is_current and uid not in self._hinted and self.pod(uid) == _NOTHING

    def look_again(self) -> None:
        self._news_number, self._listing_is_stale = next(self._numbers), True
        self._wakeup.set()

    async def connected(self) -> RuntimeInfo:
        """Wait until `info` and `listing` are filled and the runtime is answering."""
        await self._answered.wait()
        assert self.info.value is not None
        return self.info.value

    async def refresh(self) -> Listing:
        """A full listing begun after this call, for decisions that cannot be taken back."""
        async with self._listing_lock:
            began, number = asyncio.get_running_loop().time(), next(self._numbers)
            # Containers first: each one's sandbox is then listed too, unless both have gone.
            containers = await self._runtime.containers()
            listing = _group(await self._runtime.sandboxes(), containers)
        self._listed_at, self._full_number = began, number
        self._hinted = {uid: hint for uid, hint in self._hinted.items() if hint > number}
        self._pod_numbers = {uid: later for uid, later in self._pod_numbers.items() if later > number}
        before = self.listing.value or Listing({})
        self._full = before if listing == before else listing
        if self._full is self.listing.value:
            return before
        merged = _with_pods(listing, {uid: self.pod(uid) for uid in self._pod_numbers})
        self.listing.replace(merged)
        for uid in sorted(before.pods.keys() | merged.pods.keys()):
            if (earlier := before.pods.get(uid, _NOTHING)) != merged.pods.get(uid, _NOTHING):
                self._tell_listed(uid, earlier)
                self._tell(Change("pods", uid))
        return listing

    async def recent(self) -> Listing:
        """As `refresh`, unless one began within RECENT_SECONDS and there has been no news since."""
        age = asyncio.get_running_loop().time() - self._listed_at
        if age < RECENT_SECONDS and self._news_number < self._full_number:
            return self._full
        return await self.refresh()

    async def refresh_pod(self, uid: str, part: PodPart = "both", rest: PodListing = _NOTHING) -> PodListing:
        """What carries this UID's label, listed after this call; or one part so, and the other from `rest`.

        For the pod's worker alone: `subscribe` tells nothing of what it finds, lest the worker wake itself.
        """
        number, hint = next(self._numbers), self._hinted.pop(uid, None)
        try:
            sandboxes, containers = await self._list_pod(uid, part, rest)
        except BaseException:
            if hint:
                self._note_hint(uid)
            raise
        ids = {sandbox.id for sandbox in sandboxes}
        found = PodListing.of(sandboxes, (each for each in containers if each.sandbox_id in ids))
        before = self.pod(uid)
        if number < self._pod_numbers.get(uid, self._full_number):
            return found
        if not self.listing.value or not (_is_labelled(uid, before) and _is_labelled(uid, found)):
            if hint or not {*found.sandboxes, *found.containers} <= {*before.sandboxes, *before.containers}:
                self.look_again()
            return found
        self._pod_numbers[uid] = number
        if len(self._pod_numbers) > 2 * len(self.listing.value.pods) + _MOST_GONE:
            self.look_again()  # which forgets those that have gone
        if found != before:
            self._news_number = next(self._numbers)
            self.listing.replace(_with_pods(self.listing.value, {uid: found}))
            self._tell_listed(uid, before)
        return found

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._runtime.watch(self._hint), name="runtime-watch")
            tasks.create_task(self._tell_of_images(), name="image-hints")
            tasks.create_task(self.liveness.run(), name="runtime-liveness")
            while True:
                with self.liveness.watching():
                    answered = await self._look()
                await asyncio.sleep(REST_SECONDS)
                if not await self._wakeup.wait(self._patience() if answered else RETRY_SECONDS):
                    self._listing_is_stale = True
        raise AssertionError("unreachable")

    async def _list_pod(
        self, uid: str, part: PodPart, rest: PodListing
    ) -> tuple[Sequence[Sandbox], Sequence[RuntimeContainer]]:
        runtime = self._runtime
        if part == "sandboxes":
            return await runtime.sandboxes(uid), rest.containers
        if part == "containers":
            return rest.sandboxes, await runtime.containers(uid)
        if self.pod(uid).sandboxes:
            containers = await runtime.containers(uid)
            return await runtime.sandboxes(uid), containers
        sandboxes = await runtime.sandboxes(uid)  # of a new pod, which as a rule has nothing yet
        return sandboxes, await runtime.containers(uid) if sandboxes else []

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

    def _heard(self, outcome: RuntimeInfo | RuntimeFailure) -> None:
        if isinstance(outcome, RuntimeFailure):
            self.liveness.fault.replace(_words(outcome))
        else:
            self.liveness.fault.replace(self.error.value)
            if outcome == self.info.value:
                return
            if self.info.value:
                self.info.replace(outcome)
        self._info_is_stale = True
        self._wakeup.set()

    async def _look(self) -> bool:
        try:
            if asks_for_info := self._info_is_stale:
                self._info_is_stale = False
                self.info.replace(await self._runtime.info())
            if not self._listing_is_stale:
                await self._follow_hints()
            if self._listing_is_stale:
                self._listing_is_stale = False
                await self.refresh()
        except RuntimeFailure as failure:
            self._info_is_stale = self._listing_is_stale = True
            self._answered.clear()
            self.has_events = False
            self.error.replace(_words(failure))
            self.liveness.fault.replace(self.error.value)
            return False
        self._answered.set()
        self.error.replace("")
        if asks_for_info:
            self.liveness.fault.replace("")
        return True

    async def _follow_hints(self) -> None:
        """List the hinted pods that no worker does."""
        uids = [uid for uid in self._hinted if uid not in self._claimed]
        pods = len(self.listing.value.pods) if self.listing.value else 0
        self._listing_is_stale |= len(uids) > 1 + pods // PODS_PER_CALL
        for uid in uids:
            if uid in self._hinted and not self._listing_is_stale:
                before = self.pod(uid)
                try:
                    await self.refresh_pod(uid)
                except RuntimeFailure:
                    self._listing_is_stale = True  # which shows whether it is an outage
                if self.pod(uid) != before:
                    self._tell(Change("pods", uid))

    def _hint(self, change: Change) -> None:
        if change.topic == "images":
            self._images_wakeup.set()
        elif change.pod_uid:
            self.has_events = True
            self._note_hint(change.pod_uid)
            self._tell(change)
        else:
            self._info_is_stale |= change.topic == "runtime"
            self.look_again()

    def _note_hint(self, uid: str) -> None:
        self._hinted[uid] = self._news_number = next(self._numbers)
        if uid not in self._claimed:
            self._wakeup.set()

    def _tell(self, change: Change) -> None:
        for listener in self._listeners:
            listener(change)

    def _tell_listed(self, uid: str, before: PodListing) -> None:
        for listener in self._pod_listeners:
            listener(uid, before, self.pod(uid))


def _words(failure: RuntimeFailure) -> str:
    return str(failure) or type(failure).__name__


def _is_labelled(uid: str, pod: PodListing) -> bool:
    """A single pod is listed by a label, which what others have made may lack."""
    is_an_agents = all(sandbox.owner and sandbox.uid == uid for sandbox in pod.sandboxes)
    return is_an_agents and all(container.pod_uid == uid for container in pod.containers)


def _with_pods(listing: Listing, changes: dict[str, PodListing]) -> Listing:
    if not changes:
        return listing
    pods = listing.pods | changes
    for uid, pod in changes.items():
        if not pod.sandboxes:
            del pods[uid]
    return Listing(pods, listing.stray_image_ids)


def _group(sandboxes: list[Sandbox], containers: list[RuntimeContainer]) -> Listing:
    uid_of = {sandbox.id: sandbox.uid for sandbox in sandboxes}
    groups: dict[str, tuple[list[Sandbox], list[RuntimeContainer]]] = defaultdict(lambda: ([], []))
    for sandbox in sandboxes:
        groups[sandbox.uid][0].append(sandbox)
    for container in containers:
        if container.sandbox_id in uid_of:
            groups[uid_of[container.sandbox_id]][1].append(container)
    pods = {uid: PodListing.of(*group) for uid, group in groups.items()}
    return Listing(pods, frozenset(each.image_id for each in containers if each.sandbox_id not in uid_of))
