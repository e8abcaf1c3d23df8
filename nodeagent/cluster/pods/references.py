"""Gets what admitted pods need from the cluster, while they need it, and keeps their volumes current."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import NoReturn

from msgspec import structs

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.pods.fetching import CachedObject, KeepCertificate, follow
from nodeagent.cluster.pods.service_links import ServiceLinks
from nodeagent.cluster.pods.work_queue import WorkQueue
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event_causes import MountFailed
from nodeagent.model.pod import Metadata, Pod, PodSpec, Reference, Volume
from nodeagent.model.retry import EndedBackoff
from nodeagent.pods.errors import MOUNT_FAILED
from nodeagent.pods.manager import PodManager
from nodeagent.pods.references import (
    CertificateKey,
    ClaimKey,
    DataKey,
    DataKind,
    ObjectKey,
    PodReferences,
    ReferenceCache,
    Refresh,
    TokenKey,
    TrustBundleKey,
    Unanswered,
    either,
)
from nodeagent.pods.volumes.plugin import mounted_volumes
from nodeagent.waiting import Wakeup


class WatchedReferences(ReferenceCache):
    def __init__(
        self,
        api: ApiClient,
        clock: Clock,
        random: Random,
        links: ServiceLinks,
        manager: PodManager,
        journal: Journal,
        keep_certificate: KeepCertificate | None,
    ) -> None:
        self._keep_certificate = keep_certificate
        self._api = api
        self._clock = clock
        self._random = random
        self._links = links
        self._manager = manager
        self._journal = journal
        self._keys: dict[str, tuple[ObjectKey, ...]] = {}  # by pod
        self._users: dict[ObjectKey, dict[str, None]] = {}  # the other way round
        self._objects: dict[ObjectKey, CachedObject] = {}
        self._followers: dict[ObjectKey, asyncio.Task[None]] = {}
        self._to_follow: dict[ObjectKey, None] = {}
        self._edits: dict[str, Metadata] = {}
        self._preparing: Counter[str] = Counter()  # by pod: the set-ups that wait for their answers
        self._wakeup = Wakeup()
        self._refreshes = WorkQueue(self._refresh, random)
        self._refresher: asyncio.Future[Refresh] = asyncio.Future()
        manager.subscribe(self._pod_changed)

    async def prepare(self, pod: Pod) -> None:
        if pod.is_static:
            return
        self._hold(pod)
        self._preparing[pod.uid] += 1
        try:
            for cached in [self._links.cached, *(self._objects[key] for key in self._keys[pod.uid])]:
                await cached.wait()
        finally:
            self._preparing -= Counter([pod.uid])

    def of(self, pod: Pod) -> PodReferences:
        answers = {key: self._objects[key].answer for key in self._keys.get(pod.uid, ())}
        return PodReferences(pod, answers, partial(self._links.variables, pod))

    def end_backoffs(self, uid: str) -> list[EndedBackoff]:
        left = {key: self._objects[key].end_pause() for key in self._keys.get(uid, ())}
        return [EndedBackoff("Reference", "", str(key), seconds) for key, seconds in left.items() if seconds]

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
                for key in self._to_follow:
                    tell = partial(self._cannot_get, key)
                    following = follow(
                        self._api,
                        self._clock,
                        self._random,
                        key,
                        self._objects[key],
                        tell,
                        self._keep_certificate,
                    )
                    self._followers[key] = tasks.create_task(following, name="follow")
                self._to_follow.clear()
                await self._wakeup.wait()
        raise AssertionError("unreachable")

    def _pod_changed(self, uid: str) -> None:
        view = self._manager.view(uid)
        if view is None or view.status.finished:
            self._release(uid)
        elif (state := self._manager.state_of(uid)) and not view.pod.is_static:
            if state.sandboxes and uid not in self._keys:  # adopted; another pod may have had the answers
                self._refreshes.add(uid)
            if uid not in self._keys or view.pod.spec.ephemeral_containers:
                self._hold(view.pod)
            if uid in self._edits:  # a resize has taken effect, or set-up wrote what it knew when it began
                self._refreshes.add(uid)

    def _hold(self, pod: Pod) -> None:
        """What a pod refers to only grows, with its ephemeral containers."""
        held = self._keys.get(pod.uid, ())
        new = [key for key in dict.fromkeys(referred_to_by(pod)) if key not in held]
        self._keys[pod.uid] = (*held, *new)
        for key in new:
            self._users.setdefault(key, {})[pod.uid] = None
            if key not in self._objects:
                self._objects[key] = CachedObject(partial(self._answer_changed, key))
            elif key in self._to_follow or not self._followers[key].done():
                continue
            # What cannot change can still be deleted and made anew, so each new pod has it read again.
            self._objects[key].expect()
            self._to_follow[key] = None
            self._wakeup.set()

    def _release(self, uid: str) -> None:
        self._edits.pop(uid, None)
        for key in self._keys.pop(uid, ()):
            del self._users[key][uid]
            if not self._users[key]:
                del self._users[key], self._objects[key]
                self._to_follow.pop(key, None)
                if follower := self._followers.pop(key, None):
                    follower.cancel()

    def _answer_changed(self, key: ObjectKey) -> None:
        for uid in self._users.get(key, ()):
            if not self._is_first_token(uid, key):
                self._refreshes.add(uid)
            self._manager.retry(uid)

    def _is_first_token(self, uid: str, key: ObjectKey) -> bool:
        """Every new pod waits for one, and its set-up is about to write it."""
        state, answer = self._manager.state_of(uid), self._objects[key].answer
        is_new = state is not None and not state.sandboxes and not state.instances
        is_token = isinstance(key, TokenKey) and not isinstance(answer, Unanswered)
        return is_token and is_new and uid in self._preparing

    def _cannot_get(self, key: ObjectKey, cause: str) -> bool:
        """A pod that has yet to start says so in its status. One that runs goes on with what it has."""
        views = map(self._manager.view, self._users.get(key, ()))
        pods = [
            view.pod for view in views if view and view.status.phase == "Running" and not view.pod.is_deleted
        ]
        for pod in pods:
            message = f"cannot keep {key} current: {cause}"
            using = [volume.name for volume in mounted_volumes(pod.spec) if key in _needs(pod, volume)]
            what = MountFailed(message, MOUNT_FAILED, volume=using[0]) if using else message
            self._journal.warning(pod.subject(), MOUNT_FAILED, what)
        return bool(pods)

    async def _refresh(self, uid: str) -> bool:
        view = self._manager.view(uid)
        if view is None or uid not in self._keys:
            return True
        # The worker has the resources that are in force, but may not have heard of the last edit yet.
        pod = structs.replace(view.pod, metadata=self._edits.get(uid, view.pod.metadata))
        return await self._refresher.result()(pod)


def referred_to_by(pod: Pod) -> Iterator[ObjectKey]:
    namespace = pod.metadata.namespace
    yield from (DataKey(kind, namespace, each.name) for kind, each in _data_references(pod.spec) if each.name)
    for volume in mounted_volumes(pod.spec):
        yield from _needs(pod, volume)


def _needs(pod: Pod, volume: Volume) -> Iterator[ObjectKey]:
    namespace, sources = pod.metadata.namespace, volume.projected.sources if volume.projected else ()
    for config_map, secret in (
        (volume.config_map, volume.secret),
        *((s.config_map, s.secret) for s in sources),
    ):
        yield from (
            DataKey(kind, namespace, each.name) for kind, each in either(config_map, secret) if each.name
        )
    if volume.is_claim:
        yield ClaimKey.of(pod, volume)
    for index, source in enumerate(sources):
        if source.pod_certificate:
            yield CertificateKey.of(pod, volume, index, source.pod_certificate)
        if source.service_account_token:
            yield TokenKey.of(pod, source.service_account_token)
        if trust := source.cluster_trust_bundle:
            yield TrustBundleKey(trust.name, trust.signer_name)


def _data_references(spec: PodSpec) -> Iterator[tuple[DataKind, Reference]]:
    for secret in spec.image_pull_secrets:
        yield "secret", Reference(secret.name)
    for container in spec.every_container():
        for whole in container.env_from:
            yield from either(whole.config_map_ref, whole.secret_ref)
        for one in filter(None, (variable.value_from for variable in container.env)):
            yield from either(one.config_map_key_ref, one.secret_key_ref)
