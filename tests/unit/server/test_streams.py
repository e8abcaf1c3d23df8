"""The relay, between real sockets: a caller on one side and a stand-in streaming server on the other."""

import asyncio
import contextlib
import re
import socket

import msgspec
import pytest

from nodeagent.config.settings import ServerSettings, Settings
from nodeagent.cri.state import Sandbox
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.server import relay
from nodeagent.server.streams import stream_routes
from tests.support.pods import container, make_pod

EXEC = "/exec/default/web-node/main?command=ls&command=-l&output=1&error=1&tty=1"
UPGRADE = "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
WEBSOCKET = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: SPDY/3.1\r\nX-Twice: a\r\nX-Twice: b\r\n\r\n"
BLOCK = bytes(range(256)) * 1024


def web_pod():
    common = {
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "started": False,
        "lastState": {},
    }
    statuses = [
        {**common, "name": "main", "containerID": "sim://c1", "state": {"running": {"startedAt": "then"}}},
        {**common, "name": "late", "state": {"waiting": {"reason": "ContainerCreating"}}},
    ]
    status = msgspec.convert({"phase": "Running", "containerStatuses": statuses}, PodStatus)
    return PodView(make_pod("web", containers=[container(), container("late")]), status)


class Runtime:
    def __init__(self, site):
        self.site, self.asked, self.owner = site, [], Settings().root_dir
        self.arrivals = asyncio.Queue()

    async def exec_url(self, *arguments):
        self.asked.append(arguments)
        return self.url

    port_forward_url = exec_url

    async def sandboxes(self, uid):
        return [Sandbox("s1", "web-node", "default", uid, 0, True, 0, self.owner)]

    async def call(self, port, path=EXEC, headers=UPGRADE):
        reader, writer = await self.site.open(port)
        writer.write(f"POST {path} HTTP/1.1\r\nHost: node\r\nContent-Length: 0\r\n{headers}\r\n".encode())
        return reader, writer

    async def accept(self, answer=SWITCH):
        reader, writer = await self.arrivals.get()
        self.site.writers.append(writer)
        self.head = (await reader.readuntil(b"\r\n\r\n")).decode()
        writer.write(answer)
        return reader, writer

    async def session(self, port, **request):
        """The caller's reader and writer, then the runtime's."""
        caller, runtime = await self.call(port, **request), await self.accept()
        assert await caller[0].readexactly(len(SWITCH)) == SWITCH
        return *caller, *runtime


@contextlib.asynccontextmanager
async def serving(site, idle=60):
    runtime, settings = Runtime(site), Settings(server=ServerSettings(stream_idle_timeout=idle))
    routes = stream_routes(lambda: [web_pod()], runtime, settings)
    runtime.server = await asyncio.start_server(lambda *ends: runtime.arrivals.put_nowait(ends), "127.0.0.1")
    runtime.url = f"http://127.0.0.1:{runtime.server.sockets[0].getsockname()[1]}/exec/once"
    with contextlib.closing(runtime.server):
        async with site.server(routes, anonymous_chosen=True), asyncio.timeout(30):
            yield runtime


async def test_repeated_headers_are_kept_and_credentials_are_not_passed_on(site):
    versions = "X-Stream-Protocol-Version: v4\r\nX-Stream-Protocol-Version: v3\r\n"
    secrets = "Authorization: Bearer secret\r\nCookie: secret\r\nX-Forwarded-For: secret\r\n"
    async with serving(site) as runtime:
        await runtime.session(site.port, headers=UPGRADE + versions + secrets)
    assert runtime.asked == [("c1", ["ls", "-l"], False, True, False, True)]
    assert runtime.head.startswith("POST /exec/once HTTP/1.1\r\n")
    assert f"{UPGRADE}{versions}X-Forwarded-For: 127.0.0.1\r\n" in runtime.head
    assert "secret" not in runtime.head


async def test_output_goes_on_after_the_caller_has_closed_its_half(site):
    async with serving(site) as runtime:
        reader, writer, far_reader, far_writer = await runtime.session(None)
        writer.write(BLOCK)
        writer.write_eof()
        assert await far_reader.read() == BLOCK
        far_writer.write(b"last words")
        far_writer.close()
        assert await reader.read() == b"last words"


async def test_the_runtime_hears_all_that_a_caller_said_before_leaving(site):
    async with serving(site) as runtime:
        _, writer, far_reader, _ = await runtime.session(site.port)
        writer.write(BLOCK)
        writer.close()
        assert await far_reader.read() == BLOCK


