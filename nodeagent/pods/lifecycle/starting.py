"""Makes a pod's sandboxes and starts its containers."""

import posixpath
import re

from msgspec import json, structs

from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable
from nodeagent.cri.requests import ContainerConfig
from nodeagent.model.pod import Container, EphemeralContainer, Pod, Resources
from nodeagent.pods.lifecycle import resize, steps
from nodeagent.pods.lifecycle.failures import StepFailed, fails_as
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import RESOURCES_ANNOTATION, RESTART_DELAY_ANNOTATION, PodState
from nodeagent.pods.lifecycle.status import pod_ips
from nodeagent.pods.paths import CONTAINER_LINKS, PodPaths
from nodeagent.waiting import uninterrupted

_LOG_NAME = re.compile(r"(\d{1,9})\.log")


class Starter:
    def __init__(self, services: Services, paths: PodPaths, failed_starts: set[str]) -> None:
        self._services = services
        self._runtime = services.runtime
        self._journal = services.journal
        self._paths = paths
        self._failed_starts = failed_starts
        self._is_prepared = False

    async def create_sandbox(self, pod: Pod, step: steps.CreateSandbox) -> None:
        if step.attempt:
            self._journal.normal(pod.subject(), "SandboxChanged", f"Making a new sandbox: {step.reason}")
        info = await self._services.view.connected()
        if not pod.spec.host_network and not info.network_ready:
            info = await self._runtime.info()
            if not info.network_ready:
                remedy = "add a CNI configuration to /etc/cni/net.d, or set hostNetwork"
                raise StepFailed("NetworkNotReady", f"network is not ready: {info.network_message}; {remedy}")
        await self._prepare(pod)
        config = await self._services.setup.sandbox_config(pod, step.attempt)
        self._services.meters.sandboxes.inc()
        with self._services.meters.sandbox_errors.count_exceptions(RuntimeFailure):
            await uninterrupted(self._runtime.run_sandbox(config))

    async def start_container(self, pod: Pod, step: steps.StartContainer, now: PodState) -> None:
        # An ephemeral container may mount a volume that no other did.
        if now.resizing or not self._is_prepared or isinstance(step.container, EphemeralContainer):
            await self._prepare(resize.widest(pod, now))
        if now.latest(step.slot) is None:
            step = structs.replace(step, attempt=await self._runs_logged(step.slot))
        leftover = None if step.discards_leftover(now.sandbox_id) else step.leftover
        container_id = leftover.id if leftover else await self._create(pod, step, now)
        with fails_as("RunContainerError"):
            try:
                await uninterrupted(self._run(pod, step, container_id))
            except RuntimeFailure as error:
                # An earlier start of a leftover may still be under way, so there an error proves nothing.
                if leftover or isinstance(error, TimedOut | Unavailable):
                    raise
                self._failed_starts.add(container_id)
                self._journal.warning(pod.subject(step.slot), "Failed", f"Error: {error}")

    async def _runs_logged(self, name: str) -> int:
        """Where the runtime and the record have both forgotten, the logs still count the earlier runs."""
        host, folder = self._services.host, posixpath.dirname(self._paths.log(name, 0))
        try:
            names = await host.offload_at(folder, host.files.names, folder)
        except FileNotFoundError:
            return 0
        return max((int(found[1]) + 1 for found in map(_LOG_NAME.match, names) if found), default=0)

    async def _prepare(self, pod: Pod) -> None:
        await self._services.setup.prepare(pod)
        self._is_prepared = True

    async def _create(self, pod: Pod, step: steps.StartContainer, now: PodState) -> str:
        services, container, subject = self._services, step.container, pod.subject(step.slot)
        marks = {RESTART_DELAY_ANNOTATION: f"{step.restart_delay:g}"}
        if container.resources != Resources():
            marks[RESOURCES_ANNOTATION] = json.encode(container.resources).decode()
        ips = pod_ips(pod.spec, now, services.node.value)
        sandbox = await services.setup.sandbox_config(pod, now.sandboxes[0].attempt)
        secrets = await services.pull_secrets.of(pod)
        async with services.puller.ready(
            subject, container.image, container.image_pull_policy, sandbox, secrets
        ) as image:
            config = await services.setup.container_config(
                pod, container, sandbox, image, step.attempt, ips, marks
            )
            config = _aimed(config, container, now)
            created = await uninterrupted(self._runtime.create_container(now.sandbox_id, config, sandbox))
        self._journal.normal(subject, "Created", f"Created container: {container.name}")
        return created

    async def _run(self, pod: Pod, step: steps.StartContainer, container_id: str) -> None:
        subject = pod.subject(step.slot)
        try:
            link = self._paths.log_link(step.slot, container_id)
            await self._services.host.offload_at(CONTAINER_LINKS, self._link_log, step, link)
        except OSError as error:
            self._journal.warning(subject, "FailedLogLink", f"No link in {CONTAINER_LINKS}: {error.strerror}")
        await self._runtime.start_container(container_id)
        self._journal.normal(subject, "Started", f"Started container {step.slot}")

    def _link_log(self, step: steps.StartContainer, link: str) -> None:
        files = self._services.host.files
        files.make_directory(CONTAINER_LINKS)
        files.link(self._paths.log(step.slot, step.attempt), link)


def _aimed(config: ContainerConfig, container: Container, now: PodState) -> ContainerConfig:
    """An ephemeral container joins the PID namespace of its target."""
    name = container.target_container_name if isinstance(container, EphemeralContainer) else ""
    if not name or config.security.namespaces.pid != "container":
        return config
    target = now.latest(name)
    if target is None or target.state != "running":
        raise StepFailed("CreateContainerConfigError", f"its target, container {name}, is not running")
    namespaces = structs.replace(config.security.namespaces, pid="target", target_id=target.id)
    return structs.replace(config, security=structs.replace(config.security, namespaces=namespaces))
