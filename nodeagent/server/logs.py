"""/containerLogs, with the kubelet's parameters and statuses."""

import asyncio
import contextlib
import logging
import re
import sys
from collections.abc import AsyncGenerator, Iterator
from datetime import datetime

from aiohttp import web

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.model.pod_view import PodView
from nodeagent.pods.logs.reader import Query
from nodeagent.pods.logs.stream import OpenLogs, stream_log
from nodeagent.pods.manager import PodManager
from nodeagent.server.connections import write_in_pieces
from nodeagent.server.handling import find_container, find_pod, flag

log = logging.getLogger(__name__)

_IN_WORDS = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}


class _RunEnds:
    """Wakes a log's followers when their container's status stops showing it as running."""

    def __init__(self, manager: PodManager) -> None:
        self._manager = manager
        self._followers: dict[str, dict[asyncio.Event, str]] = {}  # by pod UID; each with a container ID
        manager.subscribe(self._look_at)

    @contextlib.contextmanager
    def of(self, uid: str, container_id: str) -> Iterator[asyncio.Event]:
        ended, followers = asyncio.Event(), self._followers.setdefault(uid, {})
        followers[ended] = container_id
        try:
            self._look_at(uid)
            yield ended
        finally:
            del followers[ended]
            if not followers:
                del self._followers[uid]

    def _look_at(self, uid: str) -> None:
        if followers := self._followers.get(uid):
            view = self._manager.view(uid)
            statuses = view.status.all_containers() if view else ()
            running = {status.container_id for status in statuses if status.state.running}
            for ended, container_id in followers.items():
                if container_id not in running:
                    ended.set()


def log_routes(manager: PodManager, runtime: RuntimeReader, host: Host, clock: Clock) -> list[web.RouteDef]:
    readers, ends = OpenLogs(host), _RunEnds(manager)

    async def container_logs(request: web.Request) -> web.StreamResponse:
        query, limit = _query(request, clock.wall()), _number(request, "limitBytes", least=1)
        view = find_pod(manager.pods(), request.match_info)
        container_id = _choose_run(view, request.match_info["container"], flag(request, "previous"))
        try:
            status = await runtime.container_status(container_id.rpartition("://")[2])
            reader = await readers.open(status.log_path, query)
        except (RuntimeNotFound, FileNotFoundError):
            raise web.HTTPNotFound(text=f"the log of {container_id} has been removed\n") from None
        except (RuntimeFailure, OSError) as error:
            text = f"cannot read the log of {container_id}: {error}\n"
            raise web.HTTPInternalServerError(text=text) from None
        try:
            with ends.of(view.pod.uid, container_id) as ended:
                if status.state != "running":
                    ended.set()
                return await _send(request, stream_log(host, reader, ended), limit or sys.maxsize)
        finally:
            await readers.close(reader)

    return [web.get("/containerLogs/{namespace}/{pod}/{container}", container_logs, allow_head=False)]


async def _send(request: web.Request, texts: AsyncGenerator[bytes, None], limit: int) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff"})
    try:
        await response.prepare(request)
        async with contextlib.aclosing(texts):
            async for text in texts:
                await write_in_pieces(request, response, text[:limit])
                limit -= len(text)
                if limit <= 0:
                    break
    except ConnectionError:
        pass  # the client has left
    except OSError as error:
        log.warning("cannot go on with %s: %s", request.rel_url.raw_path, error)
        if request.transport:
            request.transport.abort()  # so that the client does not take it for the whole log
    return response


def _query(request: web.Request, now: float) -> Query:
    seconds, since = _number(request, "sinceSeconds", least=1), _time(request, "sinceTime")
    if seconds and since is not None:
        raise web.HTTPUnprocessableEntity(text="give sinceSeconds or sinceTime, not both\n")
    return Query(
        tail_lines=_number(request, "tailLines", least=0),
        since=now - seconds if seconds else since,
        timestamps=flag(request, "timestamps"),
        follow=flag(request, "follow"),
    )


def _number(request: web.Request, name: str, least: int) -> int | None:
    text = request.query.get(name)
    if text is None:
        return None
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number, not {text!r}\n")
    if int(text) < least:
        raise web.HTTPUnprocessableEntity(text=f"{name} must be at least {least}\n")
    return int(text)


def _time(request: web.Request, name: str) -> float | None:
    text = request.query.get(name)
    if not text:
        return None
    with contextlib.suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time.timestamp()
    raise web.HTTPBadRequest(text=f"{name} must be a time such as 2026-01-02T15:04:05Z, not {text!r}\n")


def _choose_run(view: PodView, name: str, previous: bool) -> str:
    """The ID of the container's latest run, or of the one that lastState shows."""
    pod, status = view.pod.metadata.name, find_container(view, name)
    state, last = status.state, status.last_state.terminated
    if previous:
        if last and last.container_id:
            return last.container_id
        raise web.HTTPBadRequest(text=f'previous terminated container "{name}" in pod "{pod}" not found')
    if state.running:
        return status.container_id
    for ended in (state.terminated, last):
        if ended and ended.container_id:
            return ended.container_id
    reason = state.waiting.reason if state.waiting else ""
    condition = f"waiting to start: {_IN_WORDS.get(reason, reason)}" if state.waiting else "terminated"
    raise web.HTTPBadRequest(text=f'container "{name}" in pod "{pod}" is {condition}')
