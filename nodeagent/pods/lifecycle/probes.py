"""Runs the probes of a pod's containers, and keeps what probes and hooks have found."""

import asyncio
import math
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Literal

from msgspec import structs

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.model.pod import Container, Pod, Probe
from nodeagent.pods.lifecycle.actions import Actions, ProbeTarget, Unanswerable
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import Health, Instance, PodState

Kind = Literal["Startup", "Liveness", "Readiness"]

# Extra tries of a readiness probe, in seconds after it may first run. Their failures do not count;
# without them a server that needs 50 ms to listen would wait a whole period to be called ready.
EARLY_TRIES = (0.05, 0.2, 0.5, 1.0, 2.0, 4.0)
BATCHED_PERIOD = 5  # probes this slow run on whole seconds, so that many share one wake-up


class Prober:
    def __init__(
        self, services: Services, health: dict[str, Health] | None, wake: Callable[[], None]
    ) -> None:
        """`health` is None where the pod's record has been lost."""
        self._services = services
        self._actions = Actions(services.runtime, services.network)
        self._wake = wake
        self._trusts_what_runs = health is None
        self._tasks: dict[tuple[str, Kind], asyncio.Task[None]] = {}
        self._ip = ""
        self.health = dict(health or {})

    def note(self, instance_id: str, **findings: Any) -> None:
        before = self.health.get(instance_id, Health())
        self.health[instance_id] = structs.replace(before, **findings)
        if self.health[instance_id] != before:
            self._wake()

    def follow(self, pod: Pod, now: PodState, ip: str, tasks: asyncio.TaskGroup, ending: bool) -> None:
        """Have exactly those probes running that the situation calls for."""
        self._ip = ip  # that of a pod on the node's network can change
        # A kubelet without a cluster knows no address for such a pod, and probes it on loopback.
        is_alone = not self._services.settings.value.cluster.kubeconfig
        loopback = "127.0.0.1" if pod.spec.host_network and (is_alone or not ip) else ""
        wanted = set()
        for container in (*pod.spec.all_containers(), *pod.spec.ephemeral_containers):
            instance = now.latest(container.name)
            if not instance or instance.state != "running":
                continue
            health = self.health[instance.id] = self._settled(container, instance)
            for kind, probe in _probes_due(container, health, ending):
                wanted.add(key := (instance.id, kind))
                if key not in self._tasks:
                    target = ProbeTarget(container, instance, ip or loopback, loopback)
                    work = self._run(pod, kind, probe, target)
                    self._tasks[key] = tasks.create_task(work, name=f"probe-{pod.metadata.name}")
        for key in self._tasks.keys() - wanted:
            self._tasks.pop(key).cancel()
        known = {instance.id for runs in now.instances.values() for instance in runs}
        self.health = {key: health for key, health in self.health.items() if key in known}
        self._trusts_what_runs = False

    def close(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    def _settled(self, container: Container, instance: Instance) -> Health:
        """With all that needs no hook or probe to be true."""
        health = self.health.get(instance.id, Health())
        hook_done = health.hook_done or not container.lifecycle.post_start or self._trusts_what_runs
        started = health.started or (hook_done and not container.startup_probe)
        ready = health.ready or (started and not container.readiness_probe)
        return structs.replace(health, hook_done=hook_done, started=started, ready=ready)

    async def _run(self, pod: Pod, kind: Kind, probe: Probe, target: ProbeTarget) -> None:
        subject, instance = pod.subject(target.container.name), target.instance
        passes = failures = 0
        async for counts in self._turns(kind, probe, instance):
            if not counts and passes:
                continue  # successThreshold means that many periods
            if self._ip and target.ip != self._ip:
                target = structs.replace(target, ip=self._ip)
            failure = await self._try(pod, kind, probe, target)
            if failure is None:
                continue
            if not failure:
                passes, failures = passes + 1, 0
                if passes == probe.success_threshold:
                    self._passed(kind, instance)
            elif counts:
                passes, failures = 0, failures + 1
                self._services.journal.warning(subject, "Unhealthy", f"{kind} probe failed: {failure}")
                if failures == probe.failure_threshold:
                    self._failed(kind, probe, instance, failure)

    async def _try(self, pod: Pod, kind: Kind, probe: Probe, target: ProbeTarget) -> str | None:
        """Why it failed, "" if it passed, or None if it says nothing about the container."""
        services, subject = self._services, pod.subject(target.container.name)
        began = services.clock.monotonic()

        def warn(doubt: str) -> None:
            services.journal.warning(subject, "ProbeWarning", f"{kind} probe warning: {doubt}")

        try:
            failure = await self._actions.probe(probe, target, warn)
        except (RuntimeFailure, Unanswerable) as error:
            if not isinstance(error, Unavailable):
                services.journal.warning(subject, "Unhealthy", f"{kind} probe errored: {error}")
            failure = None
        result = "unknown" if failure is None else "failed" if failure else "successful"
        services.meters.probed(subject, kind, result, services.clock.monotonic() - began)
        return failure

    async def _turns(self, kind: Kind, probe: Probe, instance: Instance) -> AsyncIterator[bool]:
        """Sleeps until each try is due, and says whether a failure of it counts."""
        clock, period = self._services.clock, probe.period_seconds
        now = clock.monotonic()
        started = now - max(0, clock.wall() - instance.started_at / 1e9)
        due = started + period * max(1, math.ceil(probe.initial_delay_seconds / period))
        if due < now:  # adopted, or held back by a startup probe: spread such probes over their period
            due = now + period * (zlib.crc32(instance.id.encode()) % 100 + 1) / 100
        if period >= BATCHED_PERIOD:
            due = math.ceil(due)
        if kind == "Readiness" and not self.health[instance.id].ready:
            first = max(now, started + probe.initial_delay_seconds)
            for early in (first + offset for offset in EARLY_TRIES if first + offset < due):
                await asyncio.sleep(early - clock.monotonic())
                yield False
        while True:
            await asyncio.sleep(due - clock.monotonic())
            yield True
            due += period * max(1, math.floor((clock.monotonic() - due) / period))

    def _passed(self, kind: Kind, instance: Instance) -> None:
        if kind == "Startup":
            self.note(instance.id, started=True)
        elif kind == "Readiness":
            self.note(instance.id, ready=True)

    def _failed(self, kind: Kind, probe: Probe, instance: Instance, failure: str) -> None:
        if kind == "Readiness":
            self.note(instance.id, ready=False)
        else:
            reason = f"it failed its {kind.lower()} probe: {failure[:200]}"
            self.note(instance.id, failure=reason, grace=probe.termination_grace_period_seconds)


def _probes_due(container: Container, health: Health, ending: bool) -> Iterator[tuple[Kind, Probe]]:
    if health.failure or not health.hook_done:
        return
    if container.startup_probe and not health.started and not ending:
        yield "Startup", container.startup_probe
    if container.liveness_probe and health.started and not ending:
        yield "Liveness", container.liveness_probe
    if container.readiness_probe and health.started:
        yield "Readiness", container.readiness_probe
