"""A CSI driver's Node service: its calls, their deadlines, and what is made of a failure."""

import asyncio
import base64
import json
import re
from collections.abc import Iterable, Mapping

from msgspec import Struct
from prometheus_client import Histogram

from nodeagent.csi.cluster import CsiNodeInfo
from nodeagent.csi.use import VolumeUse
from nodeagent.csi.volume import CsiVolume
from nodeagent.model.causes import rpc_error
from nodeagent.model.volume import VolumeFigures
from nodeagent.plugins.seam import PluginChannel, PluginFailure, Request, Response, Rpc
from nodeagent.plugins.stubs import csi_pb2 as pb

_NODE = "csi.v1.Node"
GET_INFO = Rpc(_NODE, "NodeGetInfo", pb.NodeGetInfoRequest, pb.NodeGetInfoResponse)
GET_CAPABILITIES = Rpc(
    _NODE, "NodeGetCapabilities", pb.NodeGetCapabilitiesRequest, pb.NodeGetCapabilitiesResponse
)
STAGE = Rpc(_NODE, "NodeStageVolume", pb.NodeStageVolumeRequest, pb.NodeStageVolumeResponse)
PUBLISH = Rpc(_NODE, "NodePublishVolume", pb.NodePublishVolumeRequest, pb.NodePublishVolumeResponse)
EXPAND = Rpc(_NODE, "NodeExpandVolume", pb.NodeExpandVolumeRequest, pb.NodeExpandVolumeResponse)
GET_STATS = Rpc(_NODE, "NodeGetVolumeStats", pb.NodeGetVolumeStatsRequest, pb.NodeGetVolumeStatsResponse)
UNPUBLISH = Rpc(_NODE, "NodeUnpublishVolume", pb.NodeUnpublishVolumeRequest, pb.NodeUnpublishVolumeResponse)
UNSTAGE = Rpc(_NODE, "NodeUnstageVolume", pb.NodeUnstageVolumeRequest, pb.NodeUnstageVolumeResponse)

CALL_SECONDS = 120  # the kubelet's
_MAY_GO_ON = ("Canceled", "DeadlineExceeded", "Unavailable", "ResourceExhausted", "Aborted")
_SHORT_SECRET = 4  # characters; one so short is hidden only where it stands alone
# For a driver that tells one pod from one node, and for one that does not.
_ACCESS_MODES = {
    "ReadWriteOnce": ("SINGLE_NODE_MULTI_WRITER", "SINGLE_NODE_WRITER"),
    "ReadWriteOncePod": ("SINGLE_NODE_SINGLE_WRITER", "SINGLE_NODE_WRITER"),
    "ReadOnlyMany": ("MULTI_NODE_READER_ONLY",) * 2,
    "ReadWriteMany": ("MULTI_NODE_MULTI_WRITER",) * 2,
}


