"""Ways for a pod to get into trouble. Each takes a `mishap_node`, and leaves the pod "web" in that state."""

import asyncio

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.sim.programs import Behaviour
from tests.support.asking import AskedNode
from tests.support.pods import container
from tests.support.pressure import NODE
from tests.support.sim_agent import is_finished

CHECK = {"exec": {"command": ["check"]}}
SICK = Behaviour(healthy=False)


async def mishap_node(world, folder):
    world.files.make_directory(NODE)
    lines = ("nodeagent: {evictStaticPods: true}", "evictionHard: {nodefs.available: 12%}", "maxPods: 1")
    return await AskedNode(world, folder, *lines).start()


async def evicted(node):
    await node.run("web")
    node.leave(NODE, 5)
    await node.until("web", is_finished)


async def over_its_limit(node):
    await node.run("web", volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}])
    await asyncio.sleep(1)  # past the first walk of its volumes
    node.write_volume("web", 2 << 20)
    await node.until("web", is_finished)


async def preempted(node):
    await node.run("web", priority=0)
    node.add("etcd", priorityClassName="system-node-critical", priority=2000001000)
    await node.until("web", is_finished)


async def refused_under_pressure(node):
    node.leave(NODE, 5)
    await asyncio.sleep(15)
    node.add("web")
    await node.until("web", is_finished)


async def _stopped_for(node, **fields):
    node.runtime.behave(SICK)
    node.add("web", containers=[container(**fields)], restartPolicy="Never")
    await node.until("web", is_finished)


async def killed_by_liveness_probe(node):
    await _stopped_for(node, livenessProbe=CHECK)


async def killed_by_startup_probe(node):
    await _stopped_for(node, startupProbe=CHECK)


async def killed_by_hook(node):
    await _stopped_for(node, lifecycle={"postStart": CHECK})


async def not_ready(node):
    node.runtime.behave(SICK)
    node.add("web", containers=[container(readinessProbe=CHECK)])
    await asyncio.sleep(30)


async def being_stopped_for_its_image(node):
    """Under Never, only the cause of that stop lets it run again."""
    spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 60}
    node.runtime.preload("localhost/busybox:2")
    await node.run("web", Behaviour(stop_seconds=40), metadata={"uid": "web"}, **spec)
    node.add("web", {"uid": "web"}, containers=[container(image="localhost/busybox:2")], **spec)
    await asyncio.sleep(10)


async def pull_refused(node):
    node.runtime.registry.refuse("r.test/app:1", RuntimeFailure("401 Unauthorized"))
    node.add("web", containers=[container(image="r.test/app:1")])
    await asyncio.sleep(20)


async def image_absent(node):
    node.add("web", containers=[container(image="absent:1", imagePullPolicy="Never")])
    await asyncio.sleep(20)
