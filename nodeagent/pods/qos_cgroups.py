"""The limits of the cgroups above the pods: kubepods, and one for each lower QoS class. Pure."""

from collections.abc import Mapping

from msgspec import Struct

from nodeagent.config.settings import CgroupSettings, Reserved
from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.host.seam import MachineFacts
from nodeagent.model.pod import PodSpec
from nodeagent.pods.resources import QosClass, cpu_shares, has_memory_qos, pod_requests, qos_class

_UNBOUNDED = 1 << 62


class ClassRequests(Struct, frozen=True):
    """Of one pod, or the sum over many."""

    burstable_millicores: int = 0
    burstable_memory: int = 0
    guaranteed_memory: int = 0

    @classmethod
    def of(cls, spec: PodSpec) -> "ClassRequests":
        qos, requests = qos_class(spec), pod_requests(spec)
        if qos == "Burstable":
            return cls(requests.get("cpu", 0), requests.get("memory", 0))
        return cls(guaranteed_memory=requests.get("memory", 0) if qos == "Guaranteed" else 0)

    def replacing(self, old: "ClassRequests", new: "ClassRequests") -> "ClassRequests":
        return ClassRequests(
            self.burstable_millicores - old.burstable_millicores + new.burstable_millicores,
            self.burstable_memory - old.burstable_memory + new.burstable_memory,
            self.guaranteed_memory - old.guaranteed_memory + new.guaranteed_memory,
        )


def class_limits(
    requests: ClassRequests,
    machine: MachineFacts,
    settings: CgroupSettings,
    in_force: Mapping[QosClass, CgroupLimits],
) -> dict[QosClass, CgroupLimits]:
    """Parents first; Guaranteed stands for kubepods. Raises OSError if nothing is left for pods.

    The eviction threshold is not taken off: eviction must get its turn before the OOM killer.
    """
    reserved = settings.reserved if settings.enforce_allocatable else Reserved()
    protects = has_memory_qos(settings, machine)
    burstable, best_effort = _left_by_higher_classes(requests, machine, settings, in_force)
    unbounded = dict.fromkeys(machine.huge_pages, _UNBOUNDED)
    return {
        "Guaranteed": CgroupLimits(
            cpu_shares=cpu_shares(machine.cpus * 1000 - reserved.millicores),
            memory=_left(machine.memory, reserved.memory),
            pids=_left(machine.max_pids, reserved.pids),
            huge_pages=unbounded,
            memory_min=requests.guaranteed_memory + requests.burstable_memory if protects else None,
        ),
        "Burstable": CgroupLimits(
            cpu_shares=cpu_shares(requests.burstable_millicores),
            memory=burstable,
            huge_pages=unbounded,
            memory_min=requests.burstable_memory if protects else None,
        ),
        "BestEffort": CgroupLimits(memory=best_effort, huge_pages=unbounded),
    }


def _left_by_higher_classes(
    requests: ClassRequests,
    machine: MachineFacts,
    settings: CgroupSettings,
    in_force: Mapping[QosClass, CgroupLimits],
) -> tuple[int | None, int | None]:
    """qosReserved: the memory limits of Burstable and BestEffort.

    A class for which nothing is left keeps its limit, as in the kubelet: 0 would kill all its pods.
    """
    if (percent := settings.qos_reserved_percent) is None:
        return None, None
    allocatable = machine.memory - settings.reserved.memory

    def limit(qos: QosClass, left: int) -> int | None:
        return left if left > 0 else in_force[qos].memory if qos in in_force else max(allocatable, 0) or None

    burstable = allocatable - requests.guaranteed_memory * percent // 100
    best_effort = burstable - requests.burstable_memory * percent // 100
    return limit("Burstable", burstable), limit("BestEffort", best_effort)


def _left(capacity: int, reserved: int) -> int:
    if reserved >= capacity:  # a limit of nothing would kill every pod that runs
        raise OSError(f"systemReserved and kubeReserved take {reserved} of {capacity}; reserve less")
    return capacity - reserved
