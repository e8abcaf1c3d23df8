"""Whether a pod starts now, waits or is refused, and whether a running one gets a new size."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence

from msgspec import Struct, structs

from nodeagent.config.settings import Settings
from nodeagent.cri.state import Sandbox
from nodeagent.journal import Journal
from nodeagent.model.causes import OutOfResource
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import AdmittedPods, Rejection, admit, check_room, why_infeasible, why_pinned
from nodeagent.pods.hooks import PodHook, overriding
from nodeagent.pods.lifecycle.resize import resources_by_name, with_resources
from nodeagent.pods.lifecycle.state import WHOLE_POD, ResizeRefusal
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.resources import pod_requests, qos_class
from nodeagent.pods.sync.ownership import Ownership, Place, places_of
from nodeagent.waiting import Live

NAME_TAKEN = "NameTaken"
RESIZE_GATE = "InPlacePodVerticalScaling"
HOOK_SECONDS = 2

log = logging.getLogger(__name__)


class Obstacle(Struct, frozen=True):
    rejection: Rejection
    preempts: tuple[PodWorker, ...] = ()
    is_unanswered: bool = False  # a hook was too slow, and nothing will say when to ask again


class _Footprint(Struct, frozen=True):
    """What one worker's pod keeps from newcomers."""

    pod: Pod
    places: frozenset[Place]
    is_active: bool  # it holds its resources
    is_ending: bool


class _HookLate(Exception):
    pass


class Admitter:
    def __init__(
        self,
        hooks: Sequence[PodHook],
        ownership: Ownership,
        node: Live[Node],
        settings: Live[Settings],
        journal: Journal,
    ) -> None:
        self._admitting = overriding(PodHook.admit, hooks)
        self._reserving = overriding(PodHook.reserve, hooks)
        self._unreserving = overriding(PodHook.unreserve, reversed(hooks))
        self._ownership = ownership
        self._node = node
        self._settings = settings
        self._journal = journal
        self._footprints: dict[str, _Footprint] = {}
        self._places: Counter[Place] = Counter()
        self._active: dict[str, PodWorker] = {}
        self._admitted = AdmittedPods()
        self._successors: list[Pod] = []  # they wait for their place, and the room that goes with it is kept
        self._reserved: dict[str, Pod] = {}
        self._unsettled: dict[str, None] = {}  # UIDs that may be reserved and not active, or the reverse

    def note(self, worker: PodWorker) -> bool:
        """Keep the totals true to this worker. True if it was known, and others may now find room."""
        pod, before = worker.pod, self._footprints.get(worker.pod.uid)
        # Of one whose files will not go, as with a hung mount among them, only the folder is in the way.
        places = frozenset([pod.uid]) if _is_stuck_in_clean_up(worker) else places_of(pod)
        now = _Footprint(pod, places, not worker.status.finished, worker.is_ending)
        if now == before:
            return False
        self.forget(pod.uid)
        self._footprints[pod.uid] = now
        self._places.update(places)
        if now.is_active:
            self._active[pod.uid] = worker
            self._admitted.add(pod)
        return before is not None

    def forget(self, uid: str) -> None:
        self._unsettled[uid] = None
        if before := self._footprints.pop(uid, None):
            for place in before.places:
                self._places[place] -= 1
                if not self._places[place]:
                    del self._places[place]
            self._active.pop(uid, None)
            self._admitted.remove(uid)

    @property
    def keeps_room(self) -> bool:
        """For a pod that waits. The next round must then have all those that wait."""
        return bool(self._successors)

    def begin_round(self) -> None:
        self._successors = []

    async def admit(self, pod: Pod) -> Obstacle | None:
        """None admits it, and its reservations are made. The next call undoes them if it gets no worker."""
        await self.settle()
        if any(place in self._places for place in places_of(pod)):
            # Or a pod that was refused for want of its port would take that while it restarts.
            if pod.is_static and self._fit(pod, self._staying()) is None:
                self._successors.append(pod)
            return _wait("Waiting for the earlier pod of this name to stop")
        try:
            answers = [await _in_time(hook, hook.admit, pod) for hook in self._admitting]
            return self._judge(pod, answers) or await self._reserve(pod)
        except _HookLate as late:
            return Obstacle(
                Rejection("", f"Waiting to be admitted: {late}", lasting=False), is_unanswered=True
            )

    async def settle(self) -> None:
        """Have the hooks hold reservations for just the pods that are active."""
        while self._unsettled:
            del self._unsettled[uid := next(iter(self._unsettled))]
            if uid in self._active and uid not in self._reserved:
                pod = self._reserved[uid] = self._active[uid].pod
                for hook in self._reserving:
                    await self._tell(hook, hook.reserve, pod)
            elif uid not in self._active and uid in self._reserved:
                pod = self._reserved.pop(uid)
                for hook in self._unreserving:
                    await self._tell(hook, hook.unreserve, pod)

    def allocate(self, wanted: Pod, worker: PodWorker) -> tuple[Pod, ResizeRefusal | None]:
        """The pod with the resources that it may have, and why those are not the ones it asks for."""
        allocated, requested = resources_by_name(worker.pod.spec), resources_by_name(wanted.spec)
        if requested == allocated:
            return wanted, None
        others = self._admitted.other_than(wanted)
        if wanted.is_static:
            refusal = ResizeRefusal(
                "Infeasible", "A static pod cannot be resized. Remove metadata.uid from its manifest."
            )
        elif RESIZE_GATE not in self._settings.value.gates:
            refusal = ResizeRefusal("Infeasible", f"The feature gate {RESIZE_GATE} is off on this node.")
        elif why := why_pinned(worker.pod, wanted, self._settings.value) or why_infeasible(
            wanted, self._node.value
        ):
            refusal = ResizeRefusal("Infeasible", why)
        elif (rejection := check_room(wanted, others, self._node.value)) and rejection.reason != "OutOfpods":
            refusal = ResizeRefusal("Deferred", rejection.message)
        else:
            return wanted, None
        earlier = worker.resize_refusal
        generation = (
            earlier.generation if earlier and earlier.requested == requested else wanted.metadata.generation
        )
        return with_resources(wanted, allocated), structs.replace(
            refusal, requested=requested, generation=generation
        )

    def _judge(self, pod: Pod, answers: Sequence[Rejection | None]) -> Obstacle | None:
        if self._successors:
            rejection = self._fit(pod, self._active.values())
        else:
            rejection = admit(pod, self._admitted, self._node.value, self._settings.value)
        clash = _name_clash(pod, self._ownership.foreign())
        # What it has to wait for comes first: a pod that waits must not fail for a passing shortage.
        found = sorted(filter(None, (clash, *answers, rejection)), key=lambda each: each.lasting)
        if not found:
            return None
        if found[0] is not rejection or not rejection.lasting:
            return Obstacle(found[0])
        staying = self._staying()
        if len(staying) < len(self._active) and self._fit(pod, staying) is None:
            return _wait(f"Waiting for other pods to stop: {rejection.message}")
        if (
            pod.is_critical
            and isinstance(rejection.shortage, OutOfResource)
            and (victims := self._victims(pod))
        ):
            return _wait(f"Making room for this critical pod: {rejection.message}", victims)
        return Obstacle(rejection)

    async def _reserve(self, pod: Pod) -> Obstacle | None:
        self._reserved[pod.uid], self._unsettled[pod.uid] = pod, None
        for hook in self._reserving:
            if rejection := await _in_time(hook, hook.reserve, pod):
                return Obstacle(rejection)
        return None

    async def _tell(
        self, hook: PodHook, call: Callable[[Pod], Awaitable[Rejection | None]], pod: Pod
    ) -> None:
        try:
            await _in_time(hook, call, pod)
        except _HookLate as late:
            self._journal.warning(pod.subject(), "FailedSync", f"Its reservations may be wrong: {late}")
        except Exception as error:  # a fault of ours, which must not take down the other hooks and pods
            log.exception("%s failed on %s", type(hook).__name__, pod.subject())
            message = f"Its reservations may be wrong: {type(hook).__name__} fails with {error!r}"
            self._journal.warning(pod.subject(), "FailedSync", f"{message}. Report this as a bug.")

    def _staying(self) -> list[PodWorker]:
        return [worker for worker in self._active.values() if not worker.is_ending]

    def _fit(self, pod: Pod, beside: Iterable[PodWorker]) -> Rejection | None:
        others = AdmittedPods((*self._successors, *(worker.pod for worker in beside)))
        return admit(pod, others, self._node.value, self._settings.value)

    def _victims(self, pod: Pod) -> tuple[PodWorker, ...]:
        """As few as will do, sparing Guaranteed pods before Burstable ones, and large before small."""

        def worth(worker: PodWorker) -> tuple[int, int, int]:
            requests = pod_requests(worker.pod.spec)
            rank = ("BestEffort", "Burstable", "Guaranteed").index(qos_class(worker.pod.spec))
            return rank, requests.get("memory", 0), requests.get("cpu", 0)

        staying = self._staying()
        spared = [worker for worker in staying if not _yields_to(worker.pod, pod)]
        if self._fit(pod, spared):
            return ()
        victims = []
        for worker in sorted((w for w in staying if _yields_to(w.pod, pod)), key=worth, reverse=True):
            if self._fit(pod, [*spared, worker]):
                victims.append(worker)
            else:
                spared.append(worker)
        return tuple(victims)


