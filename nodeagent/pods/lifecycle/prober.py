"""Runs the probes of a pod's containers, and reports each threshold that they reach."""

import asyncio
import math
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar

from msgspec import structs

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.causes import ProbeFailed, ProbeKind, ProbeTryFailed, rpc_error
from nodeagent.model.pod import Container, Pod, Probe
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.handlers import Handlers, Outcome, ProbeTarget, Unanswerable
from nodeagent.pods.lifecycle.health import ProbeResult
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.state import Health, Instance, PodState

# Extra tries of a readiness probe, in seconds after it may first run. Their failures do not count;
# without them a server that needs 50 ms to listen would wait a whole period to be called ready.
EARLY_TRIES = (0.05, 0.2, 0.5, 1.0, 2.0, 4.0)
BATCHED_PERIOD = 5  # probes this slow run on whole seconds, so that many share one wake-up

# For a simulated container, which has no other way to tell two probes of one port apart.
running_probe: ContextVar[ProbeKind | None] = ContextVar("running_probe", default=None)


class Prober:
    def __init__(
        self,
        handlers: Handlers,
        is_in_cluster: bool,
        clock: Clock,
        journal: Journal,
        metrics: PodMetrics,
        report: Callable[[ProbeResult], None],
    ) -> None:
        self._handlers = handlers
        self._is_in_cluster = is_in_cluster
        self._clock = clock
        self._journal = journal
        self._metrics = metrics
        self._report = report
        self._tasks: dict[tuple[str, ProbeKind], asyncio.Task[None]] = {}
        self._ip = ""

    def follow(self, pod: Pod, now: PodState, ip: str, tasks: asyncio.TaskGroup) -> None:
        """Have exactly those probes running that the pod's state calls for."""
        self._ip = ip  # that of a pod on the node's network can change
        # A kubelet without a cluster knows no address for such a pod, and probes it on loopback.
        loopback = "127.0.0.1" if pod.spec.host_network and not (self._is_in_cluster and ip) else ""
        wanted, has_outcome = set(), rules.outcome(pod.spec, now) is not None
        for container in (*pod.spec.all_containers(), *pod.spec.ephemeral_containers):
            instance = now.latest(container.name)
            if (
                instance
                and instance.state == "exited"
                and pod.spec.restart_policy_of(container) == "Never"
                and not container.restarts_by_rule(instance.exit_code)
                and not container.is_sidecar
            ):
                self._metrics.forget(pod.uid, container.name, but=_probes_on_hold(now.health_of(instance)))
            if has_outcome or not instance or instance.state != "running":
                continue
            health = now.health_of(instance)
            for kind, probe in _probes_due(container, health, now.is_leaving):
                wanted.add(key := (instance.id, kind))
                if key not in self._tasks:
                    target = ProbeTarget(container, instance, ip or loopback, loopback)
                    work = self._run(pod, kind, probe, target, health.ready)
                    self._tasks[key] = tasks.create_task(work, name=f"probe-{pod.metadata.name}")
        for key in sorted(self._tasks.keys() - wanted):
            self._tasks.pop(key).cancel()
        if now.finished:
            self._metrics.forget(pod.uid)

    def close(self, pod_uid: str) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()
        self._metrics.forget(pod_uid)

    async def _run(
        self, pod: Pod, kind: ProbeKind, probe: Probe, target: ProbeTarget, is_ready: bool
    ) -> None:
        subject, instance = pod.subject(target.container.name), target.instance
        running_probe.set(kind)
        passes = failures = 0
        async for counts in self._turns(probe, instance, tries_early=kind == "Readiness" and not is_ready):
            if not counts and passes:
                continue  # successThreshold means that many periods
            if self._ip and target.ip != self._ip:
                target = structs.replace(target, ip=self._ip)
            if (outcome := await self._try(pod, kind, probe, target)) is None:
                continue
            if not (failure := outcome.failure):
                passes, failures = passes + 1, 0
                if passes == probe.success_threshold:
                    self._report(ProbeResult(instance.id, kind))
            elif counts:
                passes, failures = 0, failures + 1
                self._journal.warning(
                    subject, "Unhealthy", ProbeTryFailed(failure, kind, kubelet_output=outcome.kubelet_output)
                )
                if failures == probe.failure_threshold:
                    grace = probe.termination_grace_period_seconds
                    self._report(ProbeResult(instance.id, kind, failure, grace))

    async def _try(self, pod: Pod, kind: ProbeKind, probe: Probe, target: ProbeTarget) -> Outcome | None:
        """None if it says nothing about the container."""
        subject = pod.subject(target.container.name)
        began = self._clock.monotonic()

        def warn(doubt: str) -> None:
            self._journal.warning(subject, "ProbeWarning", f"{kind} probe warning: {doubt}")

        try:
            outcome = await self._handlers.probe(probe, target, warn)
        except (RuntimeFailure, Unanswerable) as error:
            if not isinstance(error, Unavailable):
                words = (
                    error.kubelet_output
                    if isinstance(error, Unanswerable)
                    else rpc_error(error.code, str(error))
                )
                self._journal.warning(subject, "Unhealthy", ProbeTryFailed(str(error), kind, True, words))
            outcome = None
        result = "unknown" if outcome is None else "failed" if outcome.failure else "successful"
        self._metrics.probed(subject, kind, result, self._clock.monotonic() - began)
        return outcome

    async def _turns(self, probe: Probe, instance: Instance, tries_early: bool) -> AsyncIterator[bool]:
        """Sleeps until each try is due, and says whether a failure of it counts."""
        clock, period = self._clock, probe.period_seconds
        now = clock.monotonic()
        started = now - max(0, clock.wall() - instance.started_at / 1e9)
        due = started + period * max(1, math.ceil(probe.initial_delay_seconds / period))
        if due < now:  # adopted, or held back by a startup probe: spread such probes over their period
            due = now + period * (zlib.crc32(instance.id.encode()) % 100 + 1) / 100
        if period >= BATCHED_PERIOD:
            due = math.ceil(due)
        if tries_early:
            first = max(now, started + probe.initial_delay_seconds)
            for early in (first + offset for offset in EARLY_TRIES if first + offset < due):
                if clock.monotonic() >= due:  # slow tries must not put off those that count
                    break
                await asyncio.sleep(early - clock.monotonic())
                yield False
        while True:
            await asyncio.sleep(due - clock.monotonic())
            yield True
            due += period * max(1, math.floor((clock.monotonic() - due) / period))


def _probes_on_hold(health: Health) -> list[ProbeKind]:
    """Those that have given their verdict. The kubelet keeps their series, as it waits for a new run."""
    failed = [health.failure.probe] if isinstance(health.failure, ProbeFailed) else []
    return [*failed, "Startup"] if health.started else failed


def _probes_due(container: Container, health: Health, ending: bool) -> Iterator[tuple[ProbeKind, Probe]]:
    if not health.hook_done:
        return
    ending = ending or health.failure is not None
    if container.startup_probe and not health.started and not ending:
        yield "Startup", container.startup_probe
    if container.liveness_probe and health.started and not ending:
        yield "Liveness", container.liveness_probe
    if container.readiness_probe and health.started:
        yield "Readiness", container.readiness_probe
