"""Causes that are only ever journalled, and that carry what the kubelet's form of the event needs."""

from typing import Literal

from nodeagent.model.causes import Cause, Quoting, StepFailed, StopCause
from nodeagent.model.pod import Resources

# How far a volume got: its claim was looked up, its node affinity checked, its path found, its disk
# attached, that disk mounted, its files made.
MountStage = Literal["claim", "affinity", "path", "attach", "device", "setUp"]


class MountFailed(StepFailed, frozen=True):
    volume: str = ""  # its name in the pod; past the claim, that of its PersistentVolume
    stage: MountStage = "setUp"


class VolumeOperationFailed(Quoting, frozen=True):
    words: str  # the kubelet's, such as "MountVolume.SetUp failed"
    volume: str

    @property
    def headline(self) -> str:
        return f'{self.words} for volume "{self.volume}" '


class ContainerStopping(Cause, frozen=True):
    container: str
    why: str
    stop: StopCause | None = None  # None: the whole pod ends

    def __str__(self) -> str:
        return f"Stopping container {self.container}: {self.why}"


class CrashLoopBackOff(Cause, frozen=True):
    waiting_message: str

    def __str__(self) -> str:
        return self.waiting_message[:1].upper() + self.waiting_message[1:]


class PullPostponed(Cause, frozen=True):
    notice: str
    pull_reason: str

    def __str__(self) -> str:
        return self.notice


class ResizeCompleted(Cause, frozen=True):
    init_containers: dict[str, Resources]
    containers: dict[str, Resources]

    def __str__(self) -> str:
        return "Pod resize completed"
