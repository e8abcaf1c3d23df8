"""Churn: a Job of short pods on a Node of a real cluster."""

import time
from statistics import median

import psutil

from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import Cluster, pod
from scripts.benchmark.contestants import commands, fresh_lab
from scripts.benchmark.report import Measure

JOBS = "/apis/batch/v1/namespaces/default/jobs"
PODS, AT_ONCE, TRIALS = 60, 10, 5
MEASURES = (
    Measure("seconds", f"a Job of {PODS} short pods, {AT_ONCE} at a time (s)", 1),
    Measure("cpu", "the agent's CPU for it (s)", 0.5),
)


def run(options):
    """The agents take turns, since a machine's speed drifts."""
    trials = {name: [] for name in commands()}
    for _ in range(TRIALS):
        for name, command in commands().items():
            with fresh_lab(name, options) as lab, Cluster(lab, start_lab=None) as cluster:
                agent = lab.spawn(*command, "--kubeconfig", NODE_KUBECONFIG, log="agent")
                cluster.start_controllers()
                cluster.wait_for_node()
                run_job(cluster, "warm-up", AT_ONCE)
                trials[name].append(measure(cluster, psutil.Process(agent.pid)))
    return {
        name: {key: median(each[key] for each in runs) for key in runs[0]} for name, runs in trials.items()
    }


def measure(cluster, agent):
    began, cpu = time.monotonic(), sum(agent.cpu_times()[:4])
    run_job(cluster, "measured", PODS)
    return {"seconds": time.monotonic() - began, "cpu": sum(agent.cpu_times()[:4]) - cpu}


def run_job(cluster, name, pods):
    template = {"spec": pod(name, container={"command": ["true"]}, restartPolicy="Never")["spec"]}
    spec = {"completions": pods, "parallelism": AT_ONCE, "template": template}
    cluster.create(JOBS, {"metadata": {"name": name}, "spec": spec})
    cluster.wait_for(f"{JOBS}/{name}", lambda job: job["status"].get("succeeded") == pods, timeout=300)
