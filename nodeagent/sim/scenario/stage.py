"""The simulated node as a scenario or a fleet's file describes it at its start."""

from collections.abc import Callable, Collection
from random import Random

from msgspec.structs import replace

from nodeagent.agent.seams import Seams
from nodeagent.config.settings import ClusterSettings, Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.host.seam import Disk
from nodeagent.images.records import ImageRecords
from nodeagent.journal import Journal
from nodeagent.sim.children import SimChildProcesses
from nodeagent.sim.clock import START, SimClock
from nodeagent.sim.host import SimHost
from nodeagent.sim.identity import LONE_NODE, NodeIdentity
from nodeagent.sim.images import ROOT, Storage
from nodeagent.sim.network import SimNetwork
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.registry import HostedImage, ImageContent, not_found
from nodeagent.sim.runtime import SANDBOX_IMAGE, SimRuntime
from nodeagent.sim.scenario.model import DiskName, ScenarioImage, ScenarioMachine

MOUNTPOINTS: dict[DiskName, str] = {"disk": "/", "imageDisk": ROOT}

_SPLIT_LAYERS = "/var/lib/containers"


def for_simulation(settings: Settings) -> Settings:
    """Without what names the real machine or a cluster, so that a run is the same everywhere."""
    usual = Settings()
    return replace(
        settings,
        mode="simulate",
        node_name=usual.node_name,
        node_ips=(),
        root_dir=usual.root_dir,
        state_dir=usual.state_dir,
        cluster=ClusterSettings(),
        cgroups=replace(settings.cgroups, root="", driver=usual.cgroups.driver),
        logs=replace(settings.logs, directory=usual.logs.directory),
        pods=replace(settings.pods, static_path="", resolv_conf=usual.pods.resolv_conf, pod_cidr=""),
    )


class Stage:
    def __init__(
        self, machine: ScenarioMachine, identity: NodeIdentity = LONE_NODE, start: float = START
    ) -> None:
        self._machine = machine
        self.clock = SimClock(start, identity)
        self.host = SimHost(self.clock, identity)
        for name, capacity in machine.disks.items():
            self.host.add_disk(MOUNTPOINTS[name], capacity.size)
        self._fit_machine(machine)
        storage = Storage(containers=_SPLIT_LAYERS if machine.layout == "split-image" else "")
        self.runtime = SimRuntime(self.host, self.clock, storage)
        self.runtime.description = replace(self.runtime.description, sandbox_image=machine.sandbox_image)
        self.runtime.behave(Behaviour(memory=0))  # sidecars only hold their images
        self.runtime.registry.bytes_per_second = int(machine.bandwidth)
        self.children = SimChildProcesses()
        self.seams = Seams(
            self.runtime,
            self.host,
            SimNetwork(self.runtime.answers),
            self.clock,
            self.host.files,
            Random(identity.number),
            children=self.children,
        )

    async def furnish(
        self,
        images: Collection[ScenarioImage],
        find: Callable[[str], ScenarioImage | None],
        settings: Settings,
    ) -> None:
        """Those of `images` that are present go on its disk. `find` says what a name in a pull stands for."""
        self.runtime.registry.upstream = lambda name: self._offer(image) if (image := find(name)) else None
        await self.runtime.remove_image(SANDBOX_IMAGE)  # the scenario has its own
        self.host.files.make_directory(settings.root_dir)
        await self._add_images(images, settings.state_dir)
        for name, capacity in self._machine.disks.items():
            self.occupy(name, "used", capacity.used)

    def disk(self, name: DiskName) -> Disk:
        return self.host.files.disk(MOUNTPOINTS[name])

    def occupy(self, disk: DiskName, file: str, size: int) -> int:
        """Resizes that file. Returns as much of `size` as the disk had room for."""
        size = min(size, self.disk(disk).available)
        self.host.files.allocate(f"{MOUNTPOINTS[disk]}/other/{file}", size)
        return size

    def _offer(self, image: ScenarioImage) -> HostedImage:
        if image.failing == 1:
            raise not_found(image.name)
        if image.failing and self.seams.random.random() < image.failing:
            raise RuntimeFailure(f'failed to pull and unpack image "{image.name}": 503 Service Unavailable')
        return HostedImage(ImageContent(image.layers, image.user), image.pull_seconds)

    def _fit_machine(self, wanted: ScenarioMachine) -> None:
        machine, used = self.host.machine, wanted.memory.used
        machine.facts = replace(
            machine.facts, cpus=wanted.cpus, memory=wanted.memory.size, huge_pages=wanted.huge_pages
        )
        machine.set_cgroup_usage(machine.cgroup_of(0), None)  # the agent's own is part of `used`
        system = CgroupUsage(0, used, used, used, 0, 0)
        machine.set_cgroup_usage("/init.scope", lambda: system)

    async def _add_images(self, images: Collection[ScenarioImage], state_dir: str) -> None:
        past = _Past(self.clock)
        records = ImageRecords(self.host, past, Journal(past), state_dir)
        await records.load()
        for image in images:
            if image.present:
                image_id = self.runtime.preload(
                    image.name,
                    layers=image.layers,
                    aliases=image.aliases,
                    user=image.user,
                    pinned=image.pinned,
                )
                past.ago = image.idle
                records.note(image_id, in_use=False, was_used=image.idle > 0)
        past.ago = 0
        await records.save()


class _Past:
    """A clock for writing what an earlier run of the agent would have noted."""

    def __init__(self, clock: SimClock) -> None:
        self._clock = clock
        self.boot_id = clock.boot_id
        self.ago = 0.0

    def wall(self) -> float:
        return self._clock.wall() - self.ago

    def monotonic(self) -> float:
        return self._clock.monotonic() - self.ago
