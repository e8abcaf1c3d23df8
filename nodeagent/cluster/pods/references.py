"""Gets what admitted pods need from the cluster, while they need it, and keeps their volumes current."""

import asyncio
from functools import partial
from typing import NoReturn

from msgspec import structs

from nodeagent.cluster.api import ApiClient
from nodeagent.cluster.pods.cached_object import CachedObject
from nodeagent.cluster.pods.fetching import follow
from nodeagent.cluster.pods.needs import needs_of
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.pods.work_queue import WorkQueue
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.pod import Metadata, Pod
from nodeagent.pods.errors import MOUNT_FAILED
from nodeagent.pods.manager import PodManager
from nodeagent.pods.references import ObjectKey, PodReferences, ReferenceCache, Refresh
from nodeagent.waiting import Wakeup


class WatchedReferences(ReferenceCache):
    def __init__(
        self, api: ApiClient, clock: Clock, links: ServiceLinks, manager: PodManager, journal: Journal
    ) -> None:
        self._api = api
        self._clock = clock
        self._links = links
        self._manager = manager
        self._journal = journal
        self._needs: dict[str, tuple[ObjectKey, ...]] = {}  # by pod
        self._feeds: dict[ObjectKey, CachedObject] = {}
        self._followers: dict[ObjectKey, asyncio.Task[None]] = {}
        self._to_follow: set[ObjectKey] = set()
        self._edits: dict[str, Metadata] = {}
        self._wakeup = Wakeup()
        self._refreshes = WorkQueue(self._refresh)
        self._refresher: asyncio.Future[Refresh] = asyncio.Future()
        manager.subscribe(self._pod_changed)

    async def prepare(self, pod: Pod) -> None:
        if pod.is_static:
            return
        self._hold(pod)
        for feed in [self._links.feed, *(self._feeds[need] for need in self._needs[pod.uid])]:
            await feed.wait()

    def of(self, pod: Pod) -> PodReferences:
        answers = {need: self._feeds[need].answer for need in self._needs.get(pod.uid, ())}
        return PodReferences(pod, answers, partial(self._links.variables, pod))

    def edited(self, pod: Pod) -> None:
        """Its labels, annotations or resources may be in a volume."""
        if self._manager.view(pod.uid):
            self._edits[pod.uid] = pod.metadata
            self._refreshes.add(pod.uid)

    async def run(self, refresh: Refresh) -> NoReturn:
        self._refresher.set_result(refresh)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._refreshes.run(), name="refresh-volumes")
            while True:
                for need in self._to_follow & self._feeds.keys():
                    tell = partial(self._cannot_get, need)
                    following = follow(self._api, self._clock, need, self._feeds[need], tell)
                    self._followers[need] = tasks.create_task(following, name="follow")
                self._to_follow.clear()
                await self._wakeup.wait()
        raise AssertionError("unreachable")

    def _pod_changed(self, uid: str) -> None:
        view = self._manager.view(uid)
        if view is None or view.status.finished:
            self._release(uid)
        elif self._manager.state_of(uid) and not view.pod.is_static:
            self._hold(view.pod)
            if uid in self._edits:  # a resize has taken effect, or set-up wrote what it knew when it began
                self._refreshes.add(uid)

    def _hold(self, pod: Pod) -> None:
        """A pod's needs only grow, with its ephemeral containers."""
        held = self._needs.get(pod.uid, ())
        new = needs_of(pod).difference(held)
        self._needs[pod.uid] = (*held, *new)
        for need in new:
            if need not in self._feeds:
                self._feeds[need] = CachedObject(partial(self._answer_changed, need))
            elif need in self._to_follow or not self._followers[need].done():
                continue
            # What cannot change can still be deleted and made anew, so each new pod has it read again.
            self._feeds[need].expect()
            self._to_follow.add(need)
            self._wakeup.set()

    def _release(self, uid: str) -> None:
        self._edits.pop(uid, None)
        if dropped := set(self._needs.pop(uid, ())):
            for need in dropped.difference(*self._needs.values()):
                del self._feeds[need]
                if follower := self._followers.pop(need, None):
                    follower.cancel()

    def _answer_changed(self, need: ObjectKey) -> None:
        for uid, needs in self._needs.items():
            if need in needs:
                self._refreshes.add(uid)
                self._manager.retry(uid)

    def _cannot_get(self, need: ObjectKey, cause: str) -> bool:
        """A pod that has yet to start says so in its status. One that runs goes on with what it has."""
        views = (self._manager.view(uid) for uid, needs in self._needs.items() if need in needs)
        pods = [
            view.pod for view in views if view and view.status.phase == "Running" and not view.pod.is_deleted
        ]
        for pod in pods:
            self._journal.warning(pod.subject(), MOUNT_FAILED, f"cannot keep {need} current: {cause}")
        return bool(pods)

    async def _refresh(self, uid: str) -> bool:
        view = self._manager.view(uid)
        if view is None or uid not in self._needs:
            return True
        # The worker has the resources that are in force, but may not have heard of the last edit yet.
        pod = structs.replace(view.pod, metadata=self._edits.get(uid, view.pod.metadata))
        return await self._refresher.result()(pod)
