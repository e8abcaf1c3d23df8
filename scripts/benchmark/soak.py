"""A long run of churn on a Node of a real cluster: does anything that the agent holds grow?"""

import sys
import time
from statistics import median_low
from typing import NamedTuple

import psutil
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.testing import Cluster, wait_until
from scripts.benchmark import soak_work
from scripts.benchmark.contestants import fresh_lab, require_root
from tests.support import csi_driver, dra_driver

ROUND_SECONDS, QUIET_SECONDS = 30, 8
LEAST_MINUTES = 5
PERIODS = ("early", "middle", "late")


class Held(NamedTuple):
    title: str
    allowance: float  # the most that the late figure may be above the early one


HELD = {
    "memory": Held("resident memory (MiB)", 2),
    "anonymous": Held("anonymous memory (MiB)", 2),  # reclaimed file pages cannot hide its growth
    "descriptors": Held("file descriptors", 2),
    "threads": Held("threads", 2),
    "tasks": Held("asyncio tasks", 2),
    "mounts": Held("the node's mounts", 0),
}


def run(options):
    require_root()
    with fresh_lab("nodeagent", options) as lab, Cluster(lab) as cluster:
        cluster.start_controllers()
        agent = cluster.agent().start()
        cluster.wait_for_node()
        csi_driver.SampleDriver(lab, cluster).start()
        dra_driver.SampleDriver(lab).start()
        dra_driver.create_all(
            cluster, [each for each in dra_driver.example() if each["kind"] == "DeviceClass"]
        )
        soak_work.start_resident(cluster)
        samples, pods, began = [], 0, time.monotonic()
        while (round_began := time.monotonic()) < began + options.minutes * 60:
            pods += soak_work.play_round(cluster, agent, len(samples))
            wait_until(lambda: list(agent.pods()) == [soak_work.RESIDENT], "the round's pods to go", 180)
            time.sleep(max(QUIET_SECONDS, round_began + ROUND_SECONDS - time.monotonic()))
            samples.append(
                {"minute": round((time.monotonic() - began) / 60, 1), "pods": pods} | sample(agent)
            )
            print(*(f"{key}={value}" for key, value in samples[-1].items()), file=sys.stderr, flush=True)
    return verdict(samples) | {"samples": samples}


def sample(agent):
    process = psutil.Process(agent.process.pid)
    memory = process.memory_full_info()
    figures = {
        "memory": round(memory.rss / 2**20, 2),
        "anonymous": round((memory.rss - memory.shared + memory.swap) / 2**20, 2),
        "descriptors": process.num_fds(),
        "threads": process.num_threads(),
        "mounts": len(agent.lab.path("/proc/1/mountinfo").read_text().splitlines()),
    }
    families = text_string_to_metric_families(agent.get("/metrics").text)
    tasks = next(family for family in families if family.name == "nodeagent_asyncio_tasks")
    return figures | {"tasks": int(tasks.samples[0].value)}


def verdict(samples):
    """The first quarter is a warm-up, and each of the others a period. Medians ignore a passing peak."""
    if len(samples) < 4:
        sys.exit(f"bench: {len(samples)} rounds are too few to judge; give more --minutes")
    quarters = [samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4] for n in (1, 2, 3)]
    periods = {
        name: {key: median_low(each[key] for each in quarter) for key in samples[0]}
        for name, quarter in zip(PERIODS, quarters, strict=True)
    }
    early, late = periods["early"], periods["late"]
    return periods | {"grown": [key for key, held in HELD.items() if late[key] - early[key] > held.allowance]}


def print_results(results):
    def row(title, key):
        return f"{title:<24}" + "".join(f"{results[period][key]:>10g}" for period in PERIODS)

    print(f"{'':<24}" + "".join(f"{title:>10}" for title in (*PERIODS, "allowance")))
    print(row("minute", "minute"), row("pods run by then", "pods"), sep="\n")
    for key, (title, allowance) in HELD.items():
        print(f"{row(title, key)}{allowance:>+10g}  {'GREW' if key in results['grown'] else 'flat'}")
    last = results["samples"][-1]
    print(f"{last['pods']} pods in {len(results['samples'])} rounds and {last['minute']:g} minutes")
