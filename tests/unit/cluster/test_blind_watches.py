"""Watches and calls whose server hangs or has another history, against a scripted server."""

import asyncio
import json
from contextlib import AsyncExitStack, aclosing
from random import Random

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodeagent.cluster.api import connectivity, reflector, streams, transport
from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import Unreachable
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import Changed
from nodeagent.cluster.auth.kubeconfig import Kubeconfig
from tests.support.balancer import Balancer
from tests.support.cluster import connected
from tests.support.sim import until

PODS = "/api/v1/pods"


def item(version):
    return {"metadata": {"resourceVersion": str(version)}}


class Server:
    """`manner` is how it takes a WebSocket request: "upgrades", "ignores", "refuses" or "deaf" to pings."""

    def __init__(self):
        self.manner, self.version, self.calls, self.refusals = "upgrades", 10, [], []
        self.open = []  # what sends a line, for each watch

    async def handle(self, request):
        if "watch" not in request.query:
            self.calls.append("get")
            return web.json_response(item(self.version) | {"items": [item(self.version)]})
        asks = "Upgrade" in request.headers
        self.calls.append(f"{'socket' if asks else 'plain'} from {request.query['resourceVersion']}")
        if self.refusals:
            return self.refusals.pop(0)
        if asks and self.manner == "refuses":
            return web.Response(status=400)
        if asks and self.manner != "ignores":
            answer = web.WebSocketResponse(autoping=self.manner != "deaf")
            await answer.prepare(request)
            self.open.append(answer.send_str)
            async for _ in answer:
                pass
            return answer
        answer = web.StreamResponse()
        await answer.prepare(request)
        self.open.append(lambda line: answer.write(line.encode()))
        return await asyncio.Future()

    async def send(self, kind, body):
        await self.open[-1](json.dumps({"type": kind, "object": body}) + "\n")


class Setting:
    def __init__(self, server, balancer, seam):
        self.server, self.balancer, self.seam, self.seen = server, balancer, seam, []
        self.api = ApiClient(seam, 0, 0, Random(0))

    async def follow(self):
        async with aclosing(self.api.watch(PODS)) as updates:
            async for update in updates:
                self.seen.append(update)

    async def watching(self, count=1):
        await until(lambda: len(self.server.open) >= count, 10)

    async def ponged(self):
        await until(lambda: self.seam._link.pings_work, 10)

    def problems(self):
        return " ".join(map(str, self.api.problems()))


@pytest.fixture
async def at(monkeypatch):
    """A client that follows the pods from the test's first wait on."""
    monkeypatch.setattr(reflector, "_PACE", (0, 0.01))
    async with AsyncExitStack() as held:
        server = Server()
        http = await held.enter_async_context(RawTestServer(server.handle))
        balancer = await held.enter_async_context(Balancer(http.port))
        seam = await held.enter_async_context(connected(Kubeconfig(f"http://127.0.0.1:{balancer.port}")))
        setting = Setting(server, balancer, seam)
        tasks = []
        setting.start = lambda: tasks.append(asyncio.create_task(setting.follow()))
        yield setting
        for task in tasks:
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task


async def test_a_quiet_watch_is_pinged_and_makes_no_call(at, monkeypatch):
    pings, ping = [], streams.SocketStream._ping
    monkeypatch.setattr(streams.SocketStream, "_ping", lambda self: pings.append(1) or ping(self))
    monkeypatch.setattr(streams, "PING_SECONDS", 0.01)
    at.start()
    await until(lambda: len(pings) > 5, 10)
    await at.server.send("ADDED", item(11))
    await until(lambda: at.seen[1:] == [Changed("ADDED", item(11))], 10)
    assert (at.server.calls, at.problems()) == (["get", "socket from 10"], "")


