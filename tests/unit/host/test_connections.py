import asyncio
import contextlib
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from nodeagent.host.connections import SocketNetwork
from nodeagent.host.http_wire import MAX_BODY, parse_response
from nodeagent.host.network import HttpAnswer, HttpRequest

LOOPBACK = "127.0.0.1"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
network = SocketNetwork()


def redirect(location):
    return f"HTTP/1.1 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n".encode()


@contextlib.asynccontextmanager
async def server(*answers, host=LOOPBACK, tls=None):
    """Gives the answers in turn, then the last again, and never closes first. Yields port and requests."""
    requests = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            requests.append((await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2])
            writer.write(answers[min(len(requests), len(answers)) - 1])
            await reader.read()

    async with await asyncio.start_server(serve, host, 0, ssl=tls) as listening:
        yield listening.sockets[0].getsockname()[1], requests


def get(port, path="/", host=LOOPBACK, timeout=10, **rest):
    return network.http_get(HttpRequest(host, port, path, **rest), timeout)


async def test_a_probe_sends_the_kubelets_request_and_leaves_no_socket_behind(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    async with server(OK) as (port, requests):
        assert await get(port, "ready now?a=b%20c\r\n#part") == HttpAnswer(200, b"ok")
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    assert not [row for row in rows if row[2] == f"0100007F:{port:04X}"]
    assert requests[0] == [
        "GET /ready%20now?a=b%20c%0D%0A HTTP/1.1",
        f"Host: 127.0.0.1:{port}",
        "User-Agent: kube-probe/1.34",
        "Accept: */*",
        "Connection: close",
    ]


async def test_headers_replace_the_defaults_and_cannot_add_lines():
    async with server(OK) as (port, requests):
        await get(
            port, headers=(("host", "web"), ("Accept", ""), ("User-Agent", "me"), ("X", "1"), ("X", "2"))
        )
        with pytest.raises(OSError, match="'X' holds a character"):
            await get(port, headers=(("X", "1\r\nY: 2"),))
    assert [lines[1:] for lines in requests] == [
        ["Connection: close", "host: web", "User-Agent: me", "X: 1", "X: 2"]
    ]


async def test_ipv6_and_host_names_work():
    async with server(OK) as (port, _):
        assert (await get(port, host="localhost")).status == 200
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    async with server(OK, host="::1") as (port, requests):
        assert (await get(port, host="::1")).status == 200
    assert f"Host: [::1]:{port}" in requests[0]


async def test_https_takes_any_certificate(tmp_path):
    pair = tmp_path / "crt", tmp_path / "key"
    subprocess.run([sys.executable, "-m", "nodeagent.server.self_signed", *pair, "other"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    async with server(OK, tls=context) as (port, _):
        assert await get(port, tls=True) == HttpAnswer(200, b"ok")


async def test_redirects_are_followed_on_the_same_host_only_and_not_for_ever():
    async with server(redirect("next?x=1"), OK, redirect("http://127.0.0.2/"), redirect("/")) as (port, seen):
        assert (await get(port, "/a/b")).status == 200
        assert seen[1][0] == "GET /a/next?x=1 HTTP/1.1"
        assert (await get(port)).status == 302
        with pytest.raises(OSError, match="stopped after 10 redirects"):
            await get(port)


async def test_failures_say_what_happened():
    async with server(b"", b"SSH-2.0-x\r\n", redirect("http://127.0.0.1:port/")) as (port, _):
        with pytest.raises(TimeoutError, match=f"127.0.0.1:{port}: no answer within 0.1s"):
            await get(port, timeout=0.1)
        with pytest.raises(OSError, match="not HTTP"):
            await get(port)
        with pytest.raises(OSError, match="Port could not"):
            await get(port)
    for attempt in (get(port), network.tcp_connect(LOOPBACK, port, 10)):
        with pytest.raises(ConnectionRefusedError, match=f"127.0.0.1:{port}: connection refused"):
            await attempt


async def test_a_connection_that_is_not_accepted_at_once_is_waited_for():
    with socket.create_server((LOOPBACK, 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address), pytest.raises(TimeoutError):  # the first fills the backlog
            await network.tcp_connect(*address, 0.05)
        waiting = asyncio.create_task(network.tcp_connect(*address, 10))
        await asyncio.sleep(0)
        listener.accept()[0].close()
        assert await waiting is None


async def test_a_tcp_probe_looks_like_an_ordinary_close_to_the_server():
    with socket.create_server((LOOPBACK, 0)) as listener:
        await network.tcp_connect(LOOPBACK, listener.getsockname()[1], 10)
        with listener.accept()[0] as connection:
            assert connection.recv(10) == b""


@pytest.mark.parametrize(
    ("answer", "status", "body"),
    [
        (OK, 200, b"ok"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, 200, b"ok"),
        (b"HTTP/1.1 204 No Content\r\n\r\n", 204, b""),
        (b"HTTP/1.0 503\ncontent-length:1\n\nx", 503, b"x"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n1\r\nc\r\n0\r\n", 200, b"abc"),
    ],
)
def test_an_answer_is_complete_at_its_last_byte_and_not_before(answer, status, body):
    assert not any(parse_response(answer[:end], ended=False) for end in range(len(answer)))
    response = parse_response(answer, ended=False)
    assert (response.status, response.body) == (status, body)
    with pytest.raises(OSError, match="closed in mid-answer"):
        parse_response(answer[:-1], ended=True)


@pytest.mark.parametrize(
    "framing", [b"\r\n", b"Content-Length: 999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfffff\r\n"]
)
def test_an_endless_body_is_cut(framing):
    assert parse_response(b"HTTP/1.1 200 OK\r\n" + framing + b"x" * 20000, False).body == b"x" * MAX_BODY


def test_a_body_may_end_with_the_connection_but_headers_may_not_be_endless():
    assert parse_response(b"HTTP/1.0 200 OK\r\n\r\nall", ended=True).body == b"all"
    with pytest.raises(OSError, match="too long"):
        parse_response(b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 50000, ended=False)


async def test_grpc_health_asks_for_the_service_and_names_the_status():
    long_name = "s" * 200
    answers = {b"\x0a\x00": b"\x08\x01", b"\x0a\x02db": b"\x08\x02", b"\x0a\xc8\x01" + b"s" * 200: b""}

    async def check(request, context):
        if request not in answers:
            await context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
        return answers[request]

    methods = {"Check": grpc.unary_unary_rpc_method_handler(check)}
    health = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)]
    )
    port = health.add_insecure_port(f"{LOOPBACK}:0")
    await health.start()
    statuses = [await network.grpc_health(LOOPBACK, port, name, 10) for name in ("", "db", long_name)]
    assert statuses == ["SERVING", "NOT_SERVING", "UNKNOWN"]
    with pytest.raises(OSError, match="NOT_FOUND: unknown service"):
        await network.grpc_health(LOOPBACK, port, "other", 10)
    await health.stop(None)
    with pytest.raises(OSError, match="UNAVAILABLE"):
        await network.grpc_health(LOOPBACK, port, "", 10)
