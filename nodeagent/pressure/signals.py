"""The figures that eviction watches."""

from typing import Literal

from msgspec import Struct

from nodeagent.host.seam import Disk
from nodeagent.model.quantity import format_bytes

Resource = Literal["memory", "ephemeral-storage", "inodes", "pids"]

MEMORY = "memory.available"
PODS_MEMORY = "allocatableMemory.available"
PIDS = "pid.available"
FILESYSTEMS = ("nodefs", "imagefs", "containerfs")

# In the order they are dealt with.
RESOURCES: dict[str, Resource] = {
    MEMORY: "memory",
    PODS_MEMORY: "memory",
    "nodefs.available": "ephemeral-storage",
    "nodefs.inodesFree": "inodes",
    "imagefs.available": "ephemeral-storage",
    "imagefs.inodesFree": "inodes",
    "containerfs.available": "ephemeral-storage",
    "containerfs.inodesFree": "inodes",
    PIDS: "pids",
}
CONDITIONS: dict[Resource, str] = {
    "memory": "MemoryPressure",
    "ephemeral-storage": "DiskPressure",
    "inodes": "DiskPressure",
    "pids": "PIDPressure",
}


class Filesystem(Struct, frozen=True):
    """What a disk holds decides what is reclaimed for it, and what counts against a pod."""

    path: str
    device: int
    mountpoint: str
    holds_layers: bool  # writable ones
    holds_images: bool
    holds_volumes: bool = True

    @property
    def holds_only_images(self) -> bool:
        """As the image disk of a split layout does."""
        return self.holds_images and not (self.holds_layers or self.holds_volumes)


class SignalObservation(Struct, frozen=True):
    signal: str
    available: int
    capacity: int
    filesystem: Filesystem | None = None
    cgroup: str = ""
    reserved: int = 0  # neither available nor used, as the blocks that are kept for root

    @property
    def used(self) -> int:
        return self.capacity - self.available - self.reserved

    @property
    def resource(self) -> Resource:
        return RESOURCES[self.signal]


def disk_readings(name: str, filesystem: Filesystem, disk: Disk) -> dict[str, SignalObservation]:
    """Without what the filesystem does not count: btrfs, for one, reports no inodes."""
    reserved = max(0, disk.capacity - disk.available - disk.used)
    both = (
        SignalObservation(f"{name}.available", disk.available, disk.capacity, filesystem, reserved=reserved),
        SignalObservation(f"{name}.inodesFree", disk.inodes_free, disk.inodes, filesystem),
    )
    return {reading.signal: reading for reading in both if reading.capacity}


def format_amount(resource: Resource, amount: int) -> str:
    return {"inodes": f"{amount} inodes", "pids": f"{amount} PIDs"}.get(resource) or format_bytes(amount)
