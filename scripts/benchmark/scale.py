"""How cost grows with pods, images and time, on the simulated runtime. Needs no root."""

import asyncio
import gc
import logging
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import psutil

from nodeagent.sim.clock import run_simulated
from scripts.benchmark.report import Measure
from tests.support.scale import FullNode, enlarge
from tests.support.sim import MIB, World, until
from tests.support.sim_agent import SimAgent

MEASURES = (
    Measure("static-add", "CPU (ms) to add a static pod: 110 and 1,100", 2),
    Measure("static-remove", "CPU (ms) to remove one", 2),
    Measure("cluster-add", "CPU (ms) to add a cluster pod", 2),
    Measure("cluster-remove", "CPU (ms) to remove one", 2),
    Measure("cpu", "CPU (s): 110 pods and 500 images, and ten times", 12),
    Measure("memory", "memory (MiB): 1,000 and 5,000 pod lifetimes", 1.02),
)
SIZES = {"small": (110, 500), "large": (1100, 5000)}  # pods and images
TURNS = 3
ROUNDS, SINGLY = 10, 10
WAVES = 11
CONTAINER = {
    "readinessProbe": {"httpGet": {"port": 8080}},
    "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}},
}


def run(_options):
    def alone(work, *arguments):
        print(f"simulating {work.__name__}{arguments}", file=sys.stderr)
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(simulate, work, *arguments).result()

    def measure(size):
        figures = {"cpu": alone(busy_node, *SIZES[size])}
        for kind in ("static", "cluster"):
            figures[f"{kind}-add"], figures[f"{kind}-remove"] = alone(one_more_pod, kind, *SIZES[size])
        return figures

    results = {size: {"memory": memory} for size, memory in zip(SIZES, alone(lifetimes), strict=True)}
    # In turns, or a host whose speed drifts would pass for a cost of size.
    turns = [{size: measure(size) for size in SIZES} for _ in range(TURNS)]
    for size, figures in results.items():
        figures |= {key: statistics.median(turn[size][key] for turn in turns) for key in turns[0][size]}
    return results


def simulate(work, *arguments):
    async def main():
        world = World()
        try:
            return await work(world, *arguments)
        finally:
            await world.close()

    logging.disable()
    gc.freeze()  # as the daemon does
    return run_simulated(main())


async def one_more_pod(world, kind, pods, images):
    """The mean milliseconds to add a pod, and to remove one. All that the process does meanwhile counts."""
    node = await FullNode(world, in_cluster=kind == "cluster").fill(pods, images)
    adding = removing = 0
    for first in range(pods, pods + ROUNDS * SINGLY, SINGLY):
        began = time.process_time()
        await node.add_singly(range(first, first + SINGLY))
        adding += time.process_time() - began
        assert node.ready() == pods + SINGLY
        began = time.process_time()
        await node.remove_singly(range(first, first + SINGLY))
        removing += time.process_time() - began
        assert len(node.agent.core.manager.pods()) == pods
    assert node.present() == pods
    return adding * 1000 / (ROUNDS * SINGLY), removing * 1000 / (ROUNDS * SINGLY)


async def ageing_agent(world):
    enlarge(world)
    world.configure(image_gc={"maximum_age": 240, "minimum_age": 60})
    return await SimAgent(world).start()


def all_ready(agent, count):
    return sum(view.status.holds("Ready") for view in agent.core.manager.pods()) == count


async def busy_node(world, pods, images):
    """Five minutes of probes and scrapes, in which the unused images age out.

    Half of the pods come at once, and the rest in waves, one before each of the first scrapes. Both sizes
    keep the same timetable, so a pod or an image means the same work in each.
    """
    agent = await ageing_agent(world)
    for number in range(images):
        world.runtime.preload(f"localhost/image:{number}", MIB)
    late = range(pods // 2, pods)
    arrivals = [range(pods // 2), *(late[wave::WAVES] for wave in range(WAVES))]
    began = time.process_time()
    for scrape in range(20):
        for number in arrivals[scrape] if scrape < len(arrivals) else ():
            agent.add(f"web-{number}", containers=[CONTAINER | {"image": f"localhost/image:{number}"}])
        await asyncio.sleep(15)
        await agent.core.sampler.snapshot("scraper")
    spent = time.process_time() - began
    assert all_ready(agent, pods)
    assert len(await world.runtime.images()) == pods + 1  # and the sandbox image
    return spent


async def lifetimes(world):
    agent = await ageing_agent(world)
    sizes = []
    for batch in range(100):
        names = [f"web-{batch}-{number}" for number in range(50)]
        for name in names:
            agent.add(name, containers=[CONTAINER])
        await until(lambda: all_ready(agent, 50))
        await agent.core.sampler.fresh()
        for name in names:
            agent.remove(name)
        await until(lambda: not agent.core.manager.pods())
        if batch in (19, 99):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / MIB)
    return sizes
