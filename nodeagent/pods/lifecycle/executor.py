"""Carries out the steps of a pod's plan. It decides nothing."""

from collections.abc import Callable
from functools import partial
from posixpath import dirname

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.actions import ProbeTarget, Unanswerable, run_hook
from nodeagent.pods.lifecycle.failures import StepFailed, fails_as
from nodeagent.pods.lifecycle.probes import Prober
from nodeagent.pods.lifecycle.resizing import resize_pod
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.starting import Starter
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.lifecycle.status import pod_ips
from nodeagent.pods.lifecycle.stopping import stop_containers
from nodeagent.pods.logs.files import remove_logs
from nodeagent.pods.paths import PodPaths


class Executor:
    """Raises StepFailed, ImageError or Unavailable; every step is safe to repeat."""

    def __init__(self, services: Services, paths: PodPaths, prober: Prober, failed_starts: set[str]) -> None:
        self._services = services
        self._runtime = services.runtime
        self._paths = paths
        self._prober = prober
        self._starter = Starter(services, paths, failed_starts)
        self.stopped_sandboxes: frozenset[str] = frozenset()

    async def carry_out(self, step: steps.Step, pod: Pod, now: PodState) -> None:
        ip = next(iter(pod_ips(pod.spec, now, self._services.node.value)), "")
        match step:
            case steps.CreateSandbox():
                with fails_as("FailedCreatePodSandBox", "Failed to create pod sandbox: "):
                    await self._starter.create_sandbox(pod, step)
            case steps.StartContainer():
                with fails_as("CreateContainerError"):
                    if step.leftover and step.discards_leftover(now.sandbox_id):
                        await self._remove(pod, step.leftover)
                    await self._starter.start_container(pod, step, now)
            case steps.RunPostStart():
                await self._post_start(pod, step, ip)
            case steps.Resize():
                with fails_as("ResizeError"):
                    await resize_pod(self._services, self._prober, pod, now)
            case steps.StopContainer():
                with fails_as("KillContainerError"):
                    await stop_containers(self._services, pod, ip, [step.instance], step.grace, step.reason)
            case steps.StopPod():
                with fails_as("FailedKillPod"):
                    await self._stop_pod(pod, step, ip)
            case _:
                with fails_as("FailedCleanUp"):
                    await self._clean_up(pod, step)

    async def _post_start(self, pod: Pod, step: steps.RunPostStart, ip: str) -> None:
        hook, target = step.container.lifecycle.post_start, ProbeTarget(step.container, step.instance, ip)
        assert hook
        try:
            failure = await run_hook(self._services, pod, hook, target)
        except Unavailable:
            raise
        except (RuntimeFailure, Unanswerable) as error:
            failure = str(error)
        if failure:
            message = f"PostStartHook failed: {failure}"
            self._services.journal.warning(pod.subject(step.slot), "FailedPostStartHook", message)
            self._prober.note(step.instance.id, failure=f"its postStart hook failed: {failure[:200]}")
        else:
            self._prober.note(step.instance.id, hook_done=True)

    async def _stop_pod(self, pod: Pod, step: steps.StopPod, ip: str) -> None:
        await stop_containers(self._services, pod, ip, step.instances, step.grace, step.reason)
        for sandbox_id in step.sandbox_ids:
            await self._runtime.stop_sandbox(sandbox_id)
        self.stopped_sandboxes = frozenset(step.sandbox_ids)

    async def _clean_up(self, pod: Pod, step: steps.Step) -> None:
        owner = self._services.settings.value.root_dir
        if any(sandbox.owner != owner for sandbox in await self._runtime.sandboxes(pod.uid)):
            raise StepFailed(
                "NameTaken", "Another's sandbox has this pod's UID, so its cgroup and files stay"
            )
        if isinstance(step, steps.Tidy):
            for instance in step.instances:
                await self._remove(pod, instance)
        if isinstance(step, steps.Tidy | steps.RemovePod):
            for sandbox_id in step.sandbox_ids:
                await self._runtime.stop_sandbox(sandbox_id)
                await self._runtime.remove_sandbox(sandbox_id)
        if isinstance(step, steps.FinishPod):
            await self._services.setup.release(pod)
        if isinstance(step, steps.RemovePod):
            await self._services.setup.remove(pod)

    async def _remove(self, pod: Pod, instance: Instance) -> None:
        """Files first: once the container has gone, only the pod's removal leads back to them."""
        host, paths, name = self._services.host, self._paths, instance.name
        removals: dict[str, Callable[[str], None]] = {
            paths.log_link(name, instance.id): host.files.remove,
            paths.termination_message(name, instance.attempt): host.files.remove,
            paths.log(name, instance.attempt): partial(remove_logs, host.files),
        }
        for path, remove in removals.items():
            try:
                await host.offload_at(dirname(path), remove, path)
            except OSError as error:
                message = f"Cannot remove {path}: {error.strerror}. It stays until the pod is removed."
                self._services.journal.warning(pod.subject(name), "FailedCleanUp", message)
        await self._runtime.remove_container(instance.id)
