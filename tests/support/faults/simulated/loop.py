"""An event loop on virtual time whose every choice is repeatable, and which knows whose each task is.

It keeps asyncio's promise that callbacks run in order. With no sockets to watch, it takes half the CPU.
"""

import asyncio
import contextvars
import gc
import heapq
import itertools
import sys
import traceback
from collections import deque

OWNER = contextvars.ContextVar("owner", default=None)  # an AgentProcess, or None for the world around it

_SHORTEST_SLEEP = 1e-6  # or waiting out a remainder that is lost in rounding would never end
_MOST_CALLBACKS = 500_000  # a hundred times what a seed takes


class Spinning(Exception):
    pass


class _Callback:
    __slots__ = ("args", "context", "due", "function")

    def __init__(self, function, args, context, due=None):
        self.function, self.args, self.due = function, args, due
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.function = self.args = None

    def when(self):
        return self.due

    def cancelled(self):
        return self.function is None


class _NumberedTask(asyncio.Task):
    """asyncio keeps tasks in sets, so a TaskGroup would cancel them in the order of their addresses."""

    def __init__(self, number, coroutine, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class RepeatableLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.complain = print  # of an exception that nobody has caught
        self._now = 0.0
        self._ready, self._timers = deque(), []
        self._numbers = itertools.count()

    def run(self, coroutine):
        """As `asyncio.run`. The collector is off, since when it runs depends on earlier seeds."""
        hooks, collects = sys.get_asyncgen_hooks(), gc.isenabled()
        sys.set_asyncgen_hooks(None, lambda generator: self.create_task(generator.aclose()))
        gc.disable()
        asyncio._set_running_loop(self)
        try:
            return self._complete(self.create_task(coroutine))
        finally:
            self.complain = lambda _: None
            while tasks := sorted(asyncio.all_tasks(self), key=hash):
                for task in tasks:
                    task.cancel()
                self._complete(asyncio.gather(*tasks, return_exceptions=True))
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(*hooks)
            if collects:
                gc.enable()

    def _complete(self, future):
        ready, timers = self._ready, self._timers
        for _ in range(_MOST_CALLBACKS):
            if ready:
                callback = ready.popleft()
            elif future.done():
                return future.result()
            else:
                self._now, _, callback = heapq.heappop(timers)
            if callback.function is not None:
                try:
                    callback.context.run(callback.function, *callback.args)
                except (Exception, asyncio.CancelledError) as error:
                    report = {"message": "a callback has failed", "exception": error}
                    callback.context.run(self.call_exception_handler, report)
        raise Spinning(f"{_MOST_CALLBACKS} callbacks have run by {self._now:.1f} s")

    def time(self):
        return self._now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := _Callback(callback, args, context))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        when = self._now + (delay if delay > _SHORTEST_SLEEP else _SHORTEST_SLEEP)
        heapq.heappush(
            self._timers, (when, next(self._numbers), handle := _Callback(callback, args, context, when))
        )
        return handle

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self._now, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = _NumberedTask(next(self._numbers), coro, loop=self, name=name, context=context)
        if owner := OWNER.get() if context is None else context.get(OWNER):
            owner.adopt(task)
        return task

    def call_exception_handler(self, context):
        if not is_a_corpse():
            error = context.get("exception")
            self.complain(
                f"{context['message']}\n{''.join(traceback.format_exception(error)) if error else ''}"
            )

    def get_debug(self):
        return False

    def is_closed(self):
        return False


def outside(coroutine):
    """A task that goes on when the agent dies."""
    return asyncio.create_task(coroutine, context=contextvars.Context())


def is_a_corpse():
    """Whether the code that runs now is that of an agent that has been killed."""
    return (owner := OWNER.get()) is not None and owner.is_dead


class AgentProcess:
    """Python runs the `finally` blocks of a dead agent, too. Its seams see to it that they reach nothing."""

    def __init__(self):
        self.is_dead = False
        self.died = asyncio.Event()
        self.tasks = {}
        self.context = contextvars.Context()
        self.context.run(OWNER.set, self)

    def start(self, coroutine):
        return asyncio.create_task(coroutine, context=self.context.copy())

    def adopt(self, task):
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        if self.is_dead:
            task.cancel()

    def kill(self):
        self.is_dead = True
        self.died.set()
        for task in self.tasks:
            task.cancel()

    def require_alive(self):
        if self.is_dead:
            raise asyncio.CancelledError

    def _forget(self, task):
        del self.tasks[task]
        if self.is_dead and not task.cancelled():
            task.exception()  # how its corpse unwinds is of no interest
