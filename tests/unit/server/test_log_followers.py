"""Followers of a real file, who hear of their container's end from the pod manager."""

import asyncio
from types import SimpleNamespace

import msgspec
from msgspec import structs

from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.pods.logs import stream
from nodeagent.pods.manager import PodManager
from nodeagent.server.logs import log_routes
from tests.support.pods import make_pod


def running(container_id):
    status = {"name": "main", "image": "", "imageID": "", "ready": True, "restartCount": 0, "started": True}
    status |= {"lastState": {}, "containerID": container_id, "state": {"running": {"startedAt": "then"}}}
    return msgspec.convert({"phase": "Running", "containerStatuses": [status]}, PodStatus)


async def test_a_follower_is_woken_by_a_line_and_by_the_end_of_its_run(site, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_AFTER_WRITE_SECONDS", 300)  # so that no timer can do it
    log, manager, view = tmp_path / "0.log", PodManager(), PodView(make_pod("web"), running("sim://first"))
    log.write_text("2026-01-01T12:00:00Z stdout F one\n")
    manager.hold_back(view)
    host, asleep = LinuxHost(), asyncio.Queue()
    wait = host.files.wait_for_append
    monkeypatch.setattr(host.files, "wait_for_append", lambda *how: asleep.put_nowait(1) or wait(*how))

    async def container_status(_):
        return SimpleNamespace(state="running", log_path=str(log))

    routes = log_routes(manager, SimpleNamespace(container_status=container_status), host, SystemClock())
    async with site.server(routes, anonymous_chosen=True), asyncio.timeout(30):
        reader, writer = await site.open(site.port)
        writer.write(b"GET /containerLogs/default/web-node/main?follow=true HTTP/1.0\r\n\r\n")
        await reader.readuntil(b"one\n")
        await asleep.get()
        manager.hold_back(structs.replace(view, status=structs.replace(view.status, message="no end")))
        with log.open("a") as file:
            file.write("2026-01-01T12:00:01Z stdout F two\n")
        assert await reader.readline() == b"two\n"
        await asleep.get()
        manager.hold_back(structs.replace(view, status=running("sim://second")))
        assert await reader.read() == b""
