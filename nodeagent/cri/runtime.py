"""The Runtime seam: CRI in our own types.

Every call has a deadline and raises only `errors.RuntimeFailure`. Stopping or removing what is
already gone succeeds, so those calls may be repeated.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

from nodeagent.cri.requests import ContainerConfig, LinuxResources, RegistryAuth, SandboxConfig
from nodeagent.cri.state import (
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


class RuntimeReader(Protocol):
    """The calls that change nothing."""

    async def info(self) -> RuntimeInfo: ...

    async def watch(self, hint: Callable[[Change], None]) -> NoReturn:
        """Hint at every change until cancelled, outages and returns of the runtime included."""

    async def sandboxes(self, pod_uid: str = "") -> list[Sandbox]: ...

    async def containers(self, pod_uid: str = "") -> list[RuntimeContainer]: ...

    async def sandbox_status(self, sandbox_id: str) -> SandboxStatus: ...

    async def container_status(self, container_id: str) -> RuntimeContainerStatus: ...

    async def all_sandbox_usage(self, timeout: float) -> list[SandboxUsage]: ...

    async def sandbox_usage(self, sandbox_id: str, timeout: float) -> SandboxUsage: ...

    async def container_usage(self, timeout: float, sandbox_id: str = "") -> list[ContainerUsage]: ...

    async def metric_descriptors(self) -> list[MetricDescriptor]:
        """This and `sandbox_metrics` raise Unimplemented on containerd before 2.2."""

    async def sandbox_metrics(self) -> list[SandboxMetrics]: ...

    async def images(self) -> list[Image]: ...

    async def image(self, reference: str, handler: str = "") -> Image | None: ...

    async def image_filesystems(self) -> ImageFilesystems: ...


class Runtime(RuntimeReader, Protocol):
    async def run_sandbox(self, config: SandboxConfig) -> str: ...

    async def stop_sandbox(self, sandbox_id: str) -> None:
        """Kills its containers at once and gives back its address."""

    async def remove_sandbox(self, sandbox_id: str) -> None: ...

    async def create_container(
        self, sandbox_id: str, config: ContainerConfig, sandbox: SandboxConfig
    ) -> str: ...

    async def start_container(self, container_id: str) -> None: ...

    async def stop_container(self, container_id: str, grace: int) -> None: ...

    async def remove_container(self, container_id: str) -> None: ...

    async def reopen_log(self, container_id: str) -> None: ...

    async def checkpoint_container(self, container_id: str, archive: str, timeout: int) -> None:
        """The container goes on running. `timeout` can only lengthen the usual deadline."""

    async def exec(self, container_id: str, command: Sequence[str], timeout: int) -> ExecResult:
        """Raises TimedOut soon after `timeout` seconds; 0 leaves the limit to the caller."""

    async def update_container(self, container_id: str, resources: LinuxResources) -> None:
        """Values that are 0 stay as they were."""

    async def exec_url(
        self, container_id: str, command: Sequence[str], stdin: bool, stdout: bool, stderr: bool, tty: bool
    ) -> str:
        """This and the next two give a URL on the runtime's streaming server, good for one use."""

    async def attach_url(
        self, container_id: str, stdin: bool, stdout: bool, stderr: bool, tty: bool
    ) -> str: ...

    async def port_forward_url(self, sandbox_id: str, ports: Sequence[int]) -> str: ...

    async def set_pod_cidr(self, cidr: str) -> None: ...

    async def pull_image(
        self, reference: str, auth: RegistryAuth | None, sandbox: SandboxConfig | None, handler: str = ""
    ) -> str:
        """Returns the image's ID."""

    async def remove_image(self, image_id: str, handler: str = "") -> None:
        """Drops every name of the image, and checks neither pins nor users."""
