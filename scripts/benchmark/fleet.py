"""A fleet on its private cluster: its start, its cost at rest and a flood of pods; and an idle kubelet."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import psutil

from nodeagent.cluster.node.lease import LEASES
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.lab.control_plane import exchange
from nodeagent.testing import Cluster, Fleet
from nodeagent.testing.kube import DEFAULT
from scripts.benchmark.contestants import commands, fresh_lab

SIZES = ((1000, 10_000), (5000, 0))  # nodes and pods
LOOK_SECONDS = 5
LEASE_SECONDS = 40
PATIENCE_SECONDS = 1800
CREATORS = 4
# key, title, and the most that it may be for the first of SIZES
MEASURES = (
    ("ready", "until all nodes are Ready (s)", 60),
    ("memory", "peak memory by then (MiB)", 600),
    ("cpu", "CPU at rest (millicores)", None),
    ("api_cpu", "  the API server's", None),
    ("node_memory", "memory for each node (MiB)", None),
    ("node_cpu", "CPU for each node (millicores)", None),
    ("pods_ready", "until all pods are Ready (s)", None),
    ("pods_memory", "peak memory with them (MiB)", 1536),
    ("pods_cpu", "CPU at rest with them (millicores)", None),
    ("pods_api_cpu", "  the API server's", None),
    ("total_cpu", "CPU for the whole run (s)", None),
    ("total_api_cpu", "  the API server's", None),
    ("cpu_ratio", "  the ratio", 1),
    ("lease_age", "oldest Lease seen (s)", LEASE_SECONDS - LOOK_SECONDS),
)


def run(options):
    sizes = [(options.nodes, options.fleet_pods)] if options.nodes else SIZES
    results = {f"{nodes} nodes": measure(nodes, pods, options) for nodes, pods in sizes}
    if options.nodes:
        return results
    if os.geteuid() != 0:
        print("bench: leaving out the kubelet, which needs root", file=sys.stderr)
        return results
    return results | {"a kubelet": idle_kubelet(options)}


def print_results(results):
    has_goals = f"{SIZES[0][0]} nodes" in results
    print(f"{'':<38}{''.join(f'{name:>12}' for name in results)}{'goal' * has_goals:>8}")
    for key, title, goal in MEASURES:
        values = [figures.get(key) for figures in results.values()]
        cells = "".join(f"{'-' if value is None else f'{value:.4g}':>12}" for value in values)
        is_judged = has_goals and goal and values[0] is not None
        verdict = f"{goal:>8g}  {'met' if values[0] <= goal else 'MISSED'}" if is_judged else ""
        print(f"{title:<38}{cells}{verdict}")


class Meter:
    def __init__(self, fleet):
        self.fleet, self.process = fleet, psutil.Process(fleet.process.pid)
        (self.api_server,) = (each for each in self.process.children() if each.name() == "kube-apiserver")
        self.lease_age = 0.0

    def cpu(self):
        return [sum(each.cpu_times()[:2]) for each in (self.process, self.api_server)]

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024

    def wait(self, done):
        """Meanwhile it looks at the Leases."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            assert time.monotonic() < deadline, f"not done in {PATIENCE_SECONDS} s:\n{self.fleet.log}"
            asked_at = time.time()
            renewals = (
                datetime.fromisoformat(each["spec"]["renewTime"]) for each in self.fleet.cluster.items(LEASES)
            )
            self.lease_age = max(self.lease_age, asked_at - min(renewals).timestamp())
            time.sleep(max(0, asked_at + LOOK_SECONDS - time.time()))

    def at_rest(self, seconds):
        """In millicores, once the last events have been sent."""
        counts = [-1]

        def events_have_ceased():
            page = self.fleet.cluster.get("/api/v1/events?limit=1")["metadata"]
            counts.append(page.get("remainingItemCount", 0))
            return counts[-1] == counts[-2]

        self.wait(events_have_ceased)
        began, before = time.monotonic(), self.cpu()
        self.wait(lambda: time.monotonic() >= began + seconds)
        return [
            (now - was) * 1000 / (time.monotonic() - began)
            for now, was in zip(self.cpu(), before, strict=True)
        ]


def measure(nodes, pods, options):
    print(f"measuring {nodes} nodes with {pods} pods", file=sys.stderr)
    began, flags = time.monotonic(), ["--load-like-kubelets"] * options.load_like_kubelets
    with Fleet(nodes=nodes, flags=flags, timeout=PATIENCE_SECONDS) as fleet:
        meter = Meter(fleet)
        found = {"ready": time.monotonic() - began, "memory": meter.peak_memory()}
        found["cpu"], found["api_cpu"] = meter.at_rest(options.steady)
        found["node_memory"], found["node_cpu"] = found["memory"] / nodes, found["cpu"] / nodes
        if pods:
            found["pods_ready"] = flood(fleet, meter, nodes, pods)
            found["pods_cpu"], found["pods_api_cpu"] = meter.at_rest(options.steady)
            found["pods_memory"] = meter.peak_memory()
        ours, theirs = meter.cpu()
        return found | {
            "total_cpu": ours,
            "total_api_cpu": theirs,
            "cpu_ratio": ours / theirs,
            "lease_age": meter.lease_age,
        }


def flood(fleet, meter, nodes, pods):
    """They are bound already, so that the scheduler adds no load of its own."""

    def create(numbers):
        with closing(fleet.cluster.connection(120)) as connection:
            for number in numbers:
                spec = {
                    "nodeName": f"sim-{number % nodes}",
                    "containers": [{"name": "web", "image": "web:1"}],
                }
                body = {"metadata": {"name": f"web-{number}"}, "spec": spec}
                status, answer = exchange(connection, "POST", f"{DEFAULT}/pods", body)
                assert status == 201, answer

    def all_are_ready():
        if not all(each.done() and not each.result() for each in creators):
            return False
        if sum(node.ready_pods for node in fleet.status().nodes) < pods:
            return False
        return not fleet.cluster.items(f"{DEFAULT}/pods?limit=1&fieldSelector=status.phase!=Running")

    began = time.monotonic()
    with ThreadPoolExecutor(CREATORS) as threads:
        creators = [threads.submit(create, range(first, pods, CREATORS)) for first in range(CREATORS)]
        meter.wait(all_are_ready)
    return time.monotonic() - began


def idle_kubelet(options):
    with fresh_lab("kubelet", options) as lab, Cluster(lab) as cluster:
        kubelet = psutil.Process(
            lab.spawn(*commands()["kubelet"], "--kubeconfig", NODE_KUBECONFIG, log="agent").pid
        )
        cluster.wait_for_node()
        time.sleep(15)  # for its start to be over
        before = sum(kubelet.cpu_times()[:4])
        time.sleep(options.steady)
        cpu = (sum(kubelet.cpu_times()[:4]) - before) * 1000 / options.steady
        return {"node_memory": kubelet.memory_info().rss / 2**20, "node_cpu": cpu}
