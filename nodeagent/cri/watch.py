"""Turns runtime events, the state of the connection and a few timers into hints to look again."""

import asyncio
import logging
from collections.abc import Callable
from typing import Literal, NoReturn

from nodeagent.backoff import Backoff
from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.connection import CriConnection
from nodeagent.cri.errors import RuntimeFailure, Unavailable, Unimplemented
from nodeagent.cri.state import POD_UID_LABEL, Change, PodPart, Stage, Transition

log = logging.getLogger(__name__)

PERIODS: dict[Literal["pods", "images", "runtime"], float] = {"pods": 10, "images": 20, "runtime": 30}
OBSERVER_PODS_PERIOD = 2  # an observer has neither events nor pod workers to tell it of a change
RESUBSCRIBE_SECONDS = 0.5
EVENT_TYPES: dict[Stage, pb.ContainerEventType] = {
    "created": pb.CONTAINER_CREATED_EVENT,
    "started": pb.CONTAINER_STARTED_EVENT,
    "stopped": pb.CONTAINER_STOPPED_EVENT,
}
_STAGES = {kind: stage for stage, kind in EVENT_TYPES.items()}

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
                hint(_change(event, uid_of))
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


def _change(event: pb.ContainerEventResponse, uid_of: UidOf) -> Change:
    """A sandbox's events have its own ID where others have a container's. That of its removal has no more."""
    sandbox, item_id = event.pod_sandbox_status, event.container_id
    uid = sandbox.labels.get(POD_UID_LABEL) or uid_of(item_id)
    if not (uid and sandbox.id):
        return Change("pods", uid)
    part: PodPart = "sandboxes" if sandbox.id == item_id else "containers"
    stage = _STAGES.get(event.container_event_type)
    return Change("pods", uid, part, Transition(item_id, stage) if stage else None)
