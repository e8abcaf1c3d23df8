"""A fleet on its private cluster, as its user meets it."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.client import Refusal
from nodeagent.testing import condition, is_ready, wait_until, web
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.browser import Browser
from tests.support.fleet import APPS, node_names, private_fleet, ready_pods, scripted_pod, workload
from tests.support.machine import ROOT
from tests.support.status_page import broken_chips, is_greyed, overflow

FILE = {
    "groups": [
        {"name": "web", "count": 6, "zones": ["a", "b"]},
        {
            "name": "gpu",
            "count": 2,
            "cpus": 16,
            "memory": "64Gi",
            "imageDisk": "50Gi",
            "labels": {"tier": "fast"},
            "taints": ["gpu=yes:NoSchedule"],
            "resources": {"example.com/gpu": 2},
            "settings": {"maxPods": 7},
        },
    ]
}
ALL = {*(f"web-{index}" for index in range(6)), "gpu-0", "gpu-1"}


@pytest.fixture(scope="module")
def fleet():
    with private_fleet(FILE, flags=["--system-reserved", "cpu=100m"]) as fleet:
        yield fleet


@pytest.fixture
def api(fleet):
    return fleet.cluster


def described(fleet, name):
    return next(node for node in fleet.status().nodes if node.name == name)


def direct(fleet, name, path, tls=None, **request):
    url = urlsplit(described(fleet, name).url)
    peer = socket.create_connection((url.hostname, url.port), timeout=30)
    return web.request(
        (tls or web.unverified_tls()).wrap_socket(peer, server_hostname=url.hostname), path, **request
    )


def run(api, name, node, **options):
    api.run_pod(scripted_pod(name, **options), node)
    return api.wait_for_pod(name)


def test_the_nodes_are_as_their_groups_and_the_flags_say(fleet, api):
    nodes = {each["metadata"]["name"]: each for each in api.items(NODES)}
    assert nodes.keys() == ALL and all(map(is_ready, nodes.values()))
    assert len({each["spec"]["podCIDR"] for each in nodes.values()}) == len(ALL)
    zones = [nodes[f"web-{index}"]["metadata"]["labels"]["topology.kubernetes.io/zone"] for index in range(6)]
    assert zones == list("ababab")
    gpu = api.wait_for_node("gpu-1", lambda node: len(node["spec"]["taints"]) == 1)
    assert gpu["spec"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert {"tier": "fast", "nodeagent/simulated": "true"}.items() <= gpu["metadata"]["labels"].items()
    assert {"cpu": "15900m", "pods": "7", "example.com/gpu": "2"}.items() <= gpu["status"][
        "allocatable"
    ].items()
    assert fleet.node("gpu-1").status().filesystems.layout == "dedicated-image"


def test_the_scheduler_fills_the_gpus_and_no_more(api):
    asking = {"resources": {"limits": {"example.com/gpu": "1"}}}
    template = scripted_pod("trainer", asking, tolerations=[{"key": "gpu", "operator": "Exists"}])
    api.create(f"{APPS}/deployments", workload(template, replicas=5))
    assert (
        sorted(each["spec"]["nodeName"] for each in ready_pods(api, "trainer", 4))
        == ["gpu-0"] * 2 + ["gpu-1"] * 2
    )


def test_logs_the_node_proxy_and_the_usage_that_an_annotation_sets(api):
    talking = {"command": ["sh", "-c", "echo hello; serve"]}
    run(api, "busy", "web-0", container=talking, annotations={"cpu": "250m", "memory": "100Mi"})
    assert api.kubectl("logs", "busy").stdout == "hello\n"

    def scrape():
        status, page = api.request("GET", f"{NODES}/web-0/proxy/metrics/resource")
        assert status == 200, page
        return {
            each.name: each
            for family in text_string_to_metric_families(page.decode())
            for each in family.samples
        }

    cpu = "container_cpu_usage_seconds_total"
    first = wait_until(lambda: cpu in (page := scrape()) and page, "a first sample")
    second = wait_until(
        lambda: (page := scrape())[cpu].timestamp > first[cpu].timestamp + 1 and page, "another"
    )
    cores = (second[cpu].value - first[cpu].value) / (second[cpu].timestamp - first[cpu].timestamp)
    assert cores == pytest.approx(0.25, rel=0.05)
    assert second["container_memory_working_set_bytes"].value == 100 << 20
    # metrics-server drops a node or container that lacks one of these, or has it as 0.
    for name in (
        "node_cpu_usage_seconds_total",
        "node_memory_working_set_bytes",
        "container_start_time_seconds",
    ):
        assert second[name].value > 0
    assert second["node_cpu_usage_seconds_total"].value > first["node_cpu_usage_seconds_total"].value


def test_a_port_lets_in_whom_a_kubeadm_node_would(fleet, api):
    reading = [
        {"apiGroups": [""], "resources": ["nodes/metrics"], "resourceNames": ["web-1"], "verbs": ["get"]}
    ]
    token = {"Authorization": f"Bearer {api.token('reader', reading)}"}
    assert direct(fleet, "web-1", "/metrics").status == 401
    wait_until(
        lambda: direct(fleet, "web-1", "/metrics", headers=token).status == 200, "the right to hold", 60
    )
    assert direct(fleet, "web-1", "/pods", headers=token).status == 403
    assert direct(fleet, "web-2", "/metrics", headers=token | {"Nodeagent-Node": "web-1"}).status == 403
    settings = direct(fleet, "web-1", "/configz", api.tls).json()["kubeletconfig"]
    assert (
        settings["authorization"]["mode"] == "Webhook"
        and settings["evictionHard"]["nodefs.available"] == "10%"
    )
    assert settings["port"] == urlsplit(described(fleet, "web-1").url).port
    assert (
        direct(fleet, "gpu-0", "/configz", api.tls).json()["kubeletconfig"]["evictionHard"]
        == settings["evictionHard"]
    )
    assert direct(fleet, "web-1", "/nodeagent/v1/fleet/stop", api.tls, method="POST").status == 404


def test_the_asking_commands_take_a_node(fleet, api):
    run(api, "asked", "web-1")
    for command in (
        ["status"],
        ["images"],
        ["top"],
        ["events"],
        ["pressure"],
        ["gc", "--dry-run"],
        ["snapshot"],
    ):
        assert fleet.cli(*command, "--node", "web-1").stdout
    for command in (["pods"], ["why", "asked"]):
        assert "asked" in fleet.cli(*command, "--node", "web-1").stdout
    assert "simulated node" in fleet.cli("logs", "asked", "--node", "web-1").stdout
    assert "Add --node" in fleet.cli("pods", check=False).stderr
    assert "Did you mean web-1" in fleet.cli("pods", "--node", "web_1", check=False).stderr
    node = fleet.node("web-1")
    assert node.why("asked").cause == "Healthy" and "simulated" in node.logs("asked", "main")
    assert fleet.cli("why", "--node", "web-1").stdout.startswith("Node web-1: Healthy\n")
    assert "no back-off" in fleet.cli("retry", "asked", "--node", "web-1").stdout
    assert [pod.name for pod in node.top().pods] == ["asked"] and node.gc(dry_run=True).removed == ()
    assert "registry.example/app:1" in {name for image in node.images().images for name in image.names}


def test_a_reboot_restarts_the_containers_and_keeps_the_images(fleet, api):
    run(api, "rebooted", "web-2")
    boot = api.get(f"{NODES}/web-2")["status"]["nodeInfo"]["bootID"]
    assert "Rebooting web-2" in fleet.cli("fleet", "reboot", "web-2").stdout
    api.wait_for_pod(
        "rebooted", lambda pod: is_ready(pod) and pod["status"]["containerStatuses"][0]["restartCount"]
    )
    api.wait_for_node("web-2", lambda node: node["status"]["nodeInfo"]["bootID"] != boot)
    reasons = [event.reason for event in fleet.node("web-2").events()]
    assert "Started" in reasons and "Pulling" not in reasons


@pytest.mark.parametrize("order", ["stop", "partition"])
def test_a_node_that_is_away_answers_nobody_and_is_back_after_its_time(fleet, api, order):
    fleet.cli("fleet", order, "-l", "kubernetes.io/hostname=web-3", "--for", "1h")
    api.run_pod(scripted_pod(order), "web-3")
    assert described(fleet, "web-3").state.startswith(order) and described(fleet, "web-3").until
    with pytest.raises(OSError):
        direct(fleet, "web-3", "/healthz", api.tls)
    run(api, f"{order}-elsewhere", "web-4")
    assert "containerStatuses" not in api.get(f"{DEFAULT}/pods/{order}")["status"]
    fleet.cli("fleet", order, "web-3", "--for", "1s")
    api.wait_for_pod(order)
    assert direct(fleet, "web-3", "/healthz", api.tls).text == "ok"


def test_imposed_pressure_taints_the_node_and_evicts(fleet, api):
    run(api, "victim", "web-5", annotations={"disk": "1Gi"})
    fleet.cli("fleet", "pressure", "web-5", "nodefs.available=2%", "--for", "10m")
    api.wait_for_pod("victim", lambda pod: pod["status"].get("reason") == "Evicted")
    node = api.wait_for_node("web-5", lambda node: "disk-pressure" in str(node["spec"].get("taints")))
    assert condition(node, "DiskPressure") == "True"
    assert "DiskPressure" in fleet.cli("fleet", "status").stdout
    fleet.clear_pressure("web-5")
    assert fleet.node("web-5").pressure().overrides == ()


def test_scaling_adds_nodes_and_takes_them_away_with_their_pods(fleet, api):
    assert fleet.scale(8, "web").nodes == ("web-6", "web-7")
    fleet.wait_until_ready()
    run(api, "doomed", "web-7")
    fleet.cli("fleet", "scale", "web", "6")
    assert node_names(api) == ALL and api.get(f"{DEFAULT}/pods/doomed") is None
    fleet.scale(10, seconds=3600)
    assert json.loads(fleet.cli("fleet", "scale", "12", "--for", "2s", "-o", "json").stdout)["groups"] == {
        "web": 9,
        "gpu": 3,
    }
    wait_until(
        lambda: len(fleet.status().nodes) == len(ALL) and node_names(api) == ALL, "the fleet to shrink again"
    )


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["stop"], 2, "no node is named"),
        (["stop", "web-0", "web-99"], 1, 'no node "web-99"'),
        (["stop", "-l", "zone in a"], 2, "is not a label selector"),
        (["stop", "-l", "tier=slow"], 1, "no node has"),
        (["stop", "web-0", "--for", "soon"], 2, "--for"),
        (["pressure", "web-0"], 2, "SIGNAL=VALUE"),
        (["pressure", "web-0", "memory.available=9Ti"], 1, "more than the capacity"),
        (["scale", "many"], 2, "one number"),
        (["scale", "cpu", "3"], 1, "no group"),
        (["scale", "9000"], 2, "at most 8191"),
    ],
)
def test_a_wrong_order_is_named_and_changes_nothing(fleet, words, status, said):
    done = fleet.cli("fleet", *words, check=False)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert [node.state for node in fleet.status().nodes] == ["running"] * len(ALL)


def test_the_page_shows_the_fleet_and_leads_to_a_node_and_back(fleet, api, tmp_path):
    run(api, "shown", "web-4")
    with Browser(tmp_path) as browser:
        page = browser.open(fleet.page)
        page.wait_for_text("#map", "web · b")
        page.wait_for_text("#tiles", "of 8 ready")
        fleet.stop("gpu-1")
        page.wait_for_text("#nodes tbody tr:first-child", "stopped")
        for width in (375, 700, 1280):
            page.resize(width)
            assert (broken_chips(page), overflow(page)) == ([], 0)
        page.fill("#node-filter", "GPU 1")
        assert page.each("#nodes a") == ["gpu-1"]
        page.click("#nodes a", "gpu-1")
        page.wait_for_text("#outage", "it is stopped")
        fleet.start("gpu-1")
        page.wait_for_text("h1", "gpu-1")
        fleet.stop("gpu-1")
        page.wait_for_text("#link", "Offline")
        assert is_greyed(page, "#tiles")
        fleet.start("gpu-1")
        page.click("nav a", "Fleet")
        page.wait_for_text("#nodes", "web-4")
        page.click("#nodes a", "web-4")
        page.wait_for_text("#pods", "shown")
        assert page.text("h1") == "web-4"
        page.click("#pods button", "shown")
        page.wait_for_text("#why", "The pod is running and ready")
        page.press("Escape")
        page.click("nav a", "Fleet")
        page.wait_for_text("#map", "gpu")
        assert page.complaints == []
    assert (
        "default-src 'none'"
        in web.request(web.unix_socket(fleet.socket), "/ui").headers["Content-Security-Policy"]
    )


def test_it_listens_on_loopback_alone_and_takes_its_cluster_along_when_killed():
    with private_fleet(nodes=2) as fleet:
        process = psutil.Process(fleet.process.pid)
        programs, folder = process.children(), Path(fleet.kubeconfig).parent
        sockets = [
            each for one in (process, *programs) for each in one.net_connections() if each.status == "LISTEN"
        ]
        assert len(programs) == 4 and {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        assert folder.stat().st_mode & 0o077 == 0
        process.kill()
        assert not psutil.wait_procs(programs, 30)[1]
        shutil.rmtree(folder)


def test_a_program_of_the_cluster_that_ends_is_quoted():
    with (
        pytest.raises(Refusal, match=r"kube-apiserver has ended.*unknown flag: --nonsense"),
        private_fleet({"controlPlane": {"apiServer": ["--nonsense"]}}),
    ):
        pass


def test_it_needs_no_privilege_and_ctrl_c_leaves_nothing(tmp_path):
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [
        *unprivileged,
        *NODEAGENT,
        "fleet",
        "--nodes=2",
        f"--socket={tmp_path}/fleet.sock",
        "-o",
        "json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            facts = json.loads(process.stdout.readline())
            programs = psutil.Process(process.pid).children()
        finally:
            process.send_signal(signal.SIGINT)
        rest, said = process.communicate(timeout=60)
    assert (process.returncode, rest, facts["nodes"]) == (0, "", 2) and "2 of 2 nodes are Ready" in said
    assert not any(each.is_running() for each in programs)
    assert not Path(facts["kubeconfig"]).parent.exists() and not Path(facts["socket"]).exists()


def test_the_demo_shows_an_oom_kill_and_an_eviction(fleet):
    done = subprocess.run(
        [ROOT / "scripts/demo", "--fleet", "--once"], capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert "out of memory" in done.stdout and "Evicted" in done.stdout and "5 stopped" in done.stdout


def test_a_scale_that_meets_a_taken_port_changes_nothing():
    first = 21310  # below the kernel's own range
    with private_fleet(nodes=2, flags=["--port", str(first)]) as fleet:
        with socket.create_server(("127.0.0.1", first + 3)), pytest.raises(Refusal, match=str(first + 3)):
            fleet.scale(5)
        assert [node.name for node in fleet.status().nodes] == ["sim-0", "sim-1"]
        assert sorted(fleet.scale(5).nodes) == ["sim-2", "sim-3", "sim-4"]
