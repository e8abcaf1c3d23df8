"""The image parts wired together on a simulated node."""

import asyncio

from prometheus_client import CollectorRegistry

from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import LayoutFinder
from nodeagent.images.puller import ImagePuller
from nodeagent.model.event import Subject

POD = Subject("Pod", "web", "default", "uid-web")


class ImageParts:
    """One life of the agent. Make another on the same `world` for a restart."""

    def __init__(self, world):
        self.world = world
        self.holds = ImageHolds()
        self.metrics = CollectorRegistry()
        rest = world.settings, world.clock, world.journal, self.metrics
        layouts = LayoutFinder(world.runtime, world.view, world.host, world.settings, world.clock)
        self.collector = ImageCollector(world.runtime, world.view, world.host, self.holds, layouts, *rest)
        self.puller = ImagePuller(world.runtime, world.host, self.holds, *rest)
        self.task = None

    def start(self):
        self.holds.sources_reported()
        self.task = self.world.start(self.collector.run())
        return self

    async def kill(self):
        self.task.cancel()
        await asyncio.wait([self.task])

    async def states(self):
        return {image.names[0]: image.state for image in (await self.collector.report()).images}

    def removals(self, reason):
        return self.metrics.get_sample_value("kubelet_image_garbage_collected_total", {"reason": reason})


async def create_container(runtime, image_id, pod="other"):
    """A pod with one container, made behind the agent's back. Returns the sandbox's ID."""
    config = SandboxConfig(pod, "default", f"uid-{pod}")
    sandbox_id = await runtime.run_sandbox(config)
    await runtime.create_container(sandbox_id, ContainerConfig("main", image_id), config)
    return sandbox_id


def messages(world, reason):
    """One for each time that it was recorded."""
    return [e.message for e in world.journal.events() if e.reason == reason for _ in range(e.count)]
