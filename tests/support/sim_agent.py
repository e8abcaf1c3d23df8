"""The whole agent, without its server, on a simulated node.

agent = await SimAgent(world).start()
agent.add("web", restartPolicy="Never")     writes a manifest; the keywords are those of make_pod
await agent.until("web", is_ready)          the status, once the condition holds
await agent.restart()                       as after kill -9: only the runtime and the files remain
"""

import asyncio
import contextlib
import json
from random import Random

from nodeagent.agent.build import build_agent
from nodeagent.agent.seams import Seams
from nodeagent.pods.sources import PodUpdate
from nodeagent.sim.children import SimChildProcesses
from nodeagent.sim.network import SimNetwork
from nodeagent.waiting import Live
from tests.support.pods import IMAGE, NODE_NAME, manifest
from tests.support.sim import until

MANIFESTS = "/etc/kubernetes/manifests"


def is_ready(status):
    return status.holds("Ready")


def is_finished(status):
    return status.finished


def is_held_back(status):
    """For something that this node lacks."""
    return (status.phase, status.reason) == ("Pending", "UnsupportedFeature")


class SimAgent:
    def __init__(self, world, api=None, seed=0, **seams):
        """`api` is a SimApiServer to join, and `seams` are further fields of Seams."""
        self.world, self.runtime, self.api, self._random = world, world.runtime, api, Random(seed)
        self._seams = {"children": SimChildProcesses()} | seams
        world.files.make_directory(MANIFESTS)
        world.configure(pods={"static_path": MANIFESTS})
        self.runtime.preload(IMAGE)

    def seams(self):
        world = self.world
        network = SimNetwork(self.runtime.answers)
        api = self.api and self.api.connect(world.settings.value.node_name)
        return Seams(
            self.runtime, world.host, network, world.clock, world.files, self._random, api, **self._seams
        )

    async def start(self):
        self.built = await build_agent(Live(self.world.settings.value), self.seams())
        self.core, self.registry, self._wanted = self.built.core, self.built.core.registry, set()
        self._task = self.world.start(self.built.run())
        return self

    async def stop(self):
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task

    async def restart(self):
        await self.stop()
        await self.start()

    def want(self, *pods):
        """Stands in for the API server. It needs `world.configure(cluster={"kubeconfig": ...})` first."""
        before, self._wanted = self._wanted, {pod.uid for pod in pods}
        self.core.sources.publish("api", PodUpdate(pods, sorted(before - self._wanted), is_complete=True))

    def add(self, name, metadata=None, **spec):
        self.world.files.put(f"{MANIFESTS}/{name}.json", json.dumps(manifest(name, metadata, **spec)))

    def remove(self, name):
        self.world.files.remove(f"{MANIFESTS}/{name}.json")

    def view(self, name):
        views = [
            view
            for view in self.core.manager.pods()
            if view.pod.metadata.name in (name, f"{name}-{NODE_NAME}")
        ]
        return next((view for view in views if not view.terminating), None)

    def status(self, name):
        return view.status if (view := self.view(name)) else None

    async def until(self, name, condition=is_ready, within=120):
        try:
            return await until(lambda: (status := self.status(name)) and condition(status) and status, within)
        except AssertionError as error:
            raise AssertionError(f"{error}: {self.status(name)}\n{self.core.journal.events()}") from None

    def container(self, name, container="main"):
        """The status of one container."""
        status = self.status(name)
        return next(
            c for c in status.init_container_statuses + status.container_statuses if c.name == container
        )

    def process(self, name, container="main"):
        """The simulated container behind that status."""
        return self.runtime.container(self.container(name, container).container_id.partition("://")[2])

    def problems(self):
        return self.built.duties.problems()

    def messages(self, *reasons):
        return [event.message for event in self.core.journal.events() if event.reason in reasons]
