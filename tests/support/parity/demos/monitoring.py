"""The section "Monitoring"."""

import re
import shlex
import signal

import psutil

from nodeagent.testing import comes_true, is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.lab import MIB
from tests.support.parity.demos import Shared, alone

plain = Shared(settings={"volumeStatsAggPeriod": "5s"}, cluster=False, snapshot_disk=256 * MIB)


def _run(side, manifest):
    """A static pod, until it is ready -> the pod."""
    name = manifest["metadata"]["name"]
    side.lab.add_manifest(name, manifest)

    def ready():
        listed = side.get("/pods").json()["items"] or []
        return next((p for p in listed if p["metadata"]["name"] == f"{name}-lab" and is_ready(p)), None)

    return wait_until(ready, f"{name} to be ready", timeout=150)


def _stats(side, name):
    answer = side.get("/stats/summary")
    pods = answer.json()["pods"] or [] if answer.status == 200 else []
    return next((each for each in pods if each["podRef"]["name"] == name and each.get("containers")), {})


def _series(side, path, start):
    return [line for line in side.get(path).text.splitlines() if line.startswith(start)]


@plain
def figures(side):
    talker = pod("talker")["spec"]["containers"][0] | {"name": "talker"}
    talker["command"] = ["sh", "-c", f"yes {'x' * 999} | head -c {2 * MIB}"]
    _run(side, pod("figures", initContainers=[talker]))

    def measured():
        stats = _stats(side, "figures-lab")
        return stats.get("ephemeral-storage", {}).get("usedBytes") and "memory" in stats and stats

    stats = wait_until(measured, "the pod's storage to be measured", timeout=120)
    return {
        "page_faults": "some" if stats["memory"]["pageFaults"] else 0,
        "storage_mib": round(stats["ephemeral-storage"]["usedBytes"] / MIB),
        "runtime_disks": sorted(side.get("/stats/summary").json()["node"]["runtime"]),
    }


@plain
def families(side):
    def present(path, *names):
        wait_until(lambda: _series(side, path, names[0]), f"{names[0]} in {path}", timeout=60)
        return [name for name in names if _series(side, path, name)]

    return {
        "cadvisor": present("/metrics/cadvisor", "container_memory_rss", "container_tasks_state"),
        "metrics": present("/metrics", "kubelet_node_name", "go_", "volume_manager_", "nodeagent_"),
    }


@plain
def probe_error(side):
    """The liveness probe's answer breaks off. The readiness probe passes, and shows that both have run."""
    answer = r"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort"
    probes = {
        "livenessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 9999},
        "readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1, "successThreshold": 10},
    }
    respond = f"while read -r line && [ ${{#line}} -gt 1 ]; do :; done; printf '{answer}'"
    script = f"nc -ll -p 8080 -e sh -c {shlex.quote(respond)}"
    _run(side, pod("broken", script, container=probes))
    counted = "\n".join(_series(side, "/metrics/probes", "prober_probe_total"))
    results = re.findall(r'pod="broken-lab".*probe_type="Liveness",result="(\w+)"', counted)
    return sorted(set(results) - {"failed"})  # one may come before the server listens


@alone(cluster=False)
def troubles(side):
    """Nobody asks for figures until a pod has run for 30 s. Then a shim stops, and then the runtime."""
    side.start()
    _run(side, pod("stuck"))
    late = {"exec": {"command": ["true"]}, "initialDelaySeconds": 30, "periodSeconds": 1}
    _run(side, pod("well", container={"readinessProbe": late}))
    first_cpu = _stats(side, "well-lab")["containers"][0]["cpu"]
    seen = {"first_rate": "usageNanoCores" in first_cpu}

    def has_new_figures():
        try:
            cpu = _stats(side, "well-lab").get("containers", [{}])[0].get("cpu", before)
        except TimeoutError:
            return False
        return cpu["time"] > before["time"]

    shim = _shim(side, "stuck-lab")
    shim.send_signal(signal.SIGSTOP)
    try:
        before = {"time": side.lab.run("date", "-u", "-d", "2 seconds", "+%FT%TZ").stdout.strip()}
        seen["other_pod_measured"] = comes_true(has_new_figures, timeout=25)
    finally:
        shim.send_signal(signal.SIGCONT)

    checks = re.findall(r"\[.\]([\w-]+)", side.get("/healthz?verbose").text)
    side.lab.containerd.stop()
    comes_true(lambda: side.get("/healthz").status != 200, timeout=15)
    return seen | {"healthz": {"checks": checks, "without_runtime": side.get("/healthz").status}}


def _shim(side, name):
    selector = f'labels."io.kubernetes.pod.name"=={name},labels."io.cri-containerd.kind"==sandbox'
    (sandbox,) = side.lab.ctr("containers", "list", "-q", selector).split()
    return next(each for each in psutil.Process(side.lab.pid).children() if sandbox in each.cmdline())


@alone()
def two_instances(side):
    """A pod is deleted by force while it is slow to stop, and another takes its name."""
    cluster = side.cluster
    side.start()
    cluster.wait_for_node(timeout=120)
    stubborn = pod("twin", container={"command": ["sleep", "86400"]}, terminationGracePeriodSeconds=120)
    cluster.run_pod(stubborn)
    cluster.wait_for_pod("twin", timeout=120)
    cluster.delete(f"{DEFAULT}/pods/twin")
    wait_until(lambda: any(event["reason"] == "Killing" for event in cluster.events("twin")), "its stop")
    cluster.delete(f"{DEFAULT}/pods/twin", gracePeriodSeconds=0)
    uid = cluster.run_pod(stubborn)["metadata"]["uid"]
    cluster.wait_for_pod("twin", timeout=120)
    wait_until(lambda: uid in side.get("/stats/summary").text, "the new pod's figures", timeout=60)
    return {
        "running": side.lab.ctr("tasks", "list").count("RUNNING") // 2,
        "status": side.get("/metrics/resource").status,
        "in_summary": sum(
            each["podRef"]["name"] == "twin" for each in side.get("/stats/summary").json()["pods"]
        ),
        "resource": len(_series(side, "/metrics/resource", "container_cpu_usage_seconds_total")),
    }
