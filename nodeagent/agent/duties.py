"""What a part of the agent does for as long as it runs, and what it finds wrong."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from nodeagent.model.problem import Problem

Loop = Callable[[], Coroutine[Any, Any, NoReturn]]
ProblemSource = Callable[[], Iterable[Problem]]


@dataclass(frozen=True)
class Duties:
    loops: Mapping[str, Loop] = field(default_factory=dict)
    problem_sources: tuple[ProblemSource, ...] = ()

    def __add__(self, other: "Duties") -> "Duties":
        assert self.loops.keys().isdisjoint(other.loops), "one loop would replace another"
        return Duties({**self.loops, **other.loops}, self.problem_sources + other.problem_sources)

    def problems(self) -> list[Problem]:
        return [problem for source in self.problem_sources for problem in source()]

    async def run(self) -> NoReturn:
        """Until cancelled. A loop that ends in any way ends them all, so that systemd starts afresh."""
        async with asyncio.TaskGroup() as tasks:
            for name, loop in self.loops.items():
                tasks.create_task(_never_ending(name, loop), name=name)
        raise AssertionError("no loop may return")


async def _never_ending(name: str, loop: Loop) -> NoReturn:
    """A TaskGroup takes no notice of a task that returns, or that awaited something which was cancelled."""
    try:
        await loop()
    except asyncio.CancelledError as stray:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError(f"the loop {name!r} was cancelled from within") from stray
    raise RuntimeError(f"the loop {name!r} has ended")
