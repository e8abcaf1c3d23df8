"""The agent's own API for pods, events, volumes, topology and images."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence

import msgspec
from aiohttp import web

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.images.collector import ImageCollector
from nodeagent.journal import MAX_EVENTS, Journal
from nodeagent.model.event import Event
from nodeagent.model.pod_view import PodView
from nodeagent.model.volume import VolumesAnswer
from nodeagent.pods.manifests.selection import ManifestReport
from nodeagent.server.answers import API, EventsAnswer, ManifestAnswer, PodsAnswer
from nodeagent.server.handling import flag, json_response
from nodeagent.server.pod_rows import pod_rows
from nodeagent.stats.volumes import VolumeStats
from nodeagent.waiting import Wakeup

MAX_UNSENT = 5 * MAX_EVENTS


def pod_routes(
    node: str,
    pods: Callable[[], Sequence[PodView]],
    view: RuntimeView,
    reports: Callable[[], Iterable[ManifestReport]],
) -> list[web.RouteDef]:
    async def list_pods(_: web.Request) -> web.Response:
        manifests = tuple(ManifestAnswer(r.file, r.rejected, r.problems, r.pod) for r in reports())
        return json_response(PodsAnswer(node, tuple(pod_rows(pods(), view.listing.value)), manifests))

    return [web.get(f"{API}/pods", list_pods)]


def event_routes(journal: Journal) -> list[web.RouteDef]:
    async def events(request: web.Request) -> web.StreamResponse:
        if flag(request, "follow"):
            return await _follow(request, journal)
        return json_response(EventsAnswer(tuple(event.published() for event in journal.events())))

    return [web.get(f"{API}/events", events, allow_head=False)]


async def _follow(request: web.Request, journal: Journal) -> web.StreamResponse:
    """One event a line. A reader that falls too far behind loses the stream, never a part of it."""
    unsent, wakeup = journal.events(), Wakeup()

    def heard(event: Event) -> None:
        unsent.append(event)
        wakeup.set()
        if len(unsent) > MAX_UNSENT:
            unsubscribe()
            if request.transport:
                request.transport.abort()

    unsubscribe = journal.subscribe(heard)  # with no await since the listing: no gap and no repeat
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    try:
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while True:
                lines = msgspec.json.Encoder().encode_lines(event.published() for event in unsent)
                unsent.clear()
                await response.write(lines)
                await wakeup.wait()
    finally:
        unsubscribe()
    return response


def volume_routes(volumes: VolumeStats) -> list[web.RouteDef]:
    async def list_volumes(_: web.Request) -> web.Response:
        return json_response(VolumesAnswer(tuple(await volumes.fresh_reports())))

    return [web.get(f"{API}/volumes", list_volumes)]


def topology_routes(report: Callable[[], Awaitable[msgspec.Struct]]) -> list[web.RouteDef]:
    async def topology(_: web.Request) -> web.Response:
        return await _answer(report(), "read the machine's topology")

    return [web.get(f"{API}/topology", topology)]


def image_routes(collector: ImageCollector) -> list[web.RouteDef]:
    async def images(_: web.Request) -> web.Response:
        return await _answer(collector.report(), "list images")

    async def gc(request: web.Request) -> web.Response:
        if request.query.keys() - {"dryRun"}:  # a misspelt dryRun must not remove anything
            raise web.HTTPBadRequest(text="the only parameter is dryRun\n")
        # A round that has begun goes on to its end, even if the caller leaves.
        return await asyncio.shield(_answer(collector.collect(flag(request, "dryRun")), "collect images"))

    return [web.get(f"{API}/images", images), web.post(f"{API}/gc", gc)]


async def _answer(work: Awaitable[object], what: str) -> web.Response:
    try:
        return json_response(await work)
    except (RuntimeFailure, OSError) as error:
        return web.Response(status=503, text=f"cannot {what}: {error}. See 'nodeagent status'.\n")
