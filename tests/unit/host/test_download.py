"""The download of staticPodURL, from real servers on loopback."""

import asyncio
import ssl

import pytest
from aiohttp import web

from nodeagent.host import download
from nodeagent.host.download import HttpDownload
from nodeagent.host.linux import LinuxHost
from tests.support.certificates import Authority

MIB = 1 << 20


@pytest.fixture
async def serve(monkeypatch):
    """Gives the address of a server, which will also do as a proxy, and the requests that it gets."""
    monkeypatch.setattr("os.environ", {})
    runners = []

    async def start(answer, tls=None):
        requests = []

        async def handle(request):
            requests.append(request)
            response = answer(request)
            return await asyncio.Event().wait() if response is None else response

        runners.append(runner := web.ServerRunner(web.Server(handle, handler_cancellation=True)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return f"127.0.0.1:{runner.addresses[0][1]}", requests

    yield start
    for runner in runners:
        await runner.cleanup()


def fetch(url, *headers):
    return HttpDownload(LinuxHost())(url, headers, MIB)


def redirect(to):
    return web.Response(status=302, headers={"Location": to})


async def test_headers_and_the_login_are_sent_and_follow_a_redirect_on_the_same_host(serve):
    address, requests = await serve(lambda r: web.Response(text="pods") if r.path == "/b" else redirect("b"))
    assert await fetch(f"http://me:pw@{address}/a", ("X-Node", "1"), ("X-Node", "2")) == b"pods"
    sent = [(each.headers.getall("X-Node"), each.headers["Authorization"]) for each in requests]
    assert sent == [(["1", "2"], "Basic bWU6cHc=")] * 2


async def test_each_step_has_its_own_proxy_and_another_host_gets_no_credentials(serve, monkeypatch):
    address, direct = await serve(lambda _: redirect("http://pods.invalid/list"))
    proxy, proxied = await serve(lambda _: web.Response(text="pods"))
    monkeypatch.setattr("os.environ", {"HTTP_PROXY": proxy, "NO_PROXY": "10.0.0.0/8"})
    assert await fetch(f"http://{address}/", ("Authorization", "Bearer x"), ("X-Node", "1")) == b"pods"
    assert direct[0].headers["Authorization"] == "Bearer x"
    assert [(r.raw_path, "Authorization" in r.headers, r.headers["X-Node"]) for r in proxied] == [
        ("http://pods.invalid/list", False, "1")
    ]


async def test_https_goes_through_its_proxy_by_connect(serve, monkeypatch):
    proxy, requests = await serve(lambda _: web.Response(status=407))
    monkeypatch.setattr("os.environ", {"https_proxy": f"http://me:secret@{proxy}"})
    with pytest.raises(OSError, match=r"^the proxy answered with status 407$"):
        await fetch("https://pods.invalid/?secret")
    assert (requests[0].method, requests[0].raw_path) == ("CONNECT", "pods.invalid:443")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda _: web.Response(status=204), "status 204"),
        (lambda _: redirect("/?secret"), "still redirects"),
        (lambda _: redirect("file:///secret"), "an http or https address"),
        (lambda _: web.Response(body=bytes(MIB + 1)), "larger than 1 MiB"),
    ],
)
async def test_a_failure_is_named_without_the_url(serve, answer, cause):
    address, _ = await serve(answer)
    with pytest.raises(OSError, match=cause) as raised:
        await fetch(f"http://me:secret@{address}/?secret")
    assert "secret" not in str(raised.value)


async def test_a_malformed_setting_is_named_without_its_text(serve):
    address, _ = await serve(lambda _: web.Response(text="pods"))
    for url, value in (("http://secret:port", "x"), ("::", "x"), (f"http://{address}", "secret\nb: c")):
        with pytest.raises(OSError, match=r"malformed|http or https") as raised:
            await fetch(url, ("X-Token", value))
        assert "secret" not in str(raised.value)


async def test_a_server_that_hangs_or_is_not_trusted_fails(serve, monkeypatch, tmp_path):
    (pair := tmp_path / "pair.pem").write_bytes(Authority().issue("pods"))
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pair)
    address, _ = await serve(lambda _: web.Response(text="pods"), tls)
    with pytest.raises(OSError, match="its certificate is not trusted"):
        await fetch(f"https://{address}")
    monkeypatch.setattr(download, "DOWNLOAD_SECONDS", 0.05)
    address, _ = await serve(lambda _: None)
    with pytest.raises(OSError, match="no complete answer within"):
        await fetch(f"http://{address}")
