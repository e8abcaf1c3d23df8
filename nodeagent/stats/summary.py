"""The JSON of /stats/summary, in the kubelet's shape. What is not known is left out."""

import functools

import msgspec

from nodeagent.cri.usage import FilesystemUsage, InterfaceUsage
from nodeagent.host.seam import Disk, Interface
from nodeagent.model.times import rfc3339
from nodeagent.stats.history import SECOND
from nodeagent.stats.sample import ContainerSample, Disks, Figures, NodeSample, PodSample, Sample

Json = dict[str, object]

_second = functools.lru_cache(maxsize=8)(rfc3339)  # nearly all the times of a sample are the same


def render_summary(sample: Sample, only_cpu_and_memory: bool) -> bytes:
    full = not only_cpu_and_memory
    disks = sample.disks if full else None
    pods = [_pod(pod, disks, sample.node.time, full) for pod in sample.pods]
    return msgspec.json.encode({"node": _node(sample.node, disks, full), "pods": pods})


def _node(node: NodeSample, disks: Disks | None, full: bool) -> Json:
    started = _time(node.agent_started_at)
    system = [{"name": name, "startTime": started} | _figures(found) for name, found in node.system.items()]
    summary = _known(nodeName=node.name, systemContainers=system or None, startTime=_time(node.booted_at))
    summary |= _figures(node.figures)
    if full:
        summary |= _known(
            network=_network(node.interfaces, node.time),
            rlimit=_known(time=_time(node.time), maxpid=node.max_pids, curproc=node.tasks),
        )
    if disks:
        summary["fs"] = _whole_disk(disks.node, node.time)
        summary["runtime"] = _known(
            imageFs=_part_of_disk(disks.images, disks.layout.image_usage, node.time),
            containerFs=_part_of_disk(disks.containers, disks.layout.container_usage, node.time),
            contentFs=_whole_disk(disks.content, node.time) if disks.content else None,
        )
    return summary


def _pod(pod: PodSample, disks: Disks | None, now: int, full: bool) -> Json:
    sandbox = pod.sandbox
    summary: Json = {
        "podRef": {"name": sandbox.name, "namespace": sandbox.namespace, "uid": sandbox.uid},
        "startTime": _time(sandbox.created_at),
        "containers": [_container(container, disks, now) for container in pod.containers],
        **_figures(pod.figures),
    }
    if full and pod.network:
        summary["network"] = _network((pod.network,), now)
    if full and pod.process_count is not None:
        summary["process_stats"] = {"process_count": pod.process_count}
    return summary


def _container(container: ContainerSample, disks: Disks | None, now: int) -> Json:
    summary = {
        "name": container.name,
        "startTime": _time(container.created_at),
        **_figures(container.figures),
    }
    if disks:
        summary["rootfs"] = _part_of_disk(disks.containers, container.writable_layer, now)
    return summary


def _figures(figures: Figures | None) -> Json:
    if figures is None:
        return {}
    time, memory, swap = _time(figures.time), figures.memory, figures.swap
    return _known(
        cpu=_known(
            time=time, usageNanoCores=figures.nano_cores, usageCoreNanoSeconds=figures.cpu_nanoseconds
        ),
        memory=_known(
            time=time,
            availableBytes=memory.available,
            usageBytes=memory.usage,
            workingSetBytes=memory.working_set,
            rssBytes=memory.rss,
            pageFaults=memory.page_faults,
            majorPageFaults=memory.major_page_faults,
        ),
        swap=_known(time=time, swapAvailableBytes=swap.available, swapUsageBytes=swap.usage)
        if swap
        else None,
    )


def _network(interfaces: tuple[Interface | InterfaceUsage, ...], now: int) -> Json | None:
    listed = [
        _known(
            name=i.name, rxBytes=i.rx_bytes, rxErrors=i.rx_errors, txBytes=i.tx_bytes, txErrors=i.tx_errors
        )
        for i in interfaces
    ]
    return {"time": _time(now), **listed[0], "interfaces": listed} if listed else None


def _whole_disk(disk: Disk, now: int) -> Json:
    return _filesystem(disk, now, disk.used, disk.inodes - disk.inodes_free)


def _part_of_disk(disk: Disk, usage: FilesystemUsage | None, now: int) -> Json:
    """Capacity is the whole disk's, and use is what the runtime counted, once it has."""
    if usage is None or not usage.time:
        return _filesystem(disk, now, None, None)
    return _filesystem(disk, usage.time, usage.used_bytes, usage.inodes_used)


def _filesystem(disk: Disk, time: int, used_bytes: int | None, inodes_used: int | None) -> Json:
    return _known(
        time=_time(time),
        availableBytes=disk.available,
        capacityBytes=disk.capacity,
        usedBytes=used_bytes,
        inodesFree=disk.inodes_free,
        inodes=disk.inodes,
        inodesUsed=inodes_used,
    )


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _time(nanoseconds: int) -> str:
    return _second(nanoseconds // SECOND)
