"""The steps of a pod's actions, each with its cause, and the results that they hand back."""

from enum import Enum

from msgspec import Struct

from nodeagent.cri.state import PodPart
from nodeagent.model.causes import Cause
from nodeagent.model.pod import Container, Pod, Resources
from nodeagent.pods.lifecycle.state import PRUNING, RESIZING, WHOLE_POD, Instance, PodFailure, PodState


class Routine(Enum):
    """The causes of steps that have nothing more to say, and that no record keeps."""

    UNWANTED = "the pod is no longer wanted"
    DELETED = "the pod has been deleted"
    WORK_ENDED = "the pod's work has ended"
    DEADLINE_PASSED = "activeDeadlineSeconds has passed"
    FIRST_RUN = "it has not run yet"
    START_CUT_OFF = "its start was cut off"
    NEW_SANDBOX = "the pod has a new sandbox"
    STARTED = "it has started"
    RESOURCES_CHANGED = "the pod's resources have changed"
    SPACE_NEEDED = "their disk space is needed"
    SUPERSEDED = "newer ones have taken their place"

    def __str__(self) -> str:
        return self.value


class RunEnded(Cause, frozen=True):
    exit_code: int

    def __str__(self) -> str:
        return f"it exited with code {self.exit_code}"


StepCause = Cause | Routine


class Step(Struct, frozen=True):
    cause: StepCause

    @property
    def slot(self) -> str:
        """Steps that share a slot never overlap."""
        return WHOLE_POD

    @property
    def changes(self) -> PodPart | None:
        """What must be listed again after it."""
        return "both"

    @property
    def cuts_short(self) -> tuple[Instance, ...]:
        """The runs that count as failed after this step, however politely they exit."""
        return ()

    def took_effect(self, now: PodState) -> bool:
        """A call that failed or timed out may have done its work all the same."""
        return False


class CreateSandbox(Step, frozen=True):
    attempt: int

    @property
    def changes(self) -> PodPart:
        return "sandboxes"

    def took_effect(self, now: PodState) -> bool:
        return any(sandbox.ready and sandbox.attempt == self.attempt for sandbox in now.sandboxes)


class StopPod(Step, frozen=True):
    """Stop the containers in their order, then the sandboxes."""

    instances: tuple[Instance, ...]
    sandbox_ids: tuple[str, ...]
    for_good: bool
    grace: int

    @property
    def changes(self) -> PodPart:
        return "both" if self.instances else "sandboxes"

    @property
    def cuts_short(self) -> tuple[Instance, ...]:
        return () if self.for_good else self.instances


class FailPod(Step, frozen=True):
    failure: PodFailure


class FinishPod(Step, frozen=True):
    """Release what a pod that will never run again still holds."""

    @property
    def changes(self) -> None:
        return None


class RemovePod(Step, frozen=True):
    sandbox_ids: tuple[str, ...]


class ContainerStep(Step, frozen=True):
    container: Container

    @property
    def slot(self) -> str:
        return self.container.name

    @property
    def changes(self) -> PodPart:
        return "containers"


class StartContainer(ContainerStep, frozen=True):
    attempt: int
    restart_delay: float = 0
    leftover: Instance | None = None  # made for this attempt, and never run

    def took_effect(self, now: PodState) -> bool:
        last = now.latest(self.slot)
        return last is not None and last.has_run and last.attempt >= self.attempt

    def discards_leftover(self, sandbox_id: str) -> bool:
        """Else there is none, or it can still be started."""
        left = self.leftover
        return left is not None and (left.state != "created" or left.sandbox_id != sandbox_id)


class RunPostStart(ContainerStep, frozen=True):
    instance: Instance


class StopContainer(ContainerStep, frozen=True):
    instance: Instance
    grace: int

    @property
    def cuts_short(self) -> tuple[Instance, ...]:
        return (self.instance,)

    def took_effect(self, now: PodState) -> bool:
        return all(instance.id != self.instance.id for instance in now.alive)


class Prune(Step, frozen=True):
    """Remove dead containers with their logs, and empty sandboxes."""

    instances: tuple[Instance, ...]
    sandbox_ids: tuple[str, ...]

    @property
    def slot(self) -> str:
        return PRUNING


class Resize(Step, frozen=True):
    """Bring running containers, and then the pod's cgroup, to what the pod is allocated."""

    @property
    def slot(self) -> str:
        return RESIZING


class Started(Struct, frozen=True):
    instance: Instance  # as far as its maker knows


class StartFailed(Struct, frozen=True):
    """The runtime answered the call to start this run with an error."""

    instance_id: str


class PostStartEnded(Struct, frozen=True):
    instance_id: str
    failure: str  # empty if it passed


class Resized(Struct, frozen=True):
    instance_id: str
    resources: Resources


class Succeeded(Struct, frozen=True):
    step: Step
    pod: Pod  # as it was when the step began


# What a step hands back to its worker, because no look at the runtime would show it.
StepResult = Started | StartFailed | PostStartEnded | Resized | Succeeded
