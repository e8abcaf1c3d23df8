"""What a real API server cannot be made to do on demand, against a scripted one."""

import asyncio
import json
import ssl
from contextlib import AsyncExitStack, aclosing
from random import Random

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodeagent.cluster.api.client import ApiClient, RestClient
from nodeagent.cluster.api.errors import Unauthorized, Unreachable
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import Changed
from nodeagent.cluster.auth.kubeconfig import EXEC_VERSIONS, load_kubeconfig
from nodeagent.host.linux import LinuxHost
from nodeagent.sim.api.server import SimApiServer
from tests.support.certificates import Authority
from tests.support.cluster import connected
from tests.support.sim import simulated


@pytest.fixture
async def connect(tmp_path):
    """connect(answer, ...) -> a client, and the list of the requests that get those answers in turn."""
    async with AsyncExitStack() as held:

        async def connect(*answers, user=None, cluster=None, qps=0):
            requests, remaining = [], iter(answers)

            async def handle(request):
                requests.append(request)
                return next(remaining)

            (tmp_path / "server.pem").write_bytes(Authority().issue("server"))
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(tmp_path / "server.pem")
            server = RawTestServer(handle)
            await server.start_server(ssl=tls)
            held.push_async_callback(server.close)
            address = {"server": f"https://127.0.0.1:{server.port}"}
            config = {
                "current-context": "x",
                "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
                "clusters": [
                    {"name": "c", "cluster": address | (cluster or {"insecure-skip-tls-verify": True})}
                ],
                "users": [{"name": "u", "user": user or {"token": "t"}}],
            }
            (tmp_path / "config").write_text(json.dumps(config))
            kubeconfig = load_kubeconfig(LinuxHost().files, str(tmp_path / "config"))
            return ApiClient(
                await held.enter_async_context(connected(kubeconfig)), qps, 1, Random(0)
            ), requests

        yield connect


def ok(**body):
    return web.json_response(body)


def busy(seconds):
    return web.Response(status=429, headers={"Retry-After": str(seconds)}, text="Too many requests")


def item(version):
    return {"metadata": {"resourceVersion": version}}


def page(version, *items, more=""):
    return ok(metadata={"resourceVersion": version, "continue": more}, items=items)


def stream(*events, tail=""):
    return web.Response(text="".join(json.dumps({"type": k, "object": o}) + "\n" for k, o in events) + tail)


def plugin(tmp_path, script, version=EXEC_VERSIONS[0]):
    program = tmp_path / "plugin"
    program.write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
    program.chmod(0o755)
    return {
        "exec": {
            "apiVersion": version,
            "command": "./plugin",
            "args": ["arg"],
            "env": [{"name": "E", "value": "env"}],
        }
    }


async def test_a_429_is_repeated_after_the_pause_that_it_asks_for(connect):
    api, requests = await connect(busy(1), ok(done=True))
    began = asyncio.get_running_loop().time()
    assert await api.create("/x", {}) == {"done": True}
    assert asyncio.get_running_loop().time() - began >= 1
    assert [request.method for request in requests] == ["POST", "POST"]


async def test_a_password_and_impersonation_are_sent(connect):
    user = {"username": "me", "password": "pw", "as": "node", "as-uid": "7", "as-groups": ["a", "b"]}
    api, requests = await connect(ok(), user=user | {"as-user-extra": {"a.test/scope": ["x"]}})
    await api.create("/x", {})
    assert [pair for pair in requests[0].headers.items() if pair[0].startswith(("Imp", "Auth"))] == [
        ("Impersonate-User", "node"),
        ("Impersonate-Uid", "7"),
        ("Impersonate-Group", "a"),
        ("Impersonate-Group", "b"),
        ("Impersonate-Extra-a.test%2Fscope", "x"),
        ("Authorization", "Basic bWU6cHc="),
    ]


