"""Threads for blocking work: one or two as a rule, and more only while those are stuck."""

import asyncio
import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 256
_USUAL_THREADS = 2
_STALL_SECONDS = 0.05
_IDLE_SECONDS = 30.0

Ended = Callable[[Any, BaseException | None], None]  # takes what the work returned, or what it raised
_Job = tuple[Callable[[], object], Ended, asyncio.AbstractEventLoop]

log = logging.getLogger(__name__)


class Threads:
    """They are daemons, so a call that hangs on a dead disk does not keep the agent from exiting."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0
        self._taken = 0
        self._added_at = 0.0
        self._is_refused = False
        self._stall_check: asyncio.TimerHandle | None = None

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling drops work that has not begun; work that has runs to its end."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def ended(result: T, error: BaseException | None) -> None:
            if future.cancelled():
                return
            if error:
                future.set_exception(error)
            else:
                future.set_result(result)

        self.submit(lambda: future.cancelled() or work(*args, **kwargs), ended)
        return await future

    def submit(self, work: Callable[[], object], ended: Ended) -> None:
        """`ended` is called on the loop."""
        with self._lock:
            self._unfinished += 1
            if self._threads < min(self._unfinished, _USUAL_THREADS):
                self._add_thread()
            must_wait = self._unfinished > self._threads
            self._jobs.put((work, ended, asyncio.get_running_loop()))
        if must_wait and self._stall_check is None:
            self._check_soon()

    def _check_soon(self) -> None:
        self._stall_check = asyncio.get_running_loop().call_later(_STALL_SECONDS, self._check, self._taken)

    def _check(self, taken_before: int) -> None:
        self._stall_check = None
        if self._jobs.empty():
            return
        self._check_soon()
        with self._lock:
            if self._taken == taken_before and self._threads < MOST_THREADS:
                self._add_thread()

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="offload", daemon=True).start()
        except RuntimeError as error:  # the stall check tries again
            if not self._is_refused:
                log.warning("disk work waits for a thread (%s); is the node out of PIDs?", error)
            self._is_refused = True
            return
        self._threads, self._is_refused, self._added_at = self._threads + 1, False, time.monotonic()

    def _serve(self) -> None:
        while True:
            try:
                self._do(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._jobs.empty() and self._threads > 1:
                        self._threads -= 1
                        return
            # Steady work goes to each thread in turn, so that none would ever have been idle for long.
            if self._threads > _USUAL_THREADS and time.monotonic() > self._added_at + _IDLE_SECONDS:
                with self._lock:
                    if self._threads - self._unfinished > _USUAL_THREADS:
                        self._threads -= 1
                        return

    def _do(self, work: Callable[[], object], ended: Ended, loop: asyncio.AbstractEventLoop) -> None:
        self._taken += 1
        outcome = _outcome_of(work)
        with self._lock:
            self._unfinished -= 1
        # Last, so that this thread is asleep by the time that the loop wants the GIL.
        with contextlib.suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(ended, *outcome)


def _outcome_of(work: Callable[[], object]) -> tuple[object, BaseException | None]:
    try:
        return work(), None
    except StopIteration as error:  # which a future refuses to carry
        return None, RuntimeError(repr(error))
    except BaseException as error:
        return None, error
