"""The routes that `snapshot --record` polls. The command keeps the history, so the agent keeps nothing."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from aiohttp import web

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.images.reports import names_of
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import SECOND
from nodeagent.server.answers import API
from nodeagent.server.handling import flag
from nodeagent.server.snapshot import described, is_kubelets, pod_facts, usage_of
from nodeagent.server.snapshot_answer import (
    Frame,
    FrameContainer,
    FrameImage,
    FramePod,
    FrameUse,
    LayersAnswer,
)
from nodeagent.server.snapshot_layers import layers_of
from nodeagent.stats.disks import measure_disks
from nodeagent.stats.sample import PodSample, Sample
from nodeagent.stats.sampler import Sampler
from nodeagent.waiting import Live

SAMPLE_PATIENCE = 2.0  # slow stats must not hide the pods that come and go meanwhile


def frame_routes(
    settings: Live[Settings],
    runtime: RuntimeReader,
    view: RuntimeView,
    host: Host,
    layouts: LayoutFinder,
    sampler: Sampler,
    pods: Callable[[], Sequence[PodView]],
    clock: Clock,
) -> list[web.RouteDef]:
    async def sample() -> Sample | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SAMPLE_PATIENCE):
                return (await sampler.fresh()).sample
        return None

    async def take_frame(with_usage: bool) -> Frame:
        taken = await sample() if with_usage else None
        # Pods first, so that each container's image is listed too.
        listing, images = await view.recent(), await runtime.images()
        disks, now = await measure_disks(layouts, host), clock.wall()
        ours = {each.pod.uid: each.pod for each in pods()}
        measured = {pod.sandbox.uid: pod for pod in taken.pods if pod.containers} if taken else {}
        return Frame(
            is_kubelets=is_kubelets(settings.value, listing),
            node_disk=usage_of(disks.node),
            image_disk=usage_of(disks.images),
            images=tuple(FrameImage(image.id, names_of(image), image.size) for image in images),
            pods=tuple(
                _frame_pod(listed, ours.get(uid), measured.get(uid), now)
                for uid, listed in listing.pods.items()
            ),
            memory_bytes=taken.node.figures.memory.working_set if taken and taken.node.figures else None,
        )

    async def find_layers(image_id: str) -> LayersAnswer:
        image, root = await runtime.image(image_id), view.info.value.root_dir if view.info.value else ""
        if not (image and root):
            return LayersAnswer({})
        return LayersAnswer(await host.offload_at(root, layers_of, host.files, root, image))

    async def frame(request: web.Request) -> web.Response:
        return await described(take_frame(flag(request, "usage")))

    async def layers(request: web.Request) -> web.Response:
        if not (image_id := request.query.get("image")):
            raise web.HTTPBadRequest(text="give an image's ID as the parameter image\n")
        return await described(find_layers(image_id))

    return [web.get(f"{API}/snapshot/frame", frame), web.get(f"{API}/snapshot/layers", layers)]


def _frame_pod(listed: PodListing, pod: Pod | None, sample: PodSample | None, now: float) -> FramePod:
    sandbox = listed.sandboxes[0]
    return FramePod(
        uid=sandbox.uid,
        facts=pod_facts(sandbox, listed, pod),
        age_seconds=now - listed.sandboxes[-1].created_at / SECOND,
        is_live=sandbox.ready or any(container.state == "running" for container in listed.containers),
        containers=tuple(
            FrameContainer(container.image_id, now - container.created_at / SECOND)
            for container in sorted(listed.containers, key=lambda container: container.created_at)
        ),
        use=_use(sample, now) if sample else None,
    )


def _use(sample: PodSample, now: float) -> FrameUse:
    memory = sum(container.figures.memory.working_set for container in sample.containers)
    layers = [layer for c in sample.containers if (layer := c.writable_layer) and layer.time]
    if len(layers) < len(sample.containers):
        return FrameUse(memory, None, 0)
    age = now - max(layer.time for layer in layers) / SECOND
    return FrameUse(memory, sum(layer.used_bytes or 0 for layer in layers), age)