class CsiError(Exception):
    """Its text is free of the volume's secrets."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(rpc_error(code, text))
        self.code = code
        self.is_final = code not in _MAY_GO_ON  # the driver has ended the call, and it has failed


class CsiCapabilities(Struct, frozen=True):
    stages: bool
    has_stats: bool
    expands: bool
    tells_writers_apart: bool
    sets_group: bool


class CsiDriver:
    """Every call may raise CsiError."""

    def __init__(self, name: str, channel: PluginChannel, seconds: Histogram) -> None:
        self.name, self._channel, self._seconds = name, channel, seconds

    async def info(self) -> CsiNodeInfo:
        answer = await self._call(GET_INFO, pb.NodeGetInfoRequest())
        segments = dict(sorted(answer.accessible_topology.segments.items()))
        return CsiNodeInfo(answer.node_id, answer.max_volumes_per_node, segments)

    async def capabilities(self) -> CsiCapabilities:
        answer = await self._call(GET_CAPABILITIES, pb.NodeGetCapabilitiesRequest())
        has, kinds = {each.rpc.type for each in answer.capabilities}, pb.NodeServiceCapability.RPC
        return CsiCapabilities(
            stages=kinds.STAGE_UNSTAGE_VOLUME in has,
            has_stats=kinds.GET_VOLUME_STATS in has,
            expands=kinds.EXPAND_VOLUME in has,
            tells_writers_apart=kinds.SINGLE_NODE_MULTI_WRITER in has,
            sets_group=kinds.VOLUME_MOUNT_GROUP in has,
        )

    async def stage(
        self,
        volume: CsiVolume,
        use: VolumeUse,
        can: CsiCapabilities,
        staging: str,
        publish_context: Mapping[str, str],
        secrets: Mapping[str, str],
    ) -> None:
        request = pb.NodeStageVolumeRequest(
            volume_id=volume.key.handle,
            publish_context=publish_context,
            staging_target_path=staging,
            volume_capability=_capability(use, can, with_group=True),
            secrets=secrets,
            volume_context=use.source.volume_attributes,
        )
        await self._call(STAGE, request, volume)

    async def publish(
        self,
        volume: CsiVolume,
        use: VolumeUse,
        can: CsiCapabilities,
        paths: tuple[str, str],
        publish_context: Mapping[str, str],
        secrets: Mapping[str, str],
        of_pod: Mapping[str, str],
    ) -> None:
        """`paths` are the staging path and the target."""
        request = pb.NodePublishVolumeRequest(
            volume_id=volume.key.handle,
            publish_context=publish_context,
            staging_target_path=paths[0],
            target_path=paths[1],
            volume_capability=_capability(use, can, with_group=True),
            readonly=use.read_only,
            secrets=secrets,
            volume_context={**use.source.volume_attributes, **of_pod},
        )
        await self._call(PUBLISH, request, volume)

    async def expand(
        self,
        volume: CsiVolume,
        use: VolumeUse,
        can: CsiCapabilities,
        paths: tuple[str, str],
        size: int,
        secrets: Mapping[str, str],
    ) -> None:
        request = pb.NodeExpandVolumeRequest(
            volume_id=volume.key.handle,
            staging_target_path=paths[0],
            volume_path=paths[1],
            capacity_range=pb.CapacityRange(required_bytes=size),
            volume_capability=_capability(use, can, with_group=False),
            secrets=secrets,
        )
        await self._call(EXPAND, request, volume)

    async def usage(self, volume: CsiVolume, path: str, time: str) -> VolumeFigures | None:
        request = pb.NodeGetVolumeStatsRequest(volume_id=volume.key.handle, volume_path=path)
        by_unit = {each.unit: each for each in (await self._call(GET_STATS, request, volume)).usage}
        size, inodes = (
            by_unit.get(u, pb.VolumeUsage()) for u in (pb.VolumeUsage.BYTES, pb.VolumeUsage.INODES)
        )
        figures = (size.total, size.available, size.used, inodes.total, inodes.available, inodes.used)
        return VolumeFigures(time, *figures) if by_unit else None

    async def unpublish(self, volume: CsiVolume, target: str) -> None:
        request = pb.NodeUnpublishVolumeRequest(volume_id=volume.key.handle, target_path=target)
        await self._call(UNPUBLISH, request, volume)

    async def unstage(self, volume: CsiVolume, staging: str) -> None:
        request = pb.NodeUnstageVolumeRequest(volume_id=volume.key.handle, staging_target_path=staging)
        await self._call(UNSTAGE, request, volume)

    async def _call(
        self, rpc: Rpc[Request, Response], request: Request, volume: CsiVolume | None = None
    ) -> Response:
        now, code = asyncio.get_running_loop().time, "Canceled"
        began = now()
        try:
            async with asyncio.timeout(CALL_SECONDS):
                # A registrar may be quicker than its driver.
                answer = await self._channel.unary(rpc, request, wait_for_ready=rpc is GET_INFO)
            code = "OK"
            return answer
        except TimeoutError:
            code, text = "DeadlineExceeded", f"{rpc.name}: no answer within {CALL_SECONDS} s"
        except PluginFailure as failure:
            code, text = failure.code, failure.details
        finally:
            self._seconds.labels(self.name, code, f"/{rpc.service}/{rpc.name}", "false").observe(
                now() - began
            )
        secrets = (value for values in volume.secrets.values() for value in values) if volume else ()
        raise CsiError(code, without_secrets(text, secrets))


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """A driver may quote what it was given, as it is, escaped or encoded."""
    forms = {
        form
        for secret in secrets
        for form in (
            secret,
            secret.strip(),
            json.dumps(secret)[1:-1],
            base64.b64encode(secret.encode()).decode(),
        )
    }
    for form in sorted(filter(str.strip, forms), key=lambda form: (-len(form), form)):
        if len(form) > _SHORT_SECRET:
            text = text.replace(form, "***")
        else:
            text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "***", text)
    return text


def _capability(use: VolumeUse, can: CsiCapabilities, with_group: bool) -> pb.VolumeCapability:
    modes = _ACCESS_MODES.get(next(iter(use.access_modes), "ReadWriteOnce"), ("UNKNOWN",) * 2)
    access = pb.VolumeCapability.AccessMode(mode=modes[not can.tells_writers_apart])
    if use.key.block_name:
        return pb.VolumeCapability(access_mode=access, block=pb.VolumeCapability.BlockVolume())
    group = use.security.fs_group if with_group and can.sets_group else None
    mount = pb.VolumeCapability.MountVolume(
        fs_type=use.source.fs_type,
        mount_flags=use.mount_options,
        volume_mount_group="" if group is None else str(group),
    )
    return pb.VolumeCapability(access_mode=access, mount=mount)
