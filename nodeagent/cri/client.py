"""The Runtime seam over gRPC."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Generic, NoReturn, Self, TypeVar

from prometheus_client import CollectorRegistry

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import decode, encode, verbose
from nodeagent.cri.connection import CriConnection
from nodeagent.cri.dialects import CRI_O_EXEC_TIMEOUT
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable, Unimplemented
from nodeagent.cri.listing import Item, Lister
from nodeagent.cri.metrics import CallMetrics
from nodeagent.cri.requests import ContainerConfig, LinuxResources, RegistryAuth, SandboxConfig
from nodeagent.cri.state import (
    POD_UID_LABEL,
    Change,
    ExecResult,
    Image,
    RuntimeContainer,
    RuntimeContainerStatus,
    RuntimeInfo,
    Sandbox,
    SandboxStatus,
)
from nodeagent.cri.usage import (
    ContainerUsage,
    ImageFilesystems,
    MetricDescriptor,
    SandboxMetrics,
    SandboxUsage,
)
from nodeagent.cri.watch import watch

log = logging.getLogger(__name__)

PULL_SECONDS = 3600
# The runtime's own timer starts only once the process has, which on a busy node takes seconds.
EXEC_SLACK_SECONDS = 10
VERBOSE_SECONDS = 2
LONGEST_WAIT = 365 * 86400  # much more would overflow the runtime's timer, which would then fire at once

Status = TypeVar("Status", pb.PodSandboxStatusResponse, pb.ContainerStatusResponse)


class _Known(Generic[Item]):
    """What has been decoded before, kept for as long as the runtime lists it."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.details: dict[str, verbose.Details] = {}

    def note(self, listed: list[Item], is_all: bool) -> None:
        if not is_all:
            self.items.update((item.id, item) for item in listed)
            return
        self.items = {item.id: item for item in listed}
        for gone in self.details.keys() - self.items.keys():
            del self.details[gone]


