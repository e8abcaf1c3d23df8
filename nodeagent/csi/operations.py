"""Carries out one volume's operations. Each is safe to repeat, and notes its step as it goes."""

import math
import posixpath
from collections.abc import Awaitable, Callable, Mapping

import msgspec

from nodeagent.config.settings import Settings
from nodeagent.csi.block_map import BlockMap
from nodeagent.csi.cluster import ClaimSize, ClusterFault, CsiDriverSpec, ResizeOutcome, StorageApi
from nodeagent.csi.driver import CsiCapabilities, CsiDriver, CsiError
from nodeagent.csi.layout import CsiLayout
from nodeagent.csi.registration import CsiDrivers
from nodeagent.csi.use import VolumeUse
from nodeagent.csi.volume import CsiVolume, Publication
from nodeagent.host.clock import Clock
from nodeagent.host.ownership import set_volume_ownership
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import SecretRef
from nodeagent.model.quantity import to_units
from nodeagent.model.times import rfc3339
from nodeagent.model.volume import in_use_by
from nodeagent.waiting import Live

CHECK_SECONDS = 5  # a node may not watch claims, so it asks whether they have grown
_KEY = "csi.storage.k8s.io/"
_INFEASIBLE = ("InvalidArgument", "OutOfRange", "NotFound")
_IN_USE = "FailedPrecondition"  # the driver cannot grow it while it is published


