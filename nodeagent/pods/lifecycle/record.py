"""What we store about a pod, because the runtime cannot."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.causes import FailureCause, StopCause
from nodeagent.model.pod import Pod, Resources
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.context import PRIVATE_FOLDER
from nodeagent.pods.lifecycle import migration
from nodeagent.pods.lifecycle.resize import resources_by_name
from nodeagent.pods.lifecycle.state import Health, Instance, PodFailure, PodState, ResizeRefusal
from nodeagent.state import StateFile

FORMAT = 1


class StoredHealth(Struct, frozen=True, rename="camel", omit_defaults=True):
    hook_done: bool = False
    started: bool = False
    ready: bool = False
    failure: str = ""  # the message of `cause`, for a release that does not know it
    cause: dict[str, Any] | None = None
    grace: int | None = None
    resized_to: Resources | None = None

    @classmethod
    def of(cls, health: Health) -> "StoredHealth":
        message, cause = (
            (str(health.failure), msgspec.to_builtins(health.failure)) if health.failure else ("", None)
        )
        return cls(
            health.hook_done, health.started, health.ready, message, cause, health.grace, health.resized_to
        )

    def opened(self) -> Health:
        cause = (
            (_known(self.cause, StopCause) or migration.stop_cause_of(self.failure)) if self.failure else None
        )
        return Health(self.hook_done, self.started, self.ready, cause, self.grace, self.resized_to)


class StoredFailure(Struct, frozen=True, rename="camel", omit_defaults=True):
    reason: str
    message: str  # of `cause`, for a release that does not know it
    grace: int | None = None
    disruption: bool = False
    cause: dict[str, Any] | None = None

    @classmethod
    def of(cls, failure: PodFailure) -> "StoredFailure":
        cause = msgspec.to_builtins(failure.cause)
        return cls(failure.reason, failure.message, failure.grace, failure.disruption, cause)

    def opened(self) -> PodFailure:
        cause = _known(self.cause, FailureCause) or migration.failure_cause_of(
            self.reason, self.message, self.disruption
        )
        return PodFailure(cause, self.grace, self.disruption)


def _known(cause: dict[str, Any] | None, kinds: Any) -> Any:
    """None for none, and for a later release's: that must not cost the whole record."""
    try:
        return msgspec.convert(cause, kinds)
    except msgspec.ValidationError:
        return None


class PodRecord(Struct, frozen=True, rename="camel", omit_defaults=True):
    source: str
    metadata: Raw  # the last good manifest, as /pods shows it
    spec: Raw
    boot_id: str
    admitted_at: float  # on that boot's monotonic clock
    admitted_at_wall: float
    status: PodStatus
    instances: tuple[Instance, ...] = ()  # each container's last two runs
    health: dict[str, StoredHealth] = {}
    failure: StoredFailure | None = field(default=None, name="verdict")
    finished: bool = False
    unwanted: bool = False  # its removal has begun
    gate_conditions: dict[str, bool] = {}
    allocated: dict[str, Resources] | None = None  # by container, where the spec asks for something else
    resize_refusal: ResizeRefusal | None = None
    resizing: bool = False

    def run_health(self) -> dict[str, Health]:
        return {key: health.opened() for key, health in self.health.items()}

    def pod_failure(self) -> PodFailure | None:
        return self.failure.opened() if self.failure else None


def record_file(host: Host, journal: Journal, path: str) -> StateFile[PodRecord]:
    return StateFile(host, journal, path, PodRecord, FORMAT, PRIVATE_FOLDER)


class PodRecorder:
    """Keeps one pod's record current, writing only when it has changed."""

    def __init__(self, file: StateFile[PodRecord], clock: Clock, saved: PodRecord | None) -> None:
        self._file = file
        self._saved = saved
        self.is_new = saved is None
        self._boot_id = clock.boot_id
        self._admitted_at_wall = saved.admitted_at_wall if saved else clock.wall()
        if saved and saved.boot_id == clock.boot_id:
            self.admitted_at = saved.admitted_at
        else:
            self.admitted_at = clock.monotonic() - max(0, clock.wall() - self._admitted_at_wall)

    @property
    def holds_outcome(self) -> bool:
        return self._saved is not None and self._saved.finished

    def holds(self, instance: Instance) -> bool:
        return self._saved is not None and instance in self._saved.instances

    async def save(self, pod: Pod, status: PodStatus, instances: tuple[Instance, ...], now: PodState) -> bool:
        record = PodRecord(
            source=pod.source,
            metadata=pod.metadata_json,
            spec=pod.spec_json,
            boot_id=self._boot_id,
            admitted_at=self.admitted_at,
            admitted_at_wall=self._admitted_at_wall,
            status=status,
            instances=instances,
            health={key: StoredHealth.of(health) for key, health in now.health.items()},
            failure=StoredFailure.of(now.failure) if now.failure else None,
            finished=now.finished,
            unwanted=now.unwanted,
            gate_conditions=pod.gate_conditions,
            allocated=resources_by_name(pod.spec) if now.resize_refusal else None,
            resize_refusal=now.resize_refusal,
            resizing=now.resizing,
        )
        # An outcome must survive a power cut, or the pod would run again. So must a stop of ours.
        if record != self._saved and not await self._file.save(
            record, durable=status.finished or _would_pass_for_success(pod, now)
        ):
            return False
        self._saved = record
        return True


def _would_pass_for_success(pod: Pod, now: PodState) -> bool:
    """We cut the pod or a last run short, and only the record says that an exit with 0 means nothing."""
    last_runs = (next((run for run in runs if run.has_run), None) for runs in now.instances.values())
    is_cut_short = now.failure is not None or any(run and now.health_of(run).failure for run in last_runs)
    return is_cut_short and not pod.spec.always_restarts
