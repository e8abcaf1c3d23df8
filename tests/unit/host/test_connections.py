"""Probes and hooks on the wire. What is expected here is what kubelet 1.34 was seen to send and conclude."""

import asyncio
import contextlib
import errno
import socket
import ssl
import subprocess
import sys
import threading

import grpc
import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from hpack import Encoder

from nodeagent.host.connections import MAX_BODY, SocketNetwork
from nodeagent.host.network import BadHost, HttpAnswer, HttpRequest, PlainAnswer

LOOPBACK = "127.0.0.1"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
network = SocketNetwork()


def redirect(location):
    return f"HTTP/1.1 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n".encode()


@contextlib.asynccontextmanager
async def server(*answers, host=LOOPBACK, tls=None, closes=False):
    """Gives the answers in turn, then the last again. Yields port and requests."""
    requests = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            requests.append((await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2])
            writer.write(answers[min(len(requests), len(answers)) - 1])
            if not closes:
                await reader.read()

    async with await asyncio.start_server(serve, host, 0, ssl=tls) as listening:
        yield listening.sockets[0].getsockname()[1], requests


async def one_connection(handle, **request):
    """Serves a request from a thread, on a bare socket. Returns the answer, and what `handle` returned."""

    def serve():
        with listener.accept()[0] as connection:
            connection.settimeout(10)
            return handle(connection)

    with socket.create_server((LOOPBACK, 0)) as listener:
        asked = get(listener.getsockname()[1], **request)
        return await asyncio.gather(asked, asyncio.to_thread(serve), return_exceptions=True)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    paths = folder / "crt", folder / "key"
    subprocess.run([sys.executable, "-m", "nodeagent.server.self_signed", *paths, "other"], check=True)
    return paths


@pytest.fixture
def tls(pair):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    return context


def get(port, path="/", host=LOOPBACK, timeout=10, **rest):
    return network.http_get(HttpRequest(host, port, path, **rest), timeout)


@pytest.mark.parametrize(
    ("hook", "agent", "last"),
    [(False, "probe", "Connection: close"), (True, "lifecycle", "Accept-Encoding: gzip")],
)
async def test_the_request_is_the_kubelets(monkeypatch, hook, agent, last):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    async with server(OK) as (port, requests):
        assert await get(port, hook=hook) == HttpAnswer(200, b"ok")
    assert requests == [
        ["GET / HTTP/1.1", f"Host: 127.0.0.1:{port}", f"User-Agent: kube-{agent}/1.34", "Accept: */*", last]
    ]


async def test_the_path_is_read_as_a_url():
    targets = {
        "alive": "/alive",
        "//alive": "/",
        "///a": "///a",
        "http://other/x?y#z": "/x?y",
        "?x=1": "/?x=1",
        "/a?": "/a?",
        "/a/../b//c": "/a/../b//c",
        "/a%2Fb/%41": "/a%2Fb/%41",
        "/a%2Fb c": "/a/b%20c",
        "/é?é=%zz": "/%C3%A9?é=%zz",
        "/[a]!'()*": "/[a]!'()*",
        "/[a]{b}!": "/%5Ba%5D%7Bb%7D%21",
        "/100%?a=b#c": "/100%25%3Fa=b%23c",
        "/a#%zz": "/a%23%25zz",
        "/a?b\r\nX: y": "/a%3Fb%0D%0AX:%20y",
        "1:b/c": "/1:b/c",
        "//h:x/c": "//h:x/c",
        "//u:p@h/x": "/x",
    }
    async with server(OK) as (port, requests):
        for path in targets:
            await get(port, path)
        with pytest.raises(OSError, match="start it with /"):
            await get(port, "localhost:80/x")
    assert [lines[0] for lines in requests] == [f"GET {target} HTTP/1.1" for target in targets.values()]
    assert "Authorization: Basic dTpw" in requests[-1]


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (
            "x-b=1|X-A=|X-B= 2 |host=one|Host=two|accept=|Accept=x|user-agent=|Content-Length=5",
            "Host: one|X-A: |X-B: 1|X-B: 2|Connection: close",
        ),
        (
            "Host=|User-Agent=a|User-Agent=b|Accept=x|Accept=|Connection=close",
            "Host: 127.0.0.1:{port}|User-Agent: a|Accept: x|Accept: |Connection: close",
        ),
        (
            "Host=bücher.example|User-Agent=|Accept=|Connection=keep-alive",
            "Host: xn--bcher-kva.example|Connection: keep-alive|Connection: close",
        ),
    ],
)
async def test_headers_replace_the_defaults(given, sent):
    async with server(OK) as (port, requests):
        await get(port, headers=tuple(tuple(pair.split("=")) for pair in given.split("|")))
    assert requests[0][1:] == sent.format(port=port).split("|")


