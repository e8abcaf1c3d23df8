"""status, pods and events, against the real routes on a simulated node."""

import asyncio
import json
import socket
import tempfile
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.cli import ask
from nodeagent.cli.main import main
from nodeagent.config import places
from nodeagent.config.settings import ServerSettings
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.model.event import NODE, Subject
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pods.manifests.selection import ManifestReport
from nodeagent.server.api import event_routes, image_routes, pod_routes
from nodeagent.server.server import Server
from nodeagent.server.status import status_routes
from tests.support import web
from tests.support.pods import make_pod
from tests.support.sampling import SampledNode
from tests.support.sim import World

SOCKET_ONLY = ServerSettings(enabled=False, healthz_port=0)
OURS = [PodView(make_pod("big"), PodStatus("Failed", reason="OutOfcpu", message="the node has 4 CPUs"))]
REPORTS = [
    ManifestReport("/m/bad.yaml", True, (Problem("is a Deployment", "Write a Pod.", "/m/bad.yaml", 2),)),
    ManifestReport("/m/odd.yaml", False, (Problem("unknown field", "", "/m/odd.yaml", 7, "spec.x"),)),
]


@pytest.fixture
def run_dir(monkeypatch):
    """Every place where an agent is looked for lies under this folder, whose path is short."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.delenv("NODEAGENT_SOCKET", raising=False)
        monkeypatch.setattr(places, "ROOT_DIR", f"{folder}/root")
        monkeypatch.setattr(places, "OBSERVER_STATE_DIR", f"{folder}/observer")
        monkeypatch.setattr(places, "user_run_dir", lambda: folder)
        yield Path(folder)


@pytest.fixture
async def node(run_dir):
    world = World()
    node = SampledNode(world)
    await node.add_pod("guest")
    await world.view.connected()
    await world.view.refresh()
    parts = (node.runtime, world.view, world.host, ImageHolds(), node.layouts, world.settings, world.clock)
    warnings = [Problem("swap is on")]
    routes = [
        *status_routes(
            world.settings, world.view, world.host, node.layouts, node.sampler, OURS.copy, warnings.copy
        ),
        *pod_routes(OURS.copy, world.view, REPORTS.copy),
        *event_routes(world.journal),
        *image_routes(ImageCollector(*parts, world.journal, CollectorRegistry())),
    ]
    async with Server(SOCKET_ONLY, str(run_dir / "simulated.sock"), routes):
        yield node
    await world.close()


@pytest.fixture
def cli(capsys):
    async def run(*argv, status=0):
        assert await asyncio.to_thread(main, argv) == status
        return capsys.readouterr()

    return run


async def test_status_shows_the_node_on_one_screen(node, cli):
    out, err = await cli("status")
    for fact in ("simulated 1.0.0", "v2, cgroupfs", "ListPodSandboxStats", "single.", "nodefs", "1 foreign"):
        assert fact in out
    assert err == "warning: swap is on\n"
    answer = json.loads((await cli("status", "-o", "json")).out)
    assert answer["pods"] == {"total": 1, "ready": 0, "byPhase": {"Failed": 1}, "foreign": 1}


async def test_status_answers_while_the_runtime_is_down_and_images_says_why_it_cannot(node, cli):
    node.runtime.stop()
    assert "not answering: cannot reach" in (await cli("status")).out
    assert "cannot list images: cannot reach" in (await cli("images", status=1)).err


async def test_pods_lists_ours_foreign_ones_and_rejected_files(node, cli):
    out, err = await cli("pods")
    rows = [line.split() for line in out.splitlines()]
    assert rows[1][:4] == ["default", "big-node", "0/1", "OutOfcpu"]
    assert rows[2][:5] == ["default", "guest", "-", "Running", "(foreign)"]
    assert "the node has 4 CPUs" in out
    assert "/m/bad.yaml:2: is a Deployment. Write a Pod." in out
    assert err == "warning: /m/odd.yaml:7: spec.x: unknown field\n"


async def test_events_can_be_narrowed(node, cli):
    journal = node.world.journal
    journal.warning(NODE, "Trouble", "one")
    journal.normal(Subject("Pod", "web", "default"), "Started", "two")
    journal.warning(Subject("Pod", "web", "default"), "BackOff", "three")

    async def messages(*options):
        return [
            event["message"]
            for event in json.loads((await cli("events", "-o", "json", *options)).out)["events"]
        ]

    assert await messages() == ["one", "two", "three"]
    assert await messages("web") == ["two", "three"]
    assert await messages("web", "--warnings") == ["three"]


async def test_users_text_stays_text_and_fits_the_screen(node, cli):
    node.world.journal.warning(
        Subject("Pod", "x" * 253), "Odd", "\x1b[2J[bold]\x9b\u202e\r\n" + " word" * 100
    )
    table, as_json = (await cli("events")).out, (await cli("events", "-o", "json")).out
    assert r"\x1b[2J[bold]\x9b\u202e\r\n" in table
    assert table.count("word") == 100
    assert max(map(len, table.splitlines())) <= 100
    assert (table + as_json).replace("\n", "").isprintable()


@pytest.mark.parametrize("query", ["dryRun=yes", "dryRun=", "dryrun=true"])
async def test_a_misspelt_dry_run_collects_nothing(node, run_dir, query):
    connection = web.unix_socket(run_dir / "simulated.sock")
    assert (await asyncio.to_thread(web.request, connection, f"{ask.API}/gc?{query}", "POST")).status == 400


async def test_a_stale_socket_is_passed_over(node, run_dir, cli):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(run_dir / "lab.sock"))
    assert "guest" in (await cli("pods")).out


async def test_naming_an_agent_never_reaches_another(node, run_dir, cli, monkeypatch):
    absent = str(run_dir / "absent")
    assert f"nothing answers at {absent}." in (await cli("gc", "--socket", absent, status=1)).err
    assert f"{absent}/nodeagent/agent.sock" in (await cli("gc", "--root-dir", absent, status=1)).err
    monkeypatch.setenv("NODEAGENT_SOCKET", absent)
    assert f"nothing answers at {absent}." in (await cli("gc", status=1)).err


async def test_without_an_agent_the_command_says_how_to_start_one(run_dir, cli):
    out, err = await cli("status", status=1)
    assert out == ""
    assert err.startswith("error: no agent is running")
    assert "nodeagent --simulated" in err
