"""persistentVolumeClaim, bound to a hostPath or local volume.

Containers mount the volume's own path. The pod's folder gets only a note of it, so that no clean-up can
reach the data. The notes also say who holds a volume, and outlast the agent and the API server.
"""

import posixpath
import stat
import threading
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from nodeagent.host.seam import Files
from nodeagent.model.pod import ClaimVolume, HostPath, Volume
from nodeagent.pods.context import PRIVATE_FOLDER, PodContext
from nodeagent.pods.errors import ClaimFault
from nodeagent.pods.paths import pods_directory
from nodeagent.pods.references import BoundVolume, ReferenceMissing
from nodeagent.pods.selectors import why_not_selected
from nodeagent.pods.volumes.folders import remove_tree
from nodeagent.pods.volumes.host_path import check_or_create
from nodeagent.pods.volumes.plugin import VolumePlugin, require_answer

_PLUGIN = "nodeagent~claim"
_taking = threading.Lock()  # pods are set up side by side


class ClaimRecord(Struct, frozen=True, omit_defaults=True):
    pod: str
    volume: str
    path: str
    type: str  # as a hostPath's
    awaits_group: bool = False  # fsGroup has yet to reach every file
    is_frozen: bool = False  # a local volume, claimed read-only: not even a sub-path is made in it


class ClaimPlugin(VolumePlugin):
    field = "persistent_volume_claim"

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        await self._place(context, volume)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        path = await self._place(context, volume)
        await require_answer(context.host, path)
        return path

    async def tear_down(self, context: PodContext, volume: Volume) -> None:
        await remove_tree(context.host, context.paths.volume_note(_PLUGIN, volume.name))

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        note = await context.host.offload_at(context.paths.home, _held, context, volume.name)
        return note.volume if note else volume.name

    async def may_make(self, context: PodContext, volume: Volume, source: str, part: str) -> bool:
        def check() -> bool:
            note = _held(context, volume.name)
            return not (note and note.is_frozen) or bool(
                context.host.files.info(f"{source}/{part}", follow=False)
            )

        return not self.is_read_only(volume) or await context.host.offload_at(source, check)

    def is_read_only(self, volume: Volume) -> bool:
        return bool(volume.persistent_volume_claim and volume.persistent_volume_claim.read_only)

    async def _place(self, context: PodContext, volume: Volume) -> str:
        host, source = context.host, volume.persistent_volume_claim
        assert source
        path = await host.offload_at(context.paths.home, _location, context, volume.name, source)
        await host.offload_at(path, _set_up, context, volume.name, source)
        return path


def _set_up(context: PodContext, name: str, source: ClaimVolume) -> None:
    if note := _held(context, name):
        _check(context, note.volume, HostPath(note.path, note.type))
    else:
        note = _take(context, name, source)
    if note.awaits_group:
        _apply_fs_group(context, note.path)
        _write(context, name, structs.replace(note, awaits_group=False))


def _location(context: PodContext, name: str, source: ClaimVolume) -> str:
    return (_held(context, name) or _usable_place(context, _bound_volume(context, source))).path


def _bound_volume(context: PodContext, source: ClaimVolume) -> BoundVolume:
    try:
        return context.references.bound_volume(source.claim_name)
    except ReferenceMissing as error:
        raise ClaimFault(str(error), "claim") from None


def _check(context: PodContext, volume: str, place: HostPath) -> None:
    try:
        check_or_create(context, place)
    except ValueError as error:
        raise ClaimFault(str(error), "setUp", volume) from None


def _take(context: PodContext, name: str, source: ClaimVolume) -> ClaimRecord:
    volume = _bound_volume(context, source)
    place = _usable_place(context, volume)
    if volume.type == "local" and context.host.files.info(place.path) is None:
        raise ClaimFault(f'path "{place.path}" does not exist; create it', "path", volume.name)
    _check(context, volume.name, place)
    pod = f"{context.pod.metadata.namespace}/{context.pod.metadata.name}"
    has_group = context.pod.spec.security_context.fs_group is not None
    is_frozen = volume.type == "local" and source.read_only
    awaits_group = has_group and volume.type == "local" and not source.read_only
    note = ClaimRecord(pod, volume.name, place.path, place.type, awaits_group, is_frozen)
    with _taking:
        if volume.is_exclusive and (holder := _other_holder(context, volume.name)):
            fault = "volume uses the ReadWriteOncePod access mode and is already in use by another pod"
            remedy = f'stop pod {holder}, which has claim "{source.claim_name}"'
            raise ClaimFault(f"{fault}; {remedy}", "setUp", volume.name)
        _write(context, name, note)
    return note


def _held(context: PodContext, name: str) -> ClaimRecord | None:
    return _read(context.host.files, context.paths.volume_note(_PLUGIN, name))


def _write(context: PodContext, name: str, note: ClaimRecord) -> None:
    path = context.paths.volume_note(_PLUGIN, name)
    context.host.files.make_directory(posixpath.dirname(path), PRIVATE_FOLDER)
    context.host.files.write(path, msgspec.json.encode(note))


def _read(files: Files, path: str) -> ClaimRecord | None:
    try:
        return msgspec.json.decode(files.read(path), type=ClaimRecord)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _usable_place(context: PodContext, volume: BoundVolume) -> HostPath:
    bound = f'its claim is bound to volume "{volume.name}"'
    if volume.place is None:
        raise ClaimFault(
            f"{bound} of type {volume.type}, which is not supported; use hostPath or local", "claim"
        )
    if volume.is_block:
        raise ClaimFault(f"{bound} with volumeMode Block, which is not supported; use Filesystem", "claim")
    if miss := why_not_selected(volume.nodes, context.node):
        message = f"no matching NodeSelectorTerms: {bound}, whose nodeAffinity wants {miss}"
        raise ClaimFault(f"{message}; run the pod on such a node", "affinity", volume.name)
    return volume.place


def _other_holder(context: PodContext, volume: str) -> str:
    files, pods = context.host.files, pods_directory(context.settings)
    for uid in sorted(set(files.names(pods)) - {context.pod.uid}):
        folder = f"{pods}/{uid}/plugins/{_PLUGIN}"
        with suppress(FileNotFoundError, NotADirectoryError):
            for name in files.names(folder):
                if (note := _read(files, f"{folder}/{name}")) and note.volume == volume:
                    return note.pod
    return ""


def _apply_fs_group(context: PodContext, path: str) -> None:
    security, root = context.pod.spec.security_context, context.host.files.info(path)
    wanted = stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG
    root_fits = root is not None and root.gid == security.fs_group and root.mode & wanted == wanted
    if not (root_fits and security.fs_group_change_policy == "OnRootMismatch"):
        context.apply_fs_group(f"{path}/.", read_only=False)  # the volume's own path may be a link