async def test_a_header_cannot_add_lines():
    async with server(OK) as (port, requests):
        with pytest.raises(OSError, match="'X' holds a character"):
            await get(port, headers=(("X", "1\r\nY: 2"),))
    assert not requests


@pytest.mark.parametrize("host", ["bad host", "[::1]", "127.0.0.1:80", "127.0.0.1/x"])
async def test_a_host_that_no_url_can_hold_is_not_tried(host):
    with pytest.raises(BadHost):
        await get(80, host=host)


async def test_a_lookup_that_hangs_takes_one_thread_and_holds_up_no_other(monkeypatch):
    released, asked, real = threading.Event(), [], socket.getaddrinfo

    def look_up(host, *rest, **options):
        asked.append(host)
        if host.startswith("stuck"):
            released.wait()
        return real(LOOPBACK, *rest, **options)

    async with server(OK) as (port, _):
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        try:
            tries = [get(port, host=f"stuck{n % 2}.test", timeout=0.05) for n in range(80)]
            failures = await asyncio.gather(*tries, return_exceptions=True)
            assert (await get(port, host="fine.test")).status == 200
        finally:
            released.set()
        assert [(await get(port, host=f"stuck{n}.test")).status for n in (0, 1)] == [200, 200]
    assert all("the name lookup gave no answer" in str(failure) for failure in failures)
    assert sorted(asked[:3]) == ["fine.test", "stuck0.test", "stuck1.test"]


async def test_a_silent_address_of_a_name_does_not_hide_the_next(monkeypatch):
    async with server(OK) as (port, _):
        with (
            socket.create_server(("127.0.0.2", port), backlog=0),
            socket.create_connection(("127.0.0.2", port)),  # fills the backlog
        ):
            found = [(socket.AF_INET, 0, 0, "", (ip, 0)) for ip in ("127.0.0.2", LOOPBACK)]
            monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
            assert (await get(port, host="two.test")).status == 200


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


def answer_and_read_on(connection):
    connection.recv(9999)
    connection.sendall(OK)
    return connection.recv(1)


async def test_an_http_probe_ends_with_an_ordinary_close():
    assert await one_connection(answer_and_read_on) == [HttpAnswer(200, b"ok"), b""]


@pytest.mark.parametrize(
    ("host", "hook", "name", "protocol"),
    [(LOOPBACK, False, None, "http/1.1"), ("localhost", True, "localhost", None)],
)
async def test_https_takes_any_certificate_and_an_old_cipher_and_says_goodbye(
    tls, host, hook, name, protocol
):
    names = []
    tls.maximum_version, tls.sni_callback = ssl.TLSVersion.TLSv1_2, lambda _, name, __: names.append(name)
    tls.set_ciphers("ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-SHA")
    tls.set_alpn_protocols(["http/1.1"])

    def handle(connection):
        with tls.wrap_socket(connection, server_side=True, suppress_ragged_eofs=False) as secure:
            return secure.selected_alpn_protocol(), answer_and_read_on(secure)

    seen = await one_connection(handle, tls=True, host=host, hook=hook, headers=(("Host", "web"),))
    assert (seen, names) == ([HttpAnswer(200, b"ok"), (protocol, b"")], [name])


async def test_a_probe_with_websocket_headers_offers_no_http2(tls):
    tls.set_alpn_protocols(["h2", "http/1.1"])
    async with server(OK, tls=tls) as (port, requests):
        await get(port, tls=True, headers=(("Connection", "Upgrade"), ("Upgrade", "websocket")))
    assert requests[0][-2:] == ["Connection: Upgrade", "Upgrade: websocket"]


