"""Why things happened. Code branches on a cause's type and fields; `str(cause)` is its message, for people.

Text in a field is either another program's words or a phrase to be shown. Neither is ever taken apart.
The tags and fields of a StopCause and of a FailureCause are stored in pods' records.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from nodeagent.model.quantity import format_bytes

ProbeKind = Literal["Startup", "Liveness", "Readiness"]
ThresholdKind = Literal["hard", "soft"]
EVICTED = "Evicted"


class Cause(Struct, frozen=True, tag=True, rename="camel", omit_defaults=True):
    pass


class Quoting(Cause, frozen=True):
    """A headline of ours, and then what a probe, a hook, the runtime or the kernel said."""

    output: str

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"{self.headline}: {self.output}" if self.headline else self.output


# Why a run of a container is cut short.


class ProbeFailed(Quoting, frozen=True):
    probe: ProbeKind

    @property
    def headline(self) -> str:
        return f"it failed its {self.probe.lower()} probe"


class PostStartFailed(Quoting, frozen=True):
    @property
    def headline(self) -> str:
        return "its postStart hook failed"


class ImageChanged(Cause, frozen=True):
    def __str__(self) -> str:
        return "its image has changed"


class ResizeNeedsRestart(Cause, frozen=True):
    def __str__(self) -> str:
        return "its resizePolicy asks for a restart"


class StateUnknown(Cause, frozen=True):
    def __str__(self) -> str:
        return "the runtime does not know its state"


class SandboxUnusable(Cause, frozen=True):
    fault: Literal["missing", "stopped", "doubled", "unaddressed"]

    def __str__(self) -> str:
        return {
            "missing": "the pod has no sandbox",
            "stopped": "the pod's sandbox has stopped",
            "doubled": "the pod has more than one sandbox",
            "unaddressed": "the pod's sandbox has no address",
        }[self.fault]


class OtherStop(Cause, frozen=True):
    """From a record whose cause this release does not know."""

    text: str

    def __str__(self) -> str:
        return self.text


StopCause = (
    ProbeFailed
    | PostStartFailed
    | ImageChanged
    | ResizeNeedsRestart
    | StateUnknown
    | SandboxUnusable
    | OtherStop
)


# Why the node is under pressure, or refuses a pod.


class ThresholdCrossed(Cause, frozen=True):
    """It has no figure that changes, so that repeats of an event fold into one."""

    signal: str
    kind: ThresholdKind
    threshold: str  # as it is configured
    mountpoint: str = ""

    def __str__(self) -> str:
        where = f" on {self.mountpoint}" if self.mountpoint else ""
        return f"{self.signal}{where} fell below the {self.kind} threshold of {self.threshold}"


class UnderPressure(Cause, frozen=True):
    conditions: dict[str, ThresholdCrossed]

    def __str__(self) -> str:
        names = sorted(self.conditions)
        thresholds = "; ".join(str(self.conditions[name]) for name in names)
        return f"The node had condition: [{' '.join(names)}]. {thresholds}."


class OutOfResource(Cause, frozen=True):
    resource: str
    figures: str

    def __str__(self) -> str:
        return self.figures


class NumaFit(Struct, frozen=True, rename="camel"):
    """How one resource of a container stands with the NUMA nodes."""

    resource: str
    requested: int
    free: dict[int, int]  # by NUMA node
    fits_on: tuple[tuple[int, ...], ...] | None  # the narrowest sets of nodes that have room; None: not asked

    def __str__(self) -> str:
        is_bytes = self.resource != "cpu" and "/" not in self.resource
        requested, *free = map(format_bytes if is_bytes else str, (self.requested, *self.free.values()))
        room = ", ".join(f"{amount} on node {node}" for node, amount in zip(self.free, free, strict=True))
        places = " or ".join("+".join(map(str, nodes)) for nodes in self.fits_on or ())
        verdict = "" if self.fits_on is None else f" fits on node {places}" if places else " fits nowhere"
        return f"{self.resource}: {requested}{verdict} (free: {room})"


Manager = Literal["cpu", "memory", "topology"]


class NumaMisfit(Cause, frozen=True):
    """The CPU, memory or topology manager refuses a pod."""

    reason: str
    fault: str  # the kubelet's words
    remedy: str
    container: str  # empty: the pod as a whole
    fits: tuple[NumaFit, ...]
    manager: Manager = "topology"  # the one that refuses

    @property
    def who(self) -> str:
        return f"Container {self.container}" if self.container else "The pod"

    def __str__(self) -> str:
        return f"{self.fault}. {self.who} asks for {'; '.join(map(str, self.fits))}. {self.remedy}"


Shortage = UnderPressure | OutOfResource | NumaMisfit


# Why the agent itself fails a pod. Each has the `reason` of the pod's status.


class Overuse(Struct, frozen=True):
    kind: Literal["Pod", "Container"]
    name: str
    usage: str  # a quantity, as is the request
    request: str


class PressureEviction(Cause, frozen=True):
    reason: ClassVar[str] = EVICTED
    resource: str
    threshold: ThresholdCrossed
    figures: str  # what was available, and what was needed
    choice: str  # why this pod
    quantities: tuple[str, str] | None = None  # the threshold, and what was available. Older records lack it
    overuses: tuple[Overuse, ...] = ()

    @property
    def shortage(self) -> str:
        return f"The node was low on resource: {self.resource}. {self.threshold} ({self.figures})."

    def __str__(self) -> str:
        opening = f"The node was low on resource: {self.resource}. "
        if self.quantities:
            opening += "Threshold quantity: {}, available: {}. ".format(*self.quantities)
        for each in self.overuses:
            opening += f"{each.kind} {each.name} was using {each.usage}, request is {each.request},"
            opening += f" has larger consumption of {self.resource}. "
        return f"{opening}{self.threshold} ({self.figures}). {self.choice}"


class StorageLimitEviction(Cause, frozen=True):
    reason: ClassVar[str] = EVICTED
    excess: str

    def __str__(self) -> str:
        return self.excess


class Preempted(Cause, frozen=True):
    reason: ClassVar[str] = "Preempting"

    def __str__(self) -> str:
        return "Preempted in order to admit critical pod"


class NodeShutdown(Cause, frozen=True):
    reason: ClassVar[str] = "Terminated"

    def __str__(self) -> str:
        return "Pod was terminated in response to imminent node shutdown."


class DeadlineExceeded(Cause, frozen=True):
    reason: ClassVar[str] = "DeadlineExceeded"

    def __str__(self) -> str:
        return "Pod was active on the node longer than the specified deadline"


class SandboxLost(Cause, frozen=True):
    reason: ClassVar[str] = "SandboxLost"

    def __str__(self) -> str:
        return "The pod's sandbox died, and restartPolicy Never forbids starting over"


class Rejected(Cause, frozen=True):
    """Refused for good. Under pressure its reason is Evicted, as in the kubelet, though it never ran."""

    reason: str
    grounds: str
    shortage: Shortage | None = None

    def __str__(self) -> str:
        return f"Pod was rejected: {self.grounds}"


class DeletedBeforeStart(Cause, frozen=True):
    reason: ClassVar[str] = "DeletedBeforeStart"
    grounds: str  # why it waited

    def __str__(self) -> str:
        return f"The pod was deleted while it waited. {self.grounds}"


class OtherFailure(Cause, frozen=True):
    """From a record whose cause this release does not know."""

    reason: str
    text: str

    def __str__(self) -> str:
        return self.text


FailureCause = (
    PressureEviction
    | StorageLimitEviction
    | Preempted
    | NodeShutdown
    | DeadlineExceeded
    | SandboxLost
    | Rejected
    | DeletedBeforeStart
    | OtherFailure
)


# Why a step waits to be tried again. Each has the `reason` of the container's status.

PullFault = Literal["denied", "notFound", "diskFull", "unreachable", "other"]


def rpc_error(code: str, text: str) -> str:
    """A runtime's error as Go prints it."""
    return f"rpc error: code = {code} desc = {text}"


