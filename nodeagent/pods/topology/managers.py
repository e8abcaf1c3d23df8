"""Admits pods by the plans of the resource managers, pins their containers, and takes back what they held."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, LinuxResources
from nodeagent.cri.view import RuntimeView
from nodeagent.journal import Journal
from nodeagent.model.causes import NumaMisfit
from nodeagent.model.cpuset import format_cpuset
from nodeagent.model.pod import Container, Pod
from nodeagent.model.problem import Problem
from nodeagent.pods.admission import Rejection, unsupported
from nodeagent.pods.errors import SetupError
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.manager import PodManager
from nodeagent.pods.topology.allocations import Allocations
from nodeagent.pods.topology.checkpoint import TOPOLOGY_ANNOTATION, to_annotation
from nodeagent.pods.topology.cpusets import CpusetReconciler, is_running
from nodeagent.pods.topology.demands import conflict_of, lacks_pinning
from nodeagent.pods.topology.metrics import ManagerMetrics
from nodeagent.pods.topology.recovery import Recovery
from nodeagent.topology.assignment import Demand, PodAssignment, exclusive_cpus
from nodeagent.topology.device_manager import DeviceShortage
from nodeagent.waiting import Wakeup

NO_QUOTA_GATE = "DisableCPUQuotaWithExclusiveCPUs"
_NO_DEVICES = Rejection("", "Waiting for its devices", lasting=False)


class ResourceManagers(PodHook):
    def __init__(
        self,
        allocations: Allocations,
        metrics: ManagerMetrics,
        reconciler: CpusetReconciler,
        recovery: Recovery,
        machine_fault: Callable[[], Problem | None],
        prerequisites: Sequence[asyncio.Event],
        manager: PodManager,
        view: RuntimeView,
        settings: Settings,
        journal: Journal,
    ) -> None:
        self._books, self._reconciler, self._recovery = allocations, reconciler, recovery
        self._metrics = metrics
        self._machine_fault, self._prerequisites = machine_fault, prerequisites
        self._manager, self._view, self._journal = manager, view, journal
        self._settings, self._lifts_quota = settings.resource_managers, NO_QUOTA_GATE in settings.gates
        self._reserved: dict[str, None] = {}  # UIDs, in the order of admission
        self._unpinned: dict[str, Problem] = {}  # by UID: it runs, and what it should have is not free
        self._unchecked: set[str] = set()  # UIDs: admitted without a plan, or perhaps resized
        self._recovered = asyncio.Event()  # until then, a CPU that looks free may not be
        self._wakeup = Wakeup()
        self._judging_since = 0.0  # pods are admitted and reserved one at a time
        view.subscribe_to_pods(lambda uid, *_: self._look_at(uid))
        manager.subscribe(self._pod_changed)
        allocations.subscribe(self._room_changed)
        allocations.shared_pool.subscribe(reconciler.look_at_all)

    async def admit(self, pod: Pod) -> Rejection | None:
        self._judging_since = time.perf_counter()
        if not (demands := self._books.demands(pod)):
            return None
        if not self._recovered.is_set():
            return Rejection("", "Waiting to learn which CPUs and memory are in use", lasting=False)
        if fault := self._machine_fault():
            return unsupported(str(fault))
        self._free_the_ended(pod)
        if not isinstance(misfit := self._place(pod, demands), NumaMisfit):
            return None
        leaving = {
            uid for uid in self._manager.workers if not (self._manager.is_staying(uid) or self._heir(uid))
        }
        if leaving and not isinstance(self._place(pod, demands, lambda uid: uid not in leaving), NumaMisfit):
            return Rejection("", f"Waiting for other pods to stop: {misfit}", lasting=False)
        self._metrics.count(pod, demands, misfit, time.perf_counter() - self._judging_since)
        return Rejection(misfit.reason, str(misfit), shortage=misfit)

    async def reserve(self, pod: Pod) -> Rejection | None:
        self._reserved[pod.uid] = None
        demands = self._books.demands(pod)
        if pod.uid in self._manager.workers:  # it runs already, and the loop sees to it
            if demands and self._recovered.is_set():
                self._pod_changed(pod.uid)
            return None
        if demands and self._recovered.is_set() and (refusal := self._assign(pod, demands)):
            return refusal
        self._metrics.count(pod, demands, None, time.perf_counter() - self._judging_since)
        return None

    async def unreserve(self, pod: Pod) -> None:
        self._reserved.pop(pod.uid, None)
        self._unpinned.pop(pod.uid, None)
        self._free_the_ended()

    async def prepare(self, pod: Pod) -> None:
        await self._recovered.wait()
        books = self._books
        if not is_running(self._view.pod(pod.uid)):
            if conflict_of(books.pods.get(pod.uid, {}), books.machine):
                self._free(pod.uid)
            # One that was running unpinned may go on so, or an upgrade would end it at its next crash.
            if (refusal := self._pin_if_lacking(pod)) and not self._containers_made(pod.uid):
                raise SetupError(refusal.reason or "FailedResourceAllocation", refusal.message)
        if pod.uid in books.pods:
            await books.checkpoint.save()

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        pod, books = request.pod, self._books
        await self._recovered.wait()
        if books.of(pod.uid, config.name).cpus:
            await self._reconciler.catch_up()  # the others leave its CPUs first
        cpuset = books.cpuset(pod.uid, config.name)
        resources = structs.replace(
            self.resources(pod, request.container, config.resources),
            cpuset_cpus=""
            if cpuset.is_unbounded and not self._settings.cpu.is_static
            else format_cpuset(cpuset.cpus),
            cpuset_mems=format_cpuset(cpuset.mems),
        )
        marks = {TOPOLOGY_ANNOTATION: to_annotation(books.pods[pod.uid])} if pod.uid in books.pods else {}
        return structs.replace(config, resources=resources, annotations=config.annotations | marks)

    def resources(self, pod: Pod, container: Container, resources: LinuxResources) -> LinuxResources:
        if self._lifts_quota and resources.cpu_quota and self._books.of(pod.uid, container.name).cpus:
            return structs.replace(resources, cpu_quota=-1)
        return resources

    def has_exclusive_cpus(self, pod: Pod) -> bool:
        return bool(exclusive_cpus([self._books.pods.get(pod.uid, {})]))

    def problems(self) -> list[Problem]:
        remedy = "It keeps them while it runs. Drain the node or make that pod anew, or undo the change."
        conflicts = [
            Problem(conflict, remedy, str(view.pod.subject()) if (view := self._manager.view(uid)) else uid)
            for uid, held in self._books.pods.items()
            if (conflict := conflict_of(held, self._books.machine))
        ]
        return [*conflicts, *self._unpinned.values(), *self._reconciler.problems()]

    async def run(self) -> NoReturn:
        books, reconciler = self._books, self._reconciler
        for prerequisite in self._prerequisites:
            await prerequisite.wait()
        books.restore(await self._recovery.assignments(books.pods, self._is_there))
        for uid in list(books.pods):
            self._look_at(uid)
        self._unchecked.update(self._reserved)
        self._pin_running_pods()
        self._recovered.set()
        self._manager.reconsider()
        reconciler.look_at_all()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(reconciler.run(self._settings.cpu.reconcile_period), name="cpusets")
            await self._keep_books()
        raise AssertionError("unreachable")

    async def _keep_books(self) -> NoReturn:
        books, has_file = self._books, True
        while True:
            self._free_the_ended()
            self._pin_running_pods()
            await books.checkpoint.save()
            if has_file and not (self._settings.is_on or books.pods):
                await self._reconciler.catch_up()
                if not self._reconciler.problems():
                    await books.checkpoint.remove()
                    has_file = False
            await self._wakeup.wait()

    def _place(
        self, pod: Pod, demands: Sequence[Demand], counts: Callable[[str], bool] = bool
    ) -> PodAssignment | NumaMisfit | None:
        """None if devices are short, which their own admission reports."""
        try:
            return self._books.place(pod.uid, demands, counts)
        except DeviceShortage:
            return None

    def _assign(self, pod: Pod, demands: Sequence[Demand]) -> Rejection | None:
        if fault := self._machine_fault():
            return unsupported(str(fault))
        if (held := self._place(pod, demands)) is None:
            return _NO_DEVICES
        if isinstance(held, NumaMisfit):
            return Rejection(held.reason, str(held), shortage=held)
        self._books.record(pod.uid, held)
        self._unpinned.pop(pod.uid, None)
        self._look_at(pod.uid)
        for name, each in held.items():
            cpus = each.cpus and f"CPUs {format_cpuset(each.cpus)}"
            memory = each.memory and f"memory on NUMA nodes {format_cpuset(each.memory_nodes)}"
            if told := " and ".join(filter(None, (cpus or "", memory or ""))):
                self._journal.normal(pod.subject(name), "ResourcesPinned", f"Container {name} has {told}")
        return None

    def _pin_if_lacking(self, pod: Pod) -> Rejection | None:
        held, demands = self._books.pods.get(pod.uid, {}), self._books.demands(pod)
        return self._assign(pod, demands) if lacks_pinning(held, demands) else None

    def _pin_running_pods(self) -> None:
        """Those that were admitted without, as before a policy was turned on."""
        unchecked, self._unchecked = self._unchecked, set()
        for view in filter(None, map(self._manager.view, filter(unchecked.__contains__, self._reserved))):
            pod = view.pod
            self._unpinned.pop(pod.uid, None)
            if self._manager.is_staying(pod.uid) and (refusal := self._pin_if_lacking(pod)):
                message = f"is not pinned, as it was admitted before it had to be: {refusal.message}"
                self._unpinned[pod.uid] = Problem(
                    message, "It is pinned once there is room.", str(pod.subject())
                )

    def _containers_made(self, uid: str) -> set[str]:
        """In its present sandbox."""
        listed = self._view.pod(uid)
        sandboxes = {sandbox.id for sandbox in listed.sandboxes if sandbox.ready}
        return {each.name for each in listed.containers if each.sandbox_id in sandboxes}

    def _is_there(self, uid: str) -> bool:
        return uid in self._reserved or uid in self._manager.inherited or is_running(self._view.pod(uid))

    def _heir(self, uid: str) -> Pod | None:
        """The static pod that waits to take its place. One that was refused must not take the room first."""
        if (worker := self._manager.workers.get(uid)) is None or not worker.pod.is_static:
            return None
        waiting = (view.pod for view in self._manager.held_back.values() if not view.status.finished)
        name = str(worker.pod.subject())
        return next((pod for pod in waiting if pod.is_static and str(pod.subject()) == name), None)

    def _free_the_ended(self, newcomer: Pod | None = None) -> None:
        for uid in sorted(
            self._books.pods.keys() - self._reserved.keys() if self._recovered.is_set() else ()
        ):
            heir = self._heir(uid)
            if not self._is_there(uid) and (heir is None or (newcomer and newcomer.uid == heir.uid)):
                self._free(uid)

    def _free(self, uid: str) -> None:
        self._books.free(uid)
        self._manager.reconsider()

    def _room_changed(self) -> None:
        self._unchecked.update(self._unpinned)
        self._wakeup.set()

    def _pod_changed(self, uid: str) -> None:
        self._unchecked.add(uid)
        self._wakeup.set()

    def _look_at(self, uid: str) -> None:
        if uid in self._books.pods:
            if self._books.free_memory_of(uid, self._passed_init_containers(uid)):
                self._manager.reconsider()
            self._wakeup.set()
        self._reconciler.look_at([uid])

    def _passed_init_containers(self, uid: str) -> list[str]:
        """As in the kubelet, their memory is freed once a later container is made, but not their CPUs."""
        view, made = self._manager.view(uid), self._containers_made(uid)
        spec = view.pod.spec if view else None
        order = [*spec.init_containers, *spec.containers] if spec else []
        last = max((index for index, each in enumerate(order) if each.name in made), default=0)
        return [each.name for each in (spec.init_containers[:last] if spec else ()) if not each.is_sidecar]