async def test_a_cipher_that_the_kubelet_lacks_fails(tls):
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_ciphers("ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-AES128-SHA256")
    failure, _ = await one_connection(lambda plain: tls.wrap_socket(plain, server_side=True), tls=True)
    assert "the TLS handshake failed" in str(failure)


@pytest.mark.parametrize(
    ("said", "is_http"), [(b"HTTP/1.0 400 Bad\r\n\r\n", True), (b"<html>no</html>", False)]
)
async def test_plain_http_in_answer_to_tls_is_told_from_other_noise(said, is_http):
    failure, _ = await one_connection(lambda plain: (plain.recv(9999), plain.sendall(said)), tls=True)
    assert type(failure) is (PlainAnswer if is_http else OSError)


def frame(kind, flags, payload, stream=1):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def head(status, flags=4, **fields):
    named = [(name.replace("_", "-"), value) for name, value in fields.items()]
    return frame(1, flags, Encoder().encode([(":status", status), *named], huffman=False))


def go_away(last_stream, code):
    return frame(7, 0, last_stream.to_bytes(4) + code.to_bytes(4), 0)


async def ask_in_http2(tls, frames, **request):
    """Returns the answer, and the headers that the server got."""
    tls.set_alpn_protocols(["h2"])

    def handle(connection):
        peer = H2Connection(H2Configuration(False, "utf-8", validate_inbound_headers=False))
        with tls.wrap_socket(connection, server_side=True) as secure:
            events = peer.receive_data(secure.recv(9999))
            with contextlib.suppress(OSError):
                secure.sendall(frame(4, 0, b"", 0) + frames)
                while secure.recv(9999):
                    pass
        assert not peer.remote_settings.enable_push
        return next(event.headers for event in events if isinstance(event, RequestReceived))

    return await one_connection(handle, tls=True, **request)


async def test_a_server_that_chooses_http2_is_asked_in_it(tls):
    given = ("Host", "web"), ("Connection", "close"), ("TE", "gzip"), ("X-A", "é")
    answer, headers = await ask_in_http2(tls, head("204", 5), path="/a?b", headers=given)
    assert answer == HttpAnswer(204)
    assert dict(headers) == {
        ":authority": "web",
        ":method": "GET",
        ":path": "/a?b",
        ":scheme": "https",
        "te": "gzip",
        "x-a": "é",
        "user-agent": "kube-probe/1.34",
        "accept": "*/*",
    }


async def test_a_server_may_wait_until_its_settings_are_acknowledged(tls):
    tls.set_alpn_protocols(["h2"])

    def handle(connection):
        with tls.wrap_socket(connection, server_side=True) as secure:
            secure.recv(9999)
            secure.sendall(frame(4, 0, b"", 0))
            reply = secure.recv(9999)
            secure.sendall(head("204", 5))
            return reply, secure.recv(1)

    assert await one_connection(handle, tls=True) == [HttpAnswer(204), (frame(4, 1, b"", 0), b"")]


LONG_FIELD = Encoder().encode([("x", "y" * 16000)], huffman=False)
HTTP2_ANSWERS = {
    "padded": (head("200") + frame(0, 0, b"o") + frame(0, 9, b"\x02k\0\0"), "200, body=b'ok', flaw=''"),
    "interim": (head("103") + head("500", 5), "500, body=b'', flaw=''"),
    "elsewhere": (head("302", 5, location="https://other.test/"), "302, body=b'', flaw=''"),
    "long head": (head("200", 1) + frame(9, 0, LONG_FIELD) * 5 + frame(9, 4, b""), "200, body=b'', flaw=''"),
    "last request": (go_away(1, 0) + head("200") + frame(0, 1, b"ok"), "200, body=b'ok', flaw=''"),
    "short body": (head("200", content_length="9") + frame(0, 1, b"x"), "200, body=b'', flaw='127"),
    "no body": (head("200", 5, content_length="9"), "200, body=b'', flaw='127"),
    "reset": (head("200") + frame(3, 0, b"\0\0\0\2"), "error code 2')"),
    "turned away": (go_away(0, 12), "error code 12"),
    "no status": (head("fine"), "has no status"),
    "bad head": (frame(1, 4, b"\xff"), "answer is malformed"),
    "bad frame": (frame(7, 0, b"", 0), "answer is malformed"),
    "HTTP/1": (OK, "answers with something else"),
}


