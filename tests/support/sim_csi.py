"""A simulated node with a CSI driver.

node = await CsiNode(world).start()
node.add_claim("data"); node.run("web", claim("data"))
node.calls()                                       the names of the driver's calls about volumes
node.orders["NodeStageVolume"] = "Internal"        a gRPC code, "hang", or "late": it works, and never answers
"""

import asyncio

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.plugins.seam import PluginFailure
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.csi import SimCsiDriver
from nodeagent.sim.plugins import SimPluginSockets
from tests.support.claims import DRIVER, USUAL_SPEC, add_claim
from tests.support.pods import container
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import NODE_PATH, PODS, api_pod


class CsiNode(SimAgent):
    def __init__(self, world, **spec):
        """The keywords go into the CSIDriver."""
        self.sockets = SimPluginSockets(world.files)
        super().__init__(world, SimApiServer(world.clock), plugins=self.sockets)
        self.root = world.settings.value.root_dir
        world.files.make_directory(self.root)
        self.api.create(f"{STORAGE}/csidrivers", {"metadata": {"name": DRIVER}, "spec": USUAL_SPEC | spec})
        self.driver, self.requests, self.orders = SimCsiDriver(DRIVER, "id-1", world.host), [], {}
        self.driver.around, self._under_way = self._around, set()
        self.start_driver()

    def start_driver(self):
        self.driver_task = self.world.start(self.driver.run(self.sockets, self.root))

    def add_claim(self, name, *arguments, **options):
        add_claim(self.api, name, *arguments, **options)

    def run(self, name, source, mount=None, is_block=False, **spec):
        use = {"volumeMounts": [{"name": "v", "mountPath": "/v"} | (mount or {})]}
        use = {"volumeDevices": [{"name": "v", "devicePath": "/dev/v"}]} if is_block else use
        pod = api_pod(name, containers=[container(**use)], volumes=[{"name": "v", **source}], **spec)
        return self.api.create(PODS, pod)["metadata"]["uid"]

    def calls(self):
        return [
            name.removeprefix("Node").removesuffix("Volume")
            for name, _ in self.requests
            if "Stats" not in name
        ]

    def last(self, call):
        return next(request for name, request in reversed(self.requests) if name == f"Node{call}Volume")

    def in_use(self):
        return self.api.get(NODE_PATH)["status"].get("volumesInUse", [])

    def leftovers(self):
        """Mounts and records."""
        files, found = self.world.files, self.world.host.mounts.under(self.root)
        pending = [f"{self.root}/plugins", f"{self.root}/pods"]
        while pending:
            info = files.info(path := pending.pop(), follow=False)
            if info and info.kind == "directory":
                pending += [f"{path}/{name}" for name in files.names(path)]
            elif info and info.kind != "socket":
                found.append(path)
        return found

    async def _around(self, call, request, work):
        self.requests.append((call, request))
        if request.volume_id in self._under_way:
            self.driver.violations.append(f"{call} overlaps another call")
        self._under_way.add(request.volume_id)
        try:
            await asyncio.sleep(0.01)
            order = self.orders.get(call) or self.orders.get((call, request.volume_id))
            if order in (None, "late"):
                work()
            if order in ("hang", "late"):
                await asyncio.Event().wait()
            if order:
                given = [
                    *getattr(request, "secrets", {}).values(),
                    *getattr(request, "volume_context", {}).values(),
                ]
                raise PluginFailure(f"the disk is on fire {given}", order)
        finally:
            self._under_way.discard(request.volume_id)
