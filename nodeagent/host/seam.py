"""The Host seam: the node's files, mounts, cgroups and processes.

Plain methods may block and raise OSError; call them through `Host.offload`, several at a time where
they belong together. A path that a user or a container controls, or that a mount of theirs can cover, may
never answer: use `Host.offload_at` for it. Reads of /proc and /sys are quick, and fine on the loop in small
numbers.
"""

import errno
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, Literal, NoReturn, ParamSpec, Protocol, TypeVar

from msgspec import Struct

from nodeagent.host.addressing import Addressing
from nodeagent.host.cgroup_values import (
    CgroupDetails,
    CgroupLimits,
    CgroupName,
    CgroupUsage,
    DaemonLimits,
    Pressure,
)

P = ParamSpec("P")
T = TypeVar("T")

KEEPS_ITS_OWNER = (errno.EPERM, errno.EROFS, errno.ENOTSUP)  # of chown, however often it is tried

FileKind = Literal["file", "directory", "link", "socket", "char", "block", "fifo"]

PATH_DEADLINE_SECONDS = 10.0


class PathHung(OSError):
    """Work on a path made no progress within the deadline, or earlier work on it is still stuck."""

    def __init__(self, path: str) -> None:
        super().__init__(errno.ETIMEDOUT, "it does not answer; is a mount on the way to it hung?", path)


class RemediedError(OSError):
    """Its message ends in a remedy of its own, so the usual one for its errno does not apply."""


class HungPath(Struct, frozen=True):
    path: str
    seconds: float  # since work on it last moved


class FileInfo(Struct, frozen=True):
    kind: FileKind
    size: int
    modified_ns: int
    inode: int
    mode: int  # permission bits
    gid: int = 0
    uid: int = 0


class Disk(Struct, frozen=True):
    """The filesystem that holds a path."""

    device: int
    mountpoint: str
    capacity: int
    available: int
    used: int
    inodes: int
    inodes_free: int
    read_only: bool = False


class TreeUsage(Struct, frozen=True):
    bytes: int
    inodes: int
    unread: str = ""  # the first entry that could not be read, and why. The figures are then a lower bound


class Move(Struct, frozen=True):
    """A name has come into a directory, or left it."""

    name: str
    arrived: bool
    rename: int = 0  # the same in both halves of one rename; 0 for a creation or removal


class Files(Protocol):
    def info(self, path: str, follow: bool = True) -> FileInfo | None:
        """None if nothing is there. Any other failure raises: unreadable is not absent."""

    def names(self, directory: str) -> list[str]:
        """Sorted."""

    def read(self, path: str, limit: int = -1) -> bytes:
        """At most `limit` bytes of a regular file. A pipe or device is an error, never a wait."""

    def open(self, path: str) -> BinaryIO:
        """A regular file, for reading. It stays readable through a rename or removal."""

    def open_inside(self, root: str, path: str) -> BinaryIO:
        """As `open`, with `root` in the place of "/": neither a link nor ".." leads out of it."""

    def write(self, path: str, data: bytes, mode: int = 0o644, durable: bool = False) -> None:
        """Replace the file atomically; on failure the old one is untouched. `durable` survives power loss."""

    def overwrite(self, path: str, data: bytes, mode: int = 0o644) -> None:
        """Write in place, for a file that is bind-mounted into a container."""

    def make_directory(self, path: str, mode: int = 0o755) -> None:
        """With its parents. A new one gets exactly `mode`; one that exists is left as it is."""

    def link(self, target: str, path: str) -> None:
        """Make or atomically replace a symbolic link."""

    def link_target(self, path: str) -> str: ...

    def without_links(self, path: str) -> str:
        """Where a path leads. Its last name need not exist."""

    def rename(self, old: str, new: str) -> None: ...

    def compress(self, source: str, target: str) -> None:
        """Write a gzip copy, which appears whole or not at all."""

    def give_to_group(self, path: str, gid: int, read_only: bool) -> None:
        """Apply a pod's fsGroup to a tree, following no link and crossing no mount."""

    def give_to_user(self, path: str, uid: int) -> None:
        """Make a user the owner of one file, following no link."""

    def remove(self, path: str) -> None:
        """A file, link or tree; absent is fine. Follows no link, and touches no mount.

        If a mount or anything else is in the way, the rest is removed before that is raised.
        """

    def remove_entry(self, path: str) -> None:
        """A file, link or empty directory; absent is fine. A mount point is an error, and is not touched."""

    def tree_usage(self, path: str) -> TreeUsage:
        """Without the mounts within it, which are not touched. Raises if `path` itself cannot be read."""

    def covered_usage(self, path: str) -> TreeUsage:
        """What the disk holds beneath the mount on `path`, which is not touched."""

    def disk(self, path: str) -> Disk: ...

    async def watch(
        self,
        path: str,
        changed: Callable[[], None],
        rescan: float,
        moved: Callable[[Move], None] | None = None,
        entry_changed: Callable[[str], None] | None = None,
    ) -> NoReturn:
        """Call `changed` whenever a file, or anything in a directory, may have; it need not exist yet.

        `moved` hears, in order, of the names that come and go in the directory, or else beside the file.
        `entry_changed` is called instead of `changed`, with the name, where only an entry is concerned.
        """

    async def wait_for_disk(self, path: str, wanted: Callable[[Disk], bool]) -> Disk:
        """Return within a few seconds of the disk meeting the condition, at once if it does now."""

    async def wait_for_append(self, path: str, seen: FileInfo | None, seconds: float) -> bool:
        """Return once a file is no longer as `seen`, or one in its folder is written, closed or renamed.

        False if that has not happened, within that time or a shorter one.
        """

    async def wait_for_writes(self, seconds: float) -> None:
        """Pause between two measurements of what pods have written: at least this long."""

    async def wait_for_size(
        self, limits: Callable[[], dict[str, int]], slowest: float, inodes: Mapping[str, int] | None = None
    ) -> list[str]:
        """Return those of the files that have reached their limit, as soon as there are any.

        Also those in `inodes` that are gone, or are another file. While one hangs, all, after `slowest`.
        """


