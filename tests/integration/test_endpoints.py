"""The monitoring endpoints on real containerd, beside what a kubelet answered for a pod like `plain`."""

import gzip
import re
import subprocess

import pytest

from nodeagent.stats.cadvisor.text import FAMILIES
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.lab import MIB
from tests.support.machine import require_program
from tests.support.scrapes import CPU, KUBELET_ANSWERS, MEMORY, Page, key_paths, kubelet_summary_paths

PLAIN = {
    "resources": {"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}},
    "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
    "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
}
SERVE = "head -c 3145728 /dev/zero >/scratch/file; echo up | tee /tmp/index.html; httpd -f -p 8080 -h /tmp"
SPIN = "while :; do :; done"
METRICS = ("/metrics", "/metrics/resource", "/metrics/cadvisor", "/metrics/probes", "/metrics/slis")
# What the kubernetes-mixin reads of a pod, apart from disk traffic, which not every kernel counts.
MIXIN = {
    *(CPU, MEMORY, "container_memory_rss", "container_memory_cache"),
    *("container_cpu_cfs_periods_total", "container_cpu_cfs_throttled_periods_total"),
    *(
        f"container_network_{way}_{what}_total"
        for way in ("receive", "transmit")
        for what in ("bytes", "packets", "packets_dropped")
    ),
}
# Names that the kubelet fixes, and that promtool finds fault with.
FIXED_NAMES = ("container_fs_inodes_total", "container_memory_failcnt", "kubelet_evictions")


@pytest.fixture(scope="module")
def agent(lab):
    lab.add_manifest("plain", pod("plain", SERVE, PLAIN, volumes=[{"name": "scratch", "emptyDir": {}}]))
    lab.add_manifest("busy", pod("busy", SPIN, {"resources": {"limits": {"cpu": "20m"}}}, hostNetwork=True))
    agent = LabAgent(lab).start(settings={"volumeStatsAggPeriod": "1s"})
    for name in ("plain", "busy"):
        agent.wait_for_pod(name, timeout=60)
    yield agent
    agent.kill()


def page_when(agent, path, condition, what):
    def satisfying():
        page = Page(agent.get(path).body)
        return page if condition(page) else None

    return wait_until(satisfying, what, timeout=60)


def test_cadvisor_series_have_the_kubelets_names_types_and_labels(agent):
    page = page_when(agent, "/metrics/cadvisor", lambda page: page.find(CPU, container="main"), "containers")
    kubelet = Page.of_kubelet("cadvisor")
    ours = {shape for shape in page.shapes(pod="plain-lab") if "_fs_" not in shape[0]}
    theirs = {shape for shape in kubelet.shapes(pod="plain") if shape[0] in page.types}
    # What a newer runtime adds is for containers alone.
    assert ours <= theirs and not {name for name, _, _ in theirs - ours} & FAMILIES.keys()
    assert {name for name, _, _ in ours} >= MIXIN
    assert {(name, kind) for name, kind in page.types.items() if "_fs_" not in name} <= kubelet.types.items()
    (ours,), (theirs,) = page.find("machine_memory_bytes"), kubelet.find("machine_memory_bytes")
    assert ours.labels.keys() == theirs.labels.keys()


def test_cadvisor_values_are_the_pods(agent):
    throttled = "container_cpu_cfs_throttled_periods_total"
    page = page_when(
        agent, "/metrics/cadvisor", lambda page: page.value(throttled, pod="busy-lab", image=""), "throttling"
    )
    main = {"pod": "plain-lab", "container": "main", "image": "localhost/busybox:1"}
    assert page.value("container_spec_memory_limit_bytes", **main) == 64 * MIB
    assert page.value("container_spec_cpu_quota", **main) == 20_000
    assert 3 * MIB < page.value("container_memory_cache", **main) + MIB < 8 * MIB
    assert page.value("container_oom_events_total", **main) == 0
    packets = "container_network_receive_packets_total"
    assert page.value(packets, pod="plain-lab", interface="eth0", image="localhost/pause:1") >= 3
    on_node, on_host_network = (page.find(packets, **labels) for labels in ({"id": "/"}, {"pod": "busy-lab"}))
    assert {s.labels["interface"] for s in on_host_network} == {s.labels["interface"] for s in on_node}


def test_the_summary_fills_in_to_the_kubelets_shape(agent):
    # Swap and PSI depend on how the kernel was booted.
    wanted = {path for path in kubelet_summary_paths() if not re.search(r"\.(swap|psi|io)\.", path)}

    def missing():
        paths = key_paths(agent.get("/stats/summary").json())
        assert paths <= kubelet_summary_paths()
        return wanted - paths

    wait_until(lambda: not missing(), missing)
    pods = {pod["podRef"]["name"]: pod for pod in agent.get("/stats/summary").json()["pods"]}
    (volume,) = pods["plain-lab"]["volume"]
    assert (volume["name"], volume["inodesUsed"]) == ("scratch", 2)
    assert 3 * MIB <= volume["usedBytes"] < pods["plain-lab"]["ephemeral-storage"]["usedBytes"] < 4 * MIB
    brief = agent.get("/stats/summary?only_cpu_and_memory=true").json()
    assert "cpu" in brief["node"] and "fs" not in brief["node"]


@pytest.mark.parametrize("name", ["probes", "slis"])
def test_probes_and_slis_are_the_kubelets(agent, name):
    page, kubelet = Page(agent.get(f"/metrics/{name}").body), Page.of_kubelet(name)
    assert (page.types, page.shapes()) == (kubelet.types, kubelet.shapes())


def test_kubelet_families_have_the_kubelets_types_and_labels(agent):
    logs = "kubelet_container_log_filesystem_used_bytes"
    page_when(agent, "/metrics", lambda page: page.value(logs, pod="plain-lab"), "log sizes")
    # A pod's start sets off no listing of the runtime, and an interval takes two.
    intervals = "kubelet_pleg_relist_interval_seconds_count"
    page = page_when(agent, "/metrics", lambda page: page.value(intervals), "a second listing")
    recorded = [line.split() for line in (KUBELET_ANSWERS / "metrics-names.txt").read_text().splitlines()]
    shared = {name: (kind, set("".join(labels).split(",")) - {""}) for name, kind, *labels in recorded}
    shared = {name: shape for name, shape in shared.items() if name in page.types}
    for name, (kind, labels) in shared.items():
        assert page.types[name] == kind, name
        assert all(set(s.labels) == labels for s in page.find(name) + page.find(f"{name}_sum")), name
    for name in (
        "pleg_relist_duration",
        "pleg_relist_interval",
        "cgroup_manager_duration",
        "pod_start_duration",
    ):
        assert f"kubelet_{name}_seconds" in shared
        assert any(sample.value > 0 for sample in page.find(f"kubelet_{name}_seconds_count"))
    assert page.value("kubelet_active_pods", static="true") == 2


def test_no_caller_can_make_up_a_label(agent):
    for path in (
        "/made-up",
        "/metrics/made-up",
        "/healthz/made-up",
        "/containerLogs/made-up/made-up/made-up",
    ):
        assert agent.get(path).status == 404
    assert agent.get("/stats/summary", port=10250).status == 200
    answer = agent.get("/metrics")
    assert "made-up" not in answer.text
    labels = {"path": "containerLogs", "method": "GET", "long_running": "true", "server_type": "socket"}
    assert Page(answer.body).value("kubelet_http_requests_total", **labels) == 1
    assert Page(answer.body).value("kubelet_http_requests_total", path="stats", server_type="readwrite") == 1


@pytest.mark.parametrize("path", METRICS)
def test_promtool_finds_no_fault(agent, path):
    answer = agent.get(path, headers={"Accept-Encoding": "gzip"})
    assert answer.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert answer.headers["Content-Encoding"] == "gzip"
    text = gzip.decompress(answer.body).decode()
    assert "_created" not in text
    command = (require_program("promtool"), "check", "metrics")
    checked = subprocess.run(command, input=text, capture_output=True, text=True)
    remarks = (checked.stdout + checked.stderr).splitlines()
    assert [remark for remark in remarks if remark.split()[0] not in FIXED_NAMES] == []
    assert bool(checked.returncode) == bool(remarks)


def test_the_tasks_are_counted_and_outnumber_the_pods(agent):
    assert Page(agent.get("/metrics").body).value("nodeagent_asyncio_tasks") > len(agent.pods()) > 0


def test_running_pods_are_the_runtimes(agent):
    wanted = agent.pod("plain")
    listed = {item["metadata"]["name"]: item for item in agent.get("/runningpods/").json()["items"]}
    assert set(listed) == {"plain-lab", "busy-lab"}
    assert listed["plain-lab"]["metadata"]["uid"] == wanted["metadata"]["uid"]
    (container,) = listed["plain-lab"]["spec"]["containers"]
    assert (container["name"], container["image"][:7]) == ("main", "sha256:")


def test_a_pods_series_go_when_it_does(agent, lab):
    lab.remove_manifest("plain")
    for path in METRICS:
        page_when(agent, path, lambda page: "plain-lab" not in page.pods(), f"the pod to leave {path}")
    assert Page(agent.get("/metrics/cadvisor").body).pods() == {"busy-lab"}
