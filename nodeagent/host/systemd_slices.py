"""The systemd cgroup driver: cgroups as transient slices, over D-Bus.

Limits go through systemd, because `systemctl daemon-reload` undoes any that it does not know of.
"""

import contextlib
import errno
import os
import socket
import time
from collections.abc import Iterator
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, message_bus, new_method_call
from jeepney.io.blocking import DBusConnection, DBusConnectionBase, open_dbus_connection
from jeepney.io.common import MessageFilters
from jeepney.wrappers import unwrap_msg

from nodeagent.host import cgroupfs
from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import (
    DEFAULT_PERIOD,
    CgroupLimits,
    CgroupName,
    DaemonLimits,
    cgroup_path,
    slice_name,
    slice_part,
)

MANAGER = DBusAddress(
    "/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager"
)
PRIVATE_SOCKET = "/run/systemd/private"
_SECONDS = 30.0
_UNLIMITED = 2**64 - 1
_PERCENT = 10_000  # microseconds of CPU a second

Property = tuple[str, tuple[str, Any]]


class SystemdDriver:
    def __init__(self, tree: CgroupTree) -> None:
        self._tree = tree

    def path(self, name: CgroupName) -> str:
        return cgroup_path(name, "systemd")

    def ensure(self, name: CgroupName, limits: CgroupLimits) -> None:
        path, unit = cgroupfs.own_path(name, self.path(name)), slice_name(name)
        properties = slice_properties(limits, self._tree.version)
        with _manager(unit) as manager:
            if self._exists(path) or not manager.create(unit, slice_name(name[:-1]), properties):
                manager.call("SetUnitProperties", "sba(sv)", unit, True, properties)
                if not self._exists(path):
                    manager.run_job("StartUnit", "ss", unit, "replace")
        cgroupfs.ensure_huge_pages(self._tree, path, limits.huge_pages)

    def limit_existing(self, name: CgroupName, limits: DaemonLimits) -> None:
        path, unit = cgroupfs.own_path(name, self.path(name)), slice_name(name)
        cgroupfs.require_cgroup(self._tree.directory("name=systemd", path))
        with _manager(unit) as manager:
            properties = daemon_properties(limits, self._tree.version)
            manager.call("SetUnitProperties", "sba(sv)", unit, True, properties)
        cgroupfs.limit_huge_pages(self._tree, path, limits.huge_pages)

    def children(self, name: CgroupName) -> list[CgroupName]:
        found = cgroupfs.child_directories(self._tree, self.path(name))
        return [(*name, slice_part(unit)) for unit in found if unit.endswith(".slice")]

    def remove(self, name: CgroupName) -> None:
        path, unit = cgroupfs.own_path(name, self.path(name)), slice_name(name)
        cgroupfs.kill_processes(self._tree, path)  # systemd would give each 90 s
        with _manager(unit) as manager, _tolerating("NoSuchUnit"):
            manager.run_job("StopUnit", "ss", unit, "replace")
        cgroupfs.remove_cgroup(self._tree, path)  # on v1, from the hierarchies that systemd leaves alone

    def _exists(self, path: str) -> bool:
        return os.path.isdir(self._tree.directory("name=systemd", path))


