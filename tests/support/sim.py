"""Unit tests on virtual time.

    @simulated
    async def test_something(world):
        part = Part(world.settings, world.host, world.clock, world.journal)
        world.start(part.run())
        await asyncio.sleep(30 * DAY)
        assert world.reasons() == ["Done"]

`world` is optional, and pytest's fixtures and parameters work beside it.
"""

import asyncio
import functools
import inspect

import msgspec

from nodeagent.config.settings import Settings
from nodeagent.journal import Journal
from nodeagent.sim.clock import SimClock, run_simulated
from nodeagent.sim.host import SimHost
from nodeagent.sim.identity import LONE_NODE
from nodeagent.waiting import Live

MINUTE, HOUR, DAY = 60, 3600, 86400
MIB, GIB = 1 << 20, 1 << 30


class World:
    """A simulated node. `runtime` and `view` are built at first use, so add disks before that."""

    def __init__(self, identity=LONE_NODE):
        self.clock = SimClock(identity=identity)
        self.host = SimHost(self.clock, identity)
        self.files = self.host.files
        self.journal = Journal(self.clock)
        self.settings = Live(Settings())
        self._tasks = []

    @functools.cached_property
    def runtime(self):
        from nodeagent.sim.runtime import SimRuntime

        return SimRuntime(self.host, self.clock)

    @functools.cached_property
    def view(self):
        """A RuntimeView that is running."""
        from nodeagent.cri.view import RuntimeView

        view = RuntimeView(self.runtime)
        self.start(view.run())
        return view

    def configure(self, **changes):
        """Replace settings. A dict changes fields of a section: `configure(image_gc={"maximum_age": 60})`."""
        self.settings.replace(_changed(self.settings.value, changes))

    def start(self, coroutine):
        """Run it until the test ends or the task is cancelled. If it raises, the test fails."""
        task = asyncio.create_task(coroutine)
        self._tasks.append(task)
        return task

    def reasons(self):
        return [event.reason for event in self.journal.events()]

    async def close(self):
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


def _changed(value, changes):
    fields = {}
    for name, change in changes.items():
        old = getattr(value, name)
        is_section = isinstance(change, dict) and isinstance(old, msgspec.Struct)
        fields[name] = _changed(old, change) if is_section else change
    return msgspec.structs.replace(value, **fields)


async def until(condition, within=60.0):
    """Wait for `condition()` to be true and return its value; fail after `within` seconds."""
    loop = asyncio.get_running_loop()
    start = loop.time()
    while not (value := condition()):
        waited = loop.time() - start
        assert waited < within, f"still false after {within} s"
        await asyncio.sleep(max(0.01, waited / 100))
    return value


def simulated(test):
    """Run an `async def` test on virtual time."""
    signature = inspect.signature(test)

    async def main(args, kwargs):
        world = World()
        if "world" in signature.parameters:
            kwargs = {**kwargs, "world": world}
        try:
            await test(*args, **kwargs)
        finally:
            await world.close()

    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        run_simulated(main(args, kwargs))

    del wrapper.__wrapped__  # or pytest would take it for a coroutine
    others = [parameter for name, parameter in signature.parameters.items() if name != "world"]
    wrapper.__signature__ = signature.replace(parameters=others)
    return wrapper
