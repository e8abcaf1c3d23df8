"""Pods made straight through a runtime, real or simulated, as another kubelet would make them."""

from nodeagent.cri.requests import ContainerConfig, LinuxResources, SandboxConfig

IMAGE = "localhost/busybox:1"


class CriPod:
    def __init__(self, runtime, name, uid=None, cgroup_parent=None, **sandbox):
        uid = uid or f"uid-{name}"
        parent = f"/kubepods/pod{uid}" if cgroup_parent is None else cgroup_parent
        self.config = SandboxConfig(name, "default", uid, cgroup_parent=parent, **sandbox)
        self.runtime = runtime
        self.id = None
        self.containers = {}  # name -> the ID of its latest instance

    async def start(self, *containers):
        self.id = await self.runtime.run_sandbox(self.config)
        for name in containers or ("main",):
            await self.add(name)
        return self

    async def add(self, name, attempt=0):
        image = await self.runtime.image(IMAGE)
        config = ContainerConfig(
            name,
            image.id,
            IMAGE,
            attempt,
            ("sleep", "86400"),
            resources=LinuxResources(memory_limit=64 << 20),
        )
        self.containers[name] = await self.runtime.create_container(self.id, config, self.config)
        await self.runtime.start_container(self.containers[name])