class Mounts(Protocol):
    def under(self, path: str) -> list[str]:
        """The outermost mount points at or below a path.

        Inner ones go with them. Unmounting one that lies within a bind would also unmount the host's own.
        Last come their copies, where the path can also be reached through another mount.
        """

    def filesystem_at(self, path: str) -> str:
        """The type of what is mounted at this very path, such as "tmpfs", or "". It is not touched."""

    def takes_labels(self, path: str) -> bool:
        """Whether the files of the mount at this very path can have SELinux labels. It is not touched."""

    def make_shared(self, path: str) -> None:
        """Have mounts below a folder propagate, binding it on itself if need be."""

    def mount_tmpfs(self, path: str, size: int, mode: int) -> None:
        """Does nothing if `path` is a mount point already."""

    def mount_hugetlbfs(self, path: str, page_size: int) -> None:
        """Does nothing if `path` is a mount point already."""

    def bind_sub_path(self, volume: str, sub_path: str, target: str, two_way: bool = False) -> None:
        """Bind part of a volume at `target`, making missing directories. No link leads out of the volume.

        The volume's later mounts show at the target. Only if `two_way` do the target's show in the volume.
        """

    def hold_device(self, device: str, target: str) -> None:
        """Bind a block device on a file that is made, and keep it open until `release_device` or a reboot."""

    def release_device(self, target: str) -> None:
        """Not held is fine. The file stays."""

    def device_size(self, device: str) -> int: ...

    def is_device_busy(self, device: str) -> bool:
        """Whether it is mounted, in any namespace or still being unmounted, or is part of another device."""

    def sharing_filesystem(self, path: str) -> list[str]:
        """All mount points of the filesystem that is mounted at this very path. It is not touched."""

    def unmount(self, path: str, doomed: str = "") -> None:
        """With whatever is mounted below it. Not mounted is fine, and a hung or dead mount is not touched.

        Copies of those inner mounts go along only within the folder `doomed`, which is to be cleared too.
        """


class Cgroups(Protocol):
    """Changes cgroups through one driver."""

    def path(self, name: CgroupName) -> str:
        """As CRI's `cgroup_parent` and `Machine.cgroup_usage` take it."""

    def ensure(self, name: CgroupName, limits: CgroupLimits) -> None:
        """Create it if need be (its parent must exist), and set the limits."""

    def limit_existing(self, name: CgroupName, limits: DaemonLimits) -> None:
        """FileNotFoundError if it is not there, or lacks a controller that is needed."""

    def children(self, name: CgroupName) -> list[CgroupName]: ...

    def remove(self, name: CgroupName) -> None:
        """With its children, killing what is left in them. Absent is fine."""


