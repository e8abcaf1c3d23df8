"""The one way in which set-up, and any other step of a pod, fails."""

import errno
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.host.seam import RemediedError
from nodeagent.model.causes import StepFailed
from nodeagent.model.event_causes import MountFailed, MountStage

MOUNT_FAILED = "FailedMount"
SANDBOX_FAILED = "FailedCreatePodSandBox"
CONFIG_FAILED = "CreateContainerConfigError"
CLEANUP_FAILED = "FailedCleanup"

Job = tuple[str, Callable[[], Awaitable[None]]]  # what it does, in words

_NEEDS_ROOT = "run the agent as root, in the runtime's mount namespace"
_REMOUNT = "the server of its mount has gone, so mount it again"
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "free some space on that filesystem",
    errno.EDQUOT: "free some space on that filesystem",
    errno.EROFS: "make that filesystem writable",
    errno.EACCES: _NEEDS_ROOT,
    errno.EPERM: _NEEDS_ROOT,
    errno.EBUSY: "stop whatever still uses it",
    errno.ENOENT: "create it, or correct the path",
    errno.ENOTDIR: "a file stands where a folder is needed",
    errno.ENOTCONN: _REMOUNT,
    errno.ESTALE: _REMOUNT,
    errno.ENAMETOOLONG: "choose a shorter name",
}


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


@contextmanager
def failing_as(reason: str, what: str) -> Iterator[None]:
    """Turns what the host refuses (OSError) and what the pod gets wrong (ValueError) into a SetupError."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = _describe(error) if isinstance(error, OSError) else str(error)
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


async def attempt_all(jobs: Iterable[Job]) -> None:
    """Of a clean-up: one that fails must not keep the others from freeing space. Raises the first failure."""
    failures = []
    for what, job in jobs:
        try:
            with failing_as(CLEANUP_FAILED, f"cannot {what}"):
                await job()
        except SetupError as error:
            failures.append(error)
    if failures:
        raise failures[0]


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


def _describe(error: OSError) -> str:
    text = ": ".join(str(part) for part in (error.filename, error.strerror) if part) or str(error)
    remedy = None if isinstance(error, RemediedError) else _REMEDIES.get(error.errno)
    return f"{text}; {remedy}" if remedy else text