def slice_properties(limits: CgroupLimits, cgroup_version: int) -> list[Property]:
    quota = None
    if limits.cpu_quota is not None:
        # A reload cuts the quota to a whole percent, so round up beforehand.
        quota = -(-limits.cpu_quota * 1_000_000 // (limits.cpu_period * _PERCENT)) * _PERCENT
    numbers = {"CPUQuotaPerSecUSec": quota} | _numbers(limits, cgroup_version)
    if limits.cpu_period != DEFAULT_PERIOD:  # systemd before 242 does not know it
        numbers["CPUQuotaPeriodUSec"] = limits.cpu_period
    return [
        *((f"{kind}Accounting", ("b", True)) for kind in ("CPU", "Memory", "IO", "Tasks")),
        *((key, ("t", _UNLIMITED if value is None else value)) for key, value in numbers.items()),
    ]


def daemon_properties(limits: DaemonLimits, cgroup_version: int) -> list[Property]:
    return [
        (key, ("t", value)) for key, value in _numbers(limits, cgroup_version).items() if value is not None
    ]


def _numbers(limits: CgroupLimits | DaemonLimits, cgroup_version: int) -> dict[str, int | None]:
    shares = limits.cpu_shares
    if cgroup_version == 1:
        return {"TasksMax": limits.pids, "CPUShares": shares, "MemoryLimit": limits.memory}
    weight = shares and cgroupfs.cpu_weight(shares)
    numbers = {"TasksMax": limits.pids, "CPUWeight": weight, "MemoryMax": limits.memory}
    return numbers if limits.memory_min is None else numbers | {"MemoryMin": limits.memory_min}


class _Manager:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def create(self, unit: str, parent: str, properties: list[Property]) -> bool:
        """False if systemd knows the unit already."""
        placing = [("Wants", ("as", [parent])), ("DefaultDependencies", ("b", False))]
        with _tolerating("UnitExists"):
            self.run_job("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "replace", placing + properties, [])
            return True
        return False

    def call(self, method: str, signature: str, *arguments: Any) -> Any:
        return self._send(new_method_call(MANAGER, method, signature, arguments))

    def run_job(self, method: str, signature: str, unit: str, *arguments: Any) -> None:
        """The call returns when the job is queued; wait until it is done."""
        rule = MatchRule(type="signal", interface=MANAGER.interface, member="JobRemoved")
        if self._connection.unique_name:  # a direct connection gets every signal
            self._send(message_bus.AddMatch(rule))
        deadline = time.monotonic() + _SECONDS
        with self._connection.filter(rule, bufsize=4096) as signals:
            (job,) = self.call(method, signature, unit, *arguments)
            ended = result = None
            while ended != job:
                left = max(0, deadline - time.monotonic())
                _, ended, _, result = self._connection.recv_until_filtered(signals, timeout=left).body
        if result != "done":
            raise OSError(errno.EIO, f"{method} ended as {result!r}")

    def _send(self, message: Any) -> Any:
        return unwrap_msg(self._connection.send_and_get_reply(message, timeout=_SECONDS))


class _DirectConnection(DBusConnection):  # type: ignore[misc]
    """To systemd itself, which does not answer the Hello that jeepney sends to a bus."""

    def __init__(self, peer: socket.socket) -> None:
        DBusConnectionBase.__init__(self, peer)
        self._filters = MessageFilters()


def _connect() -> Any:
    """A node in a container, as in kind, has systemd but no bus."""
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
        return open_dbus_connection("SYSTEM", auth_timeout=_SECONDS)
    with contextlib.ExitStack() as on_failure:
        peer = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        peer.settimeout(_SECONDS)
        peer.connect(PRIVATE_SOCKET)
        # All at once, as systemctl does: systemd overlooks a call that it reads together with BEGIN.
        peer.sendall(f"\0AUTH EXTERNAL {str(os.geteuid()).encode().hex()}\r\nBEGIN\r\n".encode())
        with peer.makefile("rb", buffering=0) as answers:
            if not answers.readline().startswith(b"OK"):
                raise PermissionError(errno.EACCES, f"{PRIVATE_SOCKET} does not let us in")
        on_failure.pop_all()
    return _DirectConnection(peer)


@contextlib.contextmanager
def _manager(unit: str) -> Iterator[_Manager]:
    """A connection for each change: threads share none, and a restart of the bus breaks nothing."""
    try:
        with _connect() as connection:
            yield _Manager(connection)
    except DBusErrorResponse as error:
        raise OSError(errno.EIO, f"systemd refused: {' '.join(map(str, error.data))}", unit) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error) or "no answer in time"
        raise OSError(errno.EIO, f"asking systemd over D-Bus failed: {reason}", unit) from None


@contextlib.contextmanager
def _tolerating(name: str) -> Iterator[None]:
    try:
        yield
    except DBusErrorResponse as error:
        if error.name != f"org.freedesktop.systemd1.{name}":
            raise
