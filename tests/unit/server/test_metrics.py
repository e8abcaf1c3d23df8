import asyncio
import gzip
import math
import re
import subprocess
from collections import Counter

import pytest
from aiohttp.test_utils import make_mocked_request
from prometheus_client import CollectorRegistry

from nodeagent.cluster.metrics import CertificateState, ClusterCollector
from nodeagent.config.load import load
from nodeagent.pressure.metrics import EvictionMetrics
from nodeagent.server.handling import accepts_gzip
from nodeagent.server.metrics import page
from nodeagent.sim.programs import Behaviour
from nodeagent.waiting import Live
from tests.support.machine import ROOT, require_program
from tests.support.scrapes import Page
from tests.support.sim import GIB, simulated
from tests.support.sim_agent import SimAgent

ALERTS = ROOT / "configs/prometheus/alerts.yml"


async def served(world):
    agent = await SimAgent(world).start()
    handlers = {route.path: route.handler for route in agent.built.routes(Live(load([])), list)}

    async def get(path):
        request = make_mocked_request("GET", path, headers={"Accept-Encoding": "gzip"})
        return Page(gzip.decompress((await handlers[path](request)).body))

    return agent, get


@pytest.mark.parametrize(
    ("header", "accepted"),
    [
        ("gzip", True),
        ("deflate, GZIP;q=0.5, br", True),
        ("gzip; q=1.0", True),
        ("", False),
        ("identity", False),
        ("gzip;q=0", False),
        ("gzip;q=0.000, br", False),
        ("notgzip", False),
    ],
)
def test_gzip_is_used_only_where_it_is_asked_for(header, accepted):
    assert accepts_gzip(make_mocked_request("GET", "/", headers={"Accept-Encoding": header})) is accepted


def test_counters_keep_the_kubelets_names_where_those_lack_total():
    registry = CollectorRegistry()
    EvictionMetrics(registry).evictions["memory.available"] += 2
    shown = Page(page(registry, gzip=False))
    assert shown.types["kubelet_evictions"] == "counter"
    assert shown.value("kubelet_evictions", eviction_signal="memory.available") == 2


@simulated
async def test_certificates_show_the_time_left_and_failures(world):
    registry, client = CollectorRegistry(), CertificateState(world.clock.wall() + 90.5, failures=3)
    answers = Counter({("200", "api:6443", "GET"): 5})
    registry.register(ClusterCollector(answers, client, CertificateState(), world.clock))
    shown, errors = Page(page(registry, False)), "kubelet_certificate_manager_client_expiration_renew_errors"
    assert shown.value("kubelet_certificate_manager_client_ttl_seconds") == 90
    assert shown.value("kubelet_certificate_manager_server_ttl_seconds") == math.inf
    assert (shown.types[errors], shown.value(errors)) == ("counter", 3)
    assert shown.value("rest_client_requests_total", code="200", host="api:6443", method="GET") == 5


@simulated
async def test_a_crash_loop_shows_and_a_pods_series_go_when_it_does(world):
    agent, get = await served(world)
    agent.add("web", containers=[{"readinessProbe": {"exec": {"command": ["true"]}}}])
    await agent.until("web")
    agent.runtime.behave(Behaviour(exit_after=1, exit_code=1))
    agent.add("crash")
    agent.add("job", restartPolicy="Never")
    await asyncio.sleep(55)
    shown = await get("/metrics")
    assert shown.value("nodeagent_container_waiting", pod="crash-node", reason="CrashLoopBackOff") == 1
    assert [shown.value(f"kubelet_{which}_pods", static="true") for which in ("desired", "active")] == [3, 2]
    assert (await get("/metrics/probes")).pods() == {"web-node"}
    for name in ("web", "crash", "job"):
        agent.remove(name)
    await asyncio.sleep(120)
    assert (await get("/metrics")).pods() == (await get("/metrics/probes")).pods() == set()


@simulated
async def test_every_metric_that_the_alerts_read_is_served(world):
    world.host.add_disk("/", 10 * GIB)
    world.files.allocate("/filler", int(8.8 * GIB))
    _, get = await served(world)
    await asyncio.sleep(60)
    shown = await get("/metrics")
    assert set(re.findall(r"nodeagent_\w+", ALERTS.read_text())) <= set(shown.types)
    assert shown.value("nodeagent_image_gc_shortfall_bytes") == pytest.approx(0.8 * GIB, rel=0.1)


def test_the_alerts_pass_their_cases_and_each_has_one():
    cases = ALERTS.with_name("alerts.test.yml")
    command = (require_program("promtool"), "test", "rules", cases)
    tested = subprocess.run(command, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout + tested.stderr
    alerts = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", cases.read_text()))
