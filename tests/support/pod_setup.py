"""PodSetup on a simulated node: `bench = await Bench.start(world)`."""

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.model.node import Node
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.context import PodContexts
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import ReferenceCache
from nodeagent.pods.setup.pod_setup import PodSetup
from nodeagent.pods.volumes import volume_hooks
from nodeagent.sim.children import SimChildProcesses
from nodeagent.waiting import Live
from tests.support.sim import GIB

NODE = Node("node", ("192.0.2.10",), {}, {"cpu": 4000, "memory": 8 * GIB}, {"cpu": 3500, "memory": 7 * GIB})
POD_IP = "10.244.0.7"
SANDBOX = SandboxConfig("web", "default", "uid")
ROOT_IMAGE = Image("sha256:1")


class Bench:
    def __init__(self, world):
        self.world = world
        self.runtime = Live(RuntimeInfo("containerd", "1.6"))
        self.cgroups = PodCgroups(world.host, world.settings, "cgroupfs")
        self.references = ReferenceCache()
        contexts = PodContexts(
            world.host, world.settings, Live(NODE), self.runtime, self.cgroups, self.references
        )
        self.children = SimChildProcesses()
        hooks = volume_hooks(contexts, self.children, world.journal)
        self.setup = PodSetup((*hooks, self.cgroups), contexts, self.cgroups, world.journal)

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
        return await self.setup.container_config(
            pod, first, SANDBOX, image, attempt, pod_ips, annotations or {}
        )
