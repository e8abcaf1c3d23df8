"""Deletes the ResourceSlices of drivers that have gone, so that the scheduler sends no pod for them."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from nodeagent.backoff import Backoff
from nodeagent.dra.cluster import ClaimApi, ClusterAway, DraFault
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.waiting import Live, Wakeup

log = logging.getLogger(__name__)

GRACE_SECONDS = 30  # the kubelet's: time for a driver's container to restart
_ALL = ""


class SliceCleaner:
    def __init__(self, api: ClaimApi, random: Random, journal: Journal) -> None:
        self._api, self._journal = api, journal
        self._backoff, self._wakeup = Backoff(1, 300, random), Wakeup()
        self._present = Counter[str]()  # endpoints, by driver
        # Any driver may have gone while we were away. Those that run see it, and publish theirs again.
        self._due = {_ALL: 0.0}
        self.has_work = Live(True)

    @contextmanager
    def driver_present(self, name: str) -> Iterator[None]:
        self._present[name] += 1
        self._due.pop(name, None)
        try:
            yield
        finally:
            self._present -= Counter([name])
            if name not in self._present:
                self._due[name] = asyncio.get_running_loop().time() + GRACE_SECONDS
                self._wakeup.set()
                self.has_work.replace(True)

    async def run(self) -> None:
        """Until no deletion is due."""
        now = asyncio.get_running_loop().time
        while self._due:
            name = min(self._due, key=self._due.__getitem__)
            if self._due[name] > now():
                await self._wakeup.wait(self._due[name] - now())
                continue
            was_due, is_done = self._due[name], await self._delete(name)
            if self._due.get(name) != was_due:
                continue  # it has come back meanwhile
            if is_done:
                del self._due[name]
            else:
                self._due[name] = now() + self._backoff.next()
        self.has_work.replace(False)

    async def _delete(self, name: str) -> bool:
        """False if it must be tried again."""
        try:
            await self._api.delete_slices(name)
        except ClusterAway:  # others tell of an outage
            return False
        except DraFault as fault:
            if name != _ALL:
                self._journal.warning(NODE, "FailedResourceSliceCleanup", str(fault))
                return False
            log.info("%s", fault)  # most nodes have no driver, and a cluster without DRA may refuse them all
        self._backoff.reset()
        if name != _ALL:
            message = (
                f"The DRA driver {name} has been gone for {GRACE_SECONDS} s, so its devices are withdrawn"
            )
            self._journal.normal(NODE, "ResourceSlicesDeleted", message)
        return True
