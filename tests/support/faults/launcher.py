"""The real agent, with a clock that can be set and runtime calls that can time out yet succeed.

It is steered through files in CONTROLS. An order is removed when it has been carried out.
"""

import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import sys
from pathlib import Path

from nodeagent.agent.daemon import real_seams, run_agent
from nodeagent.config.load import load
from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.host.clock import SystemClock

CONTROLS = "/run/nodeagent/faults"
CLOCK_OFFSET = f"{CONTROLS}/clock-offset"  # seconds
TASKS = f"{CONTROLS}/tasks"  # their names, written on SIGUSR1


def time_out_order(operation, succeeds):
    """`succeeds` is "before" or "after" the caller hears of the timeout."""
    return f"{CONTROLS}/time-out-{operation}-{succeeds}"


def _taken(order):
    with contextlib.suppress(FileNotFoundError):
        os.unlink(order)
        return True
    return False


class SettableClock(SystemClock):
    def wall(self):
        return super().wall() + float(Path(CLOCK_OFFSET).read_text())


class LateRuntime:
    OPERATIONS = (
        *("run_sandbox", "create_container", "start_container"),
        *("stop_container", "stop_sandbox", "remove_sandbox"),
    )

    def __init__(self, runtime):
        self._runtime = runtime
        self._late = set()

    def __getattr__(self, name):
        method = getattr(self._runtime, name)

        async def call(*arguments):
            if _taken(time_out_order(name, "before")):
                await method(*arguments)
            elif _taken(time_out_order(name, "after")):
                self._late.add(task := asyncio.create_task(_unheard(method(*arguments))))
                task.add_done_callback(self._late.discard)
            else:
                return await method(*arguments)
            raise TimedOut(f"{name} got no answer in time")

        return call if name in self.OPERATIONS else method


async def _unheard(call):
    with contextlib.suppress(RuntimeFailure):
        await call


def _list_tasks():
    draft = Path(f"{TASKS}.draft")
    draft.write_text(json.dumps([task.get_name() for task in asyncio.all_tasks()]))
    draft.rename(TASKS)


def _leak():
    """To show that the checks notice."""
    for _ in range(30):
        os.open(os.devnull, os.O_RDONLY)
        asyncio.get_running_loop().create_task(asyncio.sleep(86400))


@contextlib.asynccontextmanager
async def _steered_seams(settings):
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, _list_tasks)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, _leak)
    async with real_seams(settings) as seams:
        yield dataclasses.replace(seams, runtime=LateRuntime(seams.runtime), clock=SettableClock())


if __name__ == "__main__":
    run_agent(load(sys.argv[1:]), sys.argv[1:], _steered_seams)