class CriRuntime:
    """Use it with `async with`. It connects when it can: the runtime need not be up yet."""

    def __init__(
        self, endpoint: str, image_endpoint: str, timeout: float, events: bool, registry: CollectorRegistry
    ) -> None:
        self._endpoint = endpoint
        self._image_endpoint = image_endpoint or endpoint
        self._timeout = timeout
        self._events = events
        self._metrics = CallMetrics(registry)
        self._sandboxes: _Known[Sandbox] = _Known()
        self._containers: _Known[RuntimeContainer] = _Known()
        self._sandbox_lister = Lister("sandboxes", self._list_sandboxes, self._identify_sandbox)
        self._container_lister = Lister("containers", self._list_containers, self._identify_container)
        self._version_without_config: pb.VersionResponse | None = None

    async def __aenter__(self) -> Self:
        self._pods = CriConnection(self._endpoint, self._timeout, self._metrics)
        self._images = self._pods
        if self._image_endpoint != self._endpoint:
            self._images = CriConnection(self._image_endpoint, self._timeout, self._metrics, only_images=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in {self._pods, self._images}:
            await connection.close()

    async def info(self) -> RuntimeInfo:
        version = await self._pods.call("Version", pb.VersionRequest(version="0.1.0"), pb.VersionResponse)
        status = await self._pods.call("Status", pb.StatusRequest(verbose=True), pb.StatusResponse)
        config = pb.RuntimeConfigResponse()
        if version != self._version_without_config:
            try:
                config = await self._pods.call("RuntimeConfig", pb.RuntimeConfigRequest(), type(config))
            except Unimplemented:
                self._version_without_config = version  # asking again would only count errors
        return decode.runtime_info(version, status, config)

    async def watch(self, hint: Callable[[Change], None]) -> NoReturn:
        await watch(self._pods, self._events, hint, self._uid_of)

    def _uid_of(self, sandbox_id: str) -> str:
        sandbox = self._sandboxes.items.get(sandbox_id)
        return sandbox.uid if sandbox and sandbox.owner else ""  # another's may lack the label

    async def set_pod_cidr(self, cidr: str) -> None:
        config = pb.RuntimeConfig(network_config=pb.NetworkConfig(pod_cidr=cidr))
        request = pb.UpdateRuntimeConfigRequest(runtime_config=config)
        await self._pods.call("UpdateRuntimeConfig", request, pb.UpdateRuntimeConfigResponse)

    async def sandboxes(self, pod_uid: str = "") -> list[Sandbox]:
        listed = await self._sandbox_lister.all(pod_uid)
        self._sandboxes.note(listed, is_all=not pod_uid)
        return listed

    async def sandbox_status(self, sandbox_id: str) -> SandboxStatus:
        request = pb.PodSandboxStatusRequest(pod_sandbox_id=sandbox_id, verbose=True)
        async with _doubting_not_found(lambda: self._sandbox_lister.one(sandbox_id)):
            response, details = await self._status(
                "PodSandboxStatus", request, pb.PodSandboxStatusResponse, sandbox_id, self._sandboxes.details
            )
        return decode.sandbox_status(response.status, details)

    async def run_sandbox(self, config: SandboxConfig) -> str:
        with _encoding():
            request = pb.RunPodSandboxRequest(
                config=encode.sandbox_config(config), runtime_handler=config.runtime_handler
            )
        # Twice the usual time, as in the kubelet: it may pull the sandbox image, and it runs CNI.
        response = await self._pods.call(
            "RunPodSandbox", request, pb.RunPodSandboxResponse, 2 * self._timeout
        )
        self._sandbox_lister.note([response.pod_sandbox_id])
        return response.pod_sandbox_id

    async def stop_sandbox(self, sandbox_id: str) -> None:
        request = pb.StopPodSandboxRequest(pod_sandbox_id=sandbox_id)

        async def is_ready() -> bool:
            listed = await self._sandbox_lister.one(sandbox_id)
            return listed is not None and listed.ready

        with suppress(RuntimeNotFound):
            async with _doubting_not_found(is_ready):
                await self._pods.call("StopPodSandbox", request, pb.StopPodSandboxResponse)

    async def remove_sandbox(self, sandbox_id: str) -> None:
        request = pb.RemovePodSandboxRequest(pod_sandbox_id=sandbox_id)
        with suppress(RuntimeNotFound):
            async with _doubting_not_found(lambda: self._sandbox_lister.one(sandbox_id)):
                await self._pods.call("RemovePodSandbox", request, pb.RemovePodSandboxResponse)

    async def containers(self, pod_uid: str = "") -> list[RuntimeContainer]:
        listed = await self._container_lister.all(pod_uid)
        self._sandbox_lister.note(container.sandbox_id for container in listed)
        self._containers.note(listed, is_all=not pod_uid)
        return listed

    async def container_status(self, container_id: str) -> RuntimeContainerStatus:
        listed = self._containers.items.get(container_id)
        may_run = listed is None or listed.state != "exited"
        request = pb.ContainerStatusRequest(container_id=container_id, verbose=may_run)
        async with _doubting_not_found(lambda: self._container_lister.one(container_id)):
            response, details = await self._status(
                "ContainerStatus", request, pb.ContainerStatusResponse, container_id, self._containers.details
            )
        return decode.container_status(response.status, details)

    async def create_container(self, sandbox_id: str, config: ContainerConfig, sandbox: SandboxConfig) -> str:
        with _encoding():
            request = pb.CreateContainerRequest(
                pod_sandbox_id=sandbox_id,
                config=encode.container_config(config),
                sandbox_config=encode.sandbox_config(sandbox),
            )
        response = await self._pods.call("CreateContainer", request, pb.CreateContainerResponse)
        self._container_lister.note([response.container_id])
        return response.container_id

    async def start_container(self, container_id: str) -> None:
        request = pb.StartContainerRequest(container_id=container_id)
        with self._pods.lingering.held():
            await self._pods.call("StartContainer", request, pb.StartContainerResponse)

    async def stop_container(self, container_id: str, grace: int) -> None:
        grace = max(0, min(grace, LONGEST_WAIT))
        request = pb.StopContainerRequest(container_id=container_id, timeout=grace)

        async def runs() -> bool:
            listed = await self._container_lister.one(container_id)
            return listed is not None and listed.state != "exited"

        with suppress(RuntimeNotFound):
            async with _doubting_not_found(runs):
                deadline = self._timeout + grace
                await self._pods.call("StopContainer", request, pb.StopContainerResponse, deadline)

    async def remove_container(self, container_id: str) -> None:
        request = pb.RemoveContainerRequest(container_id=container_id)
        with suppress(RuntimeNotFound):
            async with _doubting_not_found(lambda: self._container_lister.one(container_id)):
                await self._pods.call("RemoveContainer", request, pb.RemoveContainerResponse)

    async def reopen_log(self, container_id: str) -> None:
        request = pb.ReopenContainerLogRequest(container_id=container_id)
        await self._pods.call("ReopenContainerLog", request, pb.ReopenContainerLogResponse)

    async def checkpoint_container(self, container_id: str, archive: str, timeout: int) -> None:
        timeout = min(max(timeout, int(self._timeout)), LONGEST_WAIT)
        with _encoding():
            request = pb.CheckpointContainerRequest(
                container_id=container_id, location=archive, timeout=timeout
            )
        deadline = max(timeout, self._timeout)
        await self._pods.call("CheckpointContainer", request, pb.CheckpointContainerResponse, deadline)

    async def exec(self, container_id: str, command: Sequence[str], timeout: int) -> ExecResult:
        timeout = max(0, min(timeout, LONGEST_WAIT))
        with _encoding():
            request = pb.ExecSyncRequest(container_id=container_id, cmd=command, timeout=timeout)
        # containerd outstays its own timeout for as long as a child of the command holds the output open.
        deadline = timeout + EXEC_SLACK_SECONDS if timeout else LONGEST_WAIT
        response = await self._pods.call("ExecSync", request, pb.ExecSyncResponse, deadline)
        if (response.exit_code, response.stderr) == CRI_O_EXEC_TIMEOUT:
            raise TimedOut(f"ExecSync timed out: the command did not end within {timeout}s")
        return ExecResult(response.exit_code, response.stdout, response.stderr)

    async def update_container(self, container_id: str, resources: LinuxResources) -> None:
        with _encoding():
            request = pb.UpdateContainerResourcesRequest(
                container_id=container_id, linux=encode.resources(resources)
            )
        await self._pods.call("UpdateContainerResources", request, pb.UpdateContainerResourcesResponse)

    async def exec_url(
        self, container_id: str, command: Sequence[str], stdin: bool, stdout: bool, stderr: bool, tty: bool
    ) -> str:
        with _encoding():
            request = pb.ExecRequest(
                container_id=container_id, cmd=command, stdin=stdin, stdout=stdout, stderr=stderr, tty=tty
            )
        return (await self._pods.call("Exec", request, pb.ExecResponse)).url

    async def attach_url(self, container_id: str, stdin: bool, stdout: bool, stderr: bool, tty: bool) -> str:
        request = pb.AttachRequest(
            container_id=container_id, stdin=stdin, stdout=stdout, stderr=stderr, tty=tty
        )
        return (await self._pods.call("Attach", request, pb.AttachResponse)).url

    async def port_forward_url(self, sandbox_id: str, ports: Sequence[int]) -> str:
        with _encoding():
            request = pb.PortForwardRequest(pod_sandbox_id=sandbox_id, port=ports)
        return (await self._pods.call("PortForward", request, pb.PortForwardResponse)).url

    async def metric_descriptors(self) -> list[MetricDescriptor]:
        request = pb.ListMetricDescriptorsRequest()
        response = await self._pods.call("ListMetricDescriptors", request, pb.ListMetricDescriptorsResponse)
        return [
            MetricDescriptor(each.name, each.help, tuple(each.label_keys)) for each in response.descriptors
        ]

    async def sandbox_metrics(self) -> list[SandboxMetrics]:
        request = pb.ListPodSandboxMetricsRequest()
        response = await self._pods.call("ListPodSandboxMetrics", request, pb.ListPodSandboxMetricsResponse)
        return [decode.sandbox_metrics(each) for each in response.pod_metrics]

    async def all_sandbox_usage(self, timeout: float) -> list[SandboxUsage]:
        request = pb.ListPodSandboxStatsRequest(filter=pb.PodSandboxStatsFilter())  # 1.6 needs a filter
        response = await self._pods.call(
            "ListPodSandboxStats", request, pb.ListPodSandboxStatsResponse, timeout
        )
        return [decode.sandbox_usage(stats) for stats in response.stats]

    async def sandbox_usage(self, sandbox_id: str, timeout: float) -> SandboxUsage:
        request = pb.PodSandboxStatsRequest(pod_sandbox_id=sandbox_id)
        response = await self._pods.call("PodSandboxStats", request, pb.PodSandboxStatsResponse, timeout)
        return decode.sandbox_usage(response.stats)

    async def container_usage(self, timeout: float, sandbox_id: str = "") -> list[ContainerUsage]:
        request = pb.ListContainerStatsRequest(filter=pb.ContainerStatsFilter(pod_sandbox_id=sandbox_id))
        response = await self._pods.call(
            "ListContainerStats", request, pb.ListContainerStatsResponse, timeout
        )
        return [decode.container_usage(stats) for stats in response.stats]

    async def images(self) -> list[Image]:
        response = await self._images.call("ListImages", pb.ListImagesRequest(), pb.ListImagesResponse)
        return [decode.image(image) for image in response.images]

    async def image(self, reference: str, handler: str = "") -> Image | None:
        with _encoding():
            request = pb.ImageStatusRequest(image=pb.ImageSpec(image=reference, runtime_handler=handler))
        response = await self._images.call("ImageStatus", request, pb.ImageStatusResponse)
        return decode.image(response.image) if response.image.id else None

    async def image_filesystems(self) -> ImageFilesystems:
        response = await self._images.call("ImageFsInfo", pb.ImageFsInfoRequest(), pb.ImageFsInfoResponse)
        return decode.image_filesystems(response)

    async def pull_image(
        self, reference: str, auth: RegistryAuth | None, sandbox: SandboxConfig | None, handler: str = ""
    ) -> str:
        with _encoding():
            request = encode.pull_request(reference, auth, sandbox, handler)
        return (await self._images.call("PullImage", request, pb.PullImageResponse, PULL_SECONDS)).image_ref

    async def remove_image(self, image_id: str, handler: str = "") -> None:
        request = pb.RemoveImageRequest(image=pb.ImageSpec(image=image_id, runtime_handler=handler))
        with suppress(RuntimeNotFound):
            async with _doubting_not_found(lambda: self.image(image_id, handler)):
                await self._images.call("RemoveImage", request, pb.RemoveImageResponse)

    async def _list_sandboxes(self, pod_uid: str, item_id: str) -> tuple[list[Sandbox], Callable[[], int]]:
        wanted = pb.PodSandboxFilter(id=item_id, label_selector=_selector(pod_uid))
        request = pb.ListPodSandboxRequest(filter=wanted)
        response = await self._pods.call("ListPodSandbox", request, pb.ListPodSandboxResponse)
        known = self._sandboxes.items
        return [decode.sandbox(item, known.get(item.id)) for item in response.items], response.ByteSize

    async def _list_containers(
        self, pod_uid: str, item_id: str
    ) -> tuple[list[RuntimeContainer], Callable[[], int]]:
        wanted = pb.ContainerFilter(id=item_id, label_selector=_selector(pod_uid))
        request = pb.ListContainersRequest(filter=wanted)
        response = await self._pods.call("ListContainers", request, pb.ListContainersResponse)
        known = self._containers.items
        return [decode.container(item, known.get(item.id)) for item in response.containers], response.ByteSize

    async def _identify_sandbox(self, prefix: str) -> str:
        request = pb.PodSandboxStatusRequest(pod_sandbox_id=prefix)
        return (await self._pods.call("PodSandboxStatus", request, pb.PodSandboxStatusResponse)).status.id

    async def _identify_container(self, prefix: str) -> str:
        request = pb.ContainerStatusRequest(container_id=prefix)
        return (await self._pods.call("ContainerStatus", request, pb.ContainerStatusResponse)).status.id

    async def _status(
        self,
        method: str,
        request: pb.PodSandboxStatusRequest | pb.ContainerStatusRequest,
        answer: type[Status],
        item_id: str,
        known: dict[str, verbose.Details],
    ) -> tuple[Status, verbose.Details]:
        """A verbose status is large, and waits on the pod's shim: ask only until it has told the pid."""
        if request.verbose and item_id not in known:
            try:
                response = await self._pods.call(method, request, answer, min(VERBOSE_SECONDS, self._timeout))
            except Unavailable:
                raise
            except RuntimeFailure as failure:
                log.debug("doing without the details of %s: %s", item_id, failure)
            else:
                details = verbose.details(response.info)
                if details.is_final:
                    known[item_id] = details
                return response, details
        request.verbose = False
        return await self._pods.call(method, request, answer), known.get(item_id, verbose.Details())


def _selector(pod_uid: str) -> dict[str, str]:
    return {POD_UID_LABEL: pod_uid} if pod_uid else {}


@asynccontextmanager
async def _doubting_not_found(is_still_there: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """containerd passes on the code of an inner error, so NOT_FOUND may be about a snapshot or a plugin."""
    try:
        yield
    except RuntimeNotFound as failure:
        if await is_still_there():
            raise RuntimeFailure(str(failure)) from None
        raise


@contextmanager
def _encoding() -> Iterator[None]:
    """A manifest can hold what protobuf cannot: half a surrogate pair, or a number past 64 bits."""
    try:
        yield
    except ValueError as error:
        raise RuntimeFailure(f"the request cannot be put to the runtime: {error}") from None
