"""One sample of the node. Times are nanoseconds since the epoch; None is "not known"."""

from typing import Literal

from msgspec import Struct

from nodeagent.cri.state import Sandbox
from nodeagent.cri.usage import FilesystemUsage, InterfaceUsage, MemoryUsage
from nodeagent.host.seam import Disk, Interface
from nodeagent.images.layout import Layout

Source = Literal["ListPodSandboxStats", "PodSandboxStats", "ListContainerStats"]


class Swap(Struct, frozen=True, gc=False):
    usage: int
    available: int | None = None  # None without a limit


class Figures(Struct, frozen=True, gc=False):
    """CPU and memory come together under one time, because metrics-server needs them so."""

    time: int
    cpu_nanoseconds: int
    memory: MemoryUsage
    swap: Swap | None = None
    nano_cores: int | None = None
    cgroup: str = ""


class ContainerSample(Struct, frozen=True):
    name: str
    created_at: int
    figures: Figures
    writable_layer: FilesystemUsage | None = None


class PodSample(Struct, frozen=True):
    sandbox: Sandbox
    figures: Figures | None = None
    containers: tuple[ContainerSample, ...] = ()  # running ones that were measured
    network: InterfaceUsage | None = None
    process_count: int | None = None
    host_network: bool = False
    in_layers: tuple[int, int] | None = None  # bytes and inodes of all running containers, if each is known
    is_idle: bool = False  # no container runs, so the kubelet's routes leave it out


class Disks(Struct, frozen=True):
    layout: Layout
    node: Disk
    images: Disk
    containers: Disk
    content: Disk | None  # only where the content store has a disk of its own


class NodeSample(Struct, frozen=True):
    name: str
    time: int
    booted_at: int
    agent_started_at: int
    figures: Figures | None
    system: dict[str, Figures]  # by the kubelet's name for each system container
    interfaces: tuple[Interface, ...]  # the default one first
    max_pids: int
    tasks: int | None


class Sample(Struct, frozen=True):
    node: NodeSample
    pods: tuple[PodSample, ...]
    disks: Disks | None
    source: Source
    fallback_reason: str = ""
    node_disk: Disk | None = None  # may be known where `disks` is not
