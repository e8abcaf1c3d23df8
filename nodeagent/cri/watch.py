"""Turns runtime events, the state of the connection and a few timers into hints to look again."""

import asyncio
import logging
from collections.abc import Callable
from typing import Literal, NoReturn

from nodeagent.backoff import Backoff
from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.connection import CriConnection
from nodeagent.cri.errors import RuntimeFailure, Unavailable, Unimplemented
from nodeagent.cri.state import POD_UID_LABEL, Change, PodPart

log = logging.getLogger(__name__)

PERIODS: dict[Literal["pods", "images", "runtime"], float] = {"pods": 10, "images": 20, "runtime": 30}
OBSERVER_PODS_PERIOD = 2  # an observer has neither events nor pod workers to tell it of a change
RESUBSCRIBE_SECONDS = 0.5

Hint = Callable[[Change], None]
UidOf = Callable[[str], str]  # from the ID of a sandbox; empty if it is not known


async def watch(connection: CriConnection, events: bool, hint: Hint, uid_of: UidOf) -> NoReturn:
    async with asyncio.TaskGroup() as tasks:
        for topic, period in PERIODS.items():
            seconds = OBSERVER_PODS_PERIOD if topic == "pods" and not events else period
            tasks.create_task(_repeat(Change(topic), seconds, hint), name=f"hint-{topic}")
        while True:
            await connection.until_connected(True)
            _hint_everything(hint)
            # One subscription a connection: the runtime may have been upgraded in between.
            relay = (
                tasks.create_task(_relay(connection, hint, uid_of), name="runtime-events") if events else None
            )
            await connection.until_connected(False)
            if relay:
                relay.cancel()
            _hint_everything(hint)
    raise AssertionError("unreachable")


def _hint_everything(hint: Hint) -> None:
    for topic in PERIODS:
        hint(Change(topic))


async def _repeat(change: Change, seconds: float, hint: Hint) -> NoReturn:
    while True:
        await asyncio.sleep(seconds)
        hint(change)


async def _relay(connection: CriConnection, hint: Hint, uid_of: UidOf) -> None:
    backoff, told = Backoff(RESUBSCRIBE_SECONDS, PERIODS["pods"]), ""
    while True:
        events = connection.stream("GetContainerEvents", pb.GetEventsRequest(), pb.ContainerEventResponse)
        try:
            async for event in events:
                backoff.reset()
                # The event of a sandbox's removal has only its ID.
                uid = event.pod_sandbox_status.labels.get(POD_UID_LABEL) or uid_of(event.container_id)
                hint(Change("pods", uid, _part(event) if uid else "both"))
        except Unimplemented:
            return
        except Unavailable as failure:
            log.debug("runtime events ended: %s", failure)
        except RuntimeFailure as failure:
            if str(failure) != told:
                told = str(failure)
                log.warning("The runtime's events have failed, so changes may be noticed late: %s", told)
        await backoff.sleep()
        hint(Change("pods"))  # for what happened in the gap


def _part(event: pb.ContainerEventResponse) -> PodPart:
    """A sandbox's events have its own ID where others have a container's."""
    sandbox_id = event.pod_sandbox_status.id
    return "both" if not sandbox_id else "sandboxes" if sandbox_id == event.container_id else "containers"
