"""A simulated node with a CSI driver, and what the cluster's controllers would do about its volumes.

node = await CsiNode(world).start()
node.add_claim("data"); node.run("web", claim("data"))
node.calls()                                       the names of the driver's calls about volumes
node.orders["NodeStageVolume"] = "Internal"        a gRPC code, "hang", or "late": it works, and never answers
"""

import asyncio
import base64

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.csi.layout import VolumeKey
from nodeagent.model.quantity import to_units
from nodeagent.plugins.seam import PluginFailure
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.csi import SimCsiDriver
from nodeagent.sim.plugins import SimPluginSockets
from tests.support.pods import NODE_NAME, container
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import DEFAULT, NODE_PATH, PODS, api_pod

DRIVER = "disk.example.com"
CLAIMS, VOLUMES = f"{DEFAULT}/persistentvolumeclaims", "/api/v1/persistentvolumes"
USUAL_SPEC = {
    "attachRequired": False,
    "podInfoOnMount": True,
    "volumeLifecycleModes": ["Persistent", "Ephemeral"],
}


def claim(name, **more):
    return {"persistentVolumeClaim": {"claimName": name, **more}}


def inline(**more):
    return {"csi": {"driver": DRIVER, **more}}


def add_claim(api, name, mode="ReadWriteOnce", csi=None, metadata=None, size="1Gi", **spec):
    """Bound to the volume "pv-NAME", whose handle is NAME. Works on the simulated and the real API server."""
    common = {"accessModes": [mode], "volumeMode": spec.pop("volumeMode", "Filesystem")}
    wanted = common | {"volumeName": f"pv-{name}", "resources": {"requests": {"storage": size}}}
    wanted["storageClassName"] = common["storageClassName"] = spec.pop("storageClassName", "")
    made = api.create(CLAIMS, {"metadata": {"name": name} | (metadata or {}), "spec": wanted})
    attributes = {"size": str(to_units(size))}
    source = {"csi": {"driver": DRIVER, "volumeHandle": name, "volumeAttributes": attributes} | (csi or {})}
    owner = {"namespace": "default", "name": name, "uid": made["metadata"]["uid"]}
    whole = common | {"capacity": {"storage": size}, "claimRef": owner} | spec
    is_other = spec.keys() & {"local", "nfs", "hostPath"}
    api.create(VOLUMES, {"metadata": {"name": f"pv-{name}"}, "spec": whole | ({} if is_other else source)})
    api.patch(f"{CLAIMS}/{name}/status", {"status": {"phase": "Bound", "capacity": {"storage": size}}})


def grow(api, name, size):
    """What the resizer does."""
    api.patch(f"{VOLUMES}/pv-{name}", {"spec": {"capacity": {"storage": size}}})
    conditions = [{"type": kind, "status": "True"} for kind in ("Resizing", "FileSystemResizePending")]
    pending = {
        "allocatedResourceStatuses": {"storage": "NodeResizePending"},
        "allocatedResources": {"storage": size},
    }
    api.patch(f"{CLAIMS}/{name}/status", {"status": pending | {"conditions": conditions}})


def attach(api, handle, node=NODE_NAME, driver=DRIVER, **status):
    """What the controller manager and the attacher do."""
    key = VolumeKey(driver, handle)
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": f"pv-{handle}"}}
    path = f"{STORAGE}/volumeattachments/{key.attachment(node)}"
    if not api.get(path):
        api.create(path.rpartition("/")[0], {"metadata": {"name": key.attachment(node)}, "spec": spec})
    status = {"attached": True, "attachmentMetadata": {"slot": "3"}} | status
    api.patch(f"{path}/status", {"status": status})
    if status["attached"]:
        listed = api.get(f"/api/v1/nodes/{node}")["status"].get("volumesAttached", [])
        others = [each for each in listed if each["name"] != key.name_in_node]
        attached = [*others, {"name": key.name_in_node, "devicePath": ""}]
        api.patch(f"/api/v1/nodes/{node}/status", {"status": {"volumesAttached": attached}})


def add_secret(api, name, value):
    data = {"key": base64.b64encode(value if isinstance(value, bytes) else value.encode()).decode()}
    api.create(f"{DEFAULT}/secrets", {"metadata": {"name": name}, "data": data})
    return {"name": name, "namespace": "default"}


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
