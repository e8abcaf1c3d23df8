"""Stops containers gracefully, with hooks, order and grace period, and removes what they leave."""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from posixpath import dirname

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.causes import HookFailed, StopCause
from nodeagent.model.event_causes import ContainerStopping
from nodeagent.model.pod import Hook, Pod
from nodeagent.pods.errors import CLEANUP_FAILED, SetupError
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.handlers import Handlers, ProbeTarget, Unanswerable
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.logs.files import remove_logs
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.setup.pod_setup import PodSetup

MINIMUM_GRACE = 2  # the kubelet leaves this long between SIGTERM and SIGKILL, whatever hooks used up


class Stopper:
    def __init__(
        self,
        runtime: Runtime,
        host: Host,
        setup: PodSetup,
        handlers: Handlers,
        clock: Clock,
        journal: Journal,
        owner: str,
    ) -> None:
        """`owner` is our --root-dir, as our sandboxes' label has it."""
        self._runtime, self._host, self._setup, self._handlers = runtime, host, setup, handlers
        self._clock, self._journal, self._owner = clock, journal, owner

    async def stop_pod(self, pod: Pod, step: steps.StopPod, ip: str) -> None:
        await self.stop_containers(pod, ip, step.instances, step.grace, step.cause)
        for sandbox_id in step.sandbox_ids:
            await self._runtime.stop_sandbox(sandbox_id)

    async def stop_containers(
        self, pod: Pod, ip: str, instances: Sequence[Instance], grace: int, cause: steps.StepCause
    ) -> None:
        """All at once, but sidecars after the rest and in reverse order. They share one grace period."""
        deadline = self._clock.monotonic() + grace
        containers = {container.name: container for container in pod.spec.all_containers()}
        sidecars = [container.name for container in pod.spec.init_containers if container.is_sidecar]

        def left() -> float:
            return max(0, deadline - self._clock.monotonic())

        async def stop(instance: Instance, after: list[asyncio.Task[None]]) -> None:
            subject = pod.subject(instance.name)
            stop = cause if isinstance(cause, StopCause) else None
            self._journal.normal(subject, "Killing", ContainerStopping(instance.name, str(cause), stop))
            container = containers.get(instance.name)
            if container and container.lifecycle.pre_stop and grace > 0:
                target = ProbeTarget(container, instance, ip)
                if failure := await self._pre_stop(pod, container.lifecycle.pre_stop, target, left()):
                    self._journal.warning(subject, "FailedPreStopHook", HookFailed(failure, "PreStop"))
            if after:
                await asyncio.wait(after, timeout=left())
            await self._runtime.stop_container(instance.id, max(MINIMUM_GRACE, math.ceil(left())))

        stops = [asyncio.create_task(stop(i, [])) for i in instances if i.name not in sidecars]
        for name in reversed(sidecars):
            stops += [asyncio.create_task(stop(i, list(stops))) for i in instances if i.name == name]
        for result in await asyncio.gather(*stops, return_exceptions=True):
            if result:
                raise result

    async def _pre_stop(self, pod: Pod, hook: Hook, target: ProbeTarget, seconds: float) -> str:
        try:
            return await self._handlers.hook(pod, hook, target, seconds)
        except TimeoutError:
            return "" if hook.sleep else "it used up the grace period"
        except (RuntimeFailure, Unanswerable) as error:
            return str(error)

    async def clean_up(self, pod: Pod, paths: PodPaths, step: steps.Step, now: PodState) -> None:
        is_known = isinstance(step, steps.FinishPod) and now.has_uid_to_itself
        if not is_known and any(each.owner != self._owner for each in await self._runtime.sandboxes(pod.uid)):
            raise SetupError(
                "NameTaken", "Another's sandbox has this pod's UID, so its cgroup and files stay"
            )
        if isinstance(step, steps.Prune):
            # Oldest first: if we are cut short and the record is lost, what is left gives the restart count.
            for instance in sorted(step.instances, key=lambda each: each.attempt):
                await self.remove_container(pod, paths, instance)
        if isinstance(step, steps.Prune | steps.RemovePod):
            for sandbox_id in step.sandbox_ids:
                await self._runtime.stop_sandbox(sandbox_id)
                await self._runtime.remove_sandbox(sandbox_id)
        if isinstance(step, steps.FinishPod):
            await self._setup.release(pod)
        if isinstance(step, steps.RemovePod):
            await self._setup.remove(pod)

    async def remove_container(self, pod: Pod, paths: PodPaths, instance: Instance) -> None:
        """Files first: once the container has gone, only the pod's removal leads back to them."""
        host, name = self._host, instance.name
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
                self._journal.warning(pod.subject(name), CLEANUP_FAILED, message)
        await self._runtime.remove_container(instance.id)
