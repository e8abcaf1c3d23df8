"""The kubepods tree: one cgroup for all pods, one for each lower QoS class, and one for each pod."""

import asyncio
import contextlib
import errno
from collections.abc import Callable, Iterable
from typing import NoReturn

from msgspec.structs import replace
from prometheus_client import Histogram

from nodeagent.cgroup_driver import driver_in_force, kubepods_name
from nodeagent.config.settings import CgroupDriver, Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.cgroup_values import CgroupLimits, CgroupName, cgroup_path
from nodeagent.host.seam import Cgroups, Host, MachineFacts
from nodeagent.model.metrics import QUICK_BUCKETS
from nodeagent.model.pod import Pod
from nodeagent.pods.errors import CLEANUP_FAILED, failing_as
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.qos_cgroups import ClassRequests, class_limits
from nodeagent.pods.resources import QosClass, pod_cgroup_limits, qos_class
from nodeagent.waiting import Live, uninterrupted

TIGHTEN_SECONDS = 60


class PodCgroups(PodHook):
    """Every call is safe to repeat. Those that are not a hook's raise OSError if the host refuses."""

    def __init__(
        self,
        host: Host,
        settings: Live[Settings],
        driver: CgroupDriver,
        has_exclusive_cpus: Callable[[Pod], bool] = lambda _: False,
    ) -> None:
        self._host = host
        self._has_exclusive_cpus = has_exclusive_cpus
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
        self._requests: dict[str, ClassRequests] = {}  # by pod UID
        self._total = ClassRequests()
        self._made: dict[str, CgroupDriver] = {}  # by pod UID: the driver that its cgroup was made with
        self._knows_every_pod = False
        self._written: dict[tuple[CgroupDriver, QosClass], CgroupLimits] = {}
        self._writing = asyncio.Lock()  # or an older sum could be written last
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
            await self._update_classes()

    async def adopt(self, pods: Iterable[Pod]) -> None:
        """Name all the pods that still run from before a restart."""
        if self._enabled:
            for pod in pods:
                self._count(pod, self._driver)
            self._knows_every_pod = True
            await self._update_classes()

    async def keep_tightening(self) -> NoReturn:
        """For qosReserved: a class that used more than its limit gets it once it has shrunk."""
        while True:
            await asyncio.sleep(TIGHTEN_SECONDS)
            with contextlib.suppress(OSError):  # the next pod's set-up reports it
                await self._update_classes()

    async def prepare(self, pod: Pod) -> None:
        with failing_as("FailedToCreatePodContainer", "cannot make the pod's cgroup"):
            await uninterrupted(self.ensure(pod))

    async def release(self, pod: Pod) -> None:
        with failing_as(CLEANUP_FAILED, "cannot remove the pod's cgroup"):
            await self.remove(pod.uid)

    async def ensure(self, pod: Pod) -> None:
        if self._enabled:
            limits = self._limits(pod)
            driver = self._driver_of(pod)
            if driver != self._driver and not await self._has_ready_sandbox(pod):
                driver = self._driver  # a sandbox that runs stays where it is
            cgroups = await self._tree(driver)
            with self.seconds.labels("update" if pod.uid in self._made else "create").time():
                await self._host.offload(cgroups.ensure, self._name(pod), limits)
            self._count(pod, driver)
            await self._update_classes()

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
            self._total = self._total.replacing(self._requests.pop(pod_uid, ClassRequests()), ClassRequests())
            await self._update_classes()

    def _name(self, pod: Pod) -> CgroupName:
        return (*self._classes[qos_class(pod.spec)], _leaf(pod.uid))

    def _driver_of(self, pod: Pod) -> CgroupDriver:
        return self._made.get(pod.uid, self._driver)

    async def _has_ready_sandbox(self, pod: Pod) -> bool:
        listed = (await self._view.refresh()).pods.get(pod.uid) if self._view else None
        return listed is not None and any(sandbox.ready for sandbox in listed.sandboxes)

    def _limits(self, pod: Pod) -> CgroupLimits:
        settings = self._settings.value
        limits = pod_cgroup_limits(pod.spec, settings.cgroups, self._host.machine.facts)
        if self._view and any(sandbox.ready for sandbox in self._view.pod(pod.uid).sandboxes):
            limits = replace(limits, huge_pages={})  # it may have started without a limit, and rely on that
        if "DisableCPUQuotaWithExclusiveCPUs" in settings.gates and self._has_exclusive_cpus(pod):
            return replace(limits, cpu_quota=None)
        return limits

    def _count(self, pod: Pod, driver: CgroupDriver) -> None:
        self._made[pod.uid] = driver
        requests = ClassRequests.of(pod.spec)
        self._total = self._total.replacing(self._requests.get(pod.uid, ClassRequests()), requests)
        self._requests[pod.uid] = requests

    async def _tree(self, driver: CgroupDriver) -> Cgroups:
        """Its top grows with the machine. To shrink it would kill pods before eviction has its turn."""
        cgroups, machine = self._host.cgroups(driver), self._host.machine.facts
        if made := self._trees.get(driver):
            sizes = {n: max(getattr(made, n), getattr(machine, n)) for n in ("cpus", "memory", "max_pids")}
            machine = replace(made, huge_pages=machine.huge_pages, **sizes)
        if machine != made:
            async with self._writing:
                limits = self._class_limits(driver, machine)
                self._knows_every_pod |= await self._host.offload(self._make_tree, cgroups, limits)
                self._trees[driver] = machine
                self._written[driver, "Guaranteed"] = limits["Guaranteed"]
                self._written.pop((driver, "BestEffort"), None)
        return cgroups

    def _class_limits(self, driver: CgroupDriver, machine: MachineFacts) -> dict[QosClass, CgroupLimits]:
        in_force = {qos: limits for (each, qos), limits in self._written.items() if each == driver}
        return class_limits(self._total, machine, self._settings.value.cgroups, in_force)

    def _make_tree(self, cgroups: Cgroups, limits: dict[QosClass, CgroupLimits]) -> bool:
        """True if no Burstable pod is there yet."""
        try:
            cgroups.ensure(self._kubepods, limits["Guaranteed"])
        except FileNotFoundError as error:
            raise OSError(
                f"{error}; cgroupRoot must name a cgroup that exists for every controller"
            ) from error
        self._limit_class(cgroups, "BestEffort", limits["BestEffort"])
        burstable = self._classes["Burstable"]
        return not (burstable in cgroups.children(self._kubepods) and cgroups.children(burstable))

    async def _update_classes(self) -> None:
        if not self._knows_every_pod:
            return
        driver = self._driver
        cgroups = await self._tree(driver)
        async with self._writing:
            wanted = self._class_limits(driver, self._trees[driver])
            for qos, limits in wanted.items():
                if self._written.pop((driver, qos), None) != limits:
                    with self.seconds.labels("update").time():
                        limits = await self._host.offload(self._limit_class, cgroups, qos, limits)
                self._written[driver, qos] = limits

    def _limit_class(self, cgroups: Cgroups, qos: QosClass, limits: CgroupLimits) -> CgroupLimits:
        """Returns what was set: where cgroup v1 refuses a memory limit, the class is held to its usage."""
        name = self._classes[qos]
        try:
            cgroups.ensure(name, limits)
        except OSError as error:
            usage = self._host.machine.cgroup_usage(cgroups.path(name))
            if error.errno != errno.EBUSY or qos == "Guaranteed" or not (limits.memory and usage):
                raise
            limits = replace(limits, memory=max(usage.memory_usage or 0, limits.memory + 1))
            with contextlib.suppress(OSError):  # it has grown since; no new pod waits for that
                cgroups.ensure(name, limits)
        return limits

    def _remove_from_every_class(self, pod_uid: str, trees: Iterable[Cgroups]) -> None:
        for cgroups in trees:
            for parent in self._classes.values():
                cgroups.remove((*parent, _leaf(pod_uid)))


def _leaf(pod_uid: str) -> str:
    if not pod_uid or "/" in pod_uid:
        raise ValueError(f"{pod_uid!r} cannot be part of a cgroup's name")
    return f"pod{pod_uid}"
