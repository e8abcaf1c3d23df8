"""Whether a pod starts now, waits or is refused, and whether a running one gets a new size."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.state import Sandbox
from nodeagent.cri.view import Listing
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import AdmittedPods, Rejection, admit, check_room
from nodeagent.pods.lifecycle.resize import resources_by_name, with_resources
from nodeagent.pods.lifecycle.state import WHOLE_POD, PodFailure
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.resources import pod_requests, qos_class
from nodeagent.waiting import Live

NAME_TAKEN = "NameTaken"
RESIZE_GATE = "InPlacePodVerticalScaling"

Check = Callable[[Pod], Rejection | None]
Place = str | tuple[str, str]  # a UID, or a namespace and name


class Obstacle(Struct, frozen=True):
    rejection: Rejection
    preempts: tuple[PodWorker, ...] = ()


class Neighbours:
    """What newcomers are checked against, gathered once for all of them. An `await` outdates it."""

    def __init__(self, workers: Iterable[PodWorker], listing: Listing, owner: str) -> None:
        self.foreign = [s for listed in listing.pods.values() for s in listed.sandboxes if s.owner != owner]
        self.places: set[Place] = set()
        self.active: list[PodWorker] = []
        self.tenants = AdmittedPods()
        self.successors: list[Pod] = []  # they wait for their place, and the room that goes with it is kept
        for worker in workers:
            self.add(worker)

    def add(self, worker: PodWorker) -> None:
        if is_stuck_in_clean_up(worker):
            self.places.add(worker.pod.uid)  # its folder is all that it still holds
            return
        self.places |= _places(worker.pod)
        if not worker.status.finished:
            self.active.append(worker)
            self.tenants.add(worker.pod)

    def keep_room_for(self, pod: Pod) -> None:
        self.successors.append(pod)
        if pod.uid not in self.tenants.pods:
            self.tenants.add(pod)

    @property
    def staying(self) -> list[PodWorker]:
        return [worker for worker in self.active if not worker.is_ending]


class Entry:
    def __init__(self, node: Live[Node], settings: Live[Settings]) -> None:
        self._node = node
        self._settings = settings
        self.checks: list[Check] = []

    def obstacle(self, pod: Pod, neighbours: Neighbours) -> Obstacle | None:
        if not neighbours.places.isdisjoint(_places(pod)):
            # Or a pod that was refused for want of its port would take that while it restarts.
            if pod.is_static and self._admit(pod, neighbours.staying, neighbours) is None:
                neighbours.keep_room_for(pod)
            return _wait("Waiting for the earlier pod of this name to stop")
        checked = [_name_clash(pod, neighbours.foreign), *(check(pod) for check in self.checks)]
        rejection = admit(pod, neighbours.tenants, self._node.value, self._settings.value)
        # What it has to wait for comes first: a pod that waits must not fail for a passing shortage.
        found = sorted(filter(None, (*checked, rejection)), key=lambda each: each.lasting)
        if not found:
            return None
        if found[0] is not rejection or not rejection.lasting:
            return Obstacle(found[0])
        staying = neighbours.staying
        if len(staying) < len(neighbours.active) and self._admit(pod, staying, neighbours) is None:
            return _wait(f"Waiting for other pods to stop: {rejection.message}")
        if (
            pod.is_critical
            and rejection.reason.startswith("OutOf")
            and (victims := self._victims(pod, neighbours))
        ):
            return _wait(f"Making room for this critical pod: {rejection.message}", victims)
        return Obstacle(rejection)

    def allocate(
        self, wanted: Pod, worker: PodWorker, workers: Collection[PodWorker]
    ) -> tuple[Pod, PodFailure | None]:
        """The pod with the resources that it may have, and why those are not the ones it asks for."""
        allocated = resources_by_name(worker.pod.spec)
        if resources_by_name(wanted.spec) == allocated:
            return wanted, None
        others = AdmittedPods(
            other.pod for other in workers if other is not worker and not other.status.finished
        )
        if wanted.is_static:
            refusal = PodFailure(
                "Infeasible", "A static pod cannot be resized. Remove metadata.uid from its manifest."
            )
        elif RESIZE_GATE not in self._settings.value.gates:
            refusal = PodFailure("Infeasible", f"The feature gate {RESIZE_GATE} is off on this node.")
        elif rejection := check_room(wanted, AdmittedPods(), self._node.value):
            refusal = PodFailure("Infeasible", rejection.message)
        elif (rejection := check_room(wanted, others, self._node.value)) and rejection.reason != "OutOfpods":
            refusal = PodFailure("Deferred", rejection.message)
        else:
            return wanted, None
        return with_resources(wanted, allocated), refusal

    def _admit(self, pod: Pod, beside: Sequence[PodWorker], neighbours: Neighbours) -> Rejection | None:
        tenants = AdmittedPods((*(worker.pod for worker in beside), *neighbours.successors))
        return admit(pod, tenants, self._node.value, self._settings.value)

    def _victims(self, pod: Pod, neighbours: Neighbours) -> tuple[PodWorker, ...]:
        """As few as will do, sparing Guaranteed pods before Burstable ones, and large before small."""

        def worth(worker: PodWorker) -> tuple[int, int, int]:
            requests = pod_requests(worker.pod.spec)
            rank = ("BestEffort", "Burstable", "Guaranteed").index(qos_class(worker.pod.spec))
            return rank, requests.get("memory", 0), requests.get("cpu", 0)

        staying = neighbours.staying
        spared = [worker for worker in staying if not _yields_to(worker.pod, pod)]
        if self._admit(pod, spared, neighbours):
            return ()
        victims = []
        for worker in sorted((w for w in staying if _yields_to(w.pod, pod)), key=worth, reverse=True):
            if self._admit(pod, [*spared, worker], neighbours):
                victims.append(worker)
            else:
                spared.append(worker)
        return tuple(victims)


def _name_clash(pod: Pod, foreign: Iterable[Sandbox]) -> Rejection | None:
    name = (pod.metadata.namespace, pod.metadata.name)
    for sandbox in foreign:
        if (sandbox.namespace, sandbox.name) == name or sandbox.uid == pod.uid:
            short = sandbox.id[:13]
            remedy = f"Remove it (crictl rmp -f {short}), or rename this pod."
            message = f"Sandbox {short} has this name, and is not this agent's. {remedy}"
            return Rejection(NAME_TAKEN, message, lasting=False)
    return None


def is_stuck_in_clean_up(worker: PodWorker) -> bool:
    """Nothing of it runs any more, but its files will not go, as with a hung mount among them."""
    now = worker.situation
    return bool(now and now.is_leaving and worker.status.finished and WHOLE_POD in now.setbacks)


def takes_the_place_of(pod: Pod, other: Pod) -> bool:
    return not _places(pod).isdisjoint(_places(other))


def _places(pod: Pod) -> set[Place]:
    """Two static pods of one name never run together; the API server sees to its own."""
    return {pod.uid, (pod.metadata.namespace, pod.metadata.name)} if pod.is_static else {pod.uid}


def _yields_to(pod: Pod, critical: Pod) -> bool:
    priorities = pod.spec.priority, critical.spec.priority
    return not pod.is_critical or (priorities[0] is not None and (priorities[1] or 0) > priorities[0])


def _wait(message: str, preempts: tuple[PodWorker, ...] = ()) -> Obstacle:
    return Obstacle(Rejection("", message, lasting=False), preempts)
