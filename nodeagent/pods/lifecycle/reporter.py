"""Makes pods' statuses, and journals what happened to a pod by itself, as opposed to what we did."""

from collections.abc import Callable

from nodeagent.config.settings import Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.causes import ContainerExited
from nodeagent.model.event_causes import CrashLoopBackOff
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import ContainerStatus, PodStatus, Terminated
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.record import PodRecord
from nodeagent.pods.lifecycle.state import PodState
from nodeagent.pods.lifecycle.status import StatusContext, pod_status
from nodeagent.waiting import Live


class StatusReporter:
    def __init__(
        self,
        view: RuntimeView,
        node: Live[Node],
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        metrics: PodMetrics,
        with_device_health: Callable[[Pod, PodStatus], PodStatus] | None = None,
    ) -> None:
        self._with_device_health = with_device_health
        self._view, self._node, self._settings = view, node, settings
        self._clock, self._journal, self._metrics = clock, journal, metrics

    def first_status(self, pod: Pod, record: PodRecord | None) -> PodStatus:
        if record and (record.finished or record.boot_id == self._clock.boot_id):
            return record.status
        return self.status_of(pod, PodState(), record.status if record else None)

    def status_of(self, pod: Pod, now: PodState, before: PodStatus | None) -> PodStatus:
        clock, settings, runtime = self._clock, self._settings.value, self._view.info.value
        around = StatusContext(
            self._node.value,
            settings.pods,
            runtime.name if runtime else "",
            clock.wall(),
            clock.monotonic(),
            runtime,
            settings.cgroups.cfs_quota,
            shows_stop_signal="ContainerStopSignals" in settings.gates,
        )
        status = pod_status(pod, now, before, around)
        return self._with_device_health(pod, status) if self._with_device_health else status

    def announce(self, pod: Pod, now: PodState, before: PodStatus, after: PodStatus, is_new: bool) -> None:
        """`is_new`: the pod was admitted since the agent started."""
        if (before.phase, after.phase) == ("Pending", "Running") and is_new:
            self._metrics.start_seconds.observe(self._clock.monotonic() - now.admitted_at)
        journal = self._journal
        earlier = {status.name: status for status in before.all_containers()}
        for status in after.all_containers():
            subject, old = pod.subject(status.name), earlier.get(status.name)
            ended, known = _last_end(status), _last_end(old) if old else None
            if ended and not (known and known.container_id == ended.container_id):
                record = journal.warning if ended.exit_code else journal.normal
                record(subject, "Exited", ContainerExited(status.name, ended.exit_code, ended.reason))
            waiting = status.state.waiting
            if (
                waiting
                and waiting.reason == "CrashLoopBackOff"
                and not (old and old.state.waiting == waiting and known == ended)
            ):
                journal.warning(subject, "BackOff", CrashLoopBackOff(waiting.message))

    def announce_ignored_images(self, before: Pod, after: Pod, now: PodState) -> None:
        for old, new in zip(before.spec.init_containers, after.spec.init_containers, strict=False):
            if (
                old.image != new.image
                and not new.is_sidecar
                and (run := now.latest(new.name))
                and run.is_alive
            ):
                message = (
                    f"Init container {new.name} is not restarted for its new image; only a later run uses it"
                )
                self._journal.normal(after.subject(new.name), "ImageChangeDeferred", message)


def _last_end(status: ContainerStatus) -> Terminated | None:
    return status.state.terminated or status.last_state.terminated
