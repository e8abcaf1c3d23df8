"""A Sampler on a simulated node."""

import asyncio
import json

from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.images.layout import LayoutFinder
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter
from nodeagent.stats.volumes import VolumeStats
from tests.support.cri_pods import IMAGE, CriPod
from tests.support.scrapes import Consumers


class SampledNode:
    def __init__(self, world):
        self.world, self.runtime = world, world.runtime
        self.runtime.preload(IMAGE)
        self.layouts = LayoutFinder(self.runtime, world.view, world.host, world.settings, world.clock)
        self.storage = StorageMeter(world.host, world.settings, world.clock, world.journal)
        seams = (self.runtime, world.view, world.host, self.layouts)
        self.sampler = Sampler(
            *seams, self.storage, VolumeStats(), world.settings, world.clock, world.journal
        )
        world.start(self.storage.run())
        self.consumers = Consumers()
        world.start(self.sampler.run())

    @property
    def list_calls(self):
        return self.runtime.faults.calls["all_sandbox_usage"]

    async def add_pod(self, name, *containers, **options):
        pod = await CriPod(self.runtime, name, **options).start(*containers)
        for cgroup in (("kubepods",), ("kubepods", f"pod{pod.config.uid}")):
            self.world.host.cgroups("cgroupfs").ensure(cgroup, CgroupLimits())
        return pod

    async def scrape(self, visitor="", after=0):
        """Checked against the consumers' rules. `.took` is how long the answer took."""
        await asyncio.sleep(after)
        began = self.world.clock.monotonic()
        scrape = self.consumers.read((await self.sampler.answer("resource", visitor))[0])
        scrape.took = self.world.clock.monotonic() - began
        return scrape

    async def sample(self, after=16):
        await asyncio.sleep(after)
        return (await self.sampler.snapshot()).sample

    async def summary(self, after=16, form="summary"):
        await asyncio.sleep(after)
        return json.loads((await self.sampler.answer(form))[0])
