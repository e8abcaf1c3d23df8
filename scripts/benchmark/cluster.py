"""A Node of a real cluster, with pods from the API server."""

import time
from statistics import median

import psutil

from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import Cluster, is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from scripts.benchmark.contestants import commands, fresh_lab
from scripts.benchmark.report import Measure

TRIALS = 9
MEASURES = (
    Measure("ready", "pod creation to Ready (s)", 1),
    Measure("calls", "API calls a minute at rest", 1),
    Measure("memory", "resident memory (MiB)", 0.7),
    Measure("cpu", "agent CPU, not scraped (millicores)"),
)


def run(options):
    results = {}
    for name, command in commands().items():
        with fresh_lab(name, options) as lab, Cluster(lab) as cluster:
            agent = lab.spawn(*command, "--kubeconfig", NODE_KUBECONFIG, log="agent")
            cluster.wait_for_node()
            results[name] = measure(cluster, psutil.Process(agent.pid), options)
    return results


def web(name):
    probe = {"readinessProbe": {"httpGet": {"port": 8080}}}
    return pod(name, "echo up >/tmp/index.html; httpd -f -p 8080 -h /tmp", probe)


def seconds_to_ready(cluster, manifest):
    name = manifest["metadata"]["name"]
    time.sleep(1.3)
    began = time.monotonic()
    cluster.run_pod(manifest)
    while not is_ready(cluster.get(f"{DEFAULT}/pods/{name}")):
        assert time.monotonic() - began < 120, f"{name} did not turn Ready"
        time.sleep(0.03)
    return time.monotonic() - began


def measure(cluster, agent, options):
    def all_are_ready():
        time.sleep(2)
        return all(map(is_ready, cluster.get(f"{DEFAULT}/pods")["items"]))

    for number in range(options.pods - TRIALS):
        cluster.run_pod(web(f"web-{number}"))
    wait_until(all_are_ready, "every pod to turn Ready", timeout=600)
    ready = median(seconds_to_ready(cluster, web(f"trial-{number}")) for number in range(TRIALS))
    time.sleep(30)  # for the last events and statuses to be sent
    calls, cpu = len(cluster.audit()), sum(agent.cpu_times()[:4])
    time.sleep(options.steady)
    return {
        "ready": ready,
        "calls": (len(cluster.audit()) - calls) * 60 / options.steady,
        "memory": agent.memory_info().rss / 2**20,
        "cpu": (sum(agent.cpu_times()[:4]) - cpu) * 1000 / options.steady,
    }
