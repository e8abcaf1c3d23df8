"""How cost grows with pods, images and time, on the simulated runtime. Needs no root."""

import asyncio
import gc
import logging
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
from msgspec import structs

from nodeagent.sim.clock import run_simulated
from scripts.benchmark.report import Measure
from tests.support.sim import GIB, MIB, World, until
from tests.support.sim_agent import SimAgent

MEASURES = (
    Measure("cpu", "CPU (s): 110 pods and 500 images, and ten times", 12),
    Measure("memory", "memory (MiB): 1,000 and 5,000 pod lifetimes", 1.02),
)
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

    early, late = alone(lifetimes)
    small = statistics.median(alone(busy_node, 110, 500) for _ in range(3))  # short, and therefore noisy
    return {
        "small": {"cpu": small, "memory": early},
        "large": {"cpu": alone(busy_node, 1100, 5000), "memory": late},
    }


def simulate(work, *arguments):
    async def main():
        world = World()
        world.host.add_disk("/", 1000 * GIB, inodes=10**7)
        world.host.machine.facts = structs.replace(world.host.machine.facts, memory=1000 * GIB)
        world.configure(pods={"max_pods": 2000}, image_gc={"maximum_age": 240, "minimum_age": 60})
        try:
            agent = await SimAgent(world).start()
            gc.freeze()  # as the daemon does
            return await work(world, agent, *arguments)
        finally:
            await world.close()

    logging.disable()
    return run_simulated(main())


def all_ready(agent, count):
    return sum(view.status.holds("Ready") for view in agent.core.manager.pods()) == count


async def busy_node(world, agent, pods, images):
    """Five minutes of probes and scrapes, in which the unused images age out.

    Half of the pods come at once, and the rest in waves, one before each of the first scrapes. Both sizes
    keep the same timetable, so a pod or an image means the same work in each. Each wave costs a look at every
    manifest, pod and image, so ten times the waves as well would cost far more than ten times as much.
    """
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


async def lifetimes(world, agent):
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
