"""An iSCSI disk and a pod's use of it: their names, the kubelet's folders, and who may share. Pure."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct, structs

from nodeagent.csi.cluster import ISCSI_PREFIX
from nodeagent.model.pod import InlineIscsiSource
from nodeagent.pods.volumes.iscsi import DISKS

_PORT = ":3260"
# These become options' values and parts of paths, and the API server checks few of them.
_PORTAL = re.compile(r"(\w[-\w.]*|\[[0-9a-f:.]+\])(:[0-9]{1,5})?", re.ASCII | re.IGNORECASE)
_NAME = re.compile(r"(iqn|eui|naa)\.[^/\s\0]+")
_INTERFACE = re.compile(r"\w[-\w.:]*", re.ASCII)
_FILESYSTEM = re.compile(r"[a-z0-9]*")
_FOLDER = re.compile(r"(.+?)-((?:iqn|eui|naa)\..+)-lun-([0-9]+)")


class IscsiDisk(Struct, frozen=True):
    portals: tuple[str, ...]  # each with its port
    iqn: str
    lun: int
    interface: str  # of its sessions
    base_interface: str  # with an initiator name, `interface` is a copy of this one
    initiator: str
    is_block: bool

    @classmethod
    def of(cls, source: InlineIscsiSource, name: str, is_block: bool) -> "IscsiDisk":
        """`name` is the volume's. Raises ValueError."""
        portals, initiator = (source.target_portal, *source.portals), source.initiator_name or ""
        for portal in portals:
            _check("portal", portal, _PORTAL, "10.0.0.1:3260 or [fd00::1]:3260")
        _check("iqn", source.iqn, _NAME, "iqn.2001-04.com.example:disk")
        _check("initiatorName", initiator or source.iqn, _NAME, "iqn.2001-04.com.example:node")
        _check("iscsiInterface", base := source.iscsi_interface, _INTERFACE, "default")
        _check("fsType", source.fs_type, _FILESYSTEM, "ext4")
        whole = tuple(dict.fromkeys(p if ":" in p.rpartition("]")[2] else p + _PORT for p in portals))
        interface = f"{whole[0]}:{name}" if initiator else base
        return cls(whole, source.iqn, source.lun, interface, base, initiator, is_block)

    def __str__(self) -> str:
        return f"LUN {self.lun} of {self.iqn}"

    def is_same(self, other: "IscsiDisk | InlineIscsiSource") -> bool:
        """A target's name is unique in the world, whichever portal leads to it."""
        return (self.iqn, self.lun) == (other.iqn, other.lun)

    def folder(self, root_dir: str) -> str:
        """Where it is mounted for all pods; or where its device is bound, under each pod's UID."""
        top = f"{root_dir}/{DISKS}/volumeDevices" if self.is_block else f"{root_dir}/{DISKS}"
        return f"{top}/iface-{self.interface}/{self.portals[0]}-{self.iqn}-lun-{self.lun}"

    def for_kubelet(self, name: str) -> bytes:
        """iscsi.json, by which a kubelet that takes our place logs out."""
        target = {"VolName": name, "Portals": self.portals, "Iqn": self.iqn, "Lun": str(self.lun)}
        node = {"InitIface": self.base_interface, "Iface": self.interface, "InitiatorName": self.initiator}
        return msgspec.json.encode(target | node) + b"\n"


class Use(Struct, frozen=True):
    """On disk from before anything is done for it, until all of that is undone."""

    uid: str
    pod: str  # with its namespace
    name: str  # of the PersistentVolume; or in the pod, if it is written there
    handle: str
    disk: IscsiDisk

    @property
    def key(self) -> str:
        return f"{self.uid}_{self.name}"

    @property
    def name_in_node(self) -> str:
        return ISCSI_PREFIX + self.handle


def beside(wanted: Use, uses: Iterable[Use]) -> Use:
    """A disk that is in use must be reached in the same way: mounted through two devices, it would be ruined.

    Raises ValueError if the pod must wait.
    """
    disk, others = wanted.disk, list(uses)
    for other in others:
        if not disk.is_same(other.disk):
            continue
        if disk.is_block != other.disk.is_block:
            raise ValueError(f"pod {other.pod} has {disk} in the other volumeMode; stop that pod")
        if (disk.folder(""), disk.initiator) != (other.disk.folder(""), other.disk.initiator):
            way = f"{other.disk.portals[0]} and the interface {other.disk.interface}"
            raise ValueError(f"pod {other.pod} has {disk} through {way}; write the volume as that pod does")
        return structs.replace(wanted, disk=other.disk)
    for other in others:
        if other.disk.interface == disk.interface and other.disk.initiator != disk.initiator:
            fault = f"pod {other.pod} has the interface {disk.interface} with another initiatorName"
            raise ValueError(f"{fault}; rename the volume")
    return wanted


def names_in_node(folder_name: str) -> set[str]:
    """Those that the disk in a kubelet's folder may have, since a port can be left out."""
    if not (found := _FOLDER.fullmatch(folder_name)):
        return set()
    portal, iqn, lun = found.groups()
    return {f"{ISCSI_PREFIX}{each}:{iqn}:{lun}" for each in (portal, portal.removesuffix(_PORT))}


def _check(field: str, text: str, form: re.Pattern[str], sample: str) -> None:
    if not form.fullmatch(text):
        raise ValueError(f"its {field} is {text!r}; write it like {sample}")
