"""A pod's way to an iSCSI disk and back: attach, log in, mount once for the node, bind for the pod."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from posixpath import dirname
from typing import NoReturn
from weakref import WeakValueDictionary

from nodeagent.config.settings import Settings
from nodeagent.csi.block_map import BlockMap
from nodeagent.csi.cluster import ClusterFault, StorageApi
from nodeagent.csi.layout import CsiLayout
from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.clock import Clock
from nodeagent.host.ownership import set_volume_ownership
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.event_causes import MountStage
from nodeagent.model.pod import InlineIscsiSource, Metadata, SecretRef, Volume
from nodeagent.model.volume import in_use_by
from nodeagent.pods.context import PodContext
from nodeagent.pods.errors import CLEANUP_FAILED, ClaimFault, SetupError, attempt_all
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import BoundVolume, ReferenceMissing
from nodeagent.pods.volumes.bound import bound_volume, require_usable
from nodeagent.pods.volumes.iscsi import path_in_pod
from nodeagent.pods.volumes.iscsi.disk import IscsiDisk, Use, beside
from nodeagent.pods.volumes.iscsi.filesystem import format_and_mount
from nodeagent.pods.volumes.iscsi.initiator import Initiator
from nodeagent.pods.volumes.iscsi.records import UseRecords, disk_mounts
from nodeagent.pods.volumes.plugin import mounted_volumes, queue_of

ATTACH_SECONDS = 5  # the controller usually takes less; after that, the pod says what it waits for
_RECOVER_SECONDS = 60
_KUBELETS_FILE = "iscsi.json"
_NO_PATH = "failed to get any path for iscsi disk, last err seen"
_LOGIN_REMEDY = "check the target, the CHAP Secret, and that the node has open-iscsi"


class IscsiManager:
    """Its methods are safe to repeat, and raise OSError or ValueError."""

    def __init__(
        self,
        api: StorageApi | None,
        retry: Callable[[str], None],
        host: Host,
        children: ChildProcesses,
        settings: Settings,
        clock: Clock,
        journal: Journal,
    ) -> None:
        """`retry` has a pod's set-up tried again."""
        self._api, self._retry, self._host, self._children = api, retry, host, children
        self._settings, self._root, self._journal = settings, settings.root_dir, journal
        self._records = UseRecords(api, host, self._root, journal)
        self._initiator = Initiator(host, children, self._records.folder, clock.boot_id)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._attached: dict[Use, asyncio.Event] = {}  # of those that wait for the controller
        if api:
            api.attached.subscribe(self._attachments_changed)

    async def set_up(self, context: PodContext, volume: Volume) -> str:
        """Returns the pod's mount, or the link to its device."""
        host, bound = self._host, None if volume.iscsi else bound_volume(context, volume)
        source = bound.iscsi if bound else volume.iscsi
        assert source
        use = await self._record(context, volume, bound, source)
        disk, path = use.disk, self._path(use)
        if await self._is_set_up(use):
            return path
        await self._await_controller(use)
        options = _mount_options(context, disk, bound.mount_options if bound else ())
        if disk.is_block:
            async with self._turn(disk):
                await host.offload_at(path, self._map, context, use, await self._attach(use, source))
            self._block_map(use).announce(self._journal, context.pod.subject())
            return path
        folder, security = disk.folder(self._root), context.pod.spec.security_context
        # Before the pod's mount, which so says that this is done. It may be slow, and takes no turn.
        if security.fs_group is not None and "ro" not in options:
            async with self._turn(disk):
                await self._mount_device(use, source, options)
            await host.offload_at(queue_of(folder), set_volume_ownership, host.files, folder, security)
        await host.offload_at(dirname(path), context.make_private_folder, path)
        async with self._turn(disk):
            await self._mount_device(use, source, options)
            with _failing(use, "setUp"):
                await self._children.run_tool(("mount", "-o", ",".join(("bind", *options)), folder, path))
        return path

    async def release(self, uid: str) -> None:
        """Raises SetupError too."""
        await self._records.load()
        uses = [use for use in self._records.uses.values() if use.uid == uid]
        await attempt_all((f'take down volume "{use.name}"', partial(self._release, use)) for use in uses)

    async def recover(self) -> NoReturn:
        """Only its record leads to the disk of a pod whose folder someone else has removed."""
        while True:
            try:
                await self._records.load()
                uids = sorted({use.uid for use in self._records.uses.values()})
                await attempt_all(("take down a disk", partial(self._release_if_gone, uid)) for uid in uids)
            except (OSError, SetupError) as error:
                self._journal.warning(NODE, CLEANUP_FAILED, f"iSCSI volumes of an earlier run: {error}")
                await asyncio.sleep(_RECOVER_SECONDS)
            else:
                await asyncio.Event().wait()

    async def _record(
        self, context: PodContext, volume: Volume, bound: BoundVolume | None, source: InlineIscsiSource
    ) -> Use:
        metadata = context.pod.metadata
        name, pod = bound.name if bound else volume.name, f"{metadata.namespace}/{metadata.name}"
        disk = IscsiDisk.of(source, name, is_block=bool(bound and bound.is_block))
        use = Use(metadata.uid, pod, name, source.handle, disk)
        await self._records.load()
        if known := self._records.uses.get(use.key):
            if known.handle != use.handle:
                raise ValueError(f'the pod has another iscsi volume called "{name}"; rename that one')
            return known
        if bound:
            require_usable(context, volume, bound)
        async with self._turn(use.disk):
            others = self._records.others_of(use)
            sharing = [other for other in others if other.disk.is_same(use.disk)]
            if bound and bound.is_exclusive and (rivals := [each for each in sharing if each.uid != use.uid]):
                raise ClaimFault(in_use_by(rivals[0].pod, volume.claim_of(metadata.name)), "setUp", name)
            is_ours = sharing or await self._is_set_up(use)  # the second: its record was lost
            if not is_ours:
                _require_none(use.disk, await self._mounts_of(use.disk))
            await self._records.add(use := beside(use, others))
        if source.read_only and not volume.is_read_only:
            fault = "iscsi.readOnly of its PersistentVolume does not make the mount read-only"
            message = f'volume "{name}": {fault}; set readOnly on the pod\'s claim'
            self._journal.warning(context.pod.subject(), "FieldIgnored", message)
        return use

    async def _is_set_up(self, use: Use) -> bool:
        point = self._block_map(use).file if use.disk.is_block else self._path(use)
        return bool(await self._host.offload_at(dirname(point), self._host.mounts.filesystem_at, point))

    async def _await_controller(self, use: Use) -> None:
        """It attaches a ReadWriteOnce volume to one node at a time, which is all that protects the disk."""
        if not (self._api and self._settings.cluster.controller_attach_detach):
            return
        attached = self._attached.setdefault(use, asyncio.Event())
        if use.name_in_node not in self._api.attached.value:
            attached.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(attached.wait(), ATTACH_SECONDS)
        with _failing(use, "attach"):
            if not await self._api.is_attached(use.name_in_node):
                fault = "the Node does not list it in both volumesInUse and volumesAttached"
                raise ValueError(f"{fault}; check the controller manager, and whether another node has it")
        self._attached.pop(use, None)

    def _attachments_changed(self) -> None:
        for use, attached in self._attached.items():
            if self._api and use.name_in_node in self._api.attached.value and not attached.is_set():
                attached.set()
                self._retry(use.uid)

    async def _attach(self, use: Use, source: InlineIscsiSource) -> str:
        """The device, which no one else on the node has. Its folder is made once that is known."""
        disk, files, folder = use.disk, self._host.files, use.disk.folder(self._root)

        def make_folder() -> None:
            CsiLayout(self._root).make_folder(files, folder)
            files.overwrite(f"{folder}/{_KUBELETS_FILE}", disk.for_kubelet(use.name))

        mounts = await self._mounts_of(disk)
        is_shared = mounts.pop(folder, None)
        with _failing(use, "attach"):  # a kubelet may have had its turn since the record was made
            _require_none(disk, mounts)
        try:
            device = await self._initiator.attach(disk, partial(self._chap, use, source))
        except ChildFailed as error:
            raise ClaimFault(f"{_NO_PATH}: {error}; {_LOGIN_REMEDY}", "attach", use.name) from None
        if not is_shared:
            if busy := await self._initiator.busy_device(disk):
                raise ClaimFault(f"{disk} is in use on the node as {busy}; unmount it", "attach", use.name)
            await self._host.offload_at(folder, make_folder)
        return device

    async def _chap(self, use: Use, source: InlineIscsiSource) -> Mapping[str, str] | None:
        if not source.chap_auth_session:
            return None
        with _failing(use, "path"):
            if not (self._api and (secret := source.secret_ref)):
                raise ValueError("chapAuthSession needs a Secret of a cluster; add secretRef")
            namespace = (secret.namespace if isinstance(secret, SecretRef) else "") or use.pod.split("/")[0]
            failure = f"couldn't get secret {namespace}/{secret.name} error"
            return await self._api.secret(SecretRef(secret.name, namespace), failure)

    async def _mount_device(self, use: Use, source: InlineIscsiSource, options: list[str]) -> None:
        host, folder = self._host, use.disk.folder(self._root)
        if await host.offload_at(folder, host.mounts.filesystem_at, folder):
            if "ro" in options or not (await host.offload_at(folder, host.files.disk, folder)).read_only:
                return
            try:
                await host.offload_at(folder, self._unmount_device, use.disk)
            except ValueError:
                fault = f"{use.disk} is mounted read-only on this node"
                raise ClaimFault(f"{fault}; set readOnly, or stop its pods", "device", use.name) from None
        device = await self._attach(use, source)
        with _failing(use, "device"):
            await format_and_mount(
                self._children, device, folder, source.fs_type, options, not source.read_only
            )
            if "ro" not in options and (await host.offload_at(folder, host.files.disk, folder)).read_only:
                raise ValueError(f"the target lets this node only read {use.disk}; set readOnly")

    def _map(self, context: PodContext, use: Use, device: str) -> None:
        block = self._block_map(use)
        context.make_private_folder(dirname(block.link))
        self._host.files.link(device, block.link)
        self._host.mounts.hold_device(device, block.file)

    async def _release_if_gone(self, uid: str) -> None:
        home = self._pod_paths(uid).home
        if not await self._host.offload_at(home, self._host.files.info, home):
            await self.release(uid)

    async def _release(self, use: Use) -> None:
        host, disk = self._host, use.disk
        self._attached.pop(use, None)
        async with self._turn(disk):
            if use.key not in self._records.uses:
                return
            if disk.is_block:
                block = self._block_map(use)
                await host.offload_at(block.file, block.undo, host)
                await host.offload_at(block.file, host.files.remove_entry, block.link)
            # One that awaits the controller may know the disk by another name, which does not protect it yet.
            staying = [other.disk for other in self._records.others_of(use) if other not in self._attached]
            if not any(map(disk.is_same, staying)):
                try:
                    await self._detach(disk, staying)
                except ChildFailed as error:
                    raise ValueError(f"{error}; check iscsid and the target") from None
            await self._records.remove(use)

    async def _detach(self, disk: IscsiDisk, staying: list[IscsiDisk]) -> None:
        host, folder = self._host, disk.folder(self._root)
        was_ours = await host.offload_at(folder, self._unmount_device, disk)
        if not (busy := await self._initiator.busy_device(disk)):
            await self._initiator.remove_devices(disk)
        elif was_ours:  # its last writes may be under way, and another node must not have it before
            raise ValueError(f"{busy} is still in use on the node; end what has it mounted or open")
        await self._initiator.log_out(disk, staying)
        await host.offload_at(folder, self._remove_folder, folder)

    def _unmount_device(self, disk: IscsiDisk) -> bool:
        """False if it never got as far as its folder."""
        mounts, folder = self._host.mounts, disk.folder(self._root)
        points = mounts.under(folder) if disk.is_block else mounts.sharing_filesystem(folder)
        # --root-dir may be a link or a bind mount, so the folder can have several paths.
        if others := [point for point in points if not point.endswith(folder.removeprefix(self._root))]:
            raise ValueError(f"{disk} is still mounted at {others[0]}; unmount that")
        mounts.unmount(folder)
        return self._host.files.info(folder) is not None

    def _remove_folder(self, folder: str) -> None:
        files = self._host.files
        files.remove_entry(f"{folder}/{_KUBELETS_FILE}")
        for path in (folder, dirname(folder), dirname(dirname(folder))):
            with suppress(OSError):  # it is not empty
                files.remove_entry(path)

    async def _mounts_of(self, disk: IscsiDisk) -> dict[str, list[str]]:
        """By folder: any for it, also under another portal or interface."""
        mounts = await self._host.offload_at(self._records.folder, disk_mounts, self._host, self._root)
        ending = f"-{disk.iqn}-lun-{disk.lun}"
        return {folder: points for folder, points in mounts.items() if folder.endswith(ending)}

    def _turn(self, disk: IscsiDisk) -> asyncio.Lock:
        """The disks of a target share its sessions."""
        return self._locks.setdefault(disk.iqn, asyncio.Lock())

    def _pod_paths(self, uid: str) -> PodPaths:
        return PodPaths.of(self._settings, Metadata("any", "any", uid))

    def _path(self, use: Use) -> str:
        return path_in_pod(self._pod_paths(use.uid), use.name, use.disk.is_block)

    def _block_map(self, use: Use) -> BlockMap:
        return BlockMap(f"{use.disk.folder(self._root)}/{use.uid}", self._path(use))