async def test_bulk_input_is_passed_on_many_tls_records_at_a_time(site, monkeypatch):
    pieces, receive = [], relay._Session.data_received
    monkeypatch.setattr(
        relay._Session, "data_received", lambda self, data: (pieces.append(len(data)), receive(self, data))
    )
    async with serving(site) as runtime:
        _, writer, far_reader, _ = await runtime.session(site.port)
        writer.write(BLOCK * 8)
        assert await far_reader.readexactly(len(BLOCK) * 8) == BLOCK * 8
    assert max(pieces) > 3 * relay.BULK


async def fill(writer):
    """Writes until the other end takes no more, and returns the number of blocks."""
    for count in range(1, 400):
        writer.write(BLOCK)
        try:
            await asyncio.wait_for(writer.drain(), 0.2)
        except TimeoutError:
            return count
    raise AssertionError("100 MiB were taken although nobody reads")


def is_established(writer):
    connection = writer.get_extra_info("socket")
    return connection and connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\1"


async def test_a_side_that_does_not_read_holds_the_other_back_and_loses_nothing(site):
    async with serving(site) as runtime:
        reader, writer, far_reader, far_writer = await runtime.session(site.port)
        # With a small window and a slow reader, the relay ends while its kernel still holds output.
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        inward, outward = await asyncio.gather(fill(writer), fill(far_writer))
        assert await far_reader.readexactly(inward * len(BLOCK)) == inward * BLOCK
        far_writer.write_eof()
        heard = bytearray()
        while len(heard) < outward * len(BLOCK):
            heard += await reader.readexactly(len(BLOCK) // 32)
            await asyncio.sleep(0)
            if is_established(writer):  # a write that fails makes asyncio drop what it has yet to hand over
                writer.write(b"ping")
        assert heard == outward * BLOCK


async def test_only_a_silent_session_is_ended_as_idle(site):
    async with serving(site, idle=0.5) as runtime:
        reader, writer, far_reader, _ = await runtime.session(site.port)
        for _ in range(14):
            writer.write(b".")
            await asyncio.sleep(0.05)
        assert await far_reader.read() == b"." * 14
        assert await reader.read() == b""


async def test_a_refused_upgrade_is_passed_back_and_joins_nothing(site):
    async with serving(site) as runtime:
        reader, writer = await runtime.call(site.port)
        far_reader, _ = await runtime.accept(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 5\r\n\r\nno v5")
        assert (await reader.readuntil(b"no v5")).startswith(b"HTTP/1.1 403 ")
        writer.write(b"GET /exec/another HTTP/1.1\r\nHost: x\r\n\r\n")
        assert await far_reader.read() == b""


async def test_a_streaming_server_that_is_gone_is_a_bad_gateway(site):
    async with serving(site) as runtime:
        runtime.server.close()
        reader, _ = await runtime.call(None)
        assert b" 502 " in await reader.readline()


async def test_only_our_own_sandbox_has_its_ports_forwarded(site):
    request = {"path": "/portForward/default/web-node?port=80,443&port=53", "headers": WEBSOCKET}
    async with serving(site) as runtime:
        await runtime.session(None, **request)
        runtime.owner = "/another/agent"
        reader, _ = await runtime.call(None, **request)
        assert b" 400 " in await reader.readline()
    assert runtime.asked == [("s1", [80, 443, 53])]


@pytest.mark.parametrize(
    ("path", "headers", "status", "text"),
    [
        (EXEC, "", 400, "Upgrade request required"),
        (EXEC.replace("web-node", "other"), UPGRADE, 404, "does not exist"),
        (EXEC.replace("/main", "/wrong-uid/main"), UPGRADE, 404, "does not exist"),
        (EXEC.replace("main", "absent"), UPGRADE, 404, "it has main, late"),
        (EXEC.replace("main", "late"), UPGRADE, 400, "is not running"),
        ("/exec/default/web-node/main?output=1", UPGRADE, 400, "give a command"),
        ("/exec/default/web-node/main?command=ls", UPGRADE, 400, "at least one of"),
        ("/portForward/default/web-node?port=65536", WEBSOCKET, 400, "give ports"),
        ("/run/default/web-node/main", "", 400, "give a command"),
    ],
)
async def test_a_wrong_request_is_explained_and_never_reaches_the_runtime(site, path, headers, status, text):
    async with serving(site) as runtime:
        reader, _ = await runtime.call(None, path, headers)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 %d " % status)
        assert text.encode() in await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
    assert runtime.asked == []
