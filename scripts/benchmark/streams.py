"""kubectl's bulk work through a real API server, and how late probes are meanwhile."""

import contextlib
import itertools
import time
from datetime import datetime
from statistics import median

import psutil

from nodeagent.lab.cluster_files import ADMIN_KUBECONFIG, NODE_KUBECONFIG
from nodeagent.testing import Cluster, pod
from nodeagent.testing.kube import DEFAULT
from scripts.benchmark.contestants import commands, fresh_lab
from scripts.benchmark.report import Measure

FOLLOWERS, FOLLOWED_SECONDS = 250, 30
KUBECTL = f"kubectl --kubeconfig={ADMIN_KUBECONFIG} --cache-dir=/run/kubectl"
# By measure: a pipeline, the least that it must print, and how often it is run.
WORK = {
    "logs": (f"{KUBECTL} logs talker | wc -c", 50_000_000, 5),
    "tail": (f"{KUBECTL} logs talker --tail=10 | wc -c", 1000, 41),
    "exec": (f"{KUBECTL} exec talker -- echo hi | wc -c", 3, 41),
    "out": (f"{KUBECTL} exec talker -- dd if=/dev/zero bs=1M count=200 2>/dev/null | wc -c", 200 << 20, 9),
    "in": (f"head -c 200M /dev/zero | {KUBECTL} exec -i talker -- wc -c", 200 << 20, 9),
}
MEASURES = (
    Measure("logs", "kubectl logs, 50 MB (s)", 1),
    Measure("tail", "kubectl logs --tail=10 of that log (s)", 1),
    Measure("exec", "kubectl exec (s)", 1),
    Measure("out", "200 MB out of a container (s)", 1),
    Measure("in", "200 MB into one (s)", 1),
    Measure("lateness", "the latest probe during those (ms)"),
    Measure("followers", f"{FOLLOWERS} followers of a silent log (millicores)", 1),
)
_TALKS = f"yes {'x' * 100} | head -n 500000; touch /done; exec sleep 86400"
_NOTES_PROBES = "exec httpd -f -vv -p 8080 -h /"


def run(options):
    """Both clusters stand side by side, and the agents take turns, since a machine's speed drifts."""
    with contextlib.ExitStack() as held:
        nodes = {name: start(held, name, command, options) for name, command in commands().items()}
        spans = {name: {key: [] for key in WORK} for name in nodes}
        for key, (pipeline, least, trials) in WORK.items():
            for _, (name, (cluster, _)) in itertools.product(range(trials), nodes.items()):
                spans[name][key].append(span_of(cluster.lab, pipeline, least))
        return {
            name: {key: median(end - began for began, end in spans[name][key]) for key in WORK}
            | {
                "lateness": lateness(cluster, list(itertools.chain(*spans[name].values()))),
                "followers": followed(cluster, agent),
            }
            for name, (cluster, agent) in nodes.items()
        }


def start(held, name, command, options):
    lab = held.enter_context(fresh_lab(name, options))
    cluster = held.enter_context(Cluster(lab))
    lab.write_drop_in("91-logs", {"containerLogMaxSize": "500Mi"})
    agent = psutil.Process(lab.spawn(*command, "--kubeconfig", NODE_KUBECONFIG, log="agent").pid)
    cluster.wait_for_node()
    has_talked = {"exec": {"command": ["test", "-e", "/done"]}, "periodSeconds": 2}
    cluster.run_pod(pod("talker", _TALKS, {"startupProbe": has_talked}))
    every_second = {"httpGet": {"port": 8080, "path": "/etc/hosts"}, "periodSeconds": 1}
    cluster.run_pod(pod("probed", _NOTES_PROBES, {"readinessProbe": every_second}))
    for each in ("talker", "probed"):
        cluster.wait_for_pod(each, timeout=120)
    return cluster, agent


def span_of(lab, pipeline, least):
    began = time.time()
    assert int(lab.run("sh", "-c", pipeline).stdout) >= least, pipeline
    return began, time.time()


def lateness(cluster, spans):
    """The longest pause between two probes, less their period. The probed server logs each request."""
    lines = cluster.kubectl("logs", "probed", "--timestamps").stdout.splitlines()
    times = [datetime.fromisoformat(line.split()[0]).timestamp() for line in lines if "url:" in line]
    return 1000 * max(
        later - earlier - 1
        for earlier, later in itertools.pairwise(times)
        if any(began <= earlier + 1 <= end for began, end in spans)
    )


def followed(cluster, agent):
    with contextlib.ExitStack() as held:
        for _ in range(FOLLOWERS):
            connection = held.enter_context(contextlib.closing(cluster.connection(60)))
            connection.request("GET", f"{DEFAULT}/pods/talker/log?follow=true&tailLines=1")
            assert held.enter_context(connection.getresponse()).readline()
        time.sleep(5)  # for the last of them to settle
        before = sum(agent.cpu_times()[:4])
        time.sleep(FOLLOWED_SECONDS)
        return (sum(agent.cpu_times()[:4]) - before) * 1000 / FOLLOWED_SECONDS
