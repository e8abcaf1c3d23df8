"""A SimRuntime behind a real CRI endpoint, for an agent in another process.

storage = Storage(root=a, images=f"{a}/layers", containers=b, space=RealSpace())
async with serve(SimRuntime(SimHost(clock), clock, storage), "/run/sim.sock") as endpoint: ...
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import decode
from nodeagent.cri.connection import target
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable, Unimplemented
from nodeagent.cri.state import POD_UID_LABEL, Change
from nodeagent.cri.watch import EVENT_TYPES
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import Disk
from nodeagent.sim import wire
from nodeagent.sim.runtime import CALL_TIMEOUT, SimRuntime

_CODES = {
    RuntimeNotFound: grpc.StatusCode.NOT_FOUND,
    TimedOut: grpc.StatusCode.DEADLINE_EXCEEDED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    Unimplemented: grpc.StatusCode.UNIMPLEMENTED,
}


class RealSpace:
    """Makes images and writable layers take room in real folders."""

    def __init__(self) -> None:
        self._files = LinuxHost().files

    def make_directory(self, path: str) -> None:
        self._files.make_directory(path)

    def allocate(self, path: str, size: int) -> None:
        with open(path, "ab") as file:
            before = file.tell()
            try:
                if size > before:
                    os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                file.truncate(before)  # ext4 keeps the part that fitted
                raise OSError(error.errno, error.strerror, path) from None

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)

    def disk(self, path: str) -> Disk:
        return self._files.disk(path)


@contextlib.asynccontextmanager
async def serve(runtime: SimRuntime, socket_path: str) -> AsyncIterator[str]:
    """Yields the endpoint. It needs an ordinary event loop, not one on virtual time."""
    server = grpc.aio.server()
    service = _Service(runtime)
    for description in pb.DESCRIPTOR.services_by_name.values():
        handlers = {method.name: _handler(service, method) for method in description.methods}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(description.full_name, handlers)]
        )
    server.add_insecure_port(target(socket_path))
    await server.start()
    try:
        yield f"unix://{socket_path}"
    finally:
        await server.stop(None)


def _handler(service: "_Service", method: Any) -> "grpc.RpcMethodHandler[Any, Any]":
    parse, response = GetMessageClass(method.input_type).FromString, GetMessageClass(method.output_type)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(
            getattr(service, method.name), parse, response.SerializeToString
        )
    answer: Callable[[Message], Awaitable[Message | None]] = getattr(service, method.name)

    async def handle(request: Message, context: "grpc.aio.ServicerContext[Any, Any]") -> Message:
        try:
            return await answer(request) or response()
        except RuntimeFailure as failure:
            await context.abort(_CODES.get(type(failure), grpc.StatusCode.UNKNOWN), str(failure))

    return grpc.unary_unary_rpc_method_handler(handle, parse, response.SerializeToString)


class _Service:
    """One method for each call of both services. None stands for the empty response."""

    def __init__(self, runtime: SimRuntime) -> None:
        self._runtime = runtime

    async def Version(self, request: pb.VersionRequest) -> Message:
        info = await self._runtime.info()
        return pb.VersionResponse(runtime_name=info.name, runtime_version=info.version)

    async def Status(self, request: pb.StatusRequest) -> Message:
        return wire.status(await self._runtime.info())

    async def RuntimeConfig(self, request: pb.RuntimeConfigRequest) -> Message:
        if not (driver := (await self._runtime.info()).cgroup_driver):
            raise Unimplemented("unknown method RuntimeConfig")
        return pb.RuntimeConfigResponse(linux=pb.LinuxRuntimeConfiguration(cgroup_driver=driver.upper()))

    async def UpdateRuntimeConfig(self, request: pb.UpdateRuntimeConfigRequest) -> None:
        await self._runtime.set_pod_cidr(request.runtime_config.network_config.pod_cidr)

    async def GetContainerEvents(
        self, request: pb.GetEventsRequest, context: object
    ) -> AsyncIterator[Message]:
        changes: asyncio.Queue[Change] = asyncio.Queue()
        watching = asyncio.create_task(self._runtime.watch(changes.put_nowait))
        try:
            while True:
                if (change := await changes.get()).topic == "pods":
                    yield self._event(change)
        finally:
            watching.cancel()

    def _event(self, change: Change) -> pb.ContainerEventResponse:
        event = pb.ContainerEventResponse(container_event_type=pb.CONTAINER_DELETED_EVENT)
        event.pod_sandbox_status.labels[POD_UID_LABEL] = change.pod_uid
        if (step := change.transition) and self._runtime.has(step.id):
            is_sandbox = change.part == "sandboxes"
            event.pod_sandbox_status.id = (
                step.id if is_sandbox else self._runtime.container(step.id).sandbox.id
            )
            event.container_id, event.container_event_type = step.id, EVENT_TYPES[step.stage]
        return event

    async def RunPodSandbox(self, request: pb.RunPodSandboxRequest) -> Message:
        sandbox_id = await self._runtime.run_sandbox(
            wire.sandbox_config(request.config, request.runtime_handler)
        )
        return pb.RunPodSandboxResponse(pod_sandbox_id=sandbox_id)

    async def StopPodSandbox(self, request: pb.StopPodSandboxRequest) -> None:
        await self._runtime.stop_sandbox(request.pod_sandbox_id)

    async def RemovePodSandbox(self, request: pb.RemovePodSandboxRequest) -> None:
        await self._runtime.remove_sandbox(request.pod_sandbox_id)

    async def PodSandboxStatus(self, request: pb.PodSandboxStatusRequest) -> Message:
        return wire.sandbox_status(
            await self._runtime.sandbox_status(request.pod_sandbox_id), request.verbose
        )

    async def ListPodSandbox(self, request: pb.ListPodSandboxRequest) -> Message:
        listed = await self._runtime.sandboxes(request.filter.label_selector.get(POD_UID_LABEL, ""))
        listed = [each for each in listed if request.filter.id in ("", each.id)]
        return pb.ListPodSandboxResponse(items=map(wire.sandbox, listed))

    async def CreateContainer(self, request: pb.CreateContainerRequest) -> Message:
        config, sandbox = wire.container_config(request.config), wire.sandbox_config(request.sandbox_config)
        container_id = await self._runtime.create_container(request.pod_sandbox_id, config, sandbox)
        return pb.CreateContainerResponse(container_id=container_id)

    async def StartContainer(self, request: pb.StartContainerRequest) -> None:
        await self._runtime.start_container(request.container_id)

    async def StopContainer(self, request: pb.StopContainerRequest) -> None:
        await self._runtime.stop_container(request.container_id, request.timeout)

    async def RemoveContainer(self, request: pb.RemoveContainerRequest) -> None:
        await self._runtime.remove_container(request.container_id)

    async def ContainerStatus(self, request: pb.ContainerStatusRequest) -> Message:
        status = await self._runtime.container_status(request.container_id)
        return pb.ContainerStatusResponse(status=wire.container_status(status))

    async def ListContainers(self, request: pb.ListContainersRequest) -> Message:
        listed = await self._runtime.containers(request.filter.label_selector.get(POD_UID_LABEL, ""))
        listed = [each for each in listed if request.filter.id in ("", each.id)]
        return pb.ListContainersResponse(containers=map(wire.container, listed))

    async def ReopenContainerLog(self, request: pb.ReopenContainerLogRequest) -> None:
        await self._runtime.reopen_log(request.container_id)

    async def ExecSync(self, request: pb.ExecSyncRequest) -> Message:
        result = await self._runtime.exec(request.container_id, tuple(request.cmd), request.timeout)
        return pb.ExecSyncResponse(stdout=result.stdout, stderr=result.stderr, exit_code=result.exit_code)

    async def UpdateContainerResources(self, request: pb.UpdateContainerResourcesRequest) -> None:
        await self._runtime.update_container(request.container_id, decode.resources(request.linux))

    async def CheckpointContainer(self, request: pb.CheckpointContainerRequest) -> None:
        await self._runtime.checkpoint_container(request.container_id, request.location, request.timeout)

    async def Exec(self, request: pb.ExecRequest) -> Message:
        streams = (request.stdin, request.stdout, request.stderr, request.tty)
        return pb.ExecResponse(url=await self._runtime.exec_url(request.container_id, request.cmd, *streams))

    async def Attach(self, request: pb.AttachRequest) -> Message:
        streams = (request.stdin, request.stdout, request.stderr, request.tty)
        return pb.AttachResponse(url=await self._runtime.attach_url(request.container_id, *streams))

    async def PortForward(self, request: pb.PortForwardRequest) -> Message:
        url = await self._runtime.port_forward_url(request.pod_sandbox_id, request.port)
        return pb.PortForwardResponse(url=url)

    async def ListMetricDescriptors(self, request: pb.ListMetricDescriptorsRequest) -> Message:
        descriptors = await self._runtime.metric_descriptors()
        return pb.ListMetricDescriptorsResponse(descriptors=map(wire.metric_descriptor, descriptors))

    async def ListPodSandboxMetrics(self, request: pb.ListPodSandboxMetricsRequest) -> Message:
        listed = await self._runtime.sandbox_metrics()
        return pb.ListPodSandboxMetricsResponse(pod_metrics=map(wire.sandbox_metrics, listed))

    async def PodSandboxStats(self, request: pb.PodSandboxStatsRequest) -> Message:
        usage = await self._runtime.sandbox_usage(request.pod_sandbox_id, CALL_TIMEOUT)
        return pb.PodSandboxStatsResponse(stats=wire.sandbox_usage(usage))

    async def ListPodSandboxStats(self, request: pb.ListPodSandboxStatsRequest) -> Message:
        usages = await self._runtime.all_sandbox_usage(CALL_TIMEOUT)
        return pb.ListPodSandboxStatsResponse(stats=map(wire.sandbox_usage, usages))

    async def ListContainerStats(self, request: pb.ListContainerStatsRequest) -> Message:
        usages = await self._runtime.container_usage(CALL_TIMEOUT, request.filter.pod_sandbox_id)
        return pb.ListContainerStatsResponse(stats=map(wire.container_usage, usages))

    async def ListImages(self, request: pb.ListImagesRequest) -> Message:
        return pb.ListImagesResponse(images=map(wire.image, await self._runtime.images()))

    async def ImageStatus(self, request: pb.ImageStatusRequest) -> Message:
        image = await self._runtime.image(request.image.image, request.image.runtime_handler)
        return pb.ImageStatusResponse(image=wire.image(image) if image else None)

    async def PullImage(self, request: pb.PullImageRequest) -> Message:
        image_id = await self._runtime.pull_image(
            request.image.image, wire.registry_auth(request.auth), None, request.image.runtime_handler
        )
        return pb.PullImageResponse(image_ref=image_id)

    async def RemoveImage(self, request: pb.RemoveImageRequest) -> None:
        await self._runtime.remove_image(request.image.image, request.image.runtime_handler)

    async def ImageFsInfo(self, request: pb.ImageFsInfoRequest) -> Message:
        filesystems = await self._runtime.image_filesystems()
        return pb.ImageFsInfoResponse(
            image_filesystems=map(wire.filesystem, filesystems.images),
            container_filesystems=map(wire.filesystem, filesystems.containers),
        )
