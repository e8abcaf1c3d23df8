"""The kubepods tree: one cgroup for all pods, one for each lower QoS class, and one for each pod."""

import asyncio
from collections.abc import Iterable

from prometheus_client import Histogram

from nodeagent.config.settings import CgroupDriver, Reserved, Settings
from nodeagent.host.cgroup_values import CgroupLimits, CgroupName
from nodeagent.host.seam import Host
from nodeagent.model.buckets import QUICK_BUCKETS
from nodeagent.model.pod import Pod
from nodeagent.pods.resources import QosClass, cpu_shares, pod_cgroup_limits, pod_requests, qos_class
from nodeagent.waiting import Live


class PodCgroups:
    """Every call is safe to repeat, and raises OSError if the host refuses."""

    def __init__(self, host: Host, settings: Live[Settings], driver: CgroupDriver) -> None:
        self._host = host
        self._settings = settings
        self._cgroups = host.cgroups(driver)
        # The tree cannot move under running pods, so these two are read once.
        self._enabled = settings.value.cgroups.per_qos
        self._kubepods = (*filter(None, settings.value.cgroups.root.split("/")), "kubepods")
        self._classes: dict[QosClass, CgroupName] = {
            "Guaranteed": self._kubepods,
            "Burstable": (*self._kubepods, "burstable"),
            "BestEffort": (*self._kubepods, "besteffort"),
        }
        self._burstable_millicores: dict[str, int] = {}  # by pod UID
        self._made: set[str] = set()  # pod UIDs
        self._knows_every_pod = False
        self._written_shares: int | None = None
        self._writing_shares = asyncio.Lock()
        self.seconds = Histogram(
            "kubelet_cgroup_manager_duration_seconds",
            "Time taken to make, change or remove a cgroup.",
            ["operation_type"],
            registry=None,
            buckets=QUICK_BUCKETS,
        )

    async def start(self, runtime_driver: CgroupDriver | None = None) -> None:
        """Make the top of the tree. Pods from before a restart keep their shares until `adopt`."""
        if runtime_driver:  # as in the kubelet, a runtime that names its driver has the last word
            self._cgroups = self._host.cgroups(runtime_driver)
        if self._enabled:
            self._knows_every_pod |= await self._host.offload(self._make_tree)
            await self._update_burstable()

    async def adopt(self, pods: Iterable[Pod]) -> None:
        """Name all the pods that still run from before a restart."""
        if self._enabled:
            for pod in pods:
                self._count(pod)
            self._knows_every_pod = True
            await self._update_burstable()

    async def ensure(self, pod: Pod) -> None:
        if self._enabled:
            limits = pod_cgroup_limits(pod.spec, self._settings.value.cgroups)
            with self.seconds.labels("update" if pod.uid in self._made else "create").time():
                await self._host.offload(self._cgroups.ensure, self._name(pod), limits)
            self._count(pod)
            await self._update_burstable()

    def parent(self, pod: Pod) -> str:
        """CRI's `cgroup_parent`. Empty leaves the place to the runtime."""
        return self._cgroups.path(self._name(pod)) if self._enabled else ""

    async def remove(self, pod_uid: str) -> None:
        """Kills what is left in the pod's cgroup."""
        if self._enabled:
            with self.seconds.labels("destroy").time():
                await self._host.offload(self._remove_from_every_class, pod_uid)
            self._made.discard(pod_uid)
            self._burstable_millicores.pop(pod_uid, None)
            await self._update_burstable()

    def _name(self, pod: Pod) -> CgroupName:
        return (*self._classes[qos_class(pod.spec)], _leaf(pod.uid))

    def _count(self, pod: Pod) -> None:
        self._made.add(pod.uid)
        if qos_class(pod.spec) == "Burstable":
            self._burstable_millicores[pod.uid] = pod_requests(pod.spec).get("cpu", 0)

    def _make_tree(self) -> bool:
        """True if no Burstable pod is there yet."""
        try:
            self._cgroups.ensure(self._kubepods, self._allocatable())
        except FileNotFoundError as error:
            raise OSError(
                f"{error}; cgroupRoot must name a cgroup that exists for every controller"
            ) from error
        self._cgroups.ensure(self._classes["BestEffort"], CgroupLimits())
        burstable = self._classes["Burstable"]
        return not (burstable in self._cgroups.children(self._kubepods) and self._cgroups.children(burstable))

    def _allocatable(self) -> CgroupLimits:
        """The eviction threshold is not taken off: eviction must get its turn before the OOM killer."""
        settings, machine = self._settings.value.cgroups, self._host.machine.facts
        reserved = settings.reserved if settings.enforce_allocatable else Reserved()
        return CgroupLimits(
            cpu_shares=cpu_shares(machine.cpus * 1000 - reserved.millicores),
            memory=_left(machine.memory, reserved.memory),
            pids=_left(machine.max_pids, reserved.pids),
        )

    async def _update_burstable(self) -> None:
        async with self._writing_shares:  # or an older sum could be written last
            shares = cpu_shares(sum(self._burstable_millicores.values()))
            if self._knows_every_pod and shares != self._written_shares:
                self._written_shares = None
                limits = CgroupLimits(cpu_shares=shares)
                with self.seconds.labels("update").time():
                    await self._host.offload(self._cgroups.ensure, self._classes["Burstable"], limits)
                self._written_shares = shares

    def _remove_from_every_class(self, pod_uid: str) -> None:
        for parent in self._classes.values():
            self._cgroups.remove((*parent, _leaf(pod_uid)))


def _leaf(pod_uid: str) -> str:
    if not pod_uid or "/" in pod_uid:
        raise ValueError(f"{pod_uid!r} cannot be part of a cgroup's name")
    return f"pod{pod_uid}"


def _left(capacity: int, reserved: int) -> int:
    if reserved >= capacity:  # a limit of nothing would kill every pod that runs
        raise OSError(f"systemReserved and kubeReserved take {reserved} of {capacity}; reserve less")
    return capacity - reserved
