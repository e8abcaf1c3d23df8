"""Threads for blocking work: one or two as a rule, and more only while those are stuck."""

import asyncio
import contextlib
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 256
_USUAL_THREADS = 2
_STALL_SECONDS = 0.05
_IDLE_SECONDS = 30.0

log = logging.getLogger(__name__)


class Threads:
    """They are daemons, so a call that hangs on a dead disk does not keep the agent from exiting."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0
        self._taken = 0
        self._is_refused = False
        self._stall_check: asyncio.TimerHandle | None = None

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling drops work that has not begun; work that has runs to its end."""
        return await asyncio.wrap_future(self.submit(lambda: work(*args, **kwargs)))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._jobs.put((future, work))
            self._unfinished += 1
            if self._threads < min(self._unfinished, _USUAL_THREADS):
                self._add_thread()
            must_wait = self._unfinished > self._threads
        if must_wait and self._stall_check is None:
            self._check_soon()
        return future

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
        self._threads, self._is_refused = self._threads + 1, False

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                self._do(*self._jobs.get(timeout=_IDLE_SECONDS))
                continue
            with self._lock:
                if self._jobs.empty() and self._threads > 1:
                    self._threads -= 1
                    return

    def _do(self, future: Future[T], work: Callable[[], T]) -> None:
        self._taken += 1
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lock:
                self._unfinished -= 1
