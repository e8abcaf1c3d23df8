"""The steps of a pod's plan. Each carries its reason."""

from msgspec import Struct

from nodeagent.model.pod import Container
from nodeagent.pods.lifecycle.situation import WHOLE_POD, Instance, Verdict

TIDYING = "/tidy"  # no container can have this name
RESIZING = "/resize"


class Step(Struct, frozen=True):
    reason: str

    @property
    def slot(self) -> str:
        """Steps that share a slot never overlap."""
        return WHOLE_POD


class CreateSandbox(Step, frozen=True):
    attempt: int


class StopPod(Step, frozen=True):
    """Stop the containers in their order, then the sandboxes."""

    instances: tuple[Instance, ...]
    sandbox_ids: tuple[str, ...]
    for_good: bool  # else their work is cut short, however politely they exit
    grace: int


class FailPod(Step, frozen=True):
    verdict: Verdict


class FinishPod(Step, frozen=True):
    """Release what a pod that will never run again still holds."""


class RemovePod(Step, frozen=True):
    sandbox_ids: tuple[str, ...]


class ContainerStep(Step, frozen=True):
    container: Container

    @property
    def slot(self) -> str:
        return self.container.name


class StartContainer(ContainerStep, frozen=True):
    attempt: int
    restart_delay: float = 0
    leftover: Instance | None = None  # made for this attempt, and never run

    def discards_leftover(self, sandbox_id: str) -> bool:
        """Else there is none, or it can still be started."""
        left = self.leftover
        return left is not None and (left.state != "created" or left.sandbox_id != sandbox_id)


class RunPostStart(ContainerStep, frozen=True):
    instance: Instance


class StopContainer(ContainerStep, frozen=True):
    instance: Instance
    grace: int


class Tidy(Step, frozen=True):
    instances: tuple[Instance, ...]
    sandbox_ids: tuple[str, ...]

    @property
    def slot(self) -> str:
        return TIDYING


class Resize(Step, frozen=True):
    """Bring running containers, and then the pod's cgroup, to what the pod is allocated."""

    @property
    def slot(self) -> str:
        return RESIZING


class Plan(Struct, frozen=True):
    steps: tuple[Step, ...] = ()
    wake_at: float | None = None  # when the plan would change with nothing else changing
    interrupt_starts: bool = False  # give up pulls and postStart hooks that are under way
    longest_grace: int | None = None  # begin again any stop under way that allows longer

    def interrupts(self, step: Step) -> bool:
        if isinstance(step, StopPod | StopContainer):
            return self.longest_grace is not None and step.grace > self.longest_grace
        return self.interrupt_starts and isinstance(step, StartContainer | RunPostStart)
