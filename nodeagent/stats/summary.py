"""The JSON of /stats/summary, in the kubelet's shape. What is not known is left out."""

import functools
from collections.abc import Iterable

import msgspec

from nodeagent.cri.usage import FilesystemUsage, InterfaceUsage
from nodeagent.host.cgroup_values import Pressure, Stall
from nodeagent.host.seam import Disk, Interface, Machine
from nodeagent.model.times import rfc3339
from nodeagent.model.volume import VolumeFigures, VolumeUser
from nodeagent.stats.history import SECOND
from nodeagent.stats.sample import ContainerSample, Disks, Figures, PodSample, Sample
from nodeagent.stats.storage import PodStorage, StorageUsage

Json = dict[str, object]

# What the kubelet answers on cgroup v1.
_NO_STALLS = {
    name: dict.fromkeys(("full", "some"), Stall(0, 0.0, 0.0, 0.0)) for name in ("cpu", "memory", "io")
}

_second = functools.lru_cache(maxsize=64)(rfc3339)  # most of the times of a sample are the same


class Summary:
    def __init__(
        self,
        sample: Sample,
        full: bool,
        stored: dict[str, PodStorage],
        volumes: Iterable[tuple[VolumeUser, VolumeFigures]],
        machine: Machine,
        with_psi: bool,
    ) -> None:
        """Unless `full`, it has only CPU, memory and swap. `stored` is by pod UID."""
        self._sample = sample
        self._full = full
        self._stored = stored
        self._volumes: dict[str, list[Json]] = {}  # by pod UID
        for user, figures in volumes:
            claim = {"name": user.claim, "namespace": user.namespace} if user.claim else None
            entry = msgspec.to_builtins(figures) | _known(name=user.volume, pvcRef=claim)
            self._volumes.setdefault(user.uid, []).append(entry)
        self._machine = machine
        self._with_psi = with_psi
        self._now = sample.node.time
        self._disks = sample.disks if full else None
        self._node_disk = sample.node_disk if full else None

    def render(self) -> bytes:
        """Blocks."""
        shown = (pod for pod in self._sample.pods if not pod.is_idle)
        pods = [msgspec.Raw(msgspec.json.encode(self._pod(pod))) for pod in shown]
        return msgspec.json.encode({"node": self._node(), "pods": pods})

    def _node(self) -> Json:
        node, disks, now = self._sample.node, self._disks, self._now
        started = _time(node.agent_started_at)
        system = [{"name": name, "startTime": started} | self._figures(f) for name, f in node.system.items()]
        summary = _known(nodeName=node.name, systemContainers=system or None, startTime=_time(node.booted_at))
        summary |= self._figures(node.figures)
        if self._full:
            summary |= _known(
                network=_network(node.interfaces, now),
                rlimit=_known(time=_time(now), maxpid=node.max_pids, curproc=node.tasks),
            )
        if self._node_disk:
            summary["fs"] = _whole_disk(self._node_disk, now)
        if disks:
            summary["runtime"] = _known(
                imageFs=_part_of_disk(_image_disk(disks), disks.layout.image_usage, now),
                containerFs=_part_of_disk(_container_disk(disks), disks.layout.container_usage, now),
                contentFs=_whole_disk(disks.content, now) if disks.content else None,
            )
        return summary

    def _pod(self, pod: PodSample) -> Json:
        sandbox, stored = pod.sandbox, self._stored.get(pod.sandbox.uid)
        summary: Json = {
            "podRef": {"name": sandbox.name, "namespace": sandbox.namespace, "uid": sandbox.uid},
            "startTime": _time(sandbox.created_at),
            "containers": [self._container(container, stored) for container in pod.containers],
            **self._figures(pod.figures),
        }
        if not self._full:
            return summary
        own = (pod.network,) if pod.network else ()
        if network := _network(self._sample.node.interfaces if pod.host_network else own, self._now):
            summary["network"] = network
        local = [_kept(volume) | {"name": name} for name, volume in stored.volumes.items()] if stored else []
        if volumes := local + self._volumes.get(sandbox.uid, []):
            summary["volume"] = volumes
        if stored and self._node_disk:
            summary["ephemeral-storage"] = _ephemeral_storage(pod, stored, self._node_disk, self._now)
        if (processes := self._processes(pod)) is not None:
            summary["process_stats"] = {"process_count": processes}
        return summary

    def _processes(self, pod: PodSample) -> int | None:
        """Those of its containers. The runtime's figure, which counts threads too, is the last resort."""
        cgroups = (container.figures.cgroup for container in pod.containers)
        counts = [self._machine.cgroup_processes(cgroup) if cgroup else None for cgroup in cgroups]
        return pod.process_count if None in counts or not counts else sum(filter(None, counts))

    def _container(self, container: ContainerSample, stored: PodStorage | None) -> Json:
        summary: Json = {"name": container.name, "startTime": _time(container.created_at)}
        summary |= self._figures(container.figures)
        if self._disks:
            summary["rootfs"] = _part_of_disk(
                _container_disk(self._disks), container.writable_layer, self._now
            )
        if stored and (logs := stored.logs.get(container.name)):
            summary["logs"] = _kept(logs)
        return summary

    def _figures(self, figures: Figures | None) -> Json:
        if figures is None:
            return {}
        time, memory, swap = _time(figures.time), figures.memory, figures.swap
        psi = self._psi(figures.cgroup)
        return _known(
            cpu=_known(
                time=time,
                usageNanoCores=figures.nano_cores,
                usageCoreNanoSeconds=figures.cpu_nanoseconds,
                psi=psi.get("cpu"),
            ),
            memory=_known(
                time=time,
                availableBytes=memory.available,
                usageBytes=memory.usage,
                workingSetBytes=memory.working_set,
                rssBytes=memory.rss,
                pageFaults=memory.page_faults,
                majorPageFaults=memory.major_page_faults,
                psi=psi.get("memory"),
            ),
            io={"time": time, "psi": psi["io"]} if self._full and "io" in psi else None,
            swap=_known(time=time, swapAvailableBytes=swap.available, swapUsageBytes=swap.usage)
            if swap
            else None,
        )

    def _psi(self, cgroup: str) -> Pressure:
        if not (self._with_psi and cgroup):
            return {}
        is_counted = self._machine.facts.cgroup_version == 2
        return self._machine.cgroup_pressure(cgroup) if is_counted else _NO_STALLS


