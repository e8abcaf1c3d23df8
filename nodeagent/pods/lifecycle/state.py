"""All that is known about one pod at one moment. Its actions and its status are functions of it."""

from typing import Literal

from msgspec import Struct

from nodeagent.cri.state import ContainerUser, Sandbox
from nodeagent.model.causes import (
    BackoffCause,
    FailureCause,
    ImageChanged,
    PullBackOff,
    ResizeNeedsRestart,
    StopCause,
)
from nodeagent.model.pod import Resources
from nodeagent.model.text import encodable

RESTART_DELAY_ANNOTATION = "nodeagent.restart-delay"
RESOURCES_ANNOTATION = "nodeagent.resources"
WHOLE_POD = ""  # stands where a container's name would, for work on the pod itself
PRUNING = "/prune"  # no container can have this name
RESIZING = "/resize"
START_ERROR = 128  # the exit code of a container whose start call did not succeed
MESSAGE_BYTES = 4096  # of a message in a pod's status; the API server limits the size of a pod


class Instance(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One run of a container. Part of the pod's record, so its fields are a stored format."""

    id: str
    name: str
    attempt: int
    sandbox_id: str
    # "aborted": the call to start it was cut off, so it never ran and cannot be started again.
    state: Literal["created", "aborted", "running", "exited", "unknown"]
    started_at: int = 0  # nanoseconds since the epoch
    finished_at: int = 0
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    image: str = ""
    image_ref: str = ""
    hash: str = ""
    restart_delay: float = 0  # the back-off that is due if this run ends early
    resources: Resources | None = None  # as it was made; None is none
    user: ContainerUser | None = None
    stop_signal: str = ""  # that which the runtime will send, if it says
    lost: bool = False  # the runtime no longer has it

    @property
    def has_run(self) -> bool:
        return self.state not in ("created", "aborted")

    @property
    def is_alive(self) -> bool:
        return self.state in ("running", "unknown")

    @property
    def failed_to_start(self) -> bool:
        return self.state == "exited" and not self.started_at and self.exit_code == START_ERROR

    @property
    def succeeded(self) -> bool:
        return self.state == "exited" and self.exit_code == 0


class Health(Struct, frozen=True):
    """What hooks and probes have found about one run."""

    hook_done: bool = False
    started: bool = False
    ready: bool = False
    failure: StopCause | None = None  # why it must be stopped
    grace: int | None = None  # the failed probe's own grace period
    resized_to: Resources | None = None

    @property
    def is_replaced(self) -> bool:
        """The run is not at fault, and a new one always follows."""
        return isinstance(self.failure, ImageChanged | ResizeNeedsRestart)


class StepBackoff(Struct, frozen=True):
    """A step failed, and waits to be tried again."""

    cause: BackoffCause
    delay: float
    retry_at: float
    failed_at: float = 0
    took: float = 0  # seconds, until that try failed
    lacks_object: bool = False  # the cluster has said that it does not have what the step needs

    @property
    def reason(self) -> str:
        return self.cause.reason

    @property
    def message(self) -> str:
        return fit_for_status(str(self.cause))

    @property
    def is_pull(self) -> bool:
        return isinstance(self.cause, PullBackOff)


def fit_for_status(message: str) -> str:
    return encodable(message).encode()[:MESSAGE_BYTES].decode(errors="ignore")


class PodFailure(Struct, frozen=True):
    """The agent itself fails a pod."""

    cause: FailureCause
    grace: int | None = None  # the most that its containers get
    disruption: bool = False  # no fault of the pod's: it gets the DisruptionTarget condition

    @property
    def reason(self) -> str:
        return self.cause.reason

    @property
    def message(self) -> str:
        return str(self.cause)


class ResizeRefusal(Struct, frozen=True):
    """Why a pod is not allocated what its spec asks for. Stored in the pod's record."""

    reason: Literal["Infeasible", "Deferred"]
    message: str
    requested: dict[str, Resources] = {}  # by container
    generation: int = 0  # of the spec that first asked for that


class PodState(Struct, frozen=True):
    sandboxes: tuple[Sandbox, ...] = ()  # ours, newest first
    ips: tuple[str, ...] = ()
    instances: dict[str, tuple[Instance, ...]] = {}  # by container name, newest first
    ended: dict[str, float] = {}  # by instance ID: when it exited, on the monotonic clock
    health: dict[str, Health] = {}  # by instance ID
    backoffs: dict[str, StepBackoff] = {}  # by slot: a container's name, or one of those above
    excused: frozenset[str] = frozenset()  # IDs of ended runs whose back-off `nodeagent retry` has ended
    busy: frozenset[str] = frozenset()  # container names with a step under way
    stopped_sandboxes: frozenset[str] = frozenset()  # a dead one holds its address until it is stopped
    admitted_at: float = 0  # monotonic
    failure: PodFailure | None = None
    finished: bool = False  # the outcome is recorded, and volumes and cgroup are released
    has_final_phase: bool = False  # it has been shown as ended, which may come before that
    unwanted: bool = False  # no source lists it any more
    deleted: bool = False  # it is to stop, and stays listed until it has
    deletion_grace: int | None = None
    purge: bool = False  # the disk is short: a finished pod keeps no dead container
    discarded: frozenset[str] = frozenset()  # IDs of dead containers whose disk space is needed
    resizing: bool = False  # its allocation has changed, and its cgroup has yet to follow
    resize_refusal: ResizeRefusal | None = None
    has_uid_to_itself: bool = False  # this very look has listed the sandboxes, and none is another's
    held: frozenset[str] = frozenset()  # the slots of a sync under way; see pacing.py
    news: frozenset[str] = frozenset()  # containers whose failure is too new to be shown as a back-off

    def is_held(self, slot: str) -> bool:
        """Whether this part of the status stays as it was last shown."""
        return not self.held.isdisjoint((slot, WHOLE_POD, RESIZING))

    @property
    def is_leaving(self) -> bool:
        return self.unwanted or self.deleted

    def resources_of(self, instance: Instance) -> Resources:
        """Those in force."""
        return self.health_of(instance).resized_to or instance.resources or Resources()

    def latest(self, name: str) -> Instance | None:
        instances = self.instances.get(name)
        return instances[0] if instances else None

    def health_of(self, instance: Instance) -> Health:
        return self.health.get(instance.id, Health())

    @property
    def alive(self) -> list[Instance]:
        return [i for instances in self.instances.values() for i in instances if i.is_alive]

    @property
    def sandbox_id(self) -> str:
        """Of the newest sandbox, ready or not."""
        return self.sandboxes[0].id if self.sandboxes else ""

    @property
    def is_quiet(self) -> bool:
        """Nothing of the pod runs, and it holds no address."""
        return not self.alive and all(not s.ready and s.id in self.stopped_sandboxes for s in self.sandboxes)
