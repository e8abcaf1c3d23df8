"""The kubepods tree: one cgroup for all pods, one for each lower QoS class, and one for each pod."""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace
from prometheus_client import Histogram

from nodeagent.cgroup_driver import driver_in_force, kubepods_name
from nodeagent.config.settings import CgroupDriver, Reserved, Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.cgroup_values import CgroupLimits, CgroupName, cgroup_path
from nodeagent.host.seam import Cgroups, Host, MachineFacts
from nodeagent.model.metrics import QUICK_BUCKETS
from nodeagent.model.pod import Pod
from nodeagent.pods.errors import CLEANUP_FAILED, failing_as
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.resources import QosClass, cpu_shares, pod_cgroup_limits, pod_requests, qos_class
from nodeagent.waiting import Live, uninterrupted


class PodCgroups(PodHook):
    """Every call is safe to repeat. Those that are not a hook's raise OSError if the host refuses."""

    def __init__(self, host: Host, settings: Live[Settings], driver: CgroupDriver) -> None:
        self._host = host
        self._settings = settings
        self._driver = driver
        self._view: RuntimeView | None = None
        self._trees: dict[CgroupDriver, MachineFacts] = {}  # the size that each one's top was made for
        # The tree cannot move under running pods, so these two are read once.
        self._enabled = settings.value.cgroups.per_qos
        self._kubepods = kubepods_name(settings.value.cgroups)
        self._classes: dict[QosClass, CgroupName] = {
            "Guaranteed": self._kubepods,
            "Burstable": (*self._kubepods, "burstable"),
            "BestEffort": (*self._kubepods, "besteffort"),
        }
        self._burstable_millicores: dict[str, int] = {}  # by pod UID
        self._burstable_total = 0
        self._made: dict[str, CgroupDriver] = {}  # by pod UID: the driver that its cgroup was made with
        self._knows_every_pod = False
        self._written_shares: tuple[CgroupDriver, int] | None = None
        self._writing_shares = asyncio.Lock()
        self.seconds = Histogram(
            "kubelet_cgroup_manager_duration_seconds",
            "Time taken to make, change or remove a cgroup.",
            ["operation_type"],
            registry=None,
            buckets=QUICK_BUCKETS,
        )

    def follow(self, view: RuntimeView) -> None:
        """From now on use the driver in force, also when the runtime comes back with another."""

        def note_driver() -> None:
            self._driver = driver_in_force(self._settings.value.cgroups, view.info.value)

        self._view = view
        view.info.subscribe(note_driver)
        note_driver()

    @property
    def is_enabled(self) -> bool:
        return self._enabled

    async def start(self) -> None:
        """Make the top of the tree. Pods from before a restart keep their shares until `adopt`."""
        if self._enabled:
            await self._tree(self._driver)
            await self._update_burstable()

    async def adopt(self, pods: Iterable[Pod]) -> None:
        """Name all the pods that still run from before a restart."""
        if self._enabled:
            for pod in pods:
                self._count(pod, self._driver)
            self._knows_every_pod = True
            await self._update_burstable()

    async def prepare(self, pod: Pod) -> None:
        with failing_as("FailedToCreatePodContainer", "cannot make the pod's cgroup"):
            await uninterrupted(self.ensure(pod))

    async def release(self, pod: Pod) -> None:
        with failing_as(CLEANUP_FAILED, "cannot remove the pod's cgroup"):
            await self.remove(pod.uid)

    async def ensure(self, pod: Pod) -> None:
        if self._enabled:
            limits = pod_cgroup_limits(pod.spec, self._settings.value.cgroups)
            driver = self._driver_of(pod)
            if driver != self._driver and not await self._has_ready_sandbox(pod):
                driver = self._driver  # a sandbox that runs stays where it is
            cgroups = await self._tree(driver)
            with self.seconds.labels("update" if pod.uid in self._made else "create").time():
                await self._host.offload(cgroups.ensure, self._name(pod), limits)
            self._count(pod, driver)
            await self._update_burstable()

    def parent(self, pod: Pod) -> str:
        """CRI's `cgroup_parent`. Empty leaves the place to the runtime."""
        return cgroup_path(self._name(pod), self._driver_of(pod)) if self._enabled else ""

    async def remove(self, pod_uid: str) -> None:
        """Kills what is left in the pod's cgroup."""
        if self._enabled:
            trees = [self._host.cgroups(driver) for driver in sorted({self._driver, *self._trees})]
            with self.seconds.labels("destroy").time():
                await self._host.offload(self._remove_from_every_class, pod_uid, trees)
            self._made.pop(pod_uid, None)
            self._burstable_total -= self._burstable_millicores.pop(pod_uid, 0)
            await self._update_burstable()

    def _name(self, pod: Pod) -> CgroupName:
        return (*self._classes[qos_class(pod.spec)], _leaf(pod.uid))

    def _driver_of(self, pod: Pod) -> CgroupDriver:
        return self._made.get(pod.uid, self._driver)

    async def _has_ready_sandbox(self, pod: Pod) -> bool:
        listed = (await self._view.refresh()).pods.get(pod.uid) if self._view else None
        return listed is not None and any(sandbox.ready for sandbox in listed.sandboxes)

    def _count(self, pod: Pod, driver: CgroupDriver) -> None:
        self._made[pod.uid] = driver
        if qos_class(pod.spec) == "Burstable":
            millicores = pod_requests(pod.spec).get("cpu", 0)
            self._burstable_total += millicores - self._burstable_millicores.get(pod.uid, 0)
            self._burstable_millicores[pod.uid] = millicores

    async def _tree(self, driver: CgroupDriver) -> Cgroups:
        """Its top grows with the machine. To shrink it would kill pods before eviction has its turn."""
        cgroups, machine = self._host.cgroups(driver), self._host.machine.facts
        if made := self._trees.get(driver):
            sizes = ("cpus", "memory", "max_pids")
            machine = replace(made, **{n: max(getattr(made, n), getattr(machine, n)) for n in sizes})
        if machine != made:
            is_empty = await self._host.offload(self._make_tree, cgroups, machine)
            self._knows_every_pod |= is_empty
            self._trees[driver] = machine
        return cgroups

    def _make_tree(self, cgroups: Cgroups, machine: MachineFacts) -> bool:
        """True if no Burstable pod is there yet."""
        try:
            cgroups.ensure(self._kubepods, self._allocatable(machine))
        except FileNotFoundError as error:
            raise OSError(
                f"{error}; cgroupRoot must name a cgroup that exists for every controller"
            ) from error
        cgroups.ensure(self._classes["BestEffort"], CgroupLimits())
        burstable = self._classes["Burstable"]
        return not (burstable in cgroups.children(self._kubepods) and cgroups.children(burstable))

    def _allocatable(self, machine: MachineFacts) -> CgroupLimits:
        """The eviction threshold is not taken off: eviction must get its turn before the OOM killer."""
        settings = self._settings.value.cgroups
        reserved = settings.reserved if settings.enforce_allocatable else Reserved()
        return CgroupLimits(
            cpu_shares=cpu_shares(machine.cpus * 1000 - reserved.millicores),
            memory=_left(machine.memory, reserved.memory),
            pids=_left(machine.max_pids, reserved.pids),
        )

    async def _update_burstable(self) -> None:
        async with self._writing_shares:  # or an older sum could be written last
            driver, shares = self._driver, cpu_shares(self._burstable_total)
            if self._knows_every_pod and (driver, shares) != self._written_shares:
                self._written_shares = None
                cgroups, limits = await self._tree(driver), CgroupLimits(cpu_shares=shares)
                with self.seconds.labels("update").time():
                    await self._host.offload(cgroups.ensure, self._classes["Burstable"], limits)
                self._written_shares = driver, shares

    def _remove_from_every_class(self, pod_uid: str, trees: Iterable[Cgroups]) -> None:
        for cgroups in trees:
            for parent in self._classes.values():
                cgroups.remove((*parent, _leaf(pod_uid)))


def _leaf(pod_uid: str) -> str:
    if not pod_uid or "/" in pod_uid:
        raise ValueError(f"{pod_uid!r} cannot be part of a cgroup's name")
    return f"pod{pod_uid}"


def _left(capacity: int, reserved: int) -> int:
    if reserved >= capacity:  # a limit of nothing would kill every pod that runs
        raise OSError(f"systemReserved and kubeReserved take {reserved} of {capacity}; reserve less")
    return capacity - reserved