def _network(interfaces: tuple[Interface | InterfaceUsage, ...], now: int) -> Json | None:
    listed = [
        _known(
            name=i.name, rxBytes=i.rx_bytes, rxErrors=i.rx_errors, txBytes=i.tx_bytes, txErrors=i.tx_errors
        )
        for i in interfaces
    ]
    return {"time": _time(now), **listed[0], "interfaces": listed} if listed else None


def _image_disk(disks: Disks) -> Disk | None:
    return disks.images if disks.layout.image_disk_known else None


def _container_disk(disks: Disks) -> Disk | None:
    is_guessed = not disks.layout.image_disk_known and disks.layout.kind != "split-image"
    return None if is_guessed else disks.containers


def _ephemeral_storage(pod: PodSample, stored: PodStorage, disk: Disk, now: int) -> Json:
    if stored.lacks or pod.in_layers is None:  # a part must not pass for the whole
        return _filesystem(disk, now, None, None)
    parts = [pod.in_layers, *((part.bytes, part.inodes) for part in stored.ephemeral())]
    return _filesystem(disk, now, sum(size for size, _ in parts), sum(inodes for _, inodes in parts))


def _kept(stored: StorageUsage) -> Json:
    return _filesystem(stored.disk, stored.time, stored.bytes, stored.inodes)


def _whole_disk(disk: Disk, now: int) -> Json:
    return _filesystem(disk, now, disk.used, disk.inodes - disk.inodes_free)


def _part_of_disk(disk: Disk | None, usage: FilesystemUsage | None, now: int) -> Json:
    """Capacity is the whole disk's, and use is what the runtime counted, once it has."""
    if usage is None or not usage.time:
        return _filesystem(disk, now, None, None)
    return _filesystem(disk, usage.time, usage.used_bytes, usage.inodes_used)


def _filesystem(disk: Disk | None, time: int, used_bytes: int | None, inodes_used: int | None) -> Json:
    return _known(
        time=_time(time),
        availableBytes=disk and disk.available,
        capacityBytes=disk and disk.capacity,
        usedBytes=used_bytes,
        inodesFree=disk and disk.inodes_free,
        inodes=disk and disk.inodes,
        inodesUsed=inodes_used,
    )


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _time(nanoseconds: int) -> str:
    return _second(nanoseconds // SECOND)
