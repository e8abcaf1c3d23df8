"""Stats from real containerd, as their consumers see them."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.clock import SystemClock
from nodeagent.journal import Journal
from nodeagent.stats.gather import UsageGatherer
from nodeagent.testing import LabAgent, pod, wait_until, web
from tests.support.cri_pods import CriPod
from tests.support.lab import MIB
from tests.support.machine import ROOT, require_program
from tests.support.scrapes import CPU, MEMORY, Consumers
from tests.support.versions import containerd_only, each_containerd, started

OURS = {"busy-lab", "idle-lab"}
BUSY = "dd if=/dev/zero of=/dev/shm/held bs=1M count=20; while :; do :; done"

lab = each_containerd(versions=("1.6", "1.7"))


@pytest.fixture(scope="module")
def agent(lab):
    lab.add_manifest("busy", pod("busy", BUSY, {"resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}}))
    lab.add_manifest("idle", pod("idle"))
    agent = LabAgent(lab).start()
    for name in OURS:
        agent.wait_for_pod(name)
    agent.consumers = Consumers()
    yield agent
    agent.kill()


@pytest.fixture
async def runtime(lab):
    async with CriRuntime(lab.endpoint, "", 30, False, CollectorRegistry()) as runtime:
        yield runtime


def scrape_until(agent, condition, what):
    """Every scrape on the way must meet the consumers' rules."""

    def satisfying():
        scrape = agent.consumers.read(agent.get("/metrics/resource").body)
        return scrape if condition(scrape) else None

    return wait_until(satisfying, what)


def stats_source(agent):
    return agent.get("/nodeagent/v1/status").json()["stats"]


def spares_sandbox_stats(agent):
    return agent.lab.ask(CriRuntime.info).is_containerd_before(1, 6, 22)


def usual_source(agent):
    if spares_sandbox_stats(agent):
        reason = "ListPodSandboxStats can crash containerd before 1.6.22"
        return {"source": "ListContainerStats", "reason": reason}
    return {"source": "ListPodSandboxStats", "reason": ""}


def test_the_figures_are_what_the_pod_uses(agent):
    def settled(scrape):
        return scrape.pods() == OURS and scrape.get(MEMORY, "busy-lab", "main").value > 20 * MIB

    first = scrape_until(agent, settled, "the pod to fill its memory").get(CPU, "busy-lab", "main")
    scrape = scrape_until(agent, lambda scrape: scrape.get(CPU, "busy-lab", "main") != first, "a new sample")
    second = scrape.get(CPU, "busy-lab", "main")
    assert 0.02 < (second.value - first.value) / (second.timestamp - first.timestamp) < 0.12
    assert 20 * MIB < scrape.get("pod_memory_working_set_bytes", "busy-lab").value < 30 * MIB
    assert scrape.get(MEMORY, "idle-lab", "main").value < 5 * MIB
    assert stats_source(agent) == usual_source(agent)


