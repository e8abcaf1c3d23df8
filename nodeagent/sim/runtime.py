"""The Runtime seam in memory, behaving as containerd does. It has no threads and no ticks."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unimplemented
from nodeagent.cri.requests import ContainerConfig, LinuxResources, RegistryAuth, SandboxConfig
from nodeagent.cri.state import (
    Change,
    ExecResult,
    Handler,
    Image,
    RuntimeContainer,
    RuntimeContainerStatus,
    RuntimeInfo,
    Sandbox,
    SandboxStatus,
    Transition,
)
from nodeagent.cri.usage import (
    ContainerUsage,
    ImageFilesystems,
    MetricDescriptor,
    SandboxMetrics,
    SandboxUsage,
)
from nodeagent.model.image_reference import normalise
from nodeagent.sim import metrics
from nodeagent.sim.clock import SimClock
from nodeagent.sim.containers import KILLED, SimContainer, SimSandbox
from nodeagent.sim.controls import SANDBOX_IMAGE, RuntimeControls
from nodeagent.sim.host import SimHost
from nodeagent.sim.images import Storage, StoredImage
from nodeagent.sim.programs import guess

__all__ = ["CALL_TIMEOUT", "SANDBOX_IMAGE", "SimRuntime"]

P = ParamSpec("P")
T = TypeVar("T")

CALL_TIMEOUT = 120.0


def _operation(
    method: Callable[Concatenate["SimRuntime", P], Awaitable[T]],
) -> Callable[Concatenate["SimRuntime", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: "SimRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        await asyncio.sleep(0)  # other tasks run during a real call, and callers must expect it
        with self.faults.call(method.__name__):
            return await method(self, *args, **kwargs)

    return call


class SimRuntime(RuntimeControls):
    def __init__(self, host: SimHost, clock: SimClock, storage: Storage | None = None) -> None:
        super().__init__(host, clock, storage)
        self._ids = map(host.identity.container_id, itertools.count(1))

    @_operation
    async def info(self) -> RuntimeInfo:
        return self.description

    async def watch(self, hint: Callable[[Change], None]) -> NoReturn:
        self._watchers.append(hint)
        try:
            self._hint_everything()
            await asyncio.Event().wait()
        finally:
            self._watchers.remove(hint)
        raise AssertionError("unreachable")

    @_operation
    async def set_pod_cidr(self, cidr: str) -> None:
        self.pod_cidr = cidr or self.pod_cidr

    @_operation
    async def sandboxes(self, pod_uid: str = "") -> list[Sandbox]:
        return [each.listed() for each in self._sandboxes.select(pod_uid)]

    @_operation
    async def sandbox_status(self, sandbox_id: str) -> SandboxStatus:
        return self.sandbox(sandbox_id).status()

    @_operation
    async def run_sandbox(self, config: SandboxConfig) -> str:
        handlers = {handler.name: handler for handler in self.description.handlers or (Handler(""),)}
        if (handler := handlers.get(config.runtime_handler)) is None:
            raise RuntimeFailure(
                f'failed to get sandbox runtime: no runtime for "{config.runtime_handler}" is configured'
            )
        image_name = self.description.sandbox_image or SANDBOX_IMAGE
        image = self._store.find(image_name) or await self._pull(image_name, None)
        self._sandboxes.require_free(name := _sandbox_name(config))
        sandbox_id = next(self._ids)
        ips = () if config.security.namespaces.network == "node" else self._take_addresses(sandbox_id)
        try:
            self._store.mount(sandbox_id, image.content)
        except RuntimeFailure:
            self._around.addresses.release(ips)
            raise
        sandbox = SimSandbox(sandbox_id, config, image_name, ips, self._around)
        if handler.user_namespaces:  # otherwise ignored, as by containerd 1.6
            sandbox.user_namespace = config.security.namespaces.user
        self._sandboxes.add(name, sandbox)
        self._around.changed(config, "sandboxes", Transition(sandbox_id, "started"))
        return sandbox_id

    @_operation
    async def stop_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            await self._reach([sandbox])
            sandbox.stop()

    @_operation
    async def remove_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            await self._reach([sandbox])
        if sandbox := self._sandboxes.get(sandbox_id):  # another call may have removed it meanwhile
            self._sandboxes.remove(sandbox)
            sandbox.stop()
            for container in tuple(sandbox.containers):
                self._forget(container)
            self._store.unmount(sandbox_id)
            self._around.changed(sandbox.config, "both", None)

    @_operation
    async def containers(self, pod_uid: str = "") -> list[RuntimeContainer]:
        return [each.listed() for each in self._containers.select(pod_uid)]

    @_operation
    async def container_status(self, container_id: str) -> RuntimeContainerStatus:
        return self.container(container_id).status()

    @_operation
    async def create_container(self, sandbox_id: str, config: ContainerConfig, sandbox: SandboxConfig) -> str:
        await self._reach([self.sandbox(sandbox_id)])
        parent = self.sandbox(sandbox_id)
        if not parent.ready:
            raise RuntimeFailure(f'failed to create a container: sandbox "{sandbox_id}" is not running')
        self._containers.require_free(name := _container_name(config, sandbox))
        if (image := self._store.find(config.image_id)) is None:
            raise RuntimeNotFound(f'failed to resolve image "{config.image_id}": not found')
        for mount in config.mounts:
            if mount.image_id and self._store.find(mount.image_id) is None:
                raise RuntimeNotFound(f'failed to resolve image "{mount.image_id}": not found')
        if (target := config.security.namespaces.target_id) and self.container(target).state != "running":
            raise RuntimeFailure(f'invalid target container: container "{target}" is not running')
        container = SimContainer(next(self._ids), parent, config, image, self._around)
        self._store.mount(container.id, image.content)
        self._containers.add(name, container)
        parent.containers.append(container)
        self._around.changed(parent.config, "containers", Transition(container.id, "created"))
        return container.id

    @_operation
    async def start_container(self, container_id: str) -> None:
        await self._reach([self.container(container_id).sandbox])
        container = self.container(container_id)
        container.start(self._behaviour_of(container))

    @_operation
    async def stop_container(self, container_id: str, grace: int) -> None:
        container = self._containers.get(container_id)
        if container and container.state == "running":
            await self._reach([container.sandbox], CALL_TIMEOUT + grace)
            if grace > 0:
                container.terminate()
                await self.faults.wait(grace, lambda: container.state != "running")
            container.exit(KILLED)

    @_operation
    async def remove_container(self, container_id: str) -> None:
        container = self._containers.get(container_id)
        if container and container.state == "running":
            await self._reach([container.sandbox])
            container.exit(KILLED)
        if container and self._containers.get(container_id):
            self._forget(container)

    @_operation
    async def reopen_log(self, container_id: str) -> None:
        try:
            self._require_running(container_id).log.open()
        except OSError as error:
            raise RuntimeFailure(f"failed to create and open log file: {error}") from None

    @_operation
    async def checkpoint_container(self, container_id: str, archive: str, timeout: int) -> None:
        raise Unimplemented("a simulated container has no memory to checkpoint")

    @_operation
    async def exec(self, container_id: str, command: Sequence[str], timeout: int) -> ExecResult:
        """A command that `guess` cannot follow succeeds at once."""
        container = self._require_running(container_id)
        await self._reach([container.sandbox], timeout or None)
        if not container.healthy:
            return ExecResult(1, stderr=b"the simulated container is unhealthy\n")
        program = guess(command)
        if seconds := program.exit_after:
            if await self.faults.wait(min(seconds, timeout or seconds), lambda: container.state != "running"):
                return ExecResult(KILLED)
            if 0 < timeout < seconds:
                raise TimedOut(f"exec timed out after {timeout}s")
        return ExecResult(program.exit_code, "".join(f"{line}\n" for line in program.output).encode())

    @_operation
    async def update_container(self, container_id: str, resources: LinuxResources) -> None:
        await self._reach([self.container(container_id).sandbox])
        self.container(container_id).update(resources)

    @_operation
    async def exec_url(
        self, container_id: str, command: Sequence[str], stdin: bool, stdout: bool, stderr: bool, tty: bool
    ) -> str:
        return self._stream_url("exec", self._require_running(container_id).id)

    @_operation
    async def attach_url(self, container_id: str, stdin: bool, stdout: bool, stderr: bool, tty: bool) -> str:
        return self._stream_url("attach", self._require_running(container_id).id)

    @_operation
    async def port_forward_url(self, sandbox_id: str, ports: Sequence[int]) -> str:
        if not self.sandbox(sandbox_id).ready:
            raise RuntimeFailure("sandbox container is not running")
        return self._stream_url("portforward", sandbox_id)

    @_operation
    async def metric_descriptors(self) -> list[MetricDescriptor]:
        if not self.has_metrics:
            raise Unimplemented("method ListMetricDescriptors not implemented")
        return list(metrics.DESCRIPTORS)

    @_operation
    async def sandbox_metrics(self) -> list[SandboxMetrics]:
        if not self.has_metrics:
            raise Unimplemented("method ListPodSandboxMetrics not implemented")
        await self._reach(self._sandboxes.select())
        return [metrics.of_sandbox(sandbox) for sandbox in self._sandboxes.select() if sandbox.ready]

    @_operation
    async def all_sandbox_usage(self, timeout: float) -> list[SandboxUsage]:
        await self._reach(self._sandboxes.select(), timeout)
        return [sandbox.usage() for sandbox in self._sandboxes.select() if sandbox.ready]

    @_operation
    async def sandbox_usage(self, sandbox_id: str, timeout: float) -> SandboxUsage:
        await self._reach([self.sandbox(sandbox_id)], timeout)
        return self.sandbox(sandbox_id).usage()

    @_operation
    async def container_usage(self, timeout: float, sandbox_id: str = "") -> list[ContainerUsage]:
        sandboxes = [sandbox for sandbox in self._sandboxes.select() if sandbox_id in ("", sandbox.id)]
        await self._reach(sandboxes, timeout)
        return [container.usage() for sandbox in sandboxes for container in sandbox.containers]

    @_operation
    async def images(self) -> list[Image]:
        images = (image for image in self._store.images.values() if image.id not in self._unlisted)
        return [image.listed(each) for image in images for each in sorted(image.handlers)]

    @_operation
    async def image(self, reference: str, handler: str = "") -> Image | None:
        image, handler = self._store.find(reference), self._copy_for(handler)
        return image.listed(handler) if image and handler in image.handlers else None

    @_operation
    async def image_filesystems(self) -> ImageFilesystems:
        return self._store.filesystems(self._around.now())

    @_operation
    async def pull_image(
        self, reference: str, auth: RegistryAuth | None, sandbox: SandboxConfig | None, handler: str = ""
    ) -> str:
        return (await self._pull(reference, auth, handler)).id

    @_operation
    async def remove_image(self, image_id: str, handler: str = "") -> None:
        self._store.remove(image_id, self._copy_for(handler))
        self._hint(Change("images"))

    async def _pull(self, reference: str, auth: RegistryAuth | None, handler: str = "") -> StoredImage:
        try:
            name = normalise(reference)
        except ValueError as error:
            raise RuntimeFailure(f'failed to parse image reference "{reference}": {error}') from None
        offer = self.registry.resolve(name, auth)
        download = self._store.missing_bytes(offer.content) / self.registry.bytes_per_second
        await self.faults.wait(download if offer.seconds is None else offer.seconds)
        image = self._store.add_pulled(name, offer.content, self._copy_for(handler))
        self._hint(Change("images"))
        return image

    async def _reach(self, sandboxes: Iterable[SimSandbox], timeout: float | None = CALL_TIMEOUT) -> None:
        frozen = [sandbox for sandbox in sandboxes if sandbox.frozen]
        if frozen and not await self.faults.wait(timeout, lambda: not any(each.frozen for each in frozen)):
            raise TimedOut(f"the call timed out after {timeout}s")

    def _copy_for(self, handler: str) -> str:
        return handler if self.images_per_handler else ""

    def _stream_url(self, verb: str, target_id: str) -> str:
        if not self.streaming_server:
            raise Unimplemented(f"the simulated runtime runs no processes, so it has no {verb}")
        return f"{self.streaming_server}/{verb}/{target_id}"

    def _require_running(self, container_id: str) -> SimContainer:
        container = self.container(container_id)
        if container.state != "running":
            raise RuntimeFailure(f'container "{container_id}" is not running')
        return container

    def _forget(self, container: SimContainer) -> None:
        self._containers.remove(container)
        container.sandbox.containers.remove(container)
        self._store.unmount(container.id)
        self._around.changed(container.sandbox.config, "containers", None)

    def _take_addresses(self, sandbox_id: str) -> tuple[str, ...]:
        if not self.description.network_ready:
            raise RuntimeFailure("failed to setup network for sandbox: cni plugin not initialized")
        return self._around.addresses.take(self.pod_cidr, sandbox_id)


def _sandbox_name(config: SandboxConfig) -> str:
    return f"{config.name}_{config.namespace}_{config.uid}_{config.attempt}"


def _container_name(config: ContainerConfig, sandbox: SandboxConfig) -> str:
    """The sandbox's attempt is no part of it, so a name stays taken in the pod's next sandbox."""
    return f"{config.name}_{sandbox.name}_{sandbox.namespace}_{sandbox.uid}_{config.attempt}"
