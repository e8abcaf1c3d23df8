"""Logs in to targets and out again, with open-iscsi's iscsiadm. Calls about one target must take turns."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress

from nodeagent.csi.layout import digest
from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.seam import Host
from nodeagent.pods.volumes.iscsi import sysfs
from nodeagent.pods.volumes.iscsi.disk import IscsiDisk
from nodeagent.pods.volumes.iscsi.sysfs import ScsiDevice, Session

DEVICE_SECONDS = 10  # for a disk to appear, and then for its multipath device
_LOOKS_A_SECOND = 4
_EXISTS, _NOT_FOUND = 15, 21  # iscsiadm's statuses
_PASSWORDS = ("node.session.auth.password", "node.session.auth.password_in")
_CHAP_KEYS = ("node.session.auth.username", "node.session.auth.username_in", *_PASSWORDS)
_SETTINGS = {
    "node.startup": "manual",  # or the next boot would wait for the target
    "node.session.scan": "manual",
    "node.session.initial_login_retry_max": "1",  # the usual 8 outlast a child's deadline
}

Chap = Callable[[], Awaitable[Mapping[str, str] | None]]  # the Secret's data, if the target asks for CHAP

log = logging.getLogger(__name__)


class Initiator:
    """A session is ours if there was none when we began to log in. A file in `folder` says so."""

    def __init__(self, host: Host, children: ChildProcesses, folder: str, boot_id: str) -> None:
        self._host, self._children, self._folder, self._boot = host, children, folder, boot_id.encode()

    async def attach(self, disk: IscsiDisk, chap: Chap) -> str:
        """The device to use. One portal that answers is enough. Raises ChildFailed."""
        failures = []
        for portal in disk.portals:
            if not _through(await self._sessions(disk), disk, portal):
                try:
                    await self._log_in(disk, portal, await chap())
                except ChildFailed as error:
                    log.warning("cannot log in to %s at %s: %s", disk.iqn, portal, error)
                    failures.append(error)
        if not (sessions := _through(await self._sessions(disk), disk, *disk.portals)):
            raise failures[-1] if failures else ChildFailed("the session has ended")
        for session in sessions:
            await self._host.offload_at(session.host, sysfs.scan, self._host.files, session, disk.lun)
        if not (devices := await self._wait_for(disk, lambda _: True)):
            raise ChildFailed(f"the target shows this node no disk as LUN {disk.lun}")
        if len(sessions) > 1:
            devices = await self._wait_for(disk, lambda device: bool(device.multipath)) or devices
        return devices[0].path

    async def busy_device(self, disk: IscsiDisk) -> str:
        """Through any session. Empty if there is none."""
        for session in await self._sessions(disk):
            for device in session.devices_of(disk.lun):
                if await self._host.offload_at(device.path, self._host.mounts.is_device_busy, device.path):
                    return device.path
        return ""

    async def remove_devices(self, disk: IscsiDisk) -> None:
        """Those of our own sessions, unless they share a multipath device with another's."""
        ours: list[ScsiDevice] = []
        theirs: set[str] = set()
        for session in await self._sessions(disk):
            if await self._mark_of(disk.iqn, session.portal, session.interface) == self._boot:
                ours += session.devices_of(disk.lun)
            else:
                theirs |= {device.path for device in session.devices_of(disk.lun)}
        going = [device for device in ours if device.path not in theirs]
        for path in sorted({device.path for device in going if device.multipath}):
            await self._children.run_tool(("multipath", "-f", path))
        for device in going:
            await self._host.offload_at(device.path, sysfs.delete, self._host.files, device)

    async def log_out(self, disk: IscsiDisk, staying: Collection[IscsiDisk]) -> None:
        """Of each session that is ours, that none of the `staying` needs, and that has no disk left."""
        alike = [other for other in staying if other.interface == disk.interface]
        needed = {portal for other in alike if other.iqn == disk.iqn for portal in other.portals}
        for portal in disk.portals:
            if portal in needed or (mark := await self._mark_of(disk.iqn, portal, disk.interface)) is None:
                continue
            sessions = _through(await self._sessions(disk), disk, portal)
            if not sessions or (mark == self._boot and not any(each.devices for each in sessions)):
                for session in sessions:
                    await self._iscsiadm("session", "-r", session.id, "--logout")
                await self._forget(disk, portal)
            await self._unmark(disk, portal)
        if disk.initiator and not alike:
            with suppress(ChildFailed):  # it was never made, or a session that is not ours has it
                await self._iscsiadm("iface", "-I", disk.interface, "-o", "delete")

    async def _log_in(self, disk: IscsiDisk, portal: str, chap: Mapping[str, str] | None) -> None:
        """Without a discovery, which would rewrite the records of all the portal's targets."""
        path = self._mark(disk.iqn, portal, disk.interface)
        await self._host.offload_at(path, self._host.files.write, path, self._boot, 0o600)
        try:
            if disk.initiator:
                await self._copy_interface(disk)
            await self._node(disk, portal, "-o", "delete", fine=_NOT_FOUND)
            await self._node(disk, f"{portal},1", "-o", "new")  # with a group tag, it is per interface
            await self._node(disk, portal, *_update(_SETTINGS))
            if chap is not None:
                await self._set_chap(disk, portal, chap)
            await self._node(disk, portal, "--login")
        except ChildFailed as error:
            if error.status == _EXISTS or not _through(await self._sessions(disk), disk, portal):
                await self._forget(disk, portal)
                await self._unmark(disk, portal)
            said = " ".join((error.stderr or str(error)).split("\n"))
            for secret in sorted(filter(None, map((chap or {}).get, _PASSWORDS)), key=len, reverse=True):
                said = said.replace(secret, "***")
            raise ChildFailed(said) from None

    async def _forget(self, disk: IscsiDisk, portal: str) -> None:
        """open-iscsi's record holds the password. It, or its interface, may never have been made."""
        with suppress(ChildFailed):
            await self._node(disk, portal, "-o", "delete")

    async def _set_chap(self, disk: IscsiDisk, portal: str, chap: Mapping[str, str]) -> None:
        values = {key: chap[key] for key in _CHAP_KEYS if chap.get(key)}
        for key, value in values.items():
            if not value.isprintable():  # the record has a setting on each line
                raise ChildFailed(f"{key} in the Secret has a line break or a control character")
        try:
            await self._node(disk, portal, *_update({"node.session.auth.authmethod": "CHAP"} | values))
        except ChildFailed:
            raise ChildFailed("iscsiadm does not take the CHAP values of the Secret") from None

    async def _copy_interface(self, disk: IscsiDisk) -> None:
        shown = await self._iscsiadm("iface", "-I", disk.base_interface, "-o", "show")
        lines = (line.partition(" = ") for line in shown.splitlines() if line.startswith("iface."))
        values = {key: value for key, _, value in lines if value not in ("", "0", "<empty>")}
        values.pop("iface.iscsi_ifacename", None)
        values["iface.initiatorname"] = disk.initiator
        await self._iscsiadm("iface", "-I", disk.interface, "-o", "new", fine=_EXISTS)
        await self._iscsiadm("iface", "-I", disk.interface, *_update(values))

    async def _wait_for(self, disk: IscsiDisk, will_do: Callable[[ScsiDevice], bool]) -> list[ScsiDevice]:
        for _ in range(DEVICE_SECONDS * _LOOKS_A_SECOND):
            sessions = _through(await self._sessions(disk), disk, *disk.portals)
            if found := [d for each in sessions for d in each.devices_of(disk.lun) if will_do(d)]:
                return found
            await asyncio.sleep(1 / _LOOKS_A_SECOND)
        return []

    async def _sessions(self, disk: IscsiDisk) -> list[Session]:
        return await self._host.offload_at(sysfs.SESSIONS, sysfs.sessions_of, self._host.files, disk.iqn)

    def _mark(self, iqn: str, portal: str, interface: str) -> str:
        return f"{self._folder}/{digest(f'{iqn} {portal} {interface}')}.session"

    async def _mark_of(self, iqn: str, portal: str, interface: str) -> bytes | None:
        """The boot in which we logged in."""
        path = self._mark(iqn, portal, interface)
        with suppress(FileNotFoundError):
            return await self._host.offload_at(path, self._host.files.read, path)
        return None

    async def _unmark(self, disk: IscsiDisk, portal: str) -> None:
        path = self._mark(disk.iqn, portal, disk.interface)
        await self._host.offload_at(path, self._host.files.remove_entry, path)

    async def _node(self, disk: IscsiDisk, portal: str, *arguments: str, fine: int = 0) -> None:
        await self._iscsiadm(
            "node", "-T", disk.iqn, "-p", portal, "-I", disk.interface, *arguments, fine=fine
        )

    async def _iscsiadm(self, mode: str, *arguments: str, fine: int = 0) -> str:
        try:
            output = await self._children.run_tool(("iscsiadm", "-m", mode, *arguments))
        except ChildFailed as error:
            if error.status != fine:
                raise
            return ""
        return output.decode(errors="replace")


def _through(sessions: list[Session], disk: IscsiDisk, *portals: str) -> list[Session]:
    return [each for each in sessions if each.interface == disk.interface and each.portal in portals]


def _update(values: Mapping[str, str]) -> list[str]:
    return ["-o", "update", *(word for key, value in values.items() for word in ("-n", key, "-v", value))]
