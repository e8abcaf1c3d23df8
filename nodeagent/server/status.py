"""/nodeagent/v1/status: the agent on one screen. It answers whatever state the runtime is in."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from aiohttp import web

from nodeagent import __version__
from nodeagent.cgroup_driver import driver_in_force
from nodeagent.config.settings import ImageGcSettings, Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.images.plan import collects_for_space
from nodeagent.model.node import Node
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pressure.control import PressureControl
from nodeagent.server.answers import (
    API,
    ClusterAnswer,
    DiskAnswer,
    FilesystemsAnswer,
    PodCounts,
    RuntimeAnswer,
    StatsAnswer,
    StatusAnswer,
    UnreadyPod,
)
from nodeagent.server.handling import json_response
from nodeagent.server.why import Explainer
from nodeagent.stats.disks import measure_disks
from nodeagent.stats.sampler import Sampler, Snapshot
from nodeagent.waiting import Live

MOST_UNREADY = 10


def status_routes(
    settings: Live[Settings],
    node: Live[Node],
    view: RuntimeView,
    host: Host,
    layouts: LayoutFinder,
    sampler: Sampler,
    pressure_control: PressureControl,
    pods: Callable[[], Sequence[PodView]],
    explainer: Explainer,
    warnings: Callable[[], Iterable[Problem]],
    is_in_cluster: bool,
    cluster_problems: Callable[[], Iterable[Problem]],
) -> list[web.RouteDef]:
    async def status(_: web.Request) -> web.Response:
        _caught_up, snapshot, filesystems, pressure = await asyncio.gather(
            explainer.catch_up(),
            sampler.snapshot(),
            _filesystems(layouts, host, settings.value.image_gc),
            pressure_control.report(),
        )
        current, info, unready = settings.value, view.info.value, explainer.unready_pods()
        failures = tuple(map(str, cluster_problems()))
        cluster = ClusterAnswer(current.cluster.kubeconfig, bool(node.value.uid), failures)
        answer = StatusAnswer(
            version=__version__,
            mode=current.mode,
            node=current.node_name,
            runtime=RuntimeAnswer(
                endpoint=current.runtime_endpoint,
                name=info.name if info else "",
                version=info.version if info else "",
                error=view.liveness.fault.value or snapshot.error,
                network_ready=bool(info and info.network_ready),
            ),
            cgroup_version=host.machine.facts.cgroup_version,
            cgroup_driver=driver_in_force(current.cgroups, info),
            filesystems=filesystems,
            stats=_stats(snapshot),
            pods=_counts(pods(), view),
            pressure=pressure,
            cluster=cluster if is_in_cluster else None,
            warnings=tuple(warnings()),
            not_ready=tuple(
                UnreadyPod(p.namespace, p.name, p.cause, p.summary) for p in unready[:MOST_UNREADY]
            ),
            not_ready_count=len(unready),
        )
        return json_response(answer)

    return [web.get(f"{API}/status", status)]


async def _filesystems(layouts: LayoutFinder, host: Host, policy: ImageGcSettings) -> FilesystemsAnswer:
    try:
        disks = await measure_disks(layouts, host)
    except (RuntimeFailure, OSError) as error:
        return FilesystemsAnswer("", str(error) or "no answer in time")
    layout = disks.layout
    roles = (
        ("nodefs", layout.node_path, disks.node),
        ("imagefs", layout.image_path, disks.images),
        ("containerfs", layout.container_path, disks.containers),
        ("contentfs", layout.content_path, disks.content),
    )
    collected = ("imagefs", "contentfs") if collects_for_space(policy) else ()
    listed = tuple(
        DiskAnswer(
            role,
            path,
            disk.mountpoint,
            disk.capacity,
            disk.available,
            disk.inodes,
            disk.inodes_free,
            gc_high_percent=policy.high_percent if role in collected else None,
            gc_low_percent=policy.low_percent if role in collected else None,
        )
        for role, path, disk in roles
        if disk
    )
    return FilesystemsAnswer(layout.kind, layout.reason, listed)


def _stats(snapshot: Snapshot) -> StatsAnswer:
    sample = snapshot.sample
    return StatsAnswer(sample.source, sample.fallback_reason) if sample else StatsAnswer("", snapshot.error)


def _counts(ours: Sequence[PodView], view: RuntimeView) -> PodCounts:
    listed = set(view.listing.value.pods) if view.listing.value else set()
    return PodCounts(
        total=len(ours),
        ready=sum(pod.status.holds("Ready") for pod in ours),
        by_phase=dict(sorted(Counter(pod.status.phase for pod in ours).items())),
        foreign=len(listed - {pod.pod.uid for pod in ours}),
    )