class StepFailed(Quoting, frozen=True):
    reason: str
    attempt: str = ""  # what could not be done
    rpc_code: str = ""  # if `output` is the runtime's answer

    @property
    def headline(self) -> str:
        return self.attempt


class ImageAbsent(Cause, frozen=True):
    reason: ClassVar[str] = "ErrImageNeverPull"
    image: str
    is_withheld: bool = False  # it is there, but not for this pod, whose status must not tell so

    def __str__(self) -> str:
        return f'Container image "{self.image}" is not present with pull policy of Never'


class PullBackOff(Quoting, frozen=True):
    reason: ClassVar[str] = "ImagePullBackOff"
    image: str  # the container's own, or a volume's
    fault: PullFault
    pull_reason: str

    @property
    def notice(self) -> str:
        return f'Back-off pulling image "{self.image}"'

    @property
    def headline(self) -> str:
        return f"{self.notice}: {self.pull_reason}"


BackoffCause = StepFailed | ImageAbsent | PullBackOff


# The rest are only ever events.


class PullFailed(Quoting, frozen=True):
    image: str
    fault: PullFault

    @property
    def headline(self) -> str:
        return f'Failed to pull image "{self.image}"'


class ProbeTryFailed(Quoting, frozen=True):
    probe: ProbeKind
    is_error: bool = False  # it could not be tried, and so does not count
    kubelet_output: str = ""  # where the kubelet would put it otherwise

    @property
    def headline(self) -> str:
        return f"{self.probe} probe {'errored' if self.is_error else 'failed'}"


class HookFailed(Quoting, frozen=True):
    hook: Literal["PostStart", "PreStop"]

    @property
    def headline(self) -> str:
        return f"{self.hook}Hook failed"


class ContainerExited(Cause, frozen=True):
    container: str
    exit_code: int
    runtime_reason: str

    def __str__(self) -> str:
        return f"Container {self.container} exited with code {self.exit_code} ({self.runtime_reason})"


RemovalTrigger = Literal["age", "highMark", "eviction"]


class ImageRemoved(Cause, frozen=True):
    image: str
    trigger: RemovalTrigger
    figures: str
    handler: str = ""

    def __str__(self) -> str:
        copy = f" for handler {self.handler}" if self.handler else ""
        return f"Removed {self.image}{copy}: {self.figures}"