async def _in_time(
    hook: PodHook, call: Callable[[Pod], Awaitable[Rejection | None]], pod: Pod
) -> Rejection | None:
    try:
        async with asyncio.timeout(HOOK_SECONDS):
            return await call(pod)
    except TimeoutError:
        raise _HookLate(f"{type(hook).__name__} has not answered within {HOOK_SECONDS} s") from None


def _name_clash(pod: Pod, foreign: Iterable[Sandbox]) -> Rejection | None:
    name = (pod.metadata.namespace, pod.metadata.name)
    for sandbox in foreign:
        if (sandbox.namespace, sandbox.name) == name or sandbox.uid == pod.uid:
            short = sandbox.id[:13]
            remedy = f"Remove it (crictl rmp -f {short}), or rename this pod."
            if sandbox.is_kubelets:
                remedy = "A kubelet made it. To adopt it as it runs, start the agent with --take-over."
            message = f"Sandbox {short} has this name, and is not this agent's. {remedy}"
            return Rejection(NAME_TAKEN, message, lasting=False)
    return None


def _is_stuck_in_clean_up(worker: PodWorker) -> bool:
    now = worker.state
    return bool(now and now.is_leaving and worker.status.finished and WHOLE_POD in now.backoffs)


def _yields_to(pod: Pod, critical: Pod) -> bool:
    priorities = pod.spec.priority, critical.spec.priority
    return not pod.is_critical or (priorities[0] is not None and (priorities[1] or 0) > priorities[0])


def _wait(message: str, preempts: tuple[PodWorker, ...] = ()) -> Obstacle:
    return Obstacle(Rejection("", message, lasting=False), preempts)
