"""PodSetup on a simulated node: `bench = await Bench.start(world)`."""

from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.model.node import Node
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.setup import PodSetup
from nodeagent.waiting import Live
from tests.support.sim import GIB

NODE = Node("node", ("192.0.2.10",), {}, {"cpu": 4000, "memory": 8 * GIB}, {"cpu": 3500, "memory": 7 * GIB})
POD_IP = "10.244.0.7"
ROOT_IMAGE = Image("sha256:1")


class Bench:
    def __init__(self, world):
        self.world = world
        self.runtime = Live(RuntimeInfo("containerd", "1.6"))
        self.cgroups = PodCgroups(world.host, world.settings, "cgroupfs")
        self.setup = PodSetup(
            world.host, world.settings, Live(NODE), self.runtime, self.cgroups, world.journal
        )

    @classmethod
    async def start(cls, world):
        bench = cls(world)
        await bench.cgroups.start()
        return bench

    def paths(self, pod):
        return PodPaths.of(self.world.settings.value, pod.metadata)

    async def sandbox(self, pod):
        return await self.setup.sandbox_config(pod, 0)

    async def container(self, pod, image=ROOT_IMAGE, attempt=0, pod_ips=(POD_IP,), annotations=None):
        """Prepares the pod, and returns the request for its first container."""
        await self.setup.prepare(pod)
        first = pod.spec.containers[0]
        return await self.setup.container_config(pod, first, image, attempt, pod_ips, annotations or {})
