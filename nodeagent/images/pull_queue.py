"""Runs pulls in order of arrival, within the limits on parallelism and rate, and shares them."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from msgspec import Struct

from nodeagent.backoff import TokenBucket
from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.waiting import Live


class RateExceeded(Exception):
    """As in the kubelet, a pull beyond registryPullQPS fails; it does not wait."""


class Pulled(Struct, frozen=True):
    image_id: str
    seconds: float  # without the wait for a turn


class _Pull:
    task: asyncio.Task[Pulled]

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.turn = asyncio.Event()
        self.waiters = 0


class PullQueue:
    def __init__(self, settings: Live[Settings], clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._pulls: list[_Pull] = []  # those that run come first
        self._bucket = TokenBucket(settings.value.pulls.qps, settings.value.pulls.burst)
        settings.subscribe(self._give_turns)

    async def pull(self, key: Hashable, fetch: Callable[[], Awaitable[str]], fresh: bool) -> Pulled:
        """Join a pull of the same key, or queue `fetch`. It ends when nobody waits for it any more.

        `fresh` joins only a pull that has not begun: an earlier one may have read the tag before it moved.
        """
        joinable = (p for p in self._pulls if p.key == key and not (fresh and p.turn.is_set()))
        pull = next(joinable, None) or self._enqueue(key, fetch)
        pull.waiters += 1
        try:
            return await asyncio.shield(pull.task)
        finally:
            pull.waiters -= 1
            if not pull.waiters:
                pull.task.cancel()
                self._leave(pull)

    def _enqueue(self, key: Hashable, fetch: Callable[[], Awaitable[str]]) -> _Pull:
        pull = _Pull(key)
        pull.task = asyncio.create_task(self._run(pull, fetch), name="pull")
        self._pulls.append(pull)
        self._give_turns()
        return pull

    async def _run(self, pull: _Pull, fetch: Callable[[], Awaitable[str]]) -> Pulled:
        try:
            await pull.turn.wait()
            self._spend_token()
            began = self._clock.monotonic()
            return Pulled(await fetch(), self._clock.monotonic() - began)
        finally:
            self._leave(pull)

    def _leave(self, pull: _Pull) -> None:
        if pull in self._pulls:
            self._pulls.remove(pull)
            self._give_turns()

    def _give_turns(self) -> None:
        for pull in self._pulls[: self._settings.value.pulls.max_parallel or None]:
            pull.turn.set()

    def _spend_token(self) -> None:
        limits = self._settings.value.pulls
        self._bucket.set_limits(limits.qps, limits.burst)
        if limits.qps and not (limits.burst and self._bucket.try_take()):
            raise RateExceeded("pull QPS exceeded")
