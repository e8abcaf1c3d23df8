"""The cgroupfs driver: cgroups made and limited through their files."""

import contextlib
import errno
import os
import signal
import time

from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import DEFAULT_PERIOD, CgroupLimits, CgroupName, cgroup_path
from nodeagent.host.descriptors import opened
from nodeagent.host.seam import RemediedError

_REMOVAL_SECONDS = 10.0
_CONTROLLERS = ("cpu", "cpuacct", "memory", "pids")  # the OCI runtime adds the others that it wants


class CgroupfsDriver:
    def __init__(self, tree: CgroupTree) -> None:
        self._tree = tree

    def path(self, name: CgroupName) -> str:
        return cgroup_path(name, "cgroupfs")

    def ensure(self, name: CgroupName, limits: CgroupLimits) -> None:
        path = own_path(name, self.path(name))
        if self._tree.version == 2:
            for depth in range(len(name)):
                self._delegate(self.path(name[:depth]))
        for mount in {self._tree.directory(controller, "") for controller in _CONTROLLERS}:
            if os.path.isdir(mount):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(mount + path)
        _write_limits(self._tree, path, limits)

    def children(self, name: CgroupName) -> list[CgroupName]:
        return [(*name, child) for child in child_directories(self._tree, self.path(name))]

    def remove(self, name: CgroupName) -> None:
        remove_cgroup(self._tree, own_path(name, self.path(name)))

    def _delegate(self, path: str) -> None:
        offered = (self._tree.text(path, "cgroup.controllers") or "").split()
        enabled = (self._tree.text(path, "cgroup.subtree_control") or "").split()
        missing = [f"+{name}" for name in _CONTROLLERS if name in offered and name not in enabled]
        try:
            if missing:
                _write(self._tree, path, "cgroup.subtree_control", " ".join(missing))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            reason = "a cgroup that holds processes cannot have limited children; move them into a child"
            raise RemediedError(errno.EBUSY, reason, self._tree.directory("", path)) from None


def own_path(name: CgroupName, path: str) -> str:
    """`path`, if it may be changed: never the root, nor anything that a name could climb out to."""
    if not name or any(part in ("", ".", "..") or "/" in part for part in name):
        raise OSError(errno.EINVAL, "not the name of a cgroup below the root", path)
    return path


def cpu_weight(shares: int) -> int:
    return 1 + (min(max(shares, 2), 262144) - 2) * 9999 // 262142


def _write_limits(tree: CgroupTree, path: str, limits: CgroupLimits) -> None:
    if tree.version == 2:
        _write(tree, path, "cpu.weight", cpu_weight(limits.cpu_shares))
        _write_limit(tree, path, "memory.max", limits.memory, "max")
    else:
        _write(tree, path, "cpu.shares", limits.cpu_shares)
        _write_limit(tree, path, "memory.limit_in_bytes", limits.memory, "-1")
    _write_limit(tree, path, "pids.max", limits.pids, "max")
    _write_quota(tree, path, limits)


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
    target = f"{tree.directory(file.partition('.')[0], path)}/{file}"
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
