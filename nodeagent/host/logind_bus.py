"""systemd-logind, over the system D-Bus."""

import asyncio
import contextlib
import errno
import os
import signal
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from jeepney import (
    DBusAddress,
    DBusErrorResponse,
    HeaderFields,
    MatchRule,
    Properties,
    message_bus,
    new_method_call,
)
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from nodeagent.host.seam import Host
from nodeagent.host.systemd_slices import MANAGER

DROP_IN = "/etc/systemd/logind.conf.d/99-kubelet.conf"  # the kubelet's name, so that the two never differ
_LOGIND = DBusAddress("/org/freedesktop/login1", "org.freedesktop.login1", "org.freedesktop.login1.Manager")
_SECONDS = 25.0
_RELOAD_SECONDS = 5.0


class BusLogind:
    """On jeepney's blocking connection, since its asyncio one cannot receive the lock, a file descriptor."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._bus: Any = None
        self._lock: Any = None
        self._announcements: deque[Any] = deque()

    async def connect(self, seconds: int) -> float:
        self.close()
        with _as_os_error():
            return await self._host.offload(self._connect, seconds)

    async def inhibit(self) -> None:
        why = ("shutdown", "nodeagent", "Stopping the node's pods", "delay")
        with _as_os_error():
            (lock,) = await self._host.offload(self._call, new_method_call(_LOGIND, "Inhibit", "ssss", why))
        self.release()
        self._lock = lock
        os.set_inheritable(lock.fileno(), False)

    def release(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None

    async def next_announcement(self) -> bool:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._bus.sock, readable.set)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    return bool(self._bus.recv_until_filtered(self._announcements, timeout=0).body[0])
                readable.clear()
                await readable.wait()
        finally:
            loop.remove_reader(self._bus.sock)

    def close(self) -> None:
        self.release()
        if self._bus:
            self._bus.close()
        self._bus = None

    def _connect(self, seconds: int) -> float:
        self._bus = open_dbus_connection("SYSTEM", enable_fds=True, auth_timeout=_SECONDS)
        announcement = {"type": "signal", "interface": _LOGIND.interface, "member": "PrepareForShutdown"}
        # Anyone may send a signal to us alone, so only those that the bus delivers by this rule count.
        self._call(message_bus.AddMatch(MatchRule(sender=_LOGIND.bus_name, **announcement)))
        self._announcements = _Broadcasts()
        self._bus.filter(MatchRule(**announcement), queue=self._announcements)
        if self._allowed() < seconds:
            self._host.files.make_directory(os.path.dirname(DROP_IN))
            self._host.files.write(DROP_IN, f"[Login]\nInhibitDelayMaxSec={seconds}\n".encode())
            reload = ("systemd-logind.service", "all", signal.SIGHUP)
            self._call(new_method_call(MANAGER, "KillUnit", "ssi", reload))
            deadline = time.monotonic() + _RELOAD_SECONDS
            while self._allowed() < seconds and time.monotonic() < deadline:
                time.sleep(0.2)
        return self._allowed()

    def _allowed(self) -> float:
        ((_, microseconds),) = self._call(Properties(_LOGIND).get("InhibitDelayMaxUSec"))
        return float(microseconds / 1e6)

    def _call(self, message: Any) -> Any:
        return unwrap_msg(self._bus.send_and_get_reply(message, timeout=_SECONDS))


class _Broadcasts(deque[Any]):
    def append(self, message: Any) -> None:
        if HeaderFields.destination not in message.header.fields:
            super().append(message)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (DBusErrorResponse, ValueError) as error:
        raise OSError(errno.EIO, str(error)) from None
