"""Carries out one pod's steps. It decides nothing."""

from collections.abc import AsyncIterator

from nodeagent.journal import Journal
from nodeagent.model.pod import EphemeralContainer, Pod
from nodeagent.pods.errors import CLEANUP_FAILED, step_fails_as
from nodeagent.pods.lifecycle import resize, steps
from nodeagent.pods.lifecycle.resizing import Resizer
from nodeagent.pods.lifecycle.starting import Starter
from nodeagent.pods.lifecycle.state import PodState
from nodeagent.pods.lifecycle.stopping import Stopper
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.setup.pod_setup import PodSetup


class Executor:
    def __init__(
        self,
        starter: Starter,
        stopper: Stopper,
        resizer: Resizer,
        setup: PodSetup,
        journal: Journal,
        paths: PodPaths,
    ) -> None:
        self._starter, self._stopper, self._resizer = starter, stopper, resizer
        self._setup, self._journal, self._paths = setup, journal, paths
        self._is_prepared = False
        self._has_told_of_new_sandbox = False

    async def carry_out(
        self, step: steps.Step, pod: Pod, now: PodState, ip: str
    ) -> AsyncIterator[steps.StepResult]:
        """Raises SetupError, ImageError or Unavailable. Every step is safe to repeat."""
        match step:
            case steps.CreateSandbox():
                with step_fails_as("FailedCreatePodSandBox", "Failed to create pod sandbox"):
                    await self._create_sandbox(pod, step)
            case steps.StartContainer():
                with step_fails_as("CreateContainerError"):
                    outcome = await self._start_container(pod, step, now)
                yield outcome
            case steps.RunPostStart():
                yield await self._starter.post_start(pod, step, ip)
            case steps.Resize():
                with step_fails_as("ResizeError"):
                    async for resized in self._resizer.resize_pod(pod, now):
                        yield resized
            case steps.StopContainer():
                with step_fails_as("KillContainerError"):
                    await self._stopper.stop_containers(pod, ip, [step.instance], step.grace, step.cause)
            case steps.StopPod():
                if not step.for_good and pod.spec.restart_policy != "Never":
                    self._tell_of_new_sandbox(pod, step)
                with step_fails_as("FailedKillPod"):
                    await self._stopper.stop_pod(pod, step, ip)
            case _:
                with step_fails_as(CLEANUP_FAILED):
                    await self._stopper.clean_up(pod, self._paths, step, now)

    async def _create_sandbox(self, pod: Pod, step: steps.CreateSandbox) -> None:
        if step.attempt:
            self._tell_of_new_sandbox(pod, step)
        await self._starter.require_network(pod)
        await self._prepare(pod)
        await self._starter.create_sandbox(pod, step)
        self._has_told_of_new_sandbox = False

    def _tell_of_new_sandbox(self, pod: Pod, step: steps.Step) -> None:
        """Once, and as in the kubelet before the containers are stopped for it."""
        if not self._has_told_of_new_sandbox:
            self._has_told_of_new_sandbox = True
            self._journal.normal(pod.subject(), "SandboxChanged", f"Making a new sandbox: {step.cause}")

    async def _start_container(
        self, pod: Pod, step: steps.StartContainer, now: PodState
    ) -> steps.Started | steps.StartFailed:
        if step.leftover and step.discards_leftover(now.sandbox_id):
            await self._stopper.remove_container(pod, self._paths, step.leftover)
        # An ephemeral container may mount a volume that no other did.
        if now.resizing or not self._is_prepared or isinstance(step.container, EphemeralContainer):
            await self._prepare(resize.widest(pod, now))
        return await self._starter.start_container(pod, self._paths, step, now)

    async def _prepare(self, pod: Pod) -> None:
        await self._setup.prepare(pod)
        self._is_prepared = True
