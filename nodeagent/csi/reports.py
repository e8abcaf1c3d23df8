"""What is said of volumes: reports, the events of a failure, and the names of operations. Pure."""

import math
from collections.abc import Iterator

from nodeagent.csi.block_map import MAP_FAILED
from nodeagent.csi.volume import CsiVolume, OperationSchedule, Publication, VolumeOperation
from nodeagent.model.event_causes import VolumeOperationFailed
from nodeagent.model.times import rfc3339
from nodeagent.model.volume import VolumeReport, VolumeState, VolumeStep, VolumeUser, VolumeWait

# The kubelet's words, for a filesystem and for a block device.
_FAILURES: dict[VolumeStep, tuple[str, str]] = {
    "attach": ("MountVolume.WaitForAttach failed", "MapVolume.WaitForAttach failed"),
    "stage": ("MountVolume.MountDevice failed", "MapVolume.SetUpDevice failed"),
    "publish": ("MountVolume.SetUp failed", "MapVolume.MapPodDevice failed"),
    "fsGroup": ("MountVolume.SetUp failed",) * 2,
    "map": ("MapVolume.MapBlockVolume failed",) * 2,
    "expand": (
        "MountVolume.Setup failed while expanding volume",
        "MapVolume.MarkVolumeAsMounted failed while expanding volume",
    ),
    "stats": ("NodeGetVolumeStats failed",) * 2,
    "unpublish": ("UnmountVolume.TearDown failed", "UnmapVolume.UnmapPodDevice failed"),
    "unstage": ("UnmountDevice failed", "UnmapDevice.TearDownDevice failed"),
}
_NO_CLIENT: dict[VolumeStep, tuple[str, str]] = {
    "stage": (
        "attacher.MountDevice failed to create newCsiDriverClient",
        "blockMapper.SetUpDevice failed to get CSI client",
    ),
    "publish": (
        "mounter.SetUpAt failed to get CSI client",
        "blockMapper.MapPodDevice failed to get CSI client",
    ),
}
_METRIC_NAMES = {
    "publish": ("volume_mount", "map_volume"),
    "unpublish": ("volume_unmount", "unmap_volume"),
    "unstage": ("unmount_device", "unmap_device"),
    "expand": ("volume_fs_resize",) * 2,
}


def metric_name(volume: CsiVolume, operation: VolumeOperation) -> str:
    """Empty for one that the kubelet does not count."""
    return _METRIC_NAMES.get(operation.kind, ("", ""))[bool(volume.key.block_name)]


def failure_event(
    volume: CsiVolume, operation: VolumeOperation, lacks_driver: bool
) -> tuple[str, VolumeOperationFailed]:
    """The reason and the cause."""
    step, error, is_block = operation.schedule.step, operation.schedule.error, bool(volume.key.block_name)
    words = _FAILURES[step][is_block]
    if lacks_driver and step in _NO_CLIENT:
        error = f"kubernetes.io/csi: {_NO_CLIENT[step][is_block]}: {error}"
    if operation.kind == "expand":
        reason, words = "VolumeResizeFailed", "NodeExpandVolume.NodeExpandVolume failed"
    elif operation.kind == "publish":
        reason = MAP_FAILED if is_block else "FailedMount"
    else:
        reason = "FailedCleanup"
    name = operation.publication.name if operation.publication else volume.name
    return reason, VolumeOperationFailed(error, words, name or volume.key.handle)


def report_of(volume: CsiVolume, now: float, wall: float) -> VolumeReport:
    def as_time(at: float | None) -> str:
        return "" if at is None or at == math.inf else rfc3339(wall + at - now)

    waits = tuple(
        VolumeWait(
            schedule.step,
            uid,
            schedule.error,
            since=as_time(schedule.began_at),
            next_try=as_time(max(schedule.due_at, now) if schedule.began_at is None else None),
        )
        for uid, schedule in outstanding(volume)
    )
    key, users = volume.key, (user for each in volume.publications.values() for user in _users(each))
    name = volume.name or key.block_name
    return VolumeReport(
        name, key.driver, key.handle, bool(key.block_name), _state(volume), tuple(users), volume.usage, waits
    )


def outstanding(volume: CsiVolume) -> Iterator[tuple[str, OperationSchedule]]:
    """The operations that someone waits for, or that fail. Each with the UID of its pod, if it has one."""
    for each in volume.publications.values():
        if each.is_pending or each.schedule.error:
            yield each.pod.uid, each.schedule
    if not volume.publications:
        yield "", volume.unstaging
    elif volume.in_service():
        if volume.expansion.error or volume.expansion.began_at is not None:
            yield "", volume.expansion
        if volume.measuring.error:
            yield "", volume.measuring


def _state(volume: CsiVolume) -> VolumeState:
    staying = [each for each in volume.publications.values() if not each.is_leaving]
    if volume.in_service():
        return "Mounted"
    if not staying:
        return "Unmounting"
    return "Uncertain" if "uncertain" in (volume.staged, *(each.presence for each in staying)) else "Mounting"


def _users(publication: Publication) -> Iterator[VolumeUser]:
    pod, use = publication.pod, publication.use
    for name in use.names_in_pod if use else ("",):
        is_mounted = publication.is_ready and not publication.is_leaving
        yield VolumeUser(pod.uid, pod.namespace, pod.name, name, use.claim if use else "", is_mounted)
