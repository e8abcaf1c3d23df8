"""What a part of the agent does for as long as it runs, and what it finds wrong."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from nodeagent.model.problem import Problem
from nodeagent.waiting import Live, Wakeup

Loop = Callable[[], Coroutine[Any, Any, NoReturn]]
_Work = Callable[[], Coroutine[Any, Any, None]]
ProblemSource = Callable[[], Iterable[Problem]]


class OnDemand(NamedTuple):
    """A loop that has no task until it is needed. It may return while it is not, and then starts anew."""

    is_needed: Live[bool]
    run: _Work


@dataclass(frozen=True)
class Duties:
    loops: Mapping[str, Loop | OnDemand] = field(default_factory=dict)
    problem_sources: tuple[ProblemSource, ...] = ()

    def __add__(self, other: "Duties") -> "Duties":
        assert self.loops.keys().isdisjoint(other.loops), "one loop would replace another"
        return Duties({**self.loops, **other.loops}, self.problem_sources + other.problem_sources)

    def problems(self) -> list[Problem]:
        return [problem for source in self.problem_sources for problem in source()]

    async def run(self) -> NoReturn:
        """Until cancelled. A loop that ends in any way ends them all, so that systemd starts afresh."""
        on_demand = {name: loop for name, loop in self.loops.items() if isinstance(loop, OnDemand)}
        async with asyncio.TaskGroup() as tasks:
            for name, loop in self.loops.items():
                if not isinstance(loop, OnDemand):
                    tasks.create_task(_supervised(name, loop), name=name)
            if on_demand:
                await _start_when_needed(on_demand, tasks)
        raise AssertionError("no loop may return")


async def _start_when_needed(loops: Mapping[str, OnDemand], tasks: asyncio.TaskGroup) -> NoReturn:
    wakeup, running = Wakeup(), set[str]()

    async def run(name: str, loop: OnDemand) -> None:
        await _supervised(name, loop.run, lambda: not loop.is_needed.value)
        running.remove(name)

    for loop in loops.values():
        loop.is_needed.subscribe(wakeup.set)
    while True:
        for name, loop in loops.items():
            if loop.is_needed.value and name not in running:
                running.add(name)
                tasks.create_task(run(name, loop), name=name)
        await wakeup.wait()


async def _supervised(name: str, work: _Work, may_end: Callable[[], bool] = lambda: False) -> None:
    """A TaskGroup takes no notice of a task that returns, or that awaited something which was cancelled."""
    try:
        await work()
    except asyncio.CancelledError as stray:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError(f"the loop {name!r} was cancelled from within") from stray
    if not may_end():
        raise RuntimeError(f"the loop {name!r} has ended")