@pytest.mark.parametrize("name", HTTP2_ANSWERS)
async def test_http2_answers(tls, name):
    frames, outcome = HTTP2_ANSWERS[name]
    answer, _ = await ask_in_http2(tls, frames)
    assert isinstance(answer, HttpAnswer | OSError)
    assert outcome in str(answer)


def test_the_agent_does_without_h2_until_a_server_chooses_it():
    script = "import sys, nodeagent.agent.daemon; sys.exit('h2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("location", "target"),
    [("x", "/a%2Fb//x"), ("../../../x/.", "/x/"), ("/x//./%2E%2E/y", "/x//%2E%2E/y"), ("?", "/a%2Fb//c?")],
)
async def test_a_redirect_loses_its_dots_and_nothing_else(location, target):
    async with server(redirect(location), OK) as (port, seen):
        await get(port, "/a%2Fb//c?q")
    assert seen[1][0] == f"GET {target} HTTP/1.1"


async def test_redirects_are_followed_on_the_same_host_only_and_not_for_ever():
    answers = redirect("x/../next?x=1#y"), OK, redirect("http://127.0.0.2/"), redirect("/")
    async with server(*answers) as (port, seen):
        assert (await get(port, "/a/b", headers=(("Host", "web"),))).status == 200
        assert seen[1][:2] == ["GET /a/next?x=1 HTTP/1.1", "Host: web"]
        assert f"Referer: http://127.0.0.1:{port}/a/b" in seen[1]
        assert (await get(port)).status == 302
        with pytest.raises(OSError, match="stopped after 10 redirects"):
            await get(port)
    assert len(seen) == 13


async def test_an_absolute_redirect_drops_the_chosen_host_and_may_turn_to_tls(tls):
    async with (
        server(OK, tls=tls) as (secure, seen),
        server(redirect(f"https://127.0.0.1:{secure}"), redirect("ftp://127.0.0.1/")) as (port, _),
    ):
        assert (await get(port, headers=(("Host", "web"),))).status == 200
        with pytest.raises(OSError, match="the scheme ftp"):
            await get(port)
    assert seen[0][:2] == ["GET / HTTP/1.1", f"Host: 127.0.0.1:{secure}"]


async def test_failures_say_what_happened():
    async with server(b"", b"SSH-2.0-x\r\n", redirect("http://127.0.0.1:port/")) as (port, _):
        with pytest.raises(TimeoutError, match=f"127.0.0.1:{port}: no answer within 0.1s"):
            await get(port, timeout=0.1)
        with pytest.raises(OSError, match="not HTTP"):
            await get(port)
        with pytest.raises(OSError, match="which is no URL"):
            await get(port)
    for attempt in (get(port), network.tcp_connect(LOOPBACK, port, 10)):
        with pytest.raises(ConnectionRefusedError, match=f"127.0.0.1:{port}: connection refused"):
            await attempt


async def test_a_connection_that_the_kernel_gives_up_is_not_said_to_have_met_our_deadline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect_ex", lambda *_: errno.ETIMEDOUT)
    with pytest.raises(TimeoutError, match=":80: connection timed out"):
        await get(80, timeout=86400)