class VolumeOperations:
    """Each method returns when it is next due. It raises what the driver, the cluster or the disk does."""

    def __init__(
        self,
        volume: CsiVolume,
        drivers: CsiDrivers,
        api: StorageApi,
        layout: CsiLayout,
        host: Host,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._volume, self._key, self._drivers, self._api = volume, volume.key, drivers, api
        self._layout, self._host, self._settings = layout, host, settings
        self._clock, self._journal = clock, journal
        self._node = settings.value.node_name

    async def publish(self, publication: Publication) -> float:
        volume, use, schedule = self._volume, publication.use, publication.schedule
        assert use
        if volume.staging_is_mount and not await self._is_mount(self._layout.staging(self._key)):
            volume.staged = "uncertain"  # or a driver might publish the bare folder
        if publication.is_inherited and not await self._is_mount(self._target(publication)):
            publication.is_inherited = False  # as after a reboot
        schedule.step = "publish" if self._key.is_inline or volume.staged == "present" else "stage"
        self._require_sole_user(publication, use)
        spec = await self._api.driver_spec(self._key.driver)
        context = await self._attachment(publication, spec)
        driver, can = await self._driver()
        if self._key.is_inline:
            self._require_inline_mode(spec)
        elif volume.staged != "present":
            await self._stage(driver, can, use, context)
        schedule.step = "publish"
        await self._publish(driver, can, publication, spec, context)
        if self._key.block_name:
            schedule.step = "map"
            await self._map(publication)
        elif not can.sets_group and _takes_fs_group(use, spec):
            schedule.step = "fsGroup"
            target = self._target(publication)
            await self._host.offload_at(target, set_volume_ownership, self._host.files, target, use.security)
        if not publication.is_ready:
            if can.expands and use.claim:
                if not publication.is_inherited:  # or a volume that cannot grow would stop a running pod
                    schedule.step = "expand"
                    await self._expand(driver, can, publication, is_mounting=True)
                volume.checking.due_at = self._clock.monotonic() + CHECK_SECONDS
            volume.measured_at = -math.inf
        publication.is_ready, publication.republishes = True, spec.requires_republish
        period = self._settings.value.pods.sync_period if spec.requires_republish else math.inf
        return self._clock.monotonic() + period

    async def unpublish(self, publication: Publication) -> float:
        uid, name, publication.schedule.step = publication.pod.uid, publication.name, "unpublish"
        if publication.presence != "absent":
            await self._on_disk(self._let_go, publication)
            driver = await self._drivers.get(self._key.driver)
            publication.presence = "uncertain"
            await driver.unpublish(self._volume, self._target(publication))
        await self._on_disk(self._layout.forget_publication, self._host.files, self._key, uid, name)
        publication.presence, publication.is_mount, publication.is_inherited = "absent", False, False
        if publication.is_leaving:
            del self._volume.publications[uid, name]
        return math.inf

    async def unstage(self) -> float:
        driver, can = await self._driver()
        self._volume.staged, self._volume.staging_is_mount = "uncertain", False
        if can.stages:
            await driver.unstage(self._volume, self._layout.staging(self._key))
        await self._on_disk(self._layout.forget_staging, self._host.files, self._key)
        self._volume.staged, self._volume.size, self._volume.usage = "absent", None, None
        return -math.inf  # whenever it is staged and unused again

    async def check(self, publication: Publication) -> float:
        expansion = self._volume.expansion
        if expansion.is_idle and self._must_grow(await self._claim(publication)):
            expansion.hurry()
        return self._clock.monotonic() + CHECK_SECONDS

    async def expand(self, publication: Publication) -> float:
        await self._expand(*await self._driver(), publication, is_mounting=False)
        return math.inf

    async def measure(self, publication: Publication) -> float:
        volume, block = self._volume, self._key.block_name and self._block_map(publication)
        try:
            driver, can = await self._driver()
            if can.has_stats:
                path = block.file if block else self._target(publication)
                volume.usage = await driver.usage(volume, path, rfc3339(self._clock.wall()))
        except Exception:
            volume.usage = None  # an old figure would hide a volume that fills
            raise
        finally:
            volume.measured_at = self._clock.monotonic()
        return math.inf

    async def _driver(self) -> tuple[CsiDriver, CsiCapabilities]:
        """Asked each time: so a driver that is dead fails before anything has become uncertain."""
        driver = await self._drivers.get(self._key.driver)
        return driver, await driver.capabilities()

    def _require_sole_user(self, publication: Publication, use: VolumeUse) -> None:
        if publication.presence != "absent" or "ReadWriteOncePod" not in use.access_modes:
            return
        for other in self._volume.publications.values():
            if other.pod.uid != use.pod.uid and other.presence != "absent":
                publication.schedule.step = "publish"
                holder = f"{other.pod.namespace}/{other.pod.name}" if other.pod.name else other.pod.uid
                raise ValueError(in_use_by(holder, use.claim))

    def _require_inline_mode(self, spec: CsiDriverSpec) -> None:
        if "Ephemeral" not in (modes := spec.volume_lifecycle_modes):
            has = f"only supports {msgspec.json.encode(modes).decode()}" if modes else "no CSIDriver object"
            raise ValueError(
                "kubernetes.io/csi: mounter.SetupAt failed to check volume lifecycle mode: "
                f'volume mode "Ephemeral" not supported by driver {self._key.driver} ({has}); use a claim'
            )

    async def _attachment(self, publication: Publication, spec: CsiDriverSpec) -> Mapping[str, str]:
        self._volume.is_attachable = spec.attach_required and not self._key.is_inline
        if not self._volume.is_attachable:
            return {}
        step, publication.schedule.step = publication.schedule.step, "attach"
        if not self._settings.value.cluster.controller_attach_detach:
            raise ValueError("only the controller can attach a CSI volume; set enableControllerAttachDetach")
        context = await self._api.publish_context(self._key.name_in_node, self._key.attachment(self._node))
        publication.schedule.step = step
        return context

    async def _stage(
        self, driver: CsiDriver, can: CsiCapabilities, use: VolumeUse, context: Mapping[str, str]
    ) -> None:
        volume, layout, files = self._volume, self._layout, self._host.files
        secrets = await self._secret("NodeStageSecretRef", use.source.node_stage_secret_ref, use)
        was_absent, volume.staged = volume.staged == "absent", "uncertain"
        await self._on_disk(layout.record_staging, files, self._key, self._node, can.stages)
        try:
            if can.stages:
                await driver.stage(volume, use, can, layout.staging(self._key), context, secrets)
        except CsiError as error:
            if was_absent and error.is_final and await self._undo(layout.forget_staging):
                volume.staged = "absent"
            raise
        await self._require_mount(layout.staging(self._key), volume.staging_is_mount)
        volume.staged, volume.staging_is_mount = "present", await self._is_mount(layout.staging(self._key))

    async def _publish(
        self,
        driver: CsiDriver,
        can: CsiCapabilities,
        publication: Publication,
        spec: CsiDriverSpec,
        context: Mapping[str, str],
    ) -> None:
        use, layout, host = publication.use, self._layout, self._host
        assert use
        secrets = await self._secret("NodePublishSecretRef", use.source.node_publish_secret_ref, use)
        of_pod, paths = await self._about_pod(use, spec), self._paths(publication, can)
        if was_absent := publication.presence == "absent":
            publication.presence = "uncertain"
        await self._on_disk(
            layout.record_publication, host.files, self._key, use.pod.uid, use.name, self._node
        )
        try:
            await driver.publish(self._volume, use, can, paths, context, secrets, of_pod)
        except CsiError as error:
            if (
                was_absent
                and error.is_final
                and await self._undo(layout.forget_publication, use.pod.uid, use.name)
            ):
                publication.presence = "absent"
            raise
        await self._require_mount(paths[1], publication.is_mount)
        publication.presence, publication.is_mount = "present", await self._is_mount(paths[1])

    async def _is_mount(self, path: str) -> bool:
        return bool(await self._on_disk(self._host.mounts.filesystem_at, path))

    async def _require_mount(self, path: str, was_mount: bool) -> None:
        """Some drivers answer from their own notes, and do not look."""
        if was_mount and not await self._is_mount(path):
            raise ValueError(
                f"the driver reports success, but its mount at {path} has gone; delete the volume's pods"
            )

    async def _undo(self, forget: Callable[..., None], *where: str) -> bool:
        """False if the driver has left something, for all its refusal."""
        try:
            await self._on_disk(forget, self._host.files, self._key, *where)
        except OSError:
            return False
        return True

    async def _map(self, publication: Publication) -> None:
        block, host = self._block_map(publication), self._host

        def hold() -> None:
            self._layout.make_folder(host.files, posixpath.dirname(block.file))
            host.mounts.hold_device(self._target(publication), block.file)

        await host.offload_at(block.file, hold)
        if not publication.is_ready:
            block.announce(self._journal, publication.pod)

    def _let_go(self, publication: Publication) -> None:
        """A mount of ours would keep the filesystem in use after the driver has taken it for free."""
        if self._key.block_name:
            self._block_map(publication).undo(self._host)
        sub_paths = self._layout.sub_paths(publication.pod.uid, publication.name)
        for point in self._host.mounts.under(sub_paths):
            self._host.mounts.unmount(point, sub_paths)

    async def _expand(
        self, driver: CsiDriver, can: CsiCapabilities, publication: Publication, is_mounting: bool
    ) -> None:
        volume, use, claim = self._volume, publication.use, await self._claim(publication)
        assert use
        if not self._must_grow(claim) or (is_mounting and use.read_only):
            return
        if use.read_only:
            raise ValueError("requested read-only file system; it grows once a pod mounts it writable")
        size = await self._api.volume_size(use.name) if claim.awaits_node else str(claim.capacity)
        if claim.awaits_node:
            claim = await self._api.mark_resize(claim, "begun", size)
        secrets = await self._secret("NodeExpandSecretRef", use.source.node_expand_secret_ref, use)
        try:
            await driver.expand(volume, use, can, self._paths(publication, can), to_units(size), secrets)
        except CsiError as error:
            if claim.awaits_node and error.is_final:
                outcome: ResizeOutcome = "infeasible" if error.code in _INFEASIBLE else "failed"
                await self._api.mark_resize(claim, outcome, size, str(error))
            if is_mounting and error.code == _IN_USE:
                return
            raise
        if claim.awaits_node:
            await self._api.mark_resize(claim, "done", size)
        volume.size, volume.measured_at = to_units(size), -math.inf
        for subject in (use.pod, claim.claim):
            message = f'MountVolume.NodeExpandVolume succeeded for volume "{use.name}" {self._node}'
            self._journal.normal(subject, "FileSystemResizeSuccessful", message)

    async def _claim(self, publication: Publication) -> ClaimSize:
        assert publication.use
        claim = await self._api.claim_size(publication.pod.namespace, publication.use.claim)
        if self._volume.size is None:
            self._volume.size = claim.capacity
        return claim

    def _must_grow(self, claim: ClaimSize) -> bool:
        return claim.awaits_node or (claim.is_shared and claim.capacity > (self._volume.size or 0))

    async def _secret(self, field: str, reference: SecretRef | None, use: VolumeUse) -> Mapping[str, str]:
        if reference is None:
            return {}
        reference = SecretRef(reference.name, reference.namespace or use.pod.namespace)
        try:
            data = await self._api.secret(reference)
        except ClusterFault as fault:
            raise ClusterFault(
                f"fetching {field} {reference.namespace}/{reference.name} failed: {fault}"
            ) from None
        self._volume.secrets[field] = tuple(data.values())
        return data

    async def _about_pod(self, use: VolumeUse, spec: CsiDriverSpec) -> dict[str, str]:
        pod, about = use.pod, {}
        if spec.pod_info_on_mount:
            about = {"pod.name": pod.name, "pod.namespace": pod.namespace, "pod.uid": pod.uid}
            about |= {"serviceAccount.name": use.account, "ephemeral": str(self._key.is_inline).lower()}
        if spec.token_requests and not self._key.block_name:
            tokens = {}
            for request in spec.token_requests:
                token, expiry = await self._api.token(pod, use.account, request)
                tokens[request.audience] = {"token": token, "expirationTimestamp": expiry}
            self._volume.secrets["tokens"] = tuple(each["token"] for each in tokens.values())
            about["serviceAccount.tokens"] = msgspec.json.encode(dict(sorted(tokens.items()))).decode()
        return {_KEY + name: value for name, value in about.items()}

    def _target(self, publication: Publication) -> str:
        return self._layout.target(self._key, publication.pod.uid, publication.name)

    def _paths(self, publication: Publication, can: CsiCapabilities) -> tuple[str, str]:
        is_staged = can.stages and not self._key.is_inline
        return self._layout.staging(self._key) if is_staged else "", self._target(publication)

    def _block_map(self, publication: Publication) -> BlockMap:
        uid, name = publication.pod.uid, publication.name
        return BlockMap(self._layout.block(name, "dev", uid), f"{self._layout.pod_devices(uid)}/{name}")

    def _on_disk(self, work: Callable[..., object], *arguments: object) -> Awaitable[object]:
        """In turn, so that work which was given up cannot overtake what follows it."""
        return self._host.offload_at(f"{self._layout.staging(self._key)} (records)", work, *arguments)


def _takes_fs_group(use: VolumeUse, spec: CsiDriverSpec) -> bool:
    if use.security.fs_group is None or use.read_only or spec.fs_group_policy == "None":
        return False
    is_on_one_node = any(mode.startswith("ReadWriteOnce") for mode in use.access_modes)
    return spec.fs_group_policy == "File" or (bool(use.source.fs_type) and is_on_one_node)
