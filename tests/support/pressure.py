"""A simulated node for tests of eviction, in any filesystem layout.

node = await pressure_node(world, "dedicated-image", hard={"imagefs.available": "15%"})
await node.run("web", Behaviour(written=GIB), priority=5)
node.leave(IMAGES, 10)        fills that disk until 10% is available
node.evicted()                names, in the order they went
"""

from nodeagent.config.syntax import parse_threshold
from nodeagent.pods.paths import PodPaths
from nodeagent.pressure.reports import parse_figures
from nodeagent.sim.images import Storage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.runtime import SimRuntime
from tests.support.pods import NODE_NAME
from tests.support.sim import GIB
from tests.support.sim_agent import SimAgent

NODE, IMAGES = "/var/lib/kubelet", "/var/lib/containerd"
DISK = 100 * GIB


def thresholds(texts):
    return {signal: parse_threshold(text) for signal, text in texts.items()}


async def pressure_node(world, layout="single", start=True, **eviction):
    """Image GC is off, static pods may be evicted, and overrides are allowed, by default."""
    if layout != "single":
        world.host.add_disk(IMAGES, DISK)
    world.files.make_directory(NODE)
    storage = Storage(containers="/var/lib/layers" if layout == "split-image" else "")
    world.runtime = SimRuntime(world.host, world.clock, storage)
    for name in eviction.keys() & {"hard", "soft", "minimum_reclaim"}:
        eviction[name] = thresholds(eviction[name])
    world.configure(
        gates=frozenset({"KubeletSeparateDiskGC"}),
        image_gc={"high_percent": 100, "minimum_age": 0},
        eviction={"evict_static_pods": True, "allow_overrides": True} | eviction,
    )
    node = PressureNode(world)
    return await node.start() if start else node


class PressureNode(SimAgent):
    async def run(self, name, behaviour=None, **spec):
        self.runtime.behave(behaviour or Behaviour(), pod=f"{name}-*")
        self.add(name, **spec)
        await self.until(name)

    def paths(self, name):
        return PodPaths.of(self.core.settings.value, self.view(name).pod.metadata)

    def write_volume(self, name, size, volume="scratch"):
        self.world.files.allocate(f"{self.paths(name).volume('empty-dir', volume)}/data", size)

    def leave(self, folder, percent):
        files = self.world.files
        files.remove(f"{folder}/filler")
        disk = files.disk(folder)
        files.allocate(f"{folder}/filler", disk.available - int(disk.capacity * percent / 100))

    def problems(self):
        return [str(problem) for problem in self.built.duties.problems()]

    def reconfigure(self, **eviction):
        self.world.configure(eviction=eviction)
        self.core.settings.replace(self.world.settings.value)

    async def impose(self, *figures, seconds=0):
        return await self.built.pressure.impose(parse_figures(list(figures)), seconds)

    def evicted(self):
        events = [event for event in self.core.journal.events() if event.reason == "Evicted"]
        return [event.subject.name.removesuffix(f"-{NODE_NAME}") for event in events]

    async def spare_images(self):
        tags = (tag for image in await self.runtime.images() for tag in image.tags)
        return sorted(
            tag.removeprefix("spare.test/").removesuffix(":1") for tag in tags if "spare.test/" in tag
        )

    def metric(self, name, **labels):
        return self.registry.get_sample_value(name, labels)
