"""Makes sandboxes, starts containers and runs their postStart hooks."""

import contextlib
import posixpath
import re

from msgspec import json, structs

from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable
from nodeagent.cri.requests import ContainerConfig
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host
from nodeagent.images.puller import ImagePuller
from nodeagent.journal import Journal
from nodeagent.model.causes import HookFailed, StepFailed
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, EphemeralContainer, Pod, Resources
from nodeagent.model.signals import StopSignalIgnored
from nodeagent.pods.errors import CONFIG_FAILED, NETWORK_NOT_READY, SetupError, step_fails_as
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.handlers import Handlers, ProbeTarget, Unanswerable
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.state import RESOURCES_ANNOTATION, RESTART_DELAY_ANNOTATION, Instance, PodState
from nodeagent.pods.lifecycle.status import pod_ips
from nodeagent.pods.paths import CONTAINER_LINKS, PodPaths
from nodeagent.pods.setup.pod_setup import PodSetup
from nodeagent.pods.setup.pull_secrets import PullSecrets
from nodeagent.waiting import Live, uninterrupted

_LOG_NAME = re.compile(r"(\d{1,9})\.log")


class Starter:
    def __init__(
        self,
        runtime: Runtime,
        view: RuntimeView,
        host: Host,
        setup: PodSetup,
        puller: ImagePuller,
        pull_secrets: PullSecrets,
        handlers: Handlers,
        node: Live[Node],
        journal: Journal,
        metrics: PodMetrics,
    ) -> None:
        self._runtime, self._view, self._host = runtime, view, host
        self._setup, self._puller, self._pull_secrets = setup, puller, pull_secrets
        self._handlers, self._node, self._journal, self._metrics = handlers, node, journal, metrics

    async def require_network(self, pod: Pod) -> None:
        info = await self._view.connected()
        if not pod.spec.host_network and not info.network_ready:
            info = await self._runtime.info()
            if not info.network_ready:
                remedy = "add a CNI configuration to /etc/cni/net.d, or set hostNetwork"
                raise SetupError(NETWORK_NOT_READY, f"network is not ready: {info.network_failure}; {remedy}")

    async def create_sandbox(self, pod: Pod, step: steps.CreateSandbox) -> None:
        config = await self._setup.sandbox_config(pod, step.attempt)
        await self._setup.make_log_folder(pod)
        self._metrics.sandboxes.inc()
        with self._metrics.sandbox_errors.count_exceptions(RuntimeFailure):
            await uninterrupted(self._runtime.run_sandbox(config))

    async def start_container(
        self, pod: Pod, paths: PodPaths, step: steps.StartContainer, now: PodState
    ) -> steps.Started | steps.StartFailed:
        if now.latest(step.slot) is None:
            step = structs.replace(step, attempt=await self._runs_logged(paths, step.slot))
        leftover = None if step.discards_leftover(now.sandbox_id) else step.leftover
        container_id = leftover.id if leftover else await self._create(pod, step, now)
        with step_fails_as("RunContainerError"):
            try:
                await uninterrupted(self._run(pod, paths, step, container_id))
            except RuntimeFailure as error:
                # An earlier start of a leftover may still be under way, so there an error proves nothing.
                if leftover or isinstance(error, TimedOut | Unavailable):
                    raise
                self._journal.warning(
                    pod.subject(step.slot), "Failed", StepFailed(str(error), "RunContainerError", "Error")
                )
                with contextlib.suppress(OSError):  # it has no log to speak of
                    link = paths.log_link(step.slot, container_id)
                    await self._host.offload_at(CONTAINER_LINKS, self._host.files.remove, link)
                return steps.StartFailed(container_id)
        image = step.container.image
        return steps.Started(
            Instance(container_id, step.slot, step.attempt, now.sandbox_id, "running", image=image)
        )

    async def post_start(self, pod: Pod, step: steps.RunPostStart, ip: str) -> steps.PostStartEnded:
        hook, target = step.container.lifecycle.post_start, ProbeTarget(step.container, step.instance, ip)
        assert hook
        try:
            failure = await self._handlers.hook(pod, hook, target)
        except Unavailable:
            raise
        except (RuntimeFailure, Unanswerable) as error:
            failure = str(error)
        if failure:
            self._journal.warning(
                pod.subject(step.slot), "FailedPostStartHook", HookFailed(failure, "PostStart")
            )
        return steps.PostStartEnded(step.instance.id, failure)

    async def _runs_logged(self, paths: PodPaths, name: str) -> int:
        """Where the runtime and the record have both forgotten, the logs still count the earlier runs."""
        host, folder = self._host, posixpath.dirname(paths.log(name, 0))
        try:
            names = await host.offload_at(folder, host.files.names, folder)
        except FileNotFoundError:
            return 0
        return max((int(found[1]) + 1 for found in map(_LOG_NAME.match, names) if found), default=0)

    async def _create(self, pod: Pod, step: steps.StartContainer, now: PodState) -> str:
        container, subject = step.container, pod.subject(step.slot)
        marks = {RESTART_DELAY_ANNOTATION: f"{step.restart_delay:g}"}
        if container.resources != Resources():
            marks[RESOURCES_ANNOTATION] = json.encode(container.resources).decode()
        ips = pod_ips(pod.spec, now, self._node.value)
        sandbox = await self._setup.sandbox_config(pod, now.sandboxes[0].attempt)
        secrets = await self._pull_secrets.of(pod)
        async with self._puller.ready(
            subject, container.image, container.image_pull_policy, sandbox, secrets
        ) as image:
            target = _target_of(pod, container, now)
            config = await self._setup.container_config(
                pod, container, sandbox, image, step.attempt, ips, marks
            )
            config = _aimed(config, target) if target else config
            created = await uninterrupted(self._runtime.create_container(now.sandbox_id, config, sandbox))
        self._journal.normal(subject, "Created", f"Created container: {container.name}")
        if container.lifecycle.stop_signal:
            await self._check_stop_signal(pod, container, created)
        return created

    async def _check_stop_signal(self, pod: Pod, container: Container, container_id: str) -> None:
        with contextlib.suppress(RuntimeFailure):  # no reason not to start it; `why` tells all the same
            if not (await self._runtime.container_status(container_id)).stop_signal:
                cause = StopSignalIgnored(container.name, container.lifecycle.stop_signal)
                self._journal.warning(pod.subject(container.name), "FieldIgnored", cause)

    async def _run(self, pod: Pod, paths: PodPaths, step: steps.StartContainer, container_id: str) -> None:
        subject = pod.subject(step.slot)
        try:
            log, link = paths.log(step.slot, step.attempt), paths.log_link(step.slot, container_id)
            await self._host.offload_at(CONTAINER_LINKS, self._link_log, log, link)
        except OSError as error:
            self._journal.warning(subject, "FailedLogLink", f"No link in {CONTAINER_LINKS}: {error.strerror}")
        await self._runtime.start_container(container_id)
        self._journal.normal(subject, "Started", f"Started container {step.slot}")

    def _link_log(self, log: str, link: str) -> None:
        files = self._host.files
        files.make_directory(CONTAINER_LINKS)
        files.link(log, link)


def _target_of(pod: Pod, container: Container, now: PodState) -> Instance | None:
    """The run whose PID namespace an ephemeral container is to join. The runtime refuses a dead one."""
    name = container.target_container_name if isinstance(container, EphemeralContainer) else ""
    if not name:
        return None
    if (target := now.latest(name)) is None:
        raise SetupError(CONFIG_FAILED, f"unable to find target container {name}; it has not been started")
    return None if pod.spec.host_pid or pod.spec.share_process_namespace else target


def _aimed(config: ContainerConfig, target: Instance) -> ContainerConfig:
    namespaces = structs.replace(config.security.namespaces, pid="target", target_id=target.id)
    return structs.replace(config, security=structs.replace(config.security, namespaces=namespaces))