class MachineFacts(Struct, frozen=True):
    cpus: int
    memory: int
    swap: int
    max_pids: int
    boot_time: float
    cgroup_version: Literal[1, 2]
    architecture: str  # Go's name for it
    kernel: str
    apparmor: bool = False
    selinux: bool = False
    huge_pages: dict[
        int, int
    ] = {}  # how many there are, by page size in bytes; every size that the kernel has


class Interface(Struct, frozen=True):
    name: str
    rx_bytes: int
    rx_errors: int
    tx_bytes: int
    tx_errors: int
    rx_packets: int = 0
    rx_dropped: int = 0
    tx_packets: int = 0
    tx_dropped: int = 0


class OomVictim(Struct, frozen=True):
    name: str
    pid: int


class Machine(Protocol):
    @property
    def facts(self) -> MachineFacts: ...

    @property
    def addressing(self) -> Addressing: ...

    def addresses(self) -> Sequence[str]:
        """The node's own address in each family, as the kubelet chooses it; IPv4 first."""

    def interfaces(self) -> list[Interface]:
        """The one with the default route first; without loopback and pods' own."""

    def interfaces_of(self, pid: int) -> list[Interface]:
        """Those in the network namespace of a process, without loopback and other pods' own."""

    def device_name(self, device: int) -> str:
        """Such as "/dev/vda1"; "major:minor" for what is no block device."""

    def release_memory(self) -> None:
        """Hand back to the kernel what this process has freed."""

    def task_count(self) -> int: ...

    def swap_used(self) -> int: ...

    def cgroup_of(self, pid: int) -> str:
        """The cgroup path of a process; 0 means this one."""

    def enter_cgroup(self, path: str) -> None:
        """Move this process into a cgroup, which is made if need be."""

    def cgroup_usage(self, path: str) -> CgroupUsage | None:
        """None if there is no such cgroup. "/" is the node."""

    def cgroup_swap(self, path: str) -> tuple[int, int | None] | None:
        """Swap in use, and its limit if there is one. Cheaper than `cgroup_usage`."""

    def cgroup_details(self, path: str) -> CgroupDetails:
        """Empty if there is no such cgroup."""

    def cgroup_processes(self, path: str) -> int | None:
        """Its own, without their threads. Cheaper than `cgroup_details`."""

    def cgroup_pressure(self, path: str) -> Pressure:
        """Empty on cgroup v1, and where the kernel's PSI is off."""

    async def wait_until(self, holds: Callable[[], bool]) -> None:
        """Return within a few seconds of a condition on memory or tasks holding, at once if it does now."""

    def on_exit(self, pid: int, exited: Callable[[], None]) -> Callable[[], None]:
        """Call `exited` once, on the loop, when the process ends. Returns the call that cancels this."""

    def system_oom_victims(self) -> AsyncIterator[OomVictim]:
        """Those killed from now on because the machine, not a cgroup, is out of memory. May raise OSError."""


class UsageReader:
    """How full the node is. Whoever judges or reports that asks here, so that overrides reach all."""

    def __init__(self, files: Files, machine: Machine) -> None:
        self._files = files
        self._machine = machine

    def disk(self, path: str) -> Disk:
        return self._files.disk(path)

    def task_count(self) -> int:
        return self._machine.task_count()

    def cgroup_usage(self, path: str) -> CgroupUsage | None:
        return self._machine.cgroup_usage(path)

    async def wait_for_disk(self, path: str, wanted: Callable[[Disk], bool]) -> Disk:
        return await self._files.wait_for_disk(path, wanted)

    async def wait_until(self, holds: Callable[[], bool]) -> None:
        await self._machine.wait_until(holds)


class Host(Protocol):
    @property
    def files(self) -> Files: ...

    @property
    def mounts(self) -> Mounts: ...

    @property
    def machine(self) -> Machine: ...

    @property
    def usage(self) -> UsageReader: ...

    def cgroups(self, driver: Literal["cgroupfs", "systemd"]) -> Cgroups: ...

    def lock(self, path: str) -> AbstractContextManager[None]:
        """Hold a lock on a folder, or on a file that is made if need be, until this process ends.

        BlockingIOError if another has it.
        """

    async def offload(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run blocking work off the loop."""

    async def offload_at(self, path: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `offload`, for work that `path` can block for ever. Raises PathHung rather than wait for ever.

        Calls on one path take turns. A walk of a tree is given the deadline for each step, not for the
        whole. Work that was given up may still wake later, and then stops at its next step.
        """

    def hung_paths(self) -> list[HungPath]:
        """Those on which a call of `offload_at` is past its deadline, and still has not returned."""
