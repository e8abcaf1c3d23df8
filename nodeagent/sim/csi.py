"""A CSI driver on a simulated machine. Its volumes are disks in memory, which outlast it and a reboot."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from nodeagent.csi import driver
from nodeagent.csi.on_demand import CSI_PLUGIN
from nodeagent.plugins import registry
from nodeagent.plugins.seam import PluginFailure, PluginSockets, Rpc, RpcHandler
from nodeagent.plugins.stubs import csi_pb2 as pb
from nodeagent.plugins.stubs import pluginregistration_pb2 as registry_pb
from nodeagent.sim.host import SimHost
from nodeagent.sim.tree import Inode

USUAL_SIZE = 1 << 30
USUAL_CAPABILITIES = ("STAGE_UNSTAGE_VOLUME", "GET_VOLUME_STATS", "EXPAND_VOLUME", "SINGLE_NODE_MULTI_WRITER")
_IS_INLINE = "csi.storage.k8s.io/ephemeral"

Work = Callable[[], Any]


@dataclass(eq=False)
class SimVolume:
    top: Inode
    is_inline: bool
    staging: str = ""
    targets: set[str] = field(default_factory=set)


class SimCsiDriver:
    def __init__(self, name: str, node_id: str, host: SimHost, disks: dict[str, Inode] | None = None) -> None:
        """Drivers that are given the same `disks` reach the same storage."""
        self.disks = {} if disks is None else disks
        self.name, self._files, self._mounts = name, host.files, host.mounts
        self.info = pb.NodeGetInfoResponse(node_id=node_id)
        self.capabilities = list(USUAL_CAPABILITIES)
        self.volumes: dict[str, SimVolume] = {}  # by handle: those that are on this node
        self.violations: list[str] = []  # calls that CSI forbids at that moment
        self.registration = ""  # the error of the last one
        # Stands between a call about a volume and its work, so that a test can delay, fail or watch it.
        self.around: Callable[[str, Any, Work], Awaitable[None]] = _at_once

    @asynccontextmanager
    async def serving(self, sockets: PluginSockets, root_dir: str) -> AsyncIterator[str]:
        """Gives its endpoint."""
        self._files.make_directory(folder := f"{root_dir}/plugins/{self.name}")
        async with sockets.serve(f"{folder}/csi.sock", self._handlers()):
            yield f"{folder}/csi.sock"

    async def run(self, sockets: PluginSockets, root_dir: str) -> NoReturn:
        """With its registrar."""

        async def describe(_: object) -> registry_pb.PluginInfo:
            fields = {"type": CSI_PLUGIN, "name": self.name, "endpoint": endpoint}
            return registry_pb.PluginInfo(**fields, supported_versions=["1.0.0"])

        async def note(status: registry_pb.RegistrationStatus) -> registry_pb.RegistrationStatusResponse:
            self.registration = status.error
            return registry_pb.RegistrationStatusResponse()

        self._files.make_directory(folder := f"{root_dir}/{registry.FOLDER}")
        registrar = [registry.GET_INFO.answered_by(describe), registry.NOTIFY_STATUS.answered_by(note)]
        async with (
            self.serving(sockets, root_dir) as endpoint,
            sockets.serve(f"{folder}/{self.name}.sock", registrar),
        ):
            await asyncio.Event().wait()
        raise AssertionError("unreachable")

    def _handlers(self) -> list[RpcHandler]:
        async def info(_: object) -> pb.NodeGetInfoResponse:
            return self.info

        async def capabilities(_: object) -> pb.NodeGetCapabilitiesResponse:
            return pb.NodeGetCapabilitiesResponse(
                capabilities=[{"rpc": {"type": c}} for c in self.capabilities]
            )

        return [
            driver.GET_INFO.answered_by(info),
            driver.GET_CAPABILITIES.answered_by(capabilities),
            self._handler(driver.STAGE, self._stage),
            self._handler(driver.PUBLISH, self._publish),
            self._handler(driver.EXPAND, self._expand),
            self._handler(driver.GET_STATS, self._usage),
            self._handler(driver.UNPUBLISH, self._unpublish),
            self._handler(driver.UNSTAGE, self._unstage),
        ]

    def _handler(self, rpc: Rpc[Any, Any], work: Callable[[Any], Any]) -> RpcHandler:
        async def answer(request: Any) -> Any:
            response = rpc.response()

            def carry_out() -> None:
                with _as_internal_error():
                    response.MergeFrom(work(request) or rpc.response())

            await self.around(rpc.name, request, carry_out)
            return response

        return rpc.answered_by(answer)

    def _require(self, holds: object, request: Any, fault: str) -> None:
        if not holds:
            self.violations.append(f"{type(request).__name__} for {request.volume_id}: {fault}")
            raise PluginFailure(fault, "FailedPrecondition")

    def _volume(self, request: pb.NodeStageVolumeRequest | pb.NodePublishVolumeRequest) -> SimVolume:
        if (handle := request.volume_id) not in self.volumes:
            size, context = request.volume_context.get("size", ""), request.volume_context
            is_block = request.volume_capability.HasField("block")
            top = self._mounts.new_volume(int(size) if size.isdecimal() else USUAL_SIZE, is_block)
            is_inline = context.get(_IS_INLINE) == "true"
            self.volumes[handle] = SimVolume(
                top if is_inline else self.disks.setdefault(handle, top), is_inline
            )
        return self.volumes[handle]

    def _stage(self, request: pb.NodeStageVolumeRequest) -> None:
        volume, path = self._volume(request), request.staging_target_path
        self._require(self._files.info(path), request, "the staging directory is missing")
        self._require(volume.staging in ("", path), request, "it is staged elsewhere")
        volume.staging = path
        if volume.top.kind == "directory":
            self._mounts.mount_volume(volume.top, path)

    def _publish(self, request: pb.NodePublishVolumeRequest) -> None:
        volume, target = self._volume(request), request.target_path
        if "STAGE_UNSTAGE_VOLUME" in self.capabilities and not volume.is_inline:
            is_there = volume.top.kind == "block" or volume.staging in self._mounts.points_of(volume.top)
            self._require(
                is_there and request.staging_target_path == volume.staging != "", request, "not staged"
            )
        access = request.volume_capability.access_mode
        is_shared = access.mode != access.SINGLE_NODE_SINGLE_WRITER
        self._require(is_shared or volume.targets <= {target}, request, "another pod has it")
        self._require(self._files.info(posixpath.dirname(target)), request, "the target has no parent")
        if not self._files.info(target):
            self._files.make_entry(target, "directory" if volume.top.kind == "directory" else "file")
        self._mounts.mount_volume(volume.top, target)
        volume.targets.add(target)

    def _expand(self, request: pb.NodeExpandVolumeRequest) -> None:
        top = self._published(request).top
        top.disk.capacity = max(top.disk.capacity, request.capacity_range.required_bytes)

    def _usage(self, request: pb.NodeGetVolumeStatsRequest) -> pb.NodeGetVolumeStatsResponse:
        disk = self._published(request).top.disk.measure()
        inodes = {"total": disk.inodes, "available": disk.inodes_free, "used": disk.inodes - disk.inodes_free}
        size = {"total": disk.capacity, "available": disk.available, "used": disk.used}
        return pb.NodeGetVolumeStatsResponse(usage=[{"unit": "BYTES", **size}, {"unit": "INODES", **inodes}])

    def _published(self, request: pb.NodeExpandVolumeRequest | pb.NodeGetVolumeStatsRequest) -> SimVolume:
        volume = self.volumes.get(request.volume_id)
        if not (volume and request.volume_path in self._mounts.points_of(volume.top)):
            raise PluginFailure(f"it is not at {request.volume_path}", "NotFound")
        return volume

    def _unpublish(self, request: pb.NodeUnpublishVolumeRequest) -> None:
        self._mounts.unmount(request.target_path)
        if volume := self.volumes.get(request.volume_id):
            volume.targets.discard(request.target_path)
            if volume.is_inline:
                del self.volumes[request.volume_id]

    def _unstage(self, request: pb.NodeUnstageVolumeRequest) -> None:
        if volume := self.volumes.get(request.volume_id):
            others = set(self._mounts.points_of(volume.top)) - {request.staging_target_path}
            self._require(not others, request, f"it is still mounted at {sorted(others)}")
            del self.volumes[request.volume_id]
        self._mounts.unmount(request.staging_target_path)


async def _at_once(call: str, request: object, work: Work) -> None:
    work()


@contextmanager
def _as_internal_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PluginFailure(str(error), "Internal") from None
