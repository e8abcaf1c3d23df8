"""How a step fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.pods.errors import SetupError


class StepFailed(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


@contextmanager
def fails_as(reason: str, prefix: str = "") -> Iterator[None]:
    """An outage is no failure of the step, so Unavailable passes through."""
    try:
        yield
    except Unavailable:
        raise
    except SetupError as error:
        raise StepFailed(error.reason, error.message) from error
    except (RuntimeFailure, OSError) as error:
        raise StepFailed(reason, f"{prefix}{error}") from error
