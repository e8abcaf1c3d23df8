"""Claims that are bound to a hostPath or local volume.

Containers mount the volume's own path. The pod's folder gets only a note of it, so that no clean-up can
reach the data. The notes also say who holds a volume, and outlast the agent and the API server.
"""

import posixpath
import threading
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from nodeagent.csi.block_map import BlockMap
from nodeagent.csi.layout import CsiLayout, names_in
from nodeagent.host.ownership import set_volume_ownership
from nodeagent.host.seam import Files
from nodeagent.journal import Journal
from nodeagent.model.pod import HostPath, Pod, Volume
from nodeagent.model.volume import in_use_by
from nodeagent.pods.context import PRIVATE_FOLDER, PodContext, PodContexts
from nodeagent.pods.errors import CLEANUP_FAILED, ClaimFault, failing_as
from nodeagent.pods.paths import pods_directory
from nodeagent.pods.references import BoundVolume, ReferenceMissing
from nodeagent.pods.volumes.bound import bound_volume, require_usable
from nodeagent.pods.volumes.host_path import check_or_create
from nodeagent.pods.volumes.plugin import VolumePlugin, require_answer

_PLUGIN = "nodeagent~claim"
_DEVICES = "kubernetes.io~local-volume"
_taking = threading.Lock()  # pods are set up side by side


class ClaimRecord(Struct, frozen=True, omit_defaults=True):
    pod: str
    volume: str
    path: str
    type: str  # as a hostPath's
    awaits_group: bool = False  # fsGroup has yet to reach every file
    is_frozen: bool = False  # a local volume, claimed read-only: not even a sub-path is made in it
    is_block: bool = False
    gid: str = ""


class LocalPlugin(VolumePlugin):
    """Only the hook for claims calls it. Its notes go with the pod's other folders."""

    def __init__(self, contexts: PodContexts, journal: Journal) -> None:
        super().__init__(contexts)
        self._journal = journal

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        await self._place(context, volume)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        path = (await self._place(context, volume)).path
        await require_answer(context.host, path)
        return path

    async def device_for_container(self, context: PodContext, volume: Volume) -> str:
        return _block_map(context, (await self._place(context, volume)).volume).link

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        note = await context.host.offload_at(context.paths.home, _held, context, volume.name)
        return note.volume if note else volume.name

    async def may_make(self, context: PodContext, volume: Volume, source: str, part: str) -> bool:
        def check() -> bool:
            note = _held(context, volume.name)
            return not (note and note.is_frozen) or bool(
                context.host.files.info(f"{source}/{part}", follow=False)
            )

        return not volume.is_read_only or await context.host.offload_at(source, check)

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        """A hostPath never is: it may be a folder of the system."""
        with suppress(ReferenceMissing):
            return not volume.is_read_only and context.references.bound_volume(volume).type == "local"
        return False

    async def release(self, pod: Pod) -> None:
        if not pod.spec.containers or any(volume.is_claim for volume in pod.spec.volumes):
            with failing_as(CLEANUP_FAILED, "cannot let go of the pod's block devices"):
                context = self._contexts.of(pod)
                await context.host.offload_at(context.paths.devices, _unmap_all, context)

    async def _place(self, context: PodContext, volume: Volume) -> ClaimRecord:
        host = context.host
        path = await host.offload_at(context.paths.home, _location, context, volume)
        note = await host.offload_at(path, _set_up, context, volume)
        if note.is_block and await host.offload_at(context.paths.devices, _map, context, note):
            _block_map(context, note.volume).announce(self._journal, context.pod.subject())
        return note


def noted_gid(context: PodContext, name: str) -> str:
    """The PersistentVolume's annotation, for when the API server cannot tell it."""
    return note.gid if (note := _held(context, name)) else ""


def _set_up(context: PodContext, volume: Volume) -> ClaimRecord:
    if note := _held(context, volume.name):
        _check(context, note.volume, HostPath(note.path, note.type))
    else:
        note = _take(context, volume)
    if note.awaits_group:
        set_volume_ownership(context.host.files, note.path, context.pod.spec.security_context)
        _write(context, volume.name, structs.replace(note, awaits_group=False))
    return note


def _location(context: PodContext, volume: Volume) -> str:
    return (_held(context, volume.name) or _usable_place(context, volume, bound_volume(context, volume))).path


def _check(context: PodContext, volume: str, place: HostPath) -> None:
    try:
        check_or_create(context, place)
    except ValueError as error:
        raise ClaimFault(str(error), "setUp", volume) from None


def _take(context: PodContext, volume: Volume) -> ClaimRecord:
    bound, metadata = bound_volume(context, volume), context.pod.metadata
    place = _usable_place(context, volume, bound)
    if bound.type == "local" and context.host.files.info(place.path) is None:
        raise ClaimFault(f'path "{place.path}" does not exist; create it', "path", bound.name)
    _check(context, bound.name, place)
    is_folder = bound.type == "local" and not bound.is_block
    has_group = context.pod.spec.security_context.fs_group is not None
    note = ClaimRecord(
        f"{metadata.namespace}/{metadata.name}",
        bound.name,
        place.path,
        place.type,
        awaits_group=has_group and is_folder and not volume.is_read_only,
        is_frozen=is_folder and volume.is_read_only,
        is_block=bound.is_block,
        gid=bound.gid,
    )
    with _taking:
        if bound.is_exclusive and (holder := _other_holder(context, bound.name)):
            raise ClaimFault(in_use_by(holder, volume.claim_of(metadata.name)), "setUp", bound.name)
        _write(context, volume.name, note)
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


def _usable_place(context: PodContext, volume: Volume, bound: BoundVolume) -> HostPath:
    if bound.place is None or (bound.is_block and bound.type != "local"):
        kind = f"{bound.type} with volumeMode Block" if bound.place else bound.type
        fault = f'its claim is bound to volume "{bound.name}" of type {kind}, which is not supported'
        raise ClaimFault(f"{fault}; use a CSI driver, or a local volume", "claim")
    require_usable(context, volume, bound)
    return bound.place


def _other_holder(context: PodContext, volume: str) -> str:
    files, pods = context.host.files, pods_directory(context.settings)
    for uid in sorted(set(files.names(pods)) - {context.pod.uid}):
        folder = f"{pods}/{uid}/plugins/{_PLUGIN}"
        for name in names_in(files, folder):
            if (note := _read(files, f"{folder}/{name}")) and note.volume == volume:
                return note.pod
    return ""


def _block_map(context: PodContext, name: str) -> BlockMap:
    plugin = f"{context.settings.root_dir}/plugins/{_DEVICES}"
    return BlockMap(
        f"{plugin}/volumeDevices/{name}/{context.pod.uid}", f"{context.paths.devices}/{_DEVICES}/{name}"
    )


def _map(context: PodContext, note: ClaimRecord) -> bool:
    """True if it is new. The link comes first, since it leads back to the rest."""
    files, block = context.host.files, _block_map(context, note.volume)
    is_new, device = not context.host.mounts.filesystem_at(block.file), files.without_links(note.path)
    context.make_private_folder(posixpath.dirname(block.link))
    files.link(device, block.link)
    CsiLayout(context.settings.root_dir).make_folder(files, posixpath.dirname(block.file))
    context.host.mounts.hold_device(device, block.file)
    return is_new


def _unmap_all(context: PodContext) -> None:
    files = context.host.files
    for name in names_in(files, f"{context.paths.devices}/{_DEVICES}"):
        (block := _block_map(context, name)).undo(context.host)
        with suppress(OSError):  # another pod has it too
            files.remove_entry(posixpath.dirname(block.file))
        files.remove_entry(block.link)
