"""The page's routes on a real server, and the relay in front of them."""

import asyncio
import re
import socket
from urllib.parse import urlsplit

import msgspec
import pytest
from aiohttp.web import Response, route

from nodeagent.cli.main import main
from nodeagent.config.load import load, reload
from nodeagent.model.problem import Refusal
from nodeagent.server.ui import PAGE_FOLDER, settings_answer, ui_routes
from nodeagent.server.ui_relay import relayed_page
from nodeagent.testing import web
from nodeagent.waiting import Live

API = "/nodeagent/v1"
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


class Visitor:
    """A browser that keeps the relay's cookie."""

    def __init__(self, address):
        parts = urlsplit(address)
        self.port, self.entrance, self.headers = parts.port, f"{parts.path}?{parts.query}", {}

    async def get(self, path, method="GET", **headers):
        def request():
            connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
            return web.request(connection, path, method, headers=self.headers | headers)

        return await asyncio.to_thread(request)

    async def enter(self):
        answer = await self.get(self.entrance)
        self.headers["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
        return answer


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf.d")
    secrets = "staticPodURL: https://me:{0}@pods.example/\nstaticPodURLHeader:\n  Authorization: [{0}]\n"
    (folder / "10-first.conf").write_text(f"{HEAD}maxPods: 20\n{secrets.format('old-hunter2')}")
    (folder / "20-second.conf").write_text(f"{HEAD}{secrets.format('hunter2')}maxPods: 30\n")
    return Live(load(["--config-dir", str(folder), "--manifest-url-header=X-Key:flag-hunter2"]))


@pytest.fixture
async def reached(site, config):
    """Runs a server, and lists the requests that reach any route of it besides the page's."""
    requests = []

    async def anything(request):
        requests.append(request)
        return Response(text="ok")

    routes = [*ui_routes(config), route("*", "/{rest:(?!ui).*}", anything)]
    async with site.server(routes, anonymous_chosen=True):
        yield requests


@pytest.fixture
def visitor(site):
    with relayed_page(str(site.socket)) as address:
        yield Visitor(address)


async def test_the_page_is_on_the_owners_socket_alone(site, reached):
    for path in ("/ui", "/ui/main.js"):
        ports = (None, site.port, site.read_only_port, site.healthz_port)
        assert [await site.status(path, port) for port in ports] == [200, 403, 404, 404]
    for path in ("/ui/absent.js", "/ui/../ui.py", "/ui/..%2Fui.py", f"/ui/{'a' * 300}.js"):
        assert await site.status(path) == 404


async def test_every_file_of_the_page_is_served_under_a_strict_policy(reached, visitor):
    await visitor.enter()
    for file in set(PAGE_FOLDER.iterdir()) - {PAGE_FOLDER / "fleet.html", PAGE_FOLDER / "away.html"}:
        answer = await visitor.get("/ui" if file.name == "index.html" else f"/ui/{file.name}")
        assert answer.body == file.read_bytes()
        policy = answer.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';")
        assert not re.search(r"unsafe|\*|https?:|data:", policy)


async def test_settings_carry_their_origin_and_no_secret(config, reached, visitor):
    await visitor.enter()
    answer = await visitor.get(f"{API}/settings")
    first, second = config.value.files
    (max_pods,) = (entry for entry in answer.json()["fields"] if entry["field"] == "maxPods")
    assert (max_pods["value"], max_pods["origin"]) == (30, f"{second}:6")
    assert max_pods["overrode"][0] == {"value": 20, "origin": f"{first}:3"}
    assert answer.json()["withheld"] == ["staticPodURL", "staticPodURLHeader"]
    assert "hunter2" not in answer.text


def test_a_secret_that_waits_for_a_restart_is_named_and_not_shown(tmp_path):
    file, argv = tmp_path / "10.conf", ["--config-dir", str(tmp_path)]
    file.write_text(HEAD)
    before = load(argv)
    file.write_text(f"{HEAD}port: 1000\nstaticPodURL: https://me:hunter2@pods.example/\n")
    answer = msgspec.to_builtins(settings_answer(reload(before, argv).config))
    assert answer["needsRestart"]["fields"] == ("staticPodURL", "port")
    assert [(each["value"], each["origin"]) for each in answer["needsRestart"]["written"]] == [
        (1000, f"{file}:3")
    ]
    assert "hunter2" not in str(answer)


async def test_the_token_buys_one_strict_cookie_once(reached, visitor):
    for wrong in ("/ui", "/ui?token=", "/ui?token=%C3%A9%FF", visitor.entrance[:-1], f"{API}/pods"):
        refusal = await visitor.get(wrong)
        assert refusal.status == 403
        assert "run 'nodeagent ui'" in refusal.text
    answers = await asyncio.gather(*(visitor.get(visitor.entrance) for _ in range(4)))
    assert sorted(answer.status for answer in answers) == [200, 403, 403, 403]
    (cookie,) = filter(None, (answer.headers["Set-Cookie"] for answer in answers))
    pair, *attributes = cookie.split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(attributes)
    name, token = pair.partition("=")[0], visitor.entrance.partition("=")[2]
    for forged in (pair[:-1], f"{name}=", f"{name}={token}", f"{name}=\xe9"):
        assert (await visitor.get(f"{API}/pods", Cookie=forged)).status == 403
    assert not reached
    assert (await visitor.get(f"{API}/pods", Cookie=pair)).text == "ok"
    assert (await visitor.get(visitor.entrance, Cookie=pair)).status == 200


async def test_another_host_or_origin_is_refused_and_spends_no_token(reached, visitor):
    strangers = [
        *({"Host": host} for host in ("rebound.example", "127.0.0.1.example", "localhost:1@example", "")),
        *({"Origin": origin} for origin in ("http://localhost:1", "null")),
    ]
    for headers in strangers:
        assert (await visitor.get(visitor.entrance, **headers)).status == 403
    assert (await visitor.get(visitor.entrance, "HEAD")).status == 405
    await visitor.enter()
    for headers in strangers:
        assert (await visitor.get(f"{API}/pods", **headers)).status == 403
    assert not reached
    assert (await visitor.get(f"{API}/pods", Host="localhost:9000")).status == 200  # as through ssh -L


async def test_nothing_but_reading_the_pages_own_routes_gets_through(reached, visitor):
    await visitor.enter()
    own = (
        "retry?name=web",
        "gc",
        "pressure/overrides",
        "snapshot",
        "pods/../gc",
        "pods%2F..%2Fgc",
        "pods/",
        "pods;x",
        "%67c",
    )
    kubelets = ("/pods", "/configz", "/containerLogs/a/b/c", "/exec/a/b/c", "/ui/../pods", "//pods")
    for path in (*(f"{API}/{name}" for name in own), *kubelets):
        assert (await visitor.get(path)).status == 404, path
    for method in ("POST", "PUT", "DELETE", "PATCH", "OPTIONS"):
        assert (await visitor.get(f"{API}/pods", method)).status == 405
    assert (await visitor.get(f"{API}/pods", **UPGRADE)).status == 405
    assert (await visitor.get(f"{API}/events?follow=true")).status == 400
    assert not reached
    await visitor.get(f"{API}/why?name=a%2Fb%26c%0D%0A", Authorization="Bearer x")
    (request,) = reached
    assert dict(request.query) == {"name": "a/b&c\r\n"}
    assert not {"Cookie", "Authorization"} & request.headers.keys()


async def test_an_address_opened_while_the_agent_is_away_works_once_it_is_back(site, config, visitor):
    away, why = await visitor.enter(), "No such file or directory"
    assert (away.status, away.text) == (502, f"The agent does not answer at {site.socket}: {why}.\n")
    async with site.server(ui_routes(config)):
        assert (await visitor.get(visitor.entrance)).status == 200


async def test_a_browser_gets_a_page_that_waits_while_the_agent_is_away(visitor):
    await visitor.enter()
    away = await visitor.get("/ui", Accept="text/html,*/*")
    assert (away.status, away.body) == (502, (PAGE_FOLDER / "away.html").read_bytes())
    assert away.headers["Content-Security-Policy"].startswith("default-src 'none';")
    for path in ("/ui/away/page.css", "/ui/page.css"):
        assert (await visitor.get(path)).body == (PAGE_FOLDER / "page.css").read_bytes()
        assert (await visitor.get(path, Cookie="")).status == 403
    for path in ("/ui/away/absent.js", "/ui/away/../ui.py", "/ui/away/index.html"):
        assert (await visitor.get(path)).status == 404


def test_a_port_in_use_is_refused_with_the_remedy(site, visitor):
    with (
        pytest.raises(Refusal, match=r"in use\. Choose another --port"),
        relayed_page(str(site.socket), visitor.port),
    ):
        pass


@pytest.mark.parametrize("port", ["-1", "65536", "http", "8²"])
def test_the_command_takes_only_a_port_for_a_port(port, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["ui", f"--port={port}"])
    assert "is not a port" in capsys.readouterr().err


def test_the_command_says_when_no_agent_runs(tmp_path, capsys):
    assert main(["ui", "--socket", str(tmp_path / "absent.sock")]) == 1
    assert "no agent is running" in capsys.readouterr().err
