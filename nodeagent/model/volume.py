"""What is known of a volume that outlives its pods or comes from a driver. Also the JSON of /volumes."""

from typing import Literal

from msgspec import Struct

VolumeStep = Literal[
    "attach", "stage", "publish", "fsGroup", "map", "expand", "stats", "unpublish", "unstage", "mount"
]
VolumeState = Literal["Mounting", "Mounted", "Uncertain", "Unmounting"]


class VolumePart(Struct, frozen=True, rename="camel"):
    pass


class VolumeFigures(VolumePart, frozen=True):
    """As in the kubelet, a figure that the driver does not give is 0."""

    time: str
    capacity_bytes: int = 0
    available_bytes: int = 0
    used_bytes: int = 0
    inodes: int = 0
    inodes_free: int = 0
    inodes_used: int = 0


class VolumeUser(VolumePart, frozen=True):
    """Of a pod that was only found on disk, just the UID is known."""

    uid: str
    namespace: str = ""
    pod: str = ""
    volume: str = ""  # its name in the pod
    claim: str = ""
    is_mounted: bool = False


class VolumeWait(VolumePart, frozen=True):
    step: VolumeStep
    uid: str  # of the pod that it is for; empty if it concerns the whole volume
    error: str  # of the last try
    since: str  # when the try began that is under way; empty if none is
    next_try: str


class VolumeReport(VolumePart, frozen=True):
    name: str  # of its PersistentVolume; or its name in the pod, if it is written there
    driver: str  # or local, hostPath, nfs or iscsi
    handle: str  # by which the driver knows it; or its path
    is_block: bool
    state: VolumeState
    pods: tuple[VolumeUser, ...]
    usage: VolumeFigures | None = None
    waits: tuple[VolumeWait, ...] = ()


class VolumesAnswer(VolumePart, frozen=True):
    volumes: tuple[VolumeReport, ...]


# These follow "waits for".
STEP_WORDS: dict[VolumeStep, str] = {
    "attach": "its attachment to this node",
    "stage": "NodeStageVolume",
    "publish": "NodePublishVolume",
    "fsGroup": "its files to get the pod's fsGroup",
    "map": "its device to be mapped",
    "expand": "NodeExpandVolume",
    "stats": "NodeGetVolumeStats",
    "unpublish": "NodeUnpublishVolume",
    "unstage": "NodeUnstageVolume",
    "mount": "its path to be mounted",  # the one step of a volume that is not CSI's
}


def in_use_by(holder: str, claim: str) -> str:
    fault = "volume uses the ReadWriteOncePod access mode and is already in use by another pod"
    return f'{fault}; stop pod {holder}, which has claim "{claim}"'
