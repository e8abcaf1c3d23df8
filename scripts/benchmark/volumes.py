"""From a bound claim to a Ready pod, with the sample CSI driver, and how soon a grown claim is followed."""

import time
from statistics import median

import psutil

from nodeagent.cluster.storage.csi_node import CSI_NODES
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import Cluster, pod
from scripts.benchmark.cluster import seconds_to_ready
from scripts.benchmark.contestants import commands, fresh_lab
from scripts.benchmark.report import Measure
from tests.support import claims
from tests.support.csi_driver import SampleDriver

TRIALS = 5
ATTACHED = "attached.example.com"
MEASURES = (
    Measure("ready", "bound claim to Ready (s)", 1),
    Measure("attached", "the same, with an attachment (s)", 1),
    Measure("growth", "grown claim to its new capacity (s)", 1),
    Measure("memory", "resident memory (MiB)"),
)


def run(options):
    results = {}
    for name, command in commands().items():
        with fresh_lab(name, options) as lab, Cluster(lab) as cluster:
            SampleDriver(lab, cluster).start()
            SampleDriver(lab, cluster, ATTACHED, attachRequired=True).start()
            agent = psutil.Process(lab.spawn(*command, "--kubeconfig", NODE_KUBECONFIG, log="agent").pid)
            cluster.wait_for_node()
            cluster.wait_for(f"{CSI_NODES}/lab", lambda found: len(found["spec"]["drivers"] or ()) == 2)
            results[name] = measure(cluster) | {"memory": agent.memory_info().rss / 2**20}
    return results


def seconds_with_claim(cluster, name, driver, fs_type="ext4", size="16Mi"):
    """The volume is attached beforehand, so that only the agent's part counts."""
    claims.add_claim(cluster, name, csi={"driver": driver, "fsType": fs_type}, size=size)
    if driver == ATTACHED:
        claims.attach(cluster, name, "lab", driver)
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    return seconds_to_ready(
        cluster, pod(name, container=mount, volumes=[{"name": "v", **claims.claim(name)}])
    )


def measure(cluster):
    figures = {
        key: median(seconds_with_claim(cluster, f"{key}-{number}", driver) for number in range(TRIALS))
        for key, driver in (("ready", claims.DRIVER), ("attached", ATTACHED))
    }
    seconds_with_claim(cluster, "growing", claims.DRIVER, "xfs", "320Mi")
    time.sleep(10)  # for the syncs of its start to be over
    began = time.monotonic()
    claims.grow(cluster, "growing", "400Mi")
    cluster.wait_for(f"{claims.CLAIMS}/growing", lambda c: c["status"]["capacity"]["storage"] == "400Mi", 180)
    return figures | {"growth": time.monotonic() - began}
