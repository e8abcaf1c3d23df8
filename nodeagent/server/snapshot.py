"""/nodeagent/v1/snapshot. It reports on every pod in the runtime, so an observer can answer it."""

import re
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from msgspec.structs import replace

from nodeagent.config.load import Config
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import Sandbox
from nodeagent.cri.view import Listing, PodListing, RuntimeView
from nodeagent.host.seam import Disk, Host
from nodeagent.images.collector import ImageCollector
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.pods.resources import pod_limits, pod_requests
from nodeagent.server.answers import API
from nodeagent.server.handling import json_response
from nodeagent.server.snapshot_answer import DECIDING_SETTINGS, PodFacts, SnapshotAnswer, Usage
from nodeagent.stats.sample import PodSample
from nodeagent.stats.sampler import Sampler
from nodeagent.waiting import Live

_STATIC_UID = re.compile(r"[0-9a-f]{32}")  # a hash of the manifest; the API server's have dashes


def snapshot_routes(
    config: Live[Config],
    view: RuntimeView,
    host: Host,
    images: ImageCollector,
    sampler: Sampler,
    pods: Callable[[], Sequence[PodView]],
) -> list[web.RouteDef]:
    async def gather() -> SnapshotAnswer:
        taken, report, listing = await sampler.fresh(), await images.report(), await view.refresh()
        if not (sample := taken.sample) or not (disks := sample.disks):
            raise RuntimeFailure(taken.error or "the disks cannot be measured")
        ours, values, facts = (
            {each.pod.uid: each.pod for each in pods()},
            config.value.values,
            host.machine.facts,
        )
        return SnapshotAnswer(
            time=report.time,
            node=sample.node.name,
            settings={name: values.get(name) for name in DECIDING_SETTINGS if values.chosen(name)}
            | {"evictionHard": values.get("evictionHard", {})},
            layout=disks.layout.kind,
            node_disk=usage_of(disks.node),
            image_disk=usage_of(disks.images),
            memory=Usage(facts.memory, sample.node.figures.memory.working_set if sample.node.figures else 0),
            cpus=facts.cpus,
            sandbox_image=view.info.value.sandbox_image if view.info.value else "",
            snapshot_bytes=disks.layout.image_usage.used_bytes or 0,
            images=report.images,
            pods=tuple(
                _measured_pod(pod, listing.pods[pod.sandbox.uid], ours.get(pod.sandbox.uid))
                for pod in sample.pods
                if pod.sandbox.uid in listing.pods
            ),
            is_kubelets=is_kubelets(config.value.settings, listing),
        )

    async def snapshot(_: web.Request) -> web.Response:
        return await described(gather())

    return [web.get(f"{API}/snapshot", snapshot)]


async def described(work: Awaitable[object]) -> web.Response:
    try:
        return json_response(await work)
    except (RuntimeFailure, OSError) as error:
        return web.Response(status=503, text=f"cannot describe the node: {error}. See 'nodeagent status'.\n")


def is_kubelets(settings: Settings, listing: Listing) -> bool:
    """Whether we only watch a node that a kubelet runs."""
    return settings.mode == "observe" and any(pod.sandboxes[0].is_kubelets for pod in listing.pods.values())


def usage_of(disk: Disk) -> Usage:
    """Blocks that are reserved for root count as used, as they do for the thresholds."""
    return Usage(disk.capacity, disk.capacity - disk.available)


def _measured_pod(sample: PodSample, listed: PodListing, pod: Pod | None) -> PodFacts:
    return replace(
        pod_facts(sample.sandbox, listed, pod),
        memory_bytes=sum(container.figures.memory.working_set for container in sample.containers),
        written_bytes=sum(c.writable_layer.used_bytes or 0 for c in sample.containers if c.writable_layer),
    )


def pod_facts(sandbox: Sandbox, listed: PodListing, pod: Pod | None) -> PodFacts:
    """All but its use of memory and disk."""
    containers = sorted(
        listed.containers, key=lambda container: (container.state != "running", container.name)
    )
    facts = PodFacts(
        namespace=sandbox.namespace,
        name=sandbox.name,
        image_ids=tuple(dict.fromkeys(container.image_id for container in containers)),
        memory_bytes=0,
        written_bytes=0,
        static=pod.is_static if pod else bool(_STATIC_UID.fullmatch(sandbox.uid)),
    )
    if pod is None:
        return facts
    return replace(
        facts, priority=pod.spec.priority or 0, requests=pod_requests(pod.spec), limits=pod_limits(pod.spec)
    )
