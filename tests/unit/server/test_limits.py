"""Each limit, made small. tests/integration/test_crowds.py has them at their real size."""

import asyncio
import contextlib
import time

import pytest
from aiohttp import web

from nodeagent.server import connections

LARGE = bytes(range(256)) * (64 << 10)  # more than the kernel will buffer


@contextlib.asynccontextmanager
async def serving(site):
    entered, release = asyncio.Semaphore(0), asyncio.Event()

    async def held(_):
        entered.release()
        await release.wait()
        return web.Response(text="ok")

    def answering(body):
        async def answer(_):
            return web.Response(body=body())

        return answer

    routes = [
        web.get("/metrics/held", held),
        web.get("/containerLogs/held", held),
        web.route("*", "/healthz", answering(lambda: b"ok")),
        web.get("/metrics", answering(lambda: b"ok")),
        web.get("/metrics/shared", answering(lambda: LARGE)),
        web.get("/metrics/fresh", answering(lambda: LARGE + b".")),
    ]
    async with site.server(routes, anonymous_chosen=True), asyncio.timeout(30):
        yield entered, release


async def ask(site, path):
    reader, writer = await site.open(site.port)
    writer.write(f"GET {path} HTTP/1.1\r\nHost: node\r\n\r\n".encode())
    return reader


async def rest(reader):
    with contextlib.suppress(ConnectionError):
        return await reader.read()
    return b""


@pytest.mark.parametrize(("held", "other"), [("/metrics/held", 503), ("/containerLogs/held", 200)])
async def test_past_the_limit_comes_503_while_health_and_the_socket_answer(site, monkeypatch, held, other):
    monkeypatch.setattr(connections, "MAX_REQUESTS", 2)
    async with serving(site) as (entered, release):
        waiting = [await ask(site, held) for _ in range(2)]
        for _ in waiting:
            await entered.acquire()
        refusal = await (await ask(site, held)).readuntil(b"which is the limit")
        assert refusal.startswith(b"HTTP/1.1 503 ") and b"Retry-After: 1" in refusal
        assert await site.status("/metrics", site.port) == other
        assert [await site.status("/healthz", site.port), await site.status("/metrics")] == [200, 200]
        release.set()
        assert [await reader.readline() for reader in waiting] == [b"HTTP/1.1 200 OK\r\n"] * 2
        assert await site.status(held, site.port) == 200


async def test_a_newcomer_displaces_the_stalest_connection_but_none_that_is_served(site, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    async with serving(site) as (entered, release):
        served = await ask(site, "/metrics/held")
        await entered.acquire()
        (stalest, _), (fresher, writer) = [await site.open(site.port) for _ in range(2)]
        assert await site.status("/healthz", site.port) == 200
        assert await rest(stalest) == b""
        writer.write(b"GET /metrics HTTP/1.1\r\nHost: node\r\n\r\n")
        release.set()
        assert [await reader.readline() for reader in (served, fresher)] == [b"HTTP/1.1 200 OK\r\n"] * 2


async def test_silent_slow_and_idle_callers_are_dropped_but_not_one_who_waits_for_us(site, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.1)
    async with serving(site) as (_, release):
        waiting, idle = await ask(site, "/metrics/held"), await ask(site, "/metrics")
        slow, writer = await site.open(site.port)
        writer.write(b"GET /metrics HTTP/1.1\r\nHo")
        no_handshake, writer = await asyncio.open_connection("127.0.0.1", site.port)
        site.writers.append(writer)
        assert (await rest(idle)).endswith(b"ok")
        assert [await rest(slow), await rest(no_handshake)] == [b"", b""]
        release.set()
        assert await waiting.readline() == b"HTTP/1.1 200 OK\r\n"


async def test_a_request_that_came_in_time_is_answered_however_busy_the_loop_is(site, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.01)

    async def hog():
        while True:
            time.sleep(0.05)  # each turn outlasts the deadline
            await asyncio.sleep(0)

    async with serving(site):
        busy = asyncio.create_task(hog())
        try:
            assert await site.status("/healthz", site.healthz_port) == 200
            assert await site.status("/metrics", site.port) == 200
            assert await site.status("/metrics") == 200
        finally:
            busy.cancel()


async def test_slow_readers_share_a_body_and_too_many_bodies_are_refused(site):
    async with serving(site):
        readers = [await ask(site, "/metrics/shared") for _ in range(2)]
        for reader in readers:
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200 ")
        assert await site.status("/metrics/fresh", site.port) == 503
        assert await site.status("/metrics", site.port) == 200
        for reader in readers:
            assert await reader.readexactly(len(LARGE)) == LARGE
        assert b" 200 " in await (await ask(site, "/metrics/fresh")).readline()


async def test_a_reader_who_stalls_loses_its_place(site, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(connections, "MAX_REQUESTS", 1)
    async with serving(site):
        stalled = await ask(site, "/metrics/shared")
        await stalled.readline()
        while await site.status("/metrics", site.port) == 503:
            await asyncio.sleep(0.05)
        assert len(await rest(stalled)) < len(LARGE)


@pytest.mark.parametrize(
    "request_text",
    [
        b"GET /healthz?" + b"a" * (1 << 20),
        b"GET /healthz HTTP/1.1\r\n" + b"X: %b\r\n" % (b"a" * 4000) * 100,
        b"POST /healthz HTTP/1.1\r\nHost: node\r\nContent-Length: 1000000000\r\n\r\n",
    ],
    ids=["line", "headers", "body"],
)
async def test_an_oversized_request_is_refused_before_it_has_ended(site, request_text):
    async with serving(site):
        for port in (site.port, site.healthz_port):
            reader, writer = await site.open(port)
            writer.write(request_text)
            assert b" 413 " in await reader.readuntil(b"at most 64 KiB")


async def test_the_size_limit_is_for_each_request_of_a_connection(site):
    async with serving(site):
        reader, writer = await site.open(site.port)
        for _ in range(3):
            writer.write(b"GET /healthz?%b HTTP/1.1\r\nHost: node\r\n\r\n" % (b"a" * 60000))
            assert b" 200 " in await reader.readuntil(b"\r\n\r\nok")
