"""Waiting on conditions, so that no test needs a fixed sleep."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str | Callable[[], str], timeout: float = 30.0) -> T:
    """Calls `condition` until it returns something true, and returns that.

    An OSError (a file or server that is not there yet) counts as "not yet". Past the deadline the test
    fails with "timed out ... waiting for <what>"; `what` may be a function, to describe the latest state.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if outcome := condition():
                return outcome
            last: object = outcome
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            subject = what() if callable(what) else what
            raise AssertionError(f"timed out after {timeout:g} s waiting for {subject}; last: {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


def comes_true(condition: Callable[[], object], timeout: float) -> bool:
    """For what may rightly never happen: whether it did in that time."""
    deadline = time.monotonic() + timeout
    while not (outcome := condition()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return bool(outcome)