def test_prometheus_stores_every_sample_with_the_shipped_config(agent, lab, tmp_path):
    program = require_program("prometheus")
    config = (ROOT / "configs/prometheus/prometheus.yml").read_text()
    version = subprocess.run(
        (program, "--version"), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if tuple(map(int, re.search(r"version (\d+)\.(\d+)", version.stdout).groups())) >= (2, 48):
        config = config.replace("# track_timestamps_staleness", "track_timestamps_staleness")
    config = yaml.safe_load(config.replace(":10250", f":{lab.publish(10250)}"))
    config["rule_files"] = [str(ROOT / "configs/prometheus" / name) for name in config["rule_files"]]
    config["global"]["scrape_interval"] = "1s"
    (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = holder.getsockname()

    def get(path):
        return web.request(socket.create_connection(address, timeout=10), path)

    def query(expression):
        answer = get(f"/api/v1/query?query={quote(expression)}")
        results = answer.json()["data"]["result"] if answer.status == 200 else []
        return [float(result["value"][1]) for result in results]

    # The short interval is also Prometheus's patience, which a first scrape on a busy machine can outlast.
    for job in config["scrape_configs"]:
        assert agent.get(job.get("metrics_path", "/metrics")).status == 200
    # Debian's build would keep its data under /var/lib, from one run to the next.
    flags = (
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address={}:{}".format(*address),
    )
    with subprocess.Popen((program, *flags), cwd=tmp_path) as prometheus:
        try:
            busy = f'{CPU}{{job="node-resources",namespace="default",pod="busy-lab",container="main"}}'
            wait_until(lambda: query(f"count_over_time({busy}[2m]) >= 3"), "three stored samples", 60)
            assert 0.02 < query(f"irate({busy}[2m])")[0] < 0.12
            throttled = 'irate(container_cpu_cfs_throttled_periods_total{job="cadvisor",container!=""}[2m])'
            wait_until(lambda: query(f"{throttled} > 0"), "the busy container's throttling")
            assert query("min_over_time(up[2m])") == [1] * len(config["scrape_configs"])
            assert query("kubelet_running_pods") == [2]
            assert query('kubelet_node_name{node="lab"}') == [1]
            assert query("process_resident_memory_bytes")[0] > MIB
            dropped = re.findall(r"^prometheus_target_scrapes_sample_\w+ (\S+)", get("/metrics").text, re.M)
            assert set(dropped) == {"0"}
        finally:
            prometheus.kill()


@containerd_only
async def test_foreign_pods_are_reported_even_one_that_breaks_the_list_call(agent, runtime):
    guest = await CriPod(runtime, "guest", cgroup_parent="/guests/guest").start()
    bare = await CriPod(runtime, "bare", cgroup_parent="").start()
    try:
        scrape = scrape_until(agent, lambda scrape: scrape.pods() == OURS | {"guest", "bare"}, "foreign pods")
        assert scrape.pods("pod_cpu_usage_seconds_total") == scrape.pods()
        if spares_sandbox_stats(agent):
            assert stats_source(agent) == usual_source(agent)
        else:
            assert "pod default/bare fails" in stats_source(agent)["reason"]
        foreign = {row["name"] for row in agent.cli_json("pods")["pods"] if row["foreign"]}
        assert foreign == {"guest", "bare"}
    finally:
        for each in (guest, bare):
            await runtime.remove_sandbox(each.id)
    scrape_until(agent, lambda scrape: scrape.pods() == OURS, "their series to go")
    assert stats_source(agent) == usual_source(agent)


def shim_of(sandbox_id):
    """Its process ID outside the lab."""
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if f"\0-id\0{sandbox_id}\0".encode() in command.read_bytes():
                return int(command.parent.name)
        except OSError:
            continue
    raise AssertionError(f"no shim serves {sandbox_id}")


@containerd_only
async def test_a_frozen_shim_costs_only_its_own_pods_figures(agent, runtime):
    (sandbox,) = [sandbox for sandbox in await runtime.sandboxes() if sandbox.name == "idle-lab"]
    shim = shim_of(sandbox.id)
    os.kill(shim, signal.SIGSTOP)
    try:
        scrape = scrape_until(agent, lambda scrape: scrape.pods() != OURS, "the freeze to show")
        assert scrape.pods() == {"busy-lab"}
        first = scrape.get(CPU, "busy-lab", "main")
        scrape = scrape_until(
            agent, lambda scrape: scrape.get(CPU, "busy-lab", "main") != first, "a new sample"
        )
        assert scrape.pods() == {"busy-lab"}
        assert stats_source(agent) == {
            "source": "ListContainerStats" if spares_sandbox_stats(agent) else "PodSandboxStats",
            "reason": "pod default/idle-lab does not answer",
        }
        assert agent.get("/healthz").text == "ok"
    finally:
        os.kill(shim, signal.SIGCONT)
    scrape_until(agent, lambda scrape: scrape.pods() == OURS, "the pod to return")
    assert "StatsUnavailable" in agent.cli("events", "idle", "--warnings").stdout


async def test_an_observer_reports_everything_and_changes_nothing(agent, lab, runtime):
    async def state():
        files = lab.run("find", "/var/lib/kubelet", "/var/log/pods").stdout.splitlines()
        listed = (*await runtime.sandboxes(), *await runtime.containers(), *await runtime.images())
        return set(listed), sorted(files)

    lab.add_image("localhost/unused:1")
    agent.stop()
    lab.remove_manifest("idle")
    lab.add_manifest("new", pod("new"))
    before = await state()
    observer = LabAgent(lab, "observer")
    observer.consumers = Consumers()
    greedy = {"imageMinimumGCAge": "1ms", "imageGCHighThresholdPercent": 1, "imageGCLowThresholdPercent": 0}
    try:
        observer.start("--observe-only", settings=greedy)
        scrape_until(observer, lambda scrape: scrape.pods() == OURS, "the other agent's pods")
        assert "localhost/unused:1" in json.dumps(observer.get("/nodeagent/v1/gc", method="POST").json())
        assert observer.cli_json("status")["mode"] == "observe"
        assert observer.stop() == 0
        assert await state() == before
    finally:
        if observer.running:
            observer.kill()
        observer.drop_in.unlink()
        lab.remove_manifest("new")
        lab.add_manifest("idle", pod("idle"))
        agent.start()


@pytest.mark.parametrize("version", ["1.7", "2.1"])
@containerd_only
async def test_a_sandbox_that_stops_after_the_listing_costs_no_other_pod_its_figures(version, monkeypatch):
    async def fails(timeout):
        raise RuntimeFailure("a sandbox stopped during the list call")

    with started(version) as lab:
        async with CriRuntime(lab.endpoint, "", 30, False, CollectorRegistry()) as runtime:
            stays, stops = [await CriPod(runtime, name).start() for name in ("stays", "stops")]
            listed, clock = await runtime.sandboxes(), SystemClock()
            await runtime.stop_sandbox(stops.id)
            monkeypatch.setattr(runtime, "all_sandbox_usage", fails)
            gatherer = UsageGatherer(runtime, clock, Journal(clock))
            gathered = await gatherer.gather(listed, await runtime.info())
            assert gathered.containers[stays.containers["main"]].memory.working_set
            assert "stops" in gathered.fallback_reason
