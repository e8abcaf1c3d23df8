"""A scenario with every repeat and range worked out. Times are seconds from its start, sizes are bytes."""

import math
from typing import Literal

from msgspec import Struct

from nodeagent.config.sources import File
from nodeagent.images.layout import LayoutKind
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.registry import Layer
from nodeagent.sim.scenario.totals import Expectation

DiskName = Literal["disk", "imageDisk"]


class Capacity(Struct, frozen=True):
    size: int
    used: int  # by whatever is neither a pod nor an image


class ScenarioMachine(Struct, frozen=True):
    layout: LayoutKind
    disks: dict[DiskName, Capacity]
    memory: Capacity
    cpus: int
    bandwidth: float
    sandbox_image: str
    huge_pages: dict[int, int] = {}  # how many, by page size

    @property
    def image_disk(self) -> DiskName:
        return "disk" if self.layout == "single" else "imageDisk"


class ScenarioImage(Struct, frozen=True):
    name: str  # in full, as a runtime lists it
    layers: tuple[Layer, ...]
    aliases: tuple[str, ...] = ()
    present: bool = False
    idle: float = 0
    pinned: bool = False
    pull_seconds: float | None = None  # None: by the node's bandwidth
    failing: float = 0  # the share of its pulls that fail
    user: str = ""
    unseen: bool = False  # it came just after a kubelet's first round


class PodRun(Struct, frozen=True):
    """One pod from its coming to its going, with any that replace it."""

    workload: str  # the name of its entry
    name: str
    namespace: str
    images: dict[str, str]  # by container; the first is the one that behaves
    start: float
    end: float
    behaviour: Behaviour
    resources: dict[str, dict[str, str]]
    priority: int
    static: bool
    replace: bool
    finishes: bool = False  # its containers all exit as the first does, and are not started again

    def behaviours(self) -> dict[str, Behaviour]:
        """By container. Sidecars only hold their images, so they need none unless they are to exit."""
        main, *sidecars = self.images
        exiting = Behaviour(memory=0, exit_after=self.behaviour.exit_after)
        return {main: self.behaviour} | dict.fromkeys(sidecars if self.finishes else (), exiting)


class Restart(Struct, frozen=True):
    at: float
    down: float


class OutsideFiles(Struct, frozen=True):
    """Disk space that something outside Kubernetes takes for a while."""

    disk: DiskName
    size: int
    start: float
    end: float


class Recording(Struct, frozen=True):
    """A stretch of a node's history. It is played from `at`, and then over and over."""

    at: float
    length: float
    happened: dict[str, float]  # totals, by name
    new_images: frozenset[str]  # each repeat pulls a successor in their place

    def repeats_in(self, duration: float) -> int:
        return max(0, math.ceil((duration - self.at) / self.length))


class Scenario(Struct, frozen=True):
    source: str
    description: str
    duration: float
    settings: File  # read in place of --config
    machine: ScenarioMachine
    images: dict[str, ScenarioImage]  # by name
    pods: tuple[PodRun, ...]
    restarts: tuple[Restart, ...]
    files: tuple[OutsideFiles, ...]
    expectations: tuple[Expectation, ...]
    recording: Recording | None = None  # its pods, images and files are among those above
