"""The cgroups that a lab sees as the root of each hierarchy."""

import errno
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from nodeagent.lab import kernel

_MOUNT = Path("/sys/fs/cgroup")
_REMOVAL_SECONDS = 30


class Hierarchy(Struct, frozen=True):
    mount: str
    kind: str  # cgroup or cgroup2
    options: str
    own: str  # the folder of the cgroup that we were started in


class LabCgroups(Struct, frozen=True):
    """Worked out and recorded before anything is made, so that a sweep can always undo it."""

    hierarchies: tuple[Hierarchy, ...]
    roots: tuple[str, ...]
    scope: str = ""  # the systemd unit that is delegated to us, if one is needed

    @property
    def unified(self) -> bool:
        return _is_unified(self.hierarchies)

    @property
    def homes(self) -> list[Path]:
        """Where the node's own processes sit. On v2 a cgroup that hands out controllers must be empty."""
        return [Path(root, "system") if self.unified else Path(root) for root in self.roots]

    @property
    def launcher(self) -> list[str]:
        if not self.scope:
            return []
        place = ["--scope", "--slice=system.slice", f"--unit={self.scope}"]
        return ["systemd-run", "--quiet", "--collect", *place, "-pDelegate=yes", "-pTasksMax=infinity"]


def _is_unified(hierarchies: tuple[Hierarchy, ...]) -> bool:
    return [hierarchy.mount for hierarchy in hierarchies] == [str(_MOUNT)]


def parse_hierarchies(mountinfo: str, memberships: str) -> tuple[Hierarchy, ...]:
    """From the text of /proc/self/mountinfo and /proc/self/cgroup."""
    paths = dict(line.split(":", 2)[1:] for line in memberships.splitlines())
    found = {}
    for line in mountinfo.splitlines():
        root, mount = line.split()[3:5]
        kind = line.partition(" - ")[2].split()[0]
        if kind not in ("cgroup", "cgroup2") or _MOUNT not in (Path(mount), Path(mount).parent):
            continue
        options = line.split()[-1].split(",")
        for controllers, path in paths.items():
            if set(controllers.split(",")) <= set(options) or (kind, controllers) == ("cgroup2", ""):
                # In a container, only a branch of the hierarchy may be mounted.
                below = Path(path).relative_to(root) if Path(path).is_relative_to(root) else Path()
                found[mount] = Hierarchy(mount, kind, controllers, str(mount / below))
    return tuple(found.values())


def plan(name: str) -> LabCgroups:
    found = parse_hierarchies(Path("/proc/self/mountinfo").read_text(), Path("/proc/self/cgroup").read_text())
    if not _is_unified(found):
        return LabCgroups(found, tuple(f"{hierarchy.own}/{name}" for hierarchy in found))
    if Path("/run/systemd/system").is_dir():
        return LabCgroups(found, (f"{_MOUNT}/system.slice/{name}.scope/node",), scope=f"{name}.scope")
    return LabCgroups(found, (f"{_MOUNT}/{name}",))


def enter(tree: LabCgroups, memory_bytes: int) -> None:
    """Makes the cgroups, and moves this process into a cgroup namespace that is rooted there."""
    roots = [Path(root) for root in tree.roots]
    for root in roots:
        root.mkdir()
        if not tree.unified:
            _inherit_cpuset(root)
        _move_into(root)
    if tree.unified:
        _hand_down_controllers(roots[0].parent)
    if memory_bytes:
        _cap_memory(roots, memory_bytes)
    kernel.unshare(kernel.NEW_CGROUP)
    if tree.unified:
        tree.homes[0].mkdir()
        _move_into(tree.homes[0])
        _hand_down_controllers(roots[0])


def _inherit_cpuset(cgroup: Path) -> None:
    # A new v1 cpuset is empty and accepts no process.
    if (cgroup / "cpuset.effective_cpus").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):
            (cgroup / name).write_text((cgroup.parent / name).read_text())


def _move_into(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text("0")


def _hand_down_controllers(cgroup: Path) -> None:
    controllers = (cgroup / "cgroup.controllers").read_text().split()
    try:
        (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        reason = f"{cgroup} holds processes, so it cannot hand out controllers; move them to a child cgroup"
        raise OSError(error.errno, reason) from error


def _cap_memory(roots: list[Path], limit: int) -> None:
    # Swap is capped too; otherwise the node would page instead of running short.
    values = {
        "memory.limit_in_bytes": limit,
        "memory.memsw.limit_in_bytes": limit,
        "memory.max": limit,
        "memory.swap.max": 0,
    }
    files = [root / name for root in roots for name in values if (root / name).exists()]
    if not files:
        raise OSError(errno.ENOTSUP, "cannot cap memory: the memory controller is not available")
    for file in files:
        file.write_text(str(values[file.name]))


def mount_inside(tree: LabCgroups) -> None:
    """Mounts each hierarchy afresh, so that its top is the lab's own cgroup."""
    if not tree.unified:
        kernel.mount("tmpfs", _MOUNT, "tmpfs", options="mode=755")
    for hierarchy in tree.hierarchies:
        mount = Path(hierarchy.mount)
        mount.mkdir(exist_ok=True)
        kernel.mount(hierarchy.kind, mount, hierarchy.kind, options=hierarchy.options)
        if "," in mount.name:
            for controller in mount.name.split(","):
                (_MOUNT / controller).symlink_to(mount.name)


def thaw_inside() -> None:
    """For the lab's first process alone, whose cgroup mounts show nothing but the lab."""
    for cgroup, _, _ in os.walk(_MOUNT / "freezer"):
        _thaw(Path(cgroup))


def _thaw(cgroup: Path) -> None:
    # A process frozen by cgroup v1 does not die until it is thawed.
    if (state := cgroup / "freezer.state").exists():
        state.write_text("THAWED")


def remove(tree: LabCgroups) -> None:
    """Ends whatever still runs in the tree and removes it. Safe to repeat."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while remaining := [Path(at) for root in tree.roots for at, _, _ in os.walk(root, topdown=False)]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"cgroup {remaining[0]} is still in use after {_REMOVAL_SECONDS} s")
        if not all([_try_removing(cgroup) for cgroup in remaining]):  # noqa: C419 (every one must be tried)
            time.sleep(0.02)


def _try_removing(cgroup: Path) -> bool:
    with suppress(OSError):
        cgroup.rmdir()
        return True
    with suppress(OSError):
        _thaw(cgroup)
        for pid in map(int, (cgroup / "cgroup.procs").read_text().split()):
            if pid:  # 0 stands for a process that we cannot see
                os.kill(pid, signal.SIGKILL)
    return False
