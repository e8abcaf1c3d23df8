"""How a step fails, and how one is cancelled safely."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.pods.setup.errors import SetupError

T = TypeVar("T")

CANCEL_PATIENCE = 10  # seconds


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


async def uninterrupted(call: Coroutine[Any, Any, T]) -> T:
    """Let a call that makes something end before a cancellation does: a half-made thing is the hard case."""
    task = asyncio.ensure_future(call)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=CANCEL_PATIENCE)
        if not task.cancel() and not task.cancelled():
            task.exception()  # looked at; the next observation shows what came of it
        raise