async def test_a_connection_that_is_not_accepted_at_once_is_waited_for():
    with socket.create_server((LOOPBACK, 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address), pytest.raises(TimeoutError):  # the first fills the backlog
            await network.tcp_connect(*address, 0.05)
        waiting = asyncio.create_task(network.tcp_connect(*address, 10))
        await asyncio.sleep(0)
        listener.accept()[0].close()
        assert await waiting is None


async def test_a_server_may_greet_a_tcp_probe_that_has_gone():
    with socket.create_server((LOOPBACK, 0)) as listener:
        await network.tcp_connect(LOOPBACK, listener.getsockname()[1], 10)
        with listener.accept()[0] as connection:
            assert connection.recv(10) == b""
            assert connection.send(b"220 hello\r\n") == 11


HEAD = b"HTTP/1.1 200 OK\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("answer", "status", "body"),
    [
        (OK, 200, b"ok"),
        (b"HTTP/1.1 103 Early\r\n\r\n" * 2 + OK, 200, b"ok"),
        (b"HTTP/1.1 101 Switching\r\n\r\n", 101, b""),
        (b"HTTP/1.1 204 No Content\r\n\r\n", 204, b""),
        (b"HTTP/1.0 503\ncontent-length:1\n\nx", 503, b"x"),
        (CHUNKED + b"2;x\r\nab\r\n1\r\nc\r\n0\r\nA: b\r\n\r\n", 200, b"abc"),
        (HEAD + b"A b : c\r\nX: 1\r\n 2\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\nx", 200, b"x"),
    ],
)
async def test_an_answer_is_complete_at_its_last_byte_and_not_before(answer, status, body):
    async with server(answer) as (port, _):
        assert await get(port) == HttpAnswer(status, body)
    async with server(*(answer[:end] for end in range(len(answer))), closes=True) as (port, _):
        for _ in answer:
            with contextlib.suppress(OSError):
                assert "closed" in (await get(port)).flaw


@pytest.mark.parametrize(
    "answer",
    [
        b"\r\n" + OK,
        HEAD,
        b"HTTP/1.1 200\tOK\r\n\r\n",
        HEAD + b"hello\r\n\r\n",
        HEAD + b"A(b: c\r\n\r\n",
        HEAD + b"A: c\x01\r\n\r\n",
        HEAD + b"Content-Length: \r\n\r\n",
        HEAD + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nabc",
        HEAD + b"Transfer-Encoding: identity\r\n\r\n",
    ],
)
async def test_a_malformed_head_is_no_answer(answer):
    async with server(answer, closes=True) as (port, _):
        with pytest.raises(OSError, match="answer"):
            await get(port)


async def test_a_body_that_is_malformed_or_late_is_a_flaw_in_an_answer():
    answers = CHUNKED + b"zz\r\n", CHUNKED + b"2\nab\r\n0\n\n", HEAD + b"Content-Length: 9\r\n\r\nab"
    async with server(*answers) as (port, _):
        assert "malformed chunk" in (await get(port)).flaw
        assert "malformed chunk" in (await get(port)).flaw
        assert "no answer within 0.3s" in (await get(port, timeout=0.3)).flaw


async def test_a_hook_does_not_wait_for_a_body_that_is_said_to_be_long():
    async with server(HEAD + b"Content-Length: 99999\r\n\r\n") as (port, _):
        assert await get(port, hook=True) == HttpAnswer(200)


@pytest.mark.parametrize(
    "framing", [b"\r\n", b"Content-Length: 999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfffff\r\n"]
)
async def test_an_endless_body_is_cut(framing):
    async with server(HEAD + framing + b"x" * 20000) as (port, _):
        assert await get(port) == HttpAnswer(200, b"x" * MAX_BODY)


async def test_a_body_may_end_with_the_connection_but_headers_may_not_be_endless():
    old = b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\nX: " + b"x" * 900_000 + b"\r\n\r\nall"
    async with server(old, HEAD + b"X: " + b"y" * (11 << 20), closes=True) as (port, _):
        assert await get(port) == HttpAnswer(200, b"all")
        with pytest.raises(OSError, match="too long"):
            await get(port)


async def test_grpc_health_asks_for_the_service_and_names_the_status():
    long_name = "s" * 200
    answers = {b"": b"\x12\x01a\x08\x01", b"\x0a\x02db": b"\x08\x02", b"\x0a\xc8\x01" + b"s" * 200: b""}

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
    with pytest.raises(ConnectionRefusedError):
        await network.grpc_health(LOOPBACK, port, "", 1)

    waiting = asyncio.create_task(network.grpc_health(LOOPBACK, port, "", 20))
    assert not (await asyncio.wait([waiting], timeout=0.1))[0]
    health = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)]
    )
    health.add_insecure_port(f"{LOOPBACK}:{port}")
    await health.start()
    assert await waiting == "SERVING"
    await health.stop(None)
