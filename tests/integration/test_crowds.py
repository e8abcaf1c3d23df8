"""The server's limits at their real size, while a pod is probed."""

import asyncio
import collections
import contextlib
import itertools

import pytest

from nodeagent.server.connections import MAX_CONNECTIONS, MAX_REQUESTS
from nodeagent.testing import LabAgent, pod, wait_until, web

SERVER = "mkdir /www; touch /www/index.html; httpd -f -v -p 8080 -h /www"
PROBE = {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 1}
FOLLOW = "/containerLogs/default/loud-lab/main?follow=true"


@pytest.fixture(scope="module")
def node(lab):
    lab.add_manifest("probed", pod("probed", SERVER, {"readinessProbe": PROBE}))
    lab.add_manifest("loud", pod("loud", "yes $(seq 1000) | head -c 8000000; sleep 86400"))
    agent = LabAgent(lab).start("--anonymous-auth=true")
    for name in ("probed", "loud"):
        agent.wait_for_pod(name, timeout=90)
    yield agent
    assert "Traceback" not in agent.log


class Crowd(contextlib.AsyncExitStack):
    """Callers of the secure port, from inside the lab."""

    tls = web.unverified_tls()

    async def join(self, sent):
        reader, writer = await asyncio.open_connection("127.0.0.1", 10250, ssl=self.tls, limit=4096)
        self.callback(lambda: writer.transport.abort())  # a writer that nobody holds closes itself
        writer.write(sent)
        return reader

    async def status(self, path, to_the_end=True):
        reader = await self.join(f"GET {path} HTTP/1.1\r\nHost: lab\r\nConnection: close\r\n\r\n".encode())
        status = int((await reader.readline()).split()[1])
        if to_the_end:
            await reader.read()
        return status


def answers_on_the_socket(path):
    return web.request(web.unix_socket(path), "/healthz/ping").status == 200


async def scrape(rounds):
    paths = itertools.cycle(("/metrics", "/metrics/resource", "/stats/summary", "/pods"))

    async def scraper(path):
        async with Crowd() as crowd:
            return [await crowd.status(path) for _ in range(rounds)]

    return collections.Counter(
        itertools.chain(*await asyncio.gather(*map(scraper, itertools.islice(paths, 200))))
    )


async def follow_without_reading(socket_path):
    async with Crowd() as crowd:
        statuses = [await crowd.status(FOLLOW, to_the_end=False) for _ in range(MAX_REQUESTS + 10)]
        others = [await crowd.status(path) for path in ("/healthz/ping", "/metrics")]
        return collections.Counter(statuses), others, answers_on_the_socket(socket_path)


async def dawdle(socket_path):
    """Half send nothing, and half nearly all that a request may have, but never its end."""
    unfinished = b"GET /metrics HTTP/1.1\r\nX: " + b"a" * 60000
    async with Crowd() as crowd:
        readers = [await crowd.join(unfinished * (count % 2)) for count in range(MAX_CONNECTIONS + 100)]
        answers = [await crowd.status("/healthz/ping"), answers_on_the_socket(socket_path)]
        async with asyncio.timeout(60):
            ends = await asyncio.gather(*(reader.read() for reader in readers), return_exceptions=True)
        return answers, all(end == b"" or isinstance(end, ConnectionError) for end in ends)


async def send_too_much():
    async with Crowd() as crowd:

        async def sender():
            return await (await crowd.join(b"GET /" + b"a" * 200000)).readline()

        return collections.Counter(await asyncio.gather(*(sender() for _ in range(100))))


@pytest.fixture(autouse=True)
def probing_goes_on(node):
    def probes():
        return node.output(node.pod("probed")).count("response:200")

    def failures():
        return [
            event
            for event in node.get("/nodeagent/v1/events").json()["events"]
            if event["reason"] == "Unhealthy"
        ]

    before, earlier = probes(), failures()
    yield
    wait_until(lambda: probes() > before, "another probe")
    assert failures() == earlier


def test_two_hundred_scrapers_are_all_served(node, lab):
    assert lab.call(scrape, 3) == {200: 600}


def test_followers_who_do_not_read_are_limited_and_block_nobody_else(node, lab):
    assert lab.call(follow_without_reading, node.socket_inside) == (
        {200: MAX_REQUESTS, 503: 10},
        [200, 200],
        True,
    )
    wait_until(lambda: node.get(f"{FOLLOW}&limitBytes=1", 10250).status == 200, "their places to be free")


def test_idle_connections_and_slow_senders_are_dropped_and_block_nobody(node, lab):
    assert lab.call(dawdle, node.socket_inside) == ([200, True], True)


def test_oversized_requests_are_refused(node, lab):
    assert lab.call(send_too_much) == {b"HTTP/1.1 413 Content Too Large\r\n": 100}
