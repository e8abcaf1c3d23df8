"""A simulated node with a DRA driver.

node = await DraNode(world).start()
node.run("web", claims={"gpu": ["gpu-0"]})     a pod, with claims that are allocated and reserved for it
node.calls                                     such as ("Prepare", "gpu")
node.orders["Unprepare"] = "error"             or a gRPC code, or "hang"
"""

import asyncio

from nodeagent.cluster.resource_claims import claims_path
from nodeagent.config.gates import enabled_gates
from nodeagent.dra.cluster import DraFault
from nodeagent.plugins.seam import PluginFailure
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.dra import SimDraDriver
from nodeagent.sim.plugins import SimPluginSockets
from tests.support.pods import container
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import PODS, api_pod

DRIVER, POOL = "gpu.example.com", "pool"
CLAIMS = claims_path("default")


def result(device, request="main", driver=DRIVER, **more):
    return {"driver": driver, "pool": POOL, "device": device, "request": request, **more}


def reserve(api, name, results, pod_uid, **metadata):
    """As the scheduler does. A claim that exists keeps its devices."""
    claim = api.get(f"{CLAIMS}/{name}") or api.create(CLAIMS, {"metadata": {"name": name, **metadata}})
    results = [result(each) if isinstance(each, str) else each for each in results]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": []} | claim.get("status", {})
    status["reservedFor"] += [{"resource": "pods", "uid": pod_uid}]
    api.replace(f"{CLAIMS}/{name}/status", claim | {"status": status})


def reader_of(api):
    async def read(namespace, name):
        if (claim := api.get(f"{claims_path(namespace)}/{name}")) is None:
            raise DraFault("no such claim")
        return claim

    return read


def using(*uses, name="main"):
    """A container; each use is NAME or NAME/REQUEST."""
    claims = [dict(zip(("name", "request"), use.split("/"), strict=False)) for use in uses]
    return container(name=name, resources={"claims": claims})


class DraNode(SimAgent):
    def __init__(self, world, has_driver=True, **gates):
        self.sockets = SimPluginSockets(world.files)
        super().__init__(world, SimApiServer(world.clock), plugins=self.sockets)
        self.root = world.settings.value.root_dir
        world.configure(gates=enabled_gates(gates))
        world.files.make_directory(self.root)
        self.calls, self.orders = [], {}
        self.driver = self.new_driver(DRIVER)
        if has_driver:
            self.start_driver()

    def new_driver(self, name):
        driver = SimDraDriver(name, reader_of(self.api), self.world.files)
        driver.around = self._around
        return driver

    def start_driver(self, driver=None, instance=""):
        self.driver_task = self.world.start((driver or self.driver).run(self.sockets, self.root, instance))
        return self.driver_task

    def run(self, name, claims, **spec):
        """Unless `containers` are given, its one container has all the claims."""
        entries = [{"name": claim, "resourceClaimName": claim} for claim in claims]
        spec = {"containers": [using(*claims)], "resourceClaims": entries} | spec
        uid = self.api.create(PODS, api_pod(name, **spec))["metadata"]["uid"]
        for claim, results in claims.items():
            if results is not None:
                reserve(self.api, claim, results, uid)
        return uid

    def devices(self, name, container="main"):
        return [each.rpartition("=")[2] for each in self.process(name, container).config.cdi_devices]

    async def _around(self, call, claim, work):
        self.calls.append((call := call.removeprefix("Node").removesuffix("Resources"), claim.name))
        if (order := self.orders.get(call)) == "hang":
            await asyncio.Event().wait()
        if order:
            raise DraFault("it is stuck") if order == "error" else PluginFailure("it is stuck", order)
        await work()
