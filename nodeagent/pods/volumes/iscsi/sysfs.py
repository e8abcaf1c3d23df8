"""What the kernel shows of iSCSI sessions and their disks. Everything here blocks."""

import re
from contextlib import suppress

from msgspec import Struct

from nodeagent.csi.layout import names_in
from nodeagent.host.seam import Files

SESSIONS, CONNECTIONS = "/sys/class/iscsi_session", "/sys/class/iscsi_connection"


class ScsiDevice(Struct, frozen=True):
    lun: int
    name: str  # such as sda
    multipath: str  # the device that holds it, such as dm-0; or empty

    @property
    def path(self) -> str:
        """The one to use."""
        return f"/dev/{self.multipath or self.name}"


class Session(Struct, frozen=True):
    id: str
    portal: str
    interface: str
    host: str  # its SCSI host, such as host2
    devices: tuple[ScsiDevice, ...]

    def devices_of(self, lun: int) -> list[ScsiDevice]:
        return [device for device in self.devices if device.lun == lun]


def sessions_of(files: Files, iqn: str) -> list[Session]:
    """Anyone's."""
    found = []
    for name in names_in(files, SESSIONS):
        with suppress(FileNotFoundError):  # it is coming or going
            if _text(files, f"{SESSIONS}/{name}/targetname") == iqn:
                found.append(_session(files, name.removeprefix("session")))
    return found


def scan(files: Files, session: Session, lun: int) -> None:
    """For that LUN alone: the others may be in use on other nodes."""
    files.overwrite(f"/sys/class/scsi_host/{session.host}/scan", f"0 0 {lun}".encode(), 0o200)


def delete(files: Files, device: ScsiDevice) -> None:
    files.overwrite(f"/sys/block/{device.name}/device/delete", b"1", 0o200)


def _session(files: Files, number: str) -> Session:
    folder, connection = f"{SESSIONS}/session{number}", f"{CONNECTIONS}/connection{number}:0"
    address, port = (_text(files, f"{connection}/persistent_{part}") for part in ("address", "port"))
    portal = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    host = files.without_links(f"{folder}/device").split("/")[-2]
    devices = tuple(
        ScsiDevice(int(unit.rpartition(":")[2]), name, _multipath(files, name))
        for target in names_in(files, f"{folder}/device")
        if target.startswith("target")
        for unit in names_in(files, f"{folder}/device/{target}")
        if re.fullmatch(r"[0-9:]+", unit)
        for name in names_in(files, f"{folder}/device/{target}/{unit}/block")
    )
    return Session(number, portal, _text(files, f"{folder}/ifacename"), host, devices)


def _multipath(files: Files, name: str) -> str:
    """LVM and others can hold a disk too."""
    for holder in names_in(files, f"/sys/block/{name}/holders"):
        with suppress(FileNotFoundError):
            if _text(files, f"/sys/block/{holder}/dm/uuid").startswith("mpath-"):
                return holder
    return ""


def _text(files: Files, path: str) -> str:
    return files.read(path).decode(errors="replace").strip()
