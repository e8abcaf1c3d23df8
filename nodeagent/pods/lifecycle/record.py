"""What we store about a pod, because the runtime cannot."""

from msgspec import Raw, Struct, field

from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod, Resources
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.lifecycle.resize import resources_by_name
from nodeagent.pods.lifecycle.state import Health, Instance, PodFailure, PodState, ResizeRefusal
from nodeagent.state import StateFile

FORMAT = 1


class PodRecord(Struct, frozen=True, rename="camel", omit_defaults=True):
    source: str
    metadata: Raw  # the last good manifest, as /pods shows it
    spec: Raw
    boot_id: str
    admitted_at: float  # on that boot's monotonic clock
    admitted_at_wall: float
    status: PodStatus
    instances: tuple[Instance, ...] = ()  # each container's last two runs
    health: dict[str, Health] = {}
    failure: PodFailure | None = field(default=None, name="verdict")
    finished: bool = False
    unwanted: bool = False  # its removal has begun
    gate_conditions: dict[str, bool] = {}
    allocated: dict[str, Resources] | None = None  # by container, where the spec asks for something else
    resize_refusal: ResizeRefusal | None = None
    resizing: bool = False


def record_file(host: Host, journal: Journal, path: str) -> StateFile[PodRecord]:
    return StateFile(host, journal, path, PodRecord, FORMAT)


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
            health=now.health,
            failure=now.failure,
            finished=now.finished,
            unwanted=now.unwanted,
            gate_conditions=pod.gate_conditions,
            allocated=resources_by_name(pod.spec) if now.resize_refusal else None,
            resize_refusal=now.resize_refusal,
            resizing=now.resizing,
        )
        # Only an outcome must survive a power cut: the pod would otherwise run again.
        if record != self._saved and not await self._file.save(record, durable=status.finished):
            return False
        self._saved = record
        return True
