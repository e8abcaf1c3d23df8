"""A seed's DRA driver, with the scheduler and controller behind its claims, and what must hold for them."""

import asyncio
import contextlib
import itertools

from nodeagent.plugins.seam import PluginFailure
from nodeagent.sim.dra import SimDraDriver
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.loop import outside
from tests.support.sim_dra import CLAIMS, DRIVER, reader_of, result

CALLS = ("NodePrepareResources", "NodeUnprepareResources")
STATE = "/var/lib/kubelet/nodeagent/claims.json"
_FINAL = ("Succeeded", "Failed")


class Claims(Feature):
    def __init__(self, node):
        self._node, self._api = node, node.api
        self._driver = SimDraDriver(DRIVER, reader_of(node.api), node.host.files)
        self._driver.around = self._around
        self._serving = None
        self._used = {}  # by container ID: the UIDs of its claims
        self._untraceable = set()  # UIDs of claims of which only a lost state file knew

    def start_driver(self):
        self.stop_driver()
        self._serving = outside(self._keep_serving())

    def stop_driver(self):
        if self._serving:
            self._serving.cancel()

    def boot(self):
        self._driver.prepared.clear()
        self.start_driver()

    def agent_is_built(self, agent):
        if any(e.reason == "StateDamaged" and e.subject.name == STATE for e in agent.core.journal.events()):
            self._state_is_lost()

    def _state_is_lost(self):
        runtime = self._node.runtime
        named = {uid for id, uids in self._used.items() if runtime.has(id) for uid in uids}
        self._untraceable |= self._driver.prepared.keys() - named

    def add_to(self, pod):
        chance, spec = self._node.chance, pod.spec
        names = {"shared": "shared", "own": f"own-{pod.serial}"}
        if aliases := [alias for alias in names if chance.random() < 0.6]:
            spec["resourceClaims"] = [{"name": each, "resourceClaimName": names[each]} for each in aliases]
            if chance.random() < 0.5:
                self._node.injector.aim("DRA call")
        for container in pod.containers:
            if named := [{"name": alias} for alias in aliases if chance.random() < 0.7]:
                container["resources"] = container.get("resources", {"limits": {}}) | {"claims": named}

    async def keep_scheduling(self):
        while True:
            await asyncio.sleep(0.7)
            self.schedule()

    def schedule(self):
        """A device is given out again as soon as the cluster holds it to be free."""
        users = {}
        for pod in self._api.items("/api/v1/pods"):
            for entry in pod["spec"].get("resourceClaims", ()):
                if pod["status"]["phase"] not in _FINAL:
                    users.setdefault(entry["resourceClaimName"], []).append({"uid": pod["metadata"]["uid"]})
                elif entry["name"] == "own":
                    self._require_unprepared(entry["resourceClaimName"])
        claims = {claim["metadata"]["name"]: claim for claim in self._api.items(CLAIMS)}
        taken = {_device_of(claims[name]) for name in users if name in claims}
        free = (each for each in map("gpu-{}".format, itertools.count()) if each not in taken)
        for name in sorted(users.keys() | claims.keys()):
            claim = claims.get(name) or self._api.create(CLAIMS, {"metadata": {"name": name}})
            status = {}
            if name in users:
                allocation = {"devices": {"results": [result(_device_of(claim) or next(free))]}}
                status = {"allocation": allocation, "reservedFor": users[name]}
            if status != claim.get("status", {}):
                self._node.note("scheduler", name, _device_of({"status": status}), len(users.get(name, ())))
                self._api.replace(f"{CLAIMS}/{name}/status", claim | {"status": status})

    def check_start(self, run, pod):
        resources = pod.container(run.config.name).get("resources", {})
        prepared, devices = self._driver.prepared, run.config.cdi_devices
        self._used[run.id] = {uid for uid, names in prepared.items() if set(names) & set(devices)}
        is_ready = all(any(device in names for names in prepared.values()) for device in devices)
        if not is_ready or len(devices) != len(resources.get("claims", ())):
            self._node.fail(f"{self._node.describe(run.id)} is started with {devices}; prepared: {prepared}")

    def leaked(self):
        left = sorted(self._driver.prepared.keys() - self._untraceable)
        yield from (f"the claim {uid} is still prepared" for uid in left)

    def _require_unprepared(self, name):
        uid = (self._api.get(f"{CLAIMS}/{name}") or {}).get("metadata", {}).get("uid")
        if uid in self._driver.prepared and uid not in self._untraceable:
            self._fail_unless_restored(f"the end of its pod is shown while {name} is prepared")

    def _fail_unless_restored(self, message):
        """A restore of etcd takes back what the scheduler had decided."""
        if not self._node.injector.fired["etcd is restored"]:
            self._node.fail(message)

    async def _keep_serving(self):
        while True:
            with contextlib.suppress(OSError):  # the disk is full, or read-only
                await self._driver.run(self._node.sockets, self._node.settings.root_dir)
            await asyncio.sleep(1)

    async def _around(self, call, claim, work):
        node = self._node
        await asyncio.sleep(node.latency())
        fault = node.injector.strikes("dra", call, changes=True)
        if fault == "DRA call fails":
            raise PluginFailure("it has failed", "Internal")
        if fault != "DRA call hangs":
            node.note("driver", call, claim.name)
            await work()
            self._judge(call, claim)
        await asyncio.sleep(node.chance.uniform(1, 60) if fault else node.latency())
        if fault:
            raise PluginFailure("it took too long", "DeadlineExceeded")

    def _judge(self, call, claim):
        prepared = self._driver.prepared
        if call == "NodeUnprepareResources":
            for run in self._node.safety.running():
                if claim.uid in self._used.get(run.id, ()):
                    self._node.fail(f"{claim.name} is unprepared while {self._node.describe(run.id)} runs")
            return
        self._untraceable.discard(claim.uid)
        for uid in prepared.keys() - self._untraceable - {claim.uid}:
            if prepared[uid] == prepared[claim.uid]:
                self._fail_unless_restored(f"{prepared[uid]} is prepared for {claim.name} and for {uid}")


def _device_of(claim):
    allocation = claim.get("status", {}).get("allocation")
    return allocation and allocation["devices"]["results"][0]["device"]
