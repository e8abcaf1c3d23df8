"""The cgroupfs driver: cgroups made and limited through their files."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import (
    DEFAULT_PERIOD,
    CgroupLimits,
    CgroupName,
    DaemonLimits,
    cgroup_path,
    hugetlb_name,
)
from nodeagent.host.descriptors import opened
from nodeagent.host.seam import RemediedError

_REMOVAL_SECONDS = 10.0
_CONTROLLERS = ("cpu", "cpuacct", "memory", "pids")  # the OCI runtime adds others, such as cpuset
_MEMORY_LIMIT = {1: "memory.limit_in_bytes", 2: "memory.max"}


class CgroupfsDriver:
    def __init__(self, tree: CgroupTree) -> None:
        self._tree = tree

    def path(self, name: CgroupName) -> str:
        return cgroup_path(name, "cgroupfs")

    def ensure(self, name: CgroupName, limits: CgroupLimits) -> None:
        path = own_path(name, self.path(name))
        _hand_down(self._tree, path, _CONTROLLERS)
        for mount in {self._tree.directory(controller, "") for controller in _CONTROLLERS}:
            if os.path.isdir(mount):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(mount + path)
        ensure_huge_pages(self._tree, path, limits.huge_pages)
        _write_limits(self._tree, path, limits)

    def limit_existing(self, name: CgroupName, limits: DaemonLimits) -> None:
        tree, path = self._tree, own_path(name, self.path(name))
        require_cgroup(tree.directory("cpu", path))
        if (shares := limits.cpu_shares) is not None:
            _write_shares(tree, path, shares)
        for file, limit in (
            (_MEMORY_LIMIT[tree.version], limits.memory),
            ("memory.min", limits.memory_min),
            ("pids.max", limits.pids),
        ):
            if limit is not None:
                _write(tree, path, file, limit)
        limit_huge_pages(tree, path, limits.huge_pages)

    def children(self, name: CgroupName) -> list[CgroupName]:
        return [(*name, child) for child in child_directories(self._tree, self.path(name))]

    def remove(self, name: CgroupName) -> None:
        remove_cgroup(self._tree, own_path(name, self.path(name)))


def _ancestors(path: str) -> list[str]:
    """From the root down."""
    return [str(parent) for parent in reversed(PurePosixPath(path).parents)]


def _hand_down(tree: CgroupTree, path: str, controllers: Sequence[str]) -> None:
    """On v2 a cgroup has only the controllers that each one above it passes on."""
    for above in _ancestors(path) if tree.version == 2 else ():
        offered = (tree.text(above, "cgroup.controllers") or "").split()
        enabled = (tree.text(above, "cgroup.subtree_control") or "").split()
        missing = [f"+{name}" for name in controllers if name in offered and name not in enabled]
        try:
            if missing:
                _write(tree, above, "cgroup.subtree_control", " ".join(missing))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            reason = "a cgroup that holds processes cannot have limited children; move them into a child"
            raise RemediedError(errno.EBUSY, reason, tree.directory("", above)) from None


def ensure_huge_pages(tree: CgroupTree, path: str, limits: Mapping[int, int]) -> None:
    """For both drivers: systemd does not know the hugetlb controller, and leaves it alone."""
    if limits:
        _hand_down(tree, path, ("hugetlb",))
        if "hugetlb" in tree.controllers:
            os.makedirs(tree.directory("hugetlb", path), exist_ok=True)
        limit_huge_pages(tree, path, limits)


def limit_huge_pages(tree: CgroupTree, path: str, limits: Mapping[int, int]) -> None:
    """Pages that are in use cannot be taken back, so the old limit stays if the new one is below them."""
    ending = "max" if tree.version == 2 else "limit_in_bytes"
    for size, limit in limits.items():
        # The first makes mmap fail. The second alone would end a process that has mapped pages with SIGBUS.
        for file in (f"rsvd.{ending}", ending):
            try:
                _write(tree, path, f"hugetlb.{hugetlb_name(size)}.{file}", limit)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    break
                if error.errno != errno.ENOENT:  # no such controller
                    raise


def require_cgroup(directory: str) -> None:
    if not os.path.isdir(directory):
        raise FileNotFoundError(errno.ENOENT, "there is no such cgroup", directory)


def enter_cgroup(tree: CgroupTree, name: CgroupName) -> None:
    path = own_path(name, cgroup_path(name, "cgroupfs")) if name else "/"
    mounts = [mount for mount in tree.mounts if mount != tree.controllers.get("devices")]  # keeps its rules
    for level in (*_ancestors(path), path)[1:]:
        _hand_down(tree, level, _CONTROLLERS)
        for mount in mounts:
            os.makedirs(mount + level, exist_ok=True)
        for file in ("cpuset.cpus", "cpuset.mems") if tree.version == 1 else ():
            if tree.text(level, file) == "\n":  # a new one is empty, and takes no process
                _write(tree, level, file, tree.text(os.path.dirname(level), file) or "")
    for mount in mounts:
        _write_file(f"{mount}{path}/cgroup.procs", os.getpid())


def own_path(name: CgroupName, path: str) -> str:
    """`path`, if it may be changed: never the root, nor anything that a name could climb out to."""
    if not name or any(part in ("", ".", "..") or "/" in part for part in name):
        raise OSError(errno.EINVAL, "not the name of a cgroup below the root", path)
    return path


def cpu_weight(shares: int) -> int:
    return 1 + (min(max(shares, 2), 262144) - 2) * 9999 // 262142


def _write_limits(tree: CgroupTree, path: str, limits: CgroupLimits) -> None:
    _write_shares(tree, path, limits.cpu_shares)
    _write_limit(tree, path, _MEMORY_LIMIT[tree.version], limits.memory, "max" if tree.version == 2 else "-1")
    if limits.memory_min is not None:
        _write(tree, path, "memory.min", limits.memory_min)
    _write_limit(tree, path, "pids.max", limits.pids, "max")
    _write_quota(tree, path, limits)


def _write_shares(tree: CgroupTree, path: str, shares: int) -> None:
    if tree.version == 2:
        _write(tree, path, "cpu.weight", cpu_weight(shares))
    else:
        _write(tree, path, "cpu.shares", shares)


def _write_quota(tree: CgroupTree, path: str, limits: CgroupLimits) -> None:
    quota, period = limits.cpu_quota, limits.cpu_period
    has_period = quota is not None or period != DEFAULT_PERIOD
    if tree.version == 2:
        _write_limit(tree, path, "cpu.max", f"{quota or 'max'} {period}" if has_period else None, "max")
        return
    if has_period:
        _write(tree, path, "cpu.cfs_period_us", period)
    _write_limit(tree, path, "cpu.cfs_quota_us", quota, "-1")


def _write_limit(tree: CgroupTree, path: str, file: str, limit: int | str | None, unlimited: str) -> None:
    if limit is not None:
        _write(tree, path, file, limit)
        return
    with contextlib.suppress(FileNotFoundError):  # without the controller there is no limit either
        _write(tree, path, file, unlimited)


def _write(tree: CgroupTree, path: str, file: str, value: int | str) -> None:
    _write_file(f"{tree.directory(file.partition('.')[0], path)}/{file}", value)


def _write_file(target: str, value: int | str) -> None:
    try:
        with opened(target, os.O_WRONLY) as descriptor:
            os.write(descriptor, str(value).encode())
    except OSError as error:
        raise OSError(error.errno, f"cannot write {value}: {error.strerror}", target) from None


def child_directories(tree: CgroupTree, path: str) -> list[str]:
    """In any hierarchy, so that what a crash left half removed is found again."""
    return sorted({name for mount in tree.mounts for name in next(os.walk(mount + path), ("", [], []))[1]})


def _deepest_first(tree: CgroupTree, path: str) -> list[str]:
    return [found for mount in tree.mounts for found, _, _ in os.walk(mount + path, topdown=False)]


def kill_processes(tree: CgroupTree, path: str) -> None:
    for directory in _deepest_first(tree, path):
        pids: set[int] = set()
        with contextlib.suppress(OSError), open(f"{directory}/cgroup.procs") as file:
            pids = set(map(int, file))
        for pid in pids - {0, os.getpid()}:  # 0 stands for a process outside our PID namespace
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if pids:  # on v1 a frozen process does not die until it is thawed
            with contextlib.suppress(OSError), opened(f"{directory}/freezer.state", os.O_WRONLY) as state:
                os.write(state, b"THAWED")


def _remove_if_empty(directory: str) -> bool:
    try:
        os.rmdir(directory)
    except OSError as error:
        return error.errno == errno.ENOENT
    return True


def remove_cgroup(tree: CgroupTree, path: str) -> None:
    if all(_remove_if_empty(mount + path) for mount in tree.mounts):
        return  # as a rule; a walk reads every control file's name in every hierarchy
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while True:
        try:
            for directory in _deepest_first(tree, path):
                with contextlib.suppress(FileNotFoundError):
                    os.rmdir(directory)
            return
        except OSError as error:
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                raise
        kill_processes(tree, path)
        time.sleep(0.02)