async def test_a_watch_that_alone_goes_silent_is_named_and_listed_afresh(at, monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", 0.02)
    monkeypatch.setattr(connectivity, "LATE_SECONDS", 0.1)
    at.start()
    await at.ponged()
    monkeypatch.setattr(streams, "PONG_SECONDS", 0.4)
    at.balancer.hang()
    at.server.version = 12
    assert await at.api.heartbeats.get("/lease")
    await until(lambda: "to the watch of pods" in at.problems(), 10)
    await at.watching(2)
    assert at.seen == [Listed([item(10)]), Listed([item(12)])]
    await until(lambda: not at.problems(), 10)


async def test_one_late_call_has_every_watch_checked_and_every_idle_connection_dropped(at, monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", 1e9)
    at.start()
    await at.ponged()
    await asyncio.gather(*(client.get("/x") for client in (at.api, at.api.heartbeats) for _ in range(3)))
    at.balancer.hang()
    monkeypatch.setattr(streams, "PONG_SECONDS", 0.1)
    with monkeypatch.context() as hurried, pytest.raises(Unreachable, match="in time"):
        hurried.setattr(transport, "_SILENT_SECONDS", 0.1)
        await at.api.heartbeats.get("/lease")
    async with asyncio.timeout(5):
        await asyncio.gather(at.api.get("/x"), at.api.heartbeats.get("/x"), at.watching(2))


@pytest.mark.parametrize("manner", ["ignores", "refuses", "deaf"])
async def test_where_websockets_do_not_work_a_watch_without_bookmarks_is_resumed(at, monkeypatch, manner):
    monkeypatch.setattr(streams, "PONG_SECONDS", 0.05)
    monkeypatch.setattr(streams, "BOOKMARK_SECONDS", 0.2)
    at.server.manner = manner
    at.start()
    await at.watching(2 if manner == "deaf" else 1)
    lists = at.server.calls.count("get")
    await at.server.send("ADDED", item(11))
    await until(lambda: at.seen[-1] == Changed("ADDED", item(11)), 10)
    at.balancer.hang()
    await until(lambda: at.server.calls[-1] == "plain from 11", 10)
    assert at.server.calls.count("get") == lists


async def test_after_a_lost_connection_it_lists_though_the_server_would_take_the_old_version(at):
    at.start()
    await at.ponged()
    at.server.version = 7
    at.balancer.connections[-1].transport.abort()
    await at.watching(2)
    assert at.server.calls == ["get", "socket from 10", "get", "socket from 7"]


async def test_a_version_that_is_too_large_is_not_asked_for_again(at):
    status = {"message": "Timeout: Too large resource version: 10, current: 7"}
    at.server.refusals = [web.json_response(status, status=504, headers={"Retry-After": "1"})]
    at.start()
    await at.watching()
    assert at.server.calls == ["get", "socket from 10", "get", "socket from 10"]


@pytest.mark.parametrize("manner", ["upgrades", "ignores"])
async def test_a_healthy_watch_lists_when_told_that_history_has_changed(at, manner):
    at.server.manner = manner
    at.start()
    await at.watching()
    at.server.version = 7
    at.api.start_afresh()
    await until(lambda: at.seen == [Listed([item(10)]), Listed([item(7)])], 10)


async def test_a_watch_that_is_refused_is_a_problem_though_its_lists_work(at, caplog):
    at.server.refusals = [web.json_response({"message": "not you"}, status=403) for _ in range(500)]
    at.start()
    await until(lambda: len(at.seen) > 8, 10)
    assert at.problems() == "Changes to pods are being missed: not you"
    assert caplog.text.count("Cannot watch /api/v1/pods: not you") == 1
    at.server.refusals.clear()
    await until(lambda: not at.problems(), 10)


async def test_an_event_of_a_newer_kind_is_passed_over(at):
    at.start()
    await at.watching()
    await at.server.send("PROGRESS", {"of": "tomorrow"})
    await at.server.send("ADDED", item(11))
    await until(lambda: at.seen[1:] == [Changed("ADDED", item(11))], 10)
