"""What /checkpoint/ asks of a runtime that can checkpoint. The rest is in test_node_beside_kubelet.py."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from nodeagent.config.settings import Settings
from nodeagent.server.checkpoint import checkpoint_routes
from nodeagent.testing import web
from tests.support.pods import make_pod


@pytest.fixture
def two_hours_east(monkeypatch):
    monkeypatch.setenv("TZ", "EAST-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


async def ask(site, gates):
    calls, pod = [], make_pod("web")

    async def checkpoint_container(*arguments):
        calls.append(arguments)

    main = SimpleNamespace(name="main", state=SimpleNamespace(running=True), container_id="containerd://abc")
    status = SimpleNamespace(container_statuses=[main], all_containers=lambda: [main])
    routes = checkpoint_routes(
        lambda: [SimpleNamespace(pod=pod, status=status, terminating=False)],
        SimpleNamespace(checkpoint_container=checkpoint_container),
        Settings(root_dir="/node", gates=frozenset(gates)),
        SimpleNamespace(wall=lambda: 61.5),
    )
    path = f"/checkpoint/default/{pod.metadata.name}/main?timeout=7"
    async with site.server(routes):
        return await asyncio.to_thread(lambda: web.request(site.connect(None), path, "POST")), calls


async def test_the_archive_is_named_for_the_container_and_the_local_time(site, two_hours_east):
    answer, calls = await ask(site, {"ContainerCheckpoint"})
    archive = "/node/checkpoints/checkpoint-web-node_default-main-1970-01-01T02:01:01+02:00.tar"
    assert (answer.json(), calls) == ({"items": [archive]}, [("abc", archive, 7)])


async def test_the_gate_turns_it_off(site):
    answer, calls = await ask(site, ())
    assert (answer.status, calls) == (404, [])
