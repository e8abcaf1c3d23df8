"""The one way in which set-up, and any other step of a pod, fails."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.state import RuntimeInfo
from nodeagent.host.remedies import with_remedy
from nodeagent.model.causes import StepFailed
from nodeagent.model.event_causes import MountFailed, MountStage

MOUNT_FAILED = "FailedMount"
SANDBOX_FAILED = "FailedCreatePodSandBox"
CONFIG_FAILED = "CreateContainerConfigError"
CLEANUP_FAILED = "FailedCleanup"
UNPREPARE_FAILED = "FailedUnprepareDynamicResources"
NETWORK_NOT_READY = "NetworkNotReady"

Job = tuple[str, Callable[[], Awaitable[None]]]  # what it does, in words


class SetupError(Exception):
    """`reason` is one CamelCase word for events and statuses; `message` names the cause and the remedy."""

    def __init__(self, reason: str, message: str, attempt: str = "", rpc_code: str = "") -> None:
        """`attempt` says what could not be done, and goes in front."""
        super().__init__(reason, message)
        self.cause = StepFailed(message, reason, attempt, rpc_code)
        self.reason = reason
        self.message = str(self.cause)

    def __str__(self) -> str:
        return self.message


class VolumesPending(SetupError):
    """The volume manager is still at work. It journals its own failures, and has the step tried again."""


@contextmanager
def failing_as(reason: str, what: str) -> Iterator[None]:
    """Turns what the host refuses (OSError) and what the pod gets wrong (ValueError) into a SetupError."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = with_remedy(error) if isinstance(error, OSError) else str(error)
        raise SetupError(reason, cause, what) from error


class ClaimFault(ValueError):
    """`volume` is the PersistentVolume, once that is known."""

    def __init__(self, message: str, stage: MountStage, volume: str = "") -> None:
        super().__init__(message)
        self.stage, self.volume = stage, volume


@contextmanager
def mount_fails_as(what: str, volume: str) -> Iterator[None]:
    """As `failing_as`, for work on one of the pod's volumes."""
    try:
        with failing_as(MOUNT_FAILED, f'{what} "{volume}"'):
            yield
    except SetupError as error:
        fault, cause = error.__cause__, error.cause
        stage, named = (fault.stage, fault.volume) if isinstance(fault, ClaimFault) else ("setUp", "")
        error.cause = MountFailed(
            cause.output, cause.reason, cause.attempt, volume=named or volume, stage=stage
        )
        raise


@contextmanager
def step_fails_as(reason: str, what: str = "") -> Iterator[None]:
    """Turns what the runtime or the host refuses into a SetupError. An outage is no failure of the step."""
    try:
        yield
    except Unavailable:
        raise
    except (RuntimeFailure, OSError) as error:
        code = error.code if isinstance(error, RuntimeFailure) else ""
        raise SetupError(reason, str(error), what, code) from error


def require_cdi(what: str, runtime: RuntimeInfo) -> None:
    """A runtime without CDI would start the container without its devices."""
    if runtime.cdi:
        return
    if runtime.name != "containerd" or runtime.is_containerd_before(1, 7):
        remedy = "Use containerd 1.7 with enable_cdi = true, or 2.0 or later."
    else:
        remedy = "Set enable_cdi = true in the CRI section of its config.toml, and restart it."
    ignorer = f"{runtime.name} {runtime.version}"
    raise SetupError(CONFIG_FAILED, f"{what} comes through CDI, which {ignorer} would ignore. {remedy}")


async def attempt_all(jobs: Iterable[Job]) -> None:
    """Of a clean-up: one that fails must not keep the others from freeing space.

    Raises the first failure, or that of a claim, since the pod's status depends on it.
    """
    failures = []
    for what, job in jobs:
        try:
            with failing_as(CLEANUP_FAILED, f"cannot {what}"):
                await job()
        except SetupError as error:
            failures.append(error)
    if failures:
        raise max(failures, key=lambda failure: failure.reason == UNPREPARE_FAILED)


async def each_despite_mounts(jobs: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """Of a set-up: a volume that cannot be mounted holds up no other job. Raises the first failure."""
    failures = []
    for job in jobs:
        try:
            await job()
        except SetupError as error:
            failures.append(error)
            if error.reason != MOUNT_FAILED:
                break
    if failures:
        raise failures[0]
