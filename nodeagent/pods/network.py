"""Tells the runtime which addresses pods may have."""

from typing import NoReturn

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import RuntimeView
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.waiting import Live, Wakeup

RETRY_SECONDS = 10


async def keep_pod_cidr(runtime: Runtime, view: RuntimeView, journal: Journal, cidr: Live[str]) -> NoReturn:
    wakeup = Wakeup()
    cidr.subscribe(wakeup.set)
    view.error.subscribe(wakeup.set)  # a runtime that has restarted may have forgotten it
    while True:
        await view.connected()
        try:
            if cidr.value:
                await runtime.set_pod_cidr(cidr.value)
        except RuntimeFailure as failure:
            journal.warning(NODE, "FailedPodCIDR", f"The runtime did not take {cidr.value}: {failure}")
            await wakeup.wait(RETRY_SECONDS)
        else:
            await wakeup.wait()
