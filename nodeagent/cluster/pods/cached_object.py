"""The latest answer to one question, shared by all who ask it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nodeagent.cluster.errors import ApiError, Forbidden
from nodeagent.pods.references import NO_ANSWER, Unanswered

PATIENCE = 5  # seconds that pods wait for a first answer before they say that there is none


class CachedObject:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.answer: Any = NO_ANSWER
        self._changed = changed
        self._heard: asyncio.Event | None = None  # only while someone may wait: there is a feed for each pod
        self._patient_until = 0.0

    def expect(self) -> None:
        """The question is about to be put."""
        self._heard = self._heard or asyncio.Event()
        self._patient_until = asyncio.get_running_loop().time() + PATIENCE

    async def wait(self) -> None:
        if self._heard:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._patient_until):
                    await self._heard.wait()

    def give(self, answer: object) -> None:
        self._stop_waiting()
        if answer != self.answer:
            self.answer = answer
            self._changed()

    def fail(self, error: ApiError) -> None:
        """An answer that we have stays good."""
        if isinstance(self.answer, Unanswered):
            self.answer = Unanswered(str(error))
        if not isinstance(error, Forbidden):  # the authorizer hears of a new pod when we do, or just after
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        if self._heard:
            self._heard.set()
            self._heard = None
