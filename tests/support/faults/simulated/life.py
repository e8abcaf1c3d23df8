"""One seed: changes and faults, then calm, then an empty node."""

import asyncio
import contextlib
import functools
import hashlib
import logging
import random
import traceback
from collections import Counter
from dataclasses import dataclass

from tests.support.faults.simulated import convergence
from tests.support.faults.simulated.faults import kinds_for
from tests.support.faults.simulated.loop import RepeatableLoop, is_a_corpse, outside
from tests.support.faults.simulated.node import NodeUnderTest, Shape

PATIENCE = 180  # seconds without a fault, in which the node must settle
# The share of seeds that have each part of a Shape; for the second group, of those in a cluster.
_SHARES = {
    "cluster": 0.7,
    "plugin": 0.15,
    "pinning": 0.15,
    "verified_pulls": 0.15,
    "reserved_cgroups": 0.1,
    "huge_pages": 0.15,
    "gated_fields": 0.15,
}
_CLUSTER_SHARES = {"csi": 0.25, "dra": 0.25, "certificates": 0.12}


@dataclass
class Life:
    seed: int
    failure: str  # empty if all was well
    fired: Counter
    seconds: float  # of virtual time
    trace: list

    def lines(self):
        return [f"{time:10.4f}  {' '.join(map(str, words))}".rstrip() for time, words in self.trace]

    def digest(self):
        return hashlib.sha256("\n".join(self.lines()).encode()).hexdigest()[:16]


def live(seed):
    shape = _shape(seed)
    # What only pods use adds no task to an idle agent.
    idle_tasks = _idle_tasks(shape._replace(huge_pages=False, gated_fields=False, certificates=False))
    node, _ = _on_a_node(random.Random(seed), shape, functools.partial(_play, idle_tasks=idle_tasks))
    return Life(seed, node.failure, node.injector.fired, node.trace[-1][0], node.trace)


def _shape(seed):
    def draw(shares):
        return {name: random.Random(f"{name} {seed}").random() < share for name, share in shares.items()}

    has = draw(_SHARES)
    has["huge_pages"] &= not has["pinning"]  # the checks do not know on which NUMA node a pod would fit
    return Shape(**has, **(draw(_CLUSTER_SHARES) if has["cluster"] else {}))


async def _play(node, idle_tasks):
    chance = node.chance
    # Swarm testing: with every kind on at once, some would always get in the way of others.
    kinds = chance.sample(kinds_for(node), chance.choice((1, 2, 3, 5, 8)))
    kinds += [kind for kind, share in (("crash", 0.5), ("power cut", 0.15)) if chance.random() < share]
    kinds += [
        kind
        for kind in kinds_for(node)
        if kind.startswith(("CSI", "DRA", "topology", "device", "certificate")) and chance.random() < 0.3
    ]
    node.injector.kinds = kinds
    node.note("seed", "in a cluster" if node.api else "alone", "with", ", ".join(kinds))
    for _ in range(chance.randint(3, 6)):
        for kind in chance.choices(kinds, k=chance.choice((0, 1, 1, 2, 3))):
            node.injector.strike(kind)
        node.workload.change()
        await asyncio.sleep(chance.choice((0.05, 0.5, 3, 6)) * chance.uniform(0.5, 1.5))
        _look(node)
    await _settle(node)
    if chance.random() < 0.3:  # by now pods have had the time to end, which few do among the faults
        node.injector.kinds = kinds
        node.injector.kill_now(cuts_power=chance.random() < 0.5)
        await asyncio.sleep(chance.uniform(1, 8))
        await _settle(node)
    node.workload.clear()
    await _until_none(node, "the node is not left clean", lambda: convergence.leaked(node, idle_tasks))
    node.note("seed", "all is well")


async def _settle(node):
    await node.injector.stop()
    node.note("seed", "the faults have stopped")
    calm_since = node.clock.elapsed()
    await _until_none(node, "the node does not settle", lambda: convergence.unsettled(node, calm_since))


def _look(node):
    node.safety.look_over()
    for feature in node.features:
        feature.look_over()
    if not node.api:
        for pod, status in convergence.shown_statuses(node).items():
            node.safety.shown(pod, status["phase"], status.get("reason", ""))


async def _until_none(node, complaint, lacks):
    began = node.clock.elapsed()
    while lack := next(lacks(), None):
        waited = node.clock.elapsed() - began
        if waited > PATIENCE:
            node.fail(f"{complaint}: {lack}")
        await asyncio.sleep(1 + waited / 5)
    _look(node)


@functools.cache
def _idle_tasks(shape):
    """Those of an agent that has never had a pod or a fault."""

    async def idle(node):
        seen = Counter()
        for _ in range(100):
            await asyncio.sleep(0.3)
            seen |= convergence.tasks_of(node)
        return seen

    return _on_a_node(random.Random(0), shape, idle)[1] or Counter()  # if even that fails, so will the seed


def _on_a_node(chance, shape, play):
    async def main():
        node = NodeUnderTest(chance, shape)
        asyncio.get_running_loop().complain = node.fail
        await node.safety.add_foreign_things()
        with _errors_fail(node):
            service, playing = outside(node.keep_agent_running()), outside(play(node))
            await asyncio.wait([service, playing, outside(node.failed.wait())], return_when="FIRST_COMPLETED")
            if service.done():
                service.result()
            outcome = playing.result() if playing.done() else None
            node.close()
        return node, outcome

    return RepeatableLoop().run(main())


@contextlib.contextmanager
def _errors_fail(node):
    """The agent catches its own bugs so as to go on, and logs them."""

    class Catcher(logging.Handler):
        def emit(self, record):
            if record.exc_info and not is_a_corpse():
                node.fail(f"{record.getMessage()}\n{''.join(traceback.format_exception(*record.exc_info))}")

    root, disabled = logging.getLogger(), logging.root.manager.disable
    root.addHandler(catcher := Catcher())
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(disabled)
        root.removeHandler(catcher)
