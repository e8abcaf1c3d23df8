"""persistentVolumeClaim, bound to a hostPath or local volume.

Containers mount the volume's own path. The pod's folder gets only a note of it, so that no clean-up can
reach the data. The notes also say who holds a volume, and outlast the agent and the API server.
"""

import stat
import threading
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from nodeagent.host.seam import Files
from nodeagent.model.pod import ClaimVolume, HostPath
from nodeagent.pods.paths import pods_directory
from nodeagent.pods.references import BoundVolume
from nodeagent.pods.selectors import why_not_selected
from nodeagent.pods.volumes import host_path
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, PodContext

_NOTES = "plugins/nodeagent~claim"
_taking = threading.Lock()  # pods are set up side by side


class ClaimRecord(Struct, frozen=True, omit_defaults=True):
    pod: str
    volume: str
    path: str
    type: str  # as a hostPath's
    awaits_group: bool = False  # fsGroup has yet to reach every file


def set_up(site: PodContext, name: str, path: str, source: ClaimVolume) -> None:
    if note := _held(site, name):
        host_path.set_up(site, name, note.path, HostPath(note.path, note.type))
    else:
        note = _take(site, name, source)
    if note.awaits_group:
        _apply_fs_group(site, note.path)
        _write(site, name, structs.replace(note, awaits_group=False))


def location(site: PodContext, name: str, source: ClaimVolume) -> str:
    return (_held(site, name) or _usable_place(site, site.supplies.bound_volume(source.claim_name))).path


def _take(site: PodContext, name: str, source: ClaimVolume) -> ClaimRecord:
    volume = site.supplies.bound_volume(source.claim_name)
    place = _usable_place(site, volume)
    host_path.set_up(site, name, place.path, place)
    pod = f"{site.pod.metadata.namespace}/{site.pod.metadata.name}"
    has_group = site.pod.spec.security_context.fs_group is not None
    awaits_group = has_group and volume.type == "local" and not source.read_only
    note = ClaimRecord(pod, volume.name, place.path, place.type, awaits_group)
    with _taking:
        if volume.is_exclusive and (holder := _other_holder(site, volume.name)):
            raise ValueError(
                f'claim "{source.claim_name}" is ReadWriteOncePod, and pod {holder} has it; stop that pod'
            )
        _write(site, name, note)
    return note


def _held(site: PodContext, name: str) -> ClaimRecord | None:
    return _read(site.host.files, f"{site.paths.home}/{_NOTES}/{name}")


def _write(site: PodContext, name: str, note: ClaimRecord) -> None:
    folder = f"{site.paths.home}/{_NOTES}"
    site.host.files.make_directory(folder, PRIVATE_FOLDER)
    site.host.files.write(f"{folder}/{name}", msgspec.json.encode(note))


def _read(files: Files, path: str) -> ClaimRecord | None:
    try:
        return msgspec.json.decode(files.read(path), type=ClaimRecord)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _usable_place(site: PodContext, volume: BoundVolume) -> HostPath:
    bound = f'its claim is bound to volume "{volume.name}"'
    if volume.place is None:
        raise ValueError(f"{bound} of type {volume.type}, which is not supported; use hostPath or local")
    if volume.is_block:
        raise ValueError(f"{bound} with volumeMode Block, which is not supported; use Filesystem")
    if miss := why_not_selected(volume.nodes, site.node):
        raise ValueError(f"{bound}, whose nodeAffinity wants {miss}; run the pod on such a node")
    return volume.place


def _other_holder(site: PodContext, volume: str) -> str:
    files, pods = site.host.files, pods_directory(site.settings)
    for uid in set(files.names(pods)) - {site.pod.uid}:
        folder = f"{pods}/{uid}/{_NOTES}"
        with suppress(FileNotFoundError, NotADirectoryError):
            for name in files.names(folder):
                if (note := _read(files, f"{folder}/{name}")) and note.volume == volume:
                    return note.pod
    return ""


def _apply_fs_group(site: PodContext, path: str) -> None:
    security, root = site.pod.spec.security_context, site.host.files.info(path)
    wanted = stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG
    root_fits = root is not None and root.gid == security.fs_group and root.mode & wanted == wanted
    if not (root_fits and security.fs_group_change_policy == "OnRootMismatch"):
        site.apply_fs_group(f"{path}/.", read_only=False)  # the volume's own path may be a link