def _require_none(disk: IscsiDisk, mounts: Mapping[str, list[str]]) -> None:
    if points := next(iter(mounts.values()), None):
        raise ValueError(f"{disk} is mounted at {points[0]}, by a kubelet; stop its pod")


def _mount_options(context: PodContext, disk: IscsiDisk, given: tuple[str, ...]) -> list[str]:
    """A pod may list a disk twice, and write to it through only one of them."""
    is_read_only = all(each.is_read_only for each in _volumes_on(context, disk))
    return sorted({*given, "ro"} if is_read_only or "ro" in ",".join(given).split(",") else {*given})


def _volumes_on(context: PodContext, disk: IscsiDisk) -> Iterator[Volume]:
    for volume in mounted_volumes(context.pod.spec):
        with suppress(ReferenceMissing):
            source = context.references.bound_volume(volume).iscsi if volume.is_claim else volume.iscsi
            if source and disk.is_same(source):
                yield volume


@contextmanager
def _failing(use: Use, stage: MountStage) -> Iterator[None]:
    try:
        yield
    except ChildFailed as error:
        raise ClaimFault(" ".join(error.stderr.split()) or str(error), stage, use.name) from None
    except (ClusterFault, ValueError) as error:
        raise ClaimFault(str(error), stage, use.name) from None
