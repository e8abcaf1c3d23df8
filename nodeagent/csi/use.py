"""What one pod asks of one CSI volume."""

from msgspec import Struct

from nodeagent.csi.layout import VolumeKey
from nodeagent.model.event import Subject
from nodeagent.model.pod import CsiSource, PodSecurity


class VolumeUse(Struct, frozen=True, kw_only=True):
    key: VolumeKey
    name: str  # of the PersistentVolume; or in the pod, if it is inline
    source: CsiSource
    pod: Subject
    account: str
    security: PodSecurity
    names_in_pod: tuple[str, ...]
    read_only: bool
    claim: str = ""
    access_modes: tuple[str, ...] = ("ReadWriteOnce",)
    mount_options: tuple[str, ...] = ()
