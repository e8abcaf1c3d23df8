"""Carries out the steps of a pod's plan. It decides nothing."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable
from nodeagent.images.puller import ImageError
from nodeagent.model.pod import Container, Pod
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.actions import Actions, Target, Unanswerable
from nodeagent.pods.lifecycle.probes import Prober
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.situation import (
    RESTART_DELAY_ANNOTATION,
    Instance,
    Situation,
)
from nodeagent.pods.lifecycle.status import pod_ips
from nodeagent.pods.lifecycle.stopping import stop_containers
from nodeagent.pods.logs.files import remove_logs
from nodeagent.pods.paths import CONTAINER_LINKS, PodPaths
from nodeagent.pods.setup.errors import SetupError

T = TypeVar("T")

CANCEL_PATIENCE = 10  # seconds


class StepFailed(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class Executor:
    """Raises StepFailed, ImageError or Unavailable; every step is safe to repeat."""

    def __init__(self, services: Services, paths: PodPaths, prober: Prober, failed_starts: set[str]) -> None:
        self._services = services
        self._runtime = services.runtime
        self._paths = paths
        self._prober = prober
        self._failed_starts = failed_starts
        self._is_prepared = False
        self.stopped_sandboxes: frozenset[str] = frozenset()

    async def carry_out(self, step: steps.Step, pod: Pod, now: Situation) -> None:
        ips = pod_ips(pod.spec, now, self._services.node.value)
        ip = ips[0] if ips else ""
        match step:
            case steps.CreateSandbox():
                with _failing_as("FailedCreatePodSandBox", "Failed to create pod sandbox: "):
                    await self._create_sandbox(pod, step)
            case steps.StartContainer():
                await self._start(pod, step, now, ips)
            case steps.RunPostStart():
                await self._post_start(pod, step, ip)
            case steps.StopContainer():
                self._prober.note(step.instance.id, failure=step.reason)
                with _failing_as("KillContainerError"):
                    await stop_containers(self._services, pod, ip, [step.instance], step.grace, step.reason)
            case steps.StopPod():
                with _failing_as("FailedKillPod"):
                    await self._stop_pod(pod, step, ip)
            case _:
                with _failing_as("FailedCleanUp"):
                    await self._clean_up(pod, step)

    async def _prepare(self, pod: Pod) -> None:
        await _uninterrupted(self._services.setup.prepare(pod))
        self._is_prepared = True

    async def _create_sandbox(self, pod: Pod, step: steps.CreateSandbox) -> None:
        if step.attempt:
            self._services.journal.normal(
                pod.subject(), "SandboxChanged", f"Making a new sandbox: {step.reason}"
            )
        info = await self._services.view.connected()
        if not pod.spec.host_network and not info.network_ready:
            info = await self._runtime.info()
            if not info.network_ready:
                remedy = "add a CNI configuration to /etc/cni/net.d, or set hostNetwork"
                raise StepFailed("NetworkNotReady", f"network is not ready: {info.network_message}; {remedy}")
        await self._prepare(pod)
        config = await self._services.setup.sandbox_config(pod, step.attempt)
        await _uninterrupted(self._runtime.run_sandbox(config))

    async def _start(
        self, pod: Pod, step: steps.StartContainer, now: Situation, ips: tuple[str, ...]
    ) -> None:
        container, leftover = step.container, step.leftover
        with _failing_as("CreateContainerError"):
            if not self._is_prepared:
                await self._prepare(pod)
            if leftover and leftover.state == "created" and leftover.sandbox_id == now.sandbox_id:
                # An earlier start of it may still be under way, so an error here proves nothing.
                await _uninterrupted(self._run(pod, container, leftover.id, step.attempt))
                return
            if leftover:
                await self._remove(leftover)
            setup = self._services.setup
            sandbox = await setup.sandbox_config(pod, now.sandboxes[0].attempt)
            subject, policy = pod.subject(container.name), container.image_pull_policy
            async with self._services.puller.ready(subject, container.image, policy, sandbox) as image:
                marks = {RESTART_DELAY_ANNOTATION: f"{step.restart_delay:g}"}
                config = await setup.container_config(pod, container, image, step.attempt, ips, marks)
                created = await _uninterrupted(
                    self._runtime.create_container(now.sandbox_id, config, sandbox)
                )
            self._services.journal.normal(subject, "Created", f"Created container: {container.name}")
            try:
                await _uninterrupted(self._run(pod, container, created, step.attempt))
            except (TimedOut, Unavailable):
                raise
            except RuntimeFailure as error:
                self._failed_starts.add(created)
                self._services.journal.warning(subject, "Failed", f"Error: {error}")

    async def _run(self, pod: Pod, container: Container, container_id: str, attempt: int) -> None:
        subject = pod.subject(container.name)
        try:
            await self._services.host.offload(self._link_log, container.name, container_id, attempt)
        except OSError as error:
            self._services.journal.warning(
                subject, "FailedLogLink", f"No link in {CONTAINER_LINKS}: {error.strerror}"
            )
        await self._runtime.start_container(container_id)
        self._services.journal.normal(subject, "Started", f"Started container {container.name}")

    def _link_log(self, name: str, container_id: str, attempt: int) -> None:
        files = self._services.host.files
        files.make_directory(CONTAINER_LINKS)
        files.link(self._paths.log(name, attempt), self._paths.log_link(name, container_id))

    async def _post_start(self, pod: Pod, step: steps.RunPostStart, ip: str) -> None:
        assert step.container.lifecycle.post_start
        actions = Actions(self._runtime, self._services.network)
        try:
            failure = await actions.hook(
                step.container.lifecycle.post_start, Target(step.container, step.instance.id, ip)
            )
        except Unavailable:
            raise
        except (RuntimeFailure, Unanswerable) as error:
            failure = str(error)
        if failure:
            self._services.journal.warning(
                pod.subject(step.slot), "FailedPostStartHook", f"PostStartHook failed: {failure}"
            )
            self._prober.note(step.instance.id, failure=f"its postStart hook failed: {failure[:200]}")
        else:
            self._prober.note(step.instance.id, hook_done=True)

    async def _stop_pod(self, pod: Pod, step: steps.StopPod, ip: str) -> None:
        if not step.for_good:
            for instance in step.instances:
                self._prober.note(instance.id, failure=step.reason)
        grace = pod.spec.termination_grace_period_seconds
        await stop_containers(self._services, pod, ip, step.instances, grace, step.reason)
        for sandbox_id in step.sandbox_ids:
            await self._runtime.stop_sandbox(sandbox_id)
        self.stopped_sandboxes = frozenset(step.sandbox_ids)

    async def _clean_up(self, pod: Pod, step: steps.Step) -> None:
        if isinstance(step, steps.Tidy):
            for instance in step.instances:
                await self._remove(instance)
        if isinstance(step, steps.Tidy | steps.RemovePod):
            for sandbox_id in step.sandbox_ids:
                await self._runtime.stop_sandbox(sandbox_id)
                await self._runtime.remove_sandbox(sandbox_id)
        if isinstance(step, steps.FinishPod):
            await self._services.setup.release(pod)
        if isinstance(step, steps.RemovePod):
            await self._services.setup.remove(pod.metadata)

    async def _remove(self, instance: Instance) -> None:
        # Files first: once the container has gone, nothing would lead us back to them.
        await self._services.host.offload(self._remove_files, instance)
        await self._runtime.remove_container(instance.id)

    def _remove_files(self, instance: Instance) -> None:
        files, paths = self._services.host.files, self._paths
        files.remove(paths.log_link(instance.name, instance.id))
        files.remove(paths.termination_message(instance.name, instance.attempt))
        remove_logs(files, paths.log(instance.name, instance.attempt))


@contextmanager
def _failing_as(reason: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (Unavailable, ImageError):
        raise
    except SetupError as error:
        raise StepFailed(error.reason, error.message) from error
    except (RuntimeFailure, OSError) as error:
        raise StepFailed(reason, f"{prefix}{error}") from error


async def _uninterrupted(call: Coroutine[Any, Any, T]) -> T:
    """Let a call that makes something end before a cancellation does: a half-made thing is the hard case."""
    task = asyncio.ensure_future(call)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=CANCEL_PATIENCE)
        if not task.cancel() and not task.cancelled():
            task.exception()  # looked at; the next observation shows what came of it
        raise
