"""Keeps the API server's pods true to ours: their status, their last deletion, and mirror pods."""

import asyncio
from contextlib import suppress
from random import Random
from typing import NoReturn

import msgspec

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, Conflict, Forbidden, Invalid, NotFound, Unreachable
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.pods.cache import ApiPod, ApiPodCache, Name, pods_path
from nodeagent.cluster.pods.mirror import is_true_to, mirror_of
from nodeagent.cluster.pods.status_patch import allowed_after, in_parts, shown_running, status_patch
from nodeagent.cluster.pods.work_queue import WorkQueue
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pods.manager import PodManager
from nodeagent.waiting import Live

_QUIET_REFUSALS = 3  # the authorizer may not know a new pod yet, and the watch may be about to end an old one
_SERVER_ERROR = 500  # also the answer when an admission webhook fails, which may concern one pod only
_PROBLEMS_SHOWN = 5
_REMEDY = "Until it is accepted, kubectl may show this pod wrongly; 'nodeagent pods' has its true state."


class StatusManager:
    """It works by name, which is how the API server takes its calls, and sends the UID with each."""

    def __init__(
        self,
        api: RestClient,
        cache: ApiPodCache,
        manager: PodManager,
        view: RuntimeView,
        node: Live[Node],
        random: Random,
        journal: Journal,
    ) -> None:
        self._api = api
        self._cache = cache
        self._manager = manager
        self._view = view
        self._node = node
        self._journal = journal
        self._queue = WorkQueue(self._sync_pod, random)
        self._refusals: dict[Name, int] = {}
        self._standing: dict[Name, str] = {}  # the refusals that have lasted
        self._node_uid = node.value.uid
        self._static_names: dict[str, Name] = {}  # by UID
        self._static_uids: dict[Name, dict[str, None]] = {}  # the other way round
        manager.subscribe(self._pod_changed)
        node.subscribe(self._node_changed)
        view.subscribe_to_pods(self._pod_listed)

    def look_at(self, name: Name) -> None:
        self._queue.add(name)

    def problems(self) -> list[Problem]:
        problems = [
            Problem(message, _REMEDY, f"pod {namespace}/{name}")
            for (namespace, name), message in sorted(self._standing.items())
        ]
        if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
            problems[_PROBLEMS_SHOWN:] = [Problem(f"The API server refuses our report of {more} more pods")]
        return problems

    async def run(self) -> NoReturn:
        for view in self._manager.pods():
            self._note_if_static(view.pod)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run(), name="pod-reports")
            await self._manager.settled.wait()
            self._look_at_all()
        raise AssertionError("unreachable")

    def _look_at_all(self) -> None:
        for name in (*self._static_names.values(), *(stored.name for stored in self._cache)):
            self.look_at(name)

    def _node_changed(self) -> None:
        if self._node.value.uid != self._node_uid:
            self._node_uid = self._node.value.uid
            self._look_at_all()

    def _pod_changed(self, uid: str) -> None:
        if view := self._manager.view(uid):
            self._note_if_static(view.pod)
            self.look_at(_name(view.pod))
        elif uid in self._static_names:
            self._forget_static(uid)
        elif name := self._cache.name_of(uid):
            self.look_at(name)

    def _pod_listed(self, uid: str, before: PodListing, _now: PodListing) -> None:
        for sandbox in before.sandboxes:
            if sandbox.is_kubelets:
                self.look_at((sandbox.namespace, sandbox.name))

    def _is_left_to_kubelet(self, stored: ApiPod) -> bool:
        """It runs on in a kubelet's sandbox. Only the end of a container makes its status untrue."""
        listing = self._view.pod(stored.mirrors or stored.uid)
        if not any(sandbox.is_kubelets and sandbox.ready for sandbox in listing.sandboxes):
            return False
        view = self._manager.view(stored.uid)
        running = {container.id for container in listing.containers if container.state == "running"}
        is_true = shown_running(msgspec.json.decode(stored.status_json)) <= running
        return is_true or view is None or view.status.finished

    def _note_if_static(self, pod: Pod) -> None:
        name = _name(pod)
        if self._static_names.get(pod.uid, name) != name:  # a manifest may fix its UID, and change its name
            self._forget_static(pod.uid)
        if pod.is_static:
            self._static_names[pod.uid] = name
            self._static_uids.setdefault(name, {})[pod.uid] = None

    def _forget_static(self, uid: str) -> None:
        name = self._static_names.pop(uid)
        del self._static_uids[name][uid]
        if not self._static_uids[name]:
            del self._static_uids[name]
        self.look_at(name)

    async def _sync_pod(self, name: Name) -> bool:
        stored = self._cache.get(name)
        if stored and self._is_left_to_kubelet(stored):
            return True
        try:
            if stored and stored.mirrors is None:
                await self._report_pod(stored)
            elif self._cache.are_listed and self._node.value.uid:
                await self._report_static(name, stored)
        except ApiError as error:
            if _is_refusal(error):
                self._note_refusal(name, stored, error)
            if isinstance(error, Unreachable):
                raise
            return False
        self._refusals.pop(name, None)
        self._standing.pop(name, None)
        return True

    def _note_refusal(self, name: Name, stored: ApiPod | None, error: ApiError) -> None:
        self._refusals[name] = self._refusals.get(name, 0) + 1
        if self._refusals[name] > _QUIET_REFUSALS:
            static = self._static_pod(name) if stored is None or stored.mirrors else None
            uid = static.pod.uid if static else stored.uid if stored else ""
            message = self._standing[name] = f"The API server refuses our report: {error}"
            self._journal.warning(Subject("Pod", name[1], name[0], uid), "FailedReport", message)

    async def _report_pod(self, stored: ApiPod) -> None:
        view, now = self._manager.view(stored.uid), self._manager.state_of(stored.uid)
        is_released = now is None or now.finished
        has_stopped = view.status.finished and is_released if view else stored.is_finished
        is_due = stored.deletion_grace is not None and has_stopped
        try:
            if view:
                await self._send_status(stored, view)
        except ApiError as error:
            if is_due and _is_refusal(error) and stored.name in self._standing:
                await self._delete(stored)  # a last status that will never be taken must not keep it
            raise
        if is_due:
            await self._delete(stored)

    async def _report_static(self, name: Name, mirror: ApiPod | None) -> None:
        static, node = self._static_pod(name), self._node.value
        if mirror is None:
            if static and not static.terminating and not (static.is_held_back and static.status.finished):
                made = await self._api.create(pods_path(name[0]), mirror_of(static.pod, node))
                self._cache.note(ApiPod.of(made))
                self.look_at(name)
        elif static and is_true_to(mirror, static, node):
            await self._send_status(mirror, static)
        elif static or (self._manager.settled.is_set() and self._is_orphan(mirror)):
            await self._delete(mirror)  # the watch will say when the name is free

    def _is_orphan(self, mirror: ApiPod) -> bool:
        view = self._manager.view(mirror.mirrors or "")
        return view is None or _name(view.pod) != mirror.name

    def _static_pod(self, name: Name) -> PodView | None:
        """The one to mirror: not one that only waits its turn, nor one that has yet to be looked at."""
        views = map(self._manager.view, self._static_uids.get(name, ()))
        judged = (
            view
            for view in filter(None, views)
            if (view.status.reason if view.is_held_back else self._manager.state_of(view.pod.uid))
        )
        return min(judged, key=lambda view: view.terminating, default=None)

    async def _send_status(self, stored: ApiPod, view: PodView) -> None:
        if not view.is_held_back and self._manager.state_of(view.pod.uid) is None:
            return  # a guess: the runtime has yet to be asked
        if view.terminating and not view.pod.spec.containers:
            return  # it stands in for a pod whose record is lost, and would pass for one that has succeeded
        theirs, spec = msgspec.json.decode(stored.status_json), view.pod.spec
        patch = status_patch(allowed_after(view.status, theirs, spec), theirs)
        try:  # where this falls short of our status, the answer brings the next step
            await self._patch(stored, patch)
        except (Invalid, Forbidden):
            if stored.name in self._standing:  # one field that it objects to must not hold back the others
                cautious = allowed_after(view.status, theirs, spec, trusts_policy=False)
                for part in in_parts(status_patch(cautious, theirs)):
                    with suppress(Invalid, Forbidden):
                        await self._patch(stored, part)
            raise

    async def _patch(self, stored: ApiPod, patch: Json) -> None:
        if not patch:
            return
        body = {"metadata": {"uid": stored.uid}, "status": patch}
        try:
            answer = ApiPod.of(await self._api.patch(f"{stored.path}/status", body))
        except NotFound:
            self._cache.forget(stored)
            self.look_at(stored.name)
            return
        if self._cache.get(stored.name) and self._cache.note(answer):  # or the watch has seen it go meanwhile
            self.look_at(stored.name)

    async def _delete(self, stored: ApiPod) -> None:
        if stored.deletion_grace == 0:
            return  # it is going already, or only finalizers keep it
        with suppress(NotFound, Conflict):  # either way, the pod of this UID has gone
            await self._api.delete(
                stored.path, {"gracePeriodSeconds": 0, "preconditions": {"uid": stored.uid}}
            )
        self._cache.note_deletion(stored)


def _is_refusal(error: ApiError) -> bool:
    """Else it is an outage, which is told once for the node."""
    return not isinstance(error, Unreachable) or error.status == _SERVER_ERROR


def _name(pod: Pod) -> Name:
    return pod.metadata.namespace, pod.metadata.name