async def test_calls_go_through_the_proxy_that_the_environment_names(connect, monkeypatch):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readline())
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        monkeypatch.setattr("os.environ", {"HTTPS_PROXY": f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"})
        api, _ = await connect(
            cluster={"server": "https://api.invalid:6443", "insecure-skip-tls-verify": True}
        )
        with pytest.raises(Unreachable):
            await api.get("/x")
    assert asked[0].startswith(b"CONNECT api.invalid:6443 ")


async def test_a_server_that_stays_busy_counts_as_unreachable(connect):
    api, requests = await connect(*(busy(0) for _ in range(20)))
    with pytest.raises(Unreachable, match="429"):
        await api.get("/x")
    assert len(requests) == 10


async def test_a_heartbeat_passes_calls_that_wait_for_the_rate_limit(connect):
    api, requests = await connect(ok(), ok(), qps=0.001)
    await api.get("/first")
    waiting = asyncio.create_task(api.get("/throttled"))
    await api.heartbeats.replace("/lease", {})
    assert [request.path for request in requests] == ["/first", "/lease"]
    assert requests[0].transport is not requests[1].transport
    waiting.cancel()


@simulated
async def test_the_rate_limit_lets_a_burst_through_and_then_paces(world):
    loop, api = asyncio.get_running_loop(), RestClient(SimApiServer(world.clock).connect(), "", 5, 3)
    began = loop.time()

    async def served():
        await api.get("/api/v1/namespaces/default/services/kubernetes")
        return round(loop.time() - began, 2)

    assert await asyncio.gather(*(served() for _ in range(6))) == [0, 0, 0, 0.2, 0.4, 0.6]


@pytest.mark.parametrize(
    "answer",
    [{"text": "<html>"}, {"body": b"\xff"}, {"text": "[]"}, {"status": 302, "headers": {"Location": "/y"}}],
)
async def test_what_is_not_an_api_server_is_unreachable(connect, answer):
    api, requests = await connect(web.Response(**answer))
    with pytest.raises(Unreachable):
        await api.get("/x")
    assert len(requests) == 1


async def test_a_server_from_another_authority_gets_no_request(connect, tmp_path):
    (tmp_path / "ca.crt").write_bytes(Authority("another").pem)
    api, requests = await connect(ok(), cluster={"certificate-authority": "ca.crt"})
    with pytest.raises(Unreachable, match="certificate is not trusted"):
        await api.get("/x")
    assert requests == []


async def test_a_refused_token_that_cannot_be_renewed_is_not_sent_again(connect):
    api, requests = await connect(web.Response(status=401), ok())
    with pytest.raises(Unauthorized):
        await api.get("/x")
    assert len(requests) == 1


@pytest.mark.parametrize("version", EXEC_VERSIONS)
async def test_a_plugin_is_run_once_for_many_calls(connect, tmp_path, version):
    answer = json.dumps({"apiVersion": version, "status": {"token": "%s"}})
    script = f"echo \"$KUBERNETES_EXEC_INFO\" >> asked; printf '{answer}' $1-$E"
    api, requests = await connect(ok(), ok(), user=plugin(tmp_path, script, version))
    await asyncio.gather(api.get("/x"), api.heartbeats.get("/y"))
    assert [request.headers["Authorization"] for request in requests] == ["Bearer arg-env"] * 2
    asked = json.loads((tmp_path / "asked").read_text())
    assert asked == {"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": False}}


@pytest.mark.parametrize(
    ("script", "cause"), [("echo s3cr3t; exit 3", "status 3"), ("echo s3cr3t", "no ExecCredential")]
)
async def test_a_failing_plugin_is_named_without_its_output(connect, tmp_path, script, cause):
    api, _ = await connect(user=plugin(tmp_path, script))
    with pytest.raises(Unreachable, match=f"config:1: users.0..user.exec.command: .*{cause}") as failure:
        await api.get("/x")
    assert "s3cr3t" not in str(failure.value)


async def test_a_plugin_is_asked_again_when_its_token_has_expired(connect, tmp_path):
    status = {"token": "run-%s", "expirationTimestamp": "2001-01-01T00:00:00Z"}
    answer = json.dumps({"apiVersion": EXEC_VERSIONS[0], "status": status})
    script = f"echo >> runs; printf '{answer}' $(wc -l < runs)"
    api, requests = await connect(busy(1), ok(), user=plugin(tmp_path, script))
    await api.get("/x")
    assert [request.headers["Authorization"] for request in requests] == ["Bearer run-1", "Bearer run-2"]


async def test_a_watch_resumes_from_a_bookmark_and_ignores_half_an_event(connect):
    first = stream(("ADDED", item("2")), ("BOOKMARK", item("7")), tail='{"type": "ADD')
    api, requests = await connect(page("1"), first, stream(("DELETED", item("8"))))
    async with aclosing(api.watch("/x")) as updates:
        seen = [await anext(updates) for _ in range(3)]
    assert seen == [Listed([]), Changed("ADDED", item("2")), Changed("DELETED", item("8"))]
    assert [request.query.get("resourceVersion") for request in requests] == [None, "1", "7"]
    assert requests[1].query["allowWatchBookmarks"] == "true"


async def test_a_410_between_pages_or_on_a_watch_starts_the_list_afresh(connect):
    gone = [web.Response(status=410) for _ in range(2)]
    api, requests = await connect(
        page("1", item("1"), more="next"), gone[0], page("2", item("2")), gone[1], page("3")
    )
    async with aclosing(api.watch("/x")) as updates:
        assert [await anext(updates) for _ in range(2)] == [Listed([item("2")]), Listed([])]
    assert [request.query.get("continue") for request in requests[:3]] == [None, "next", None]
