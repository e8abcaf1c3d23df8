"""A seed's CSI driver, its claims and the controller that attaches them, with what must hold for them."""

import asyncio
import contextlib

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.csi.layout import VolumeKey
from nodeagent.host.paths import is_within
from nodeagent.plugins.seam import PluginFailure
from nodeagent.sim.csi import SimCsiDriver
from tests.support import claims
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.loop import outside

SECRET = "open sesame"
CALLS = (
    "NodeStageVolume",
    "NodePublishVolume",
    "NodeExpandVolume",
    "NodeUnpublishVolume",
    "NodeUnstageVolume",
)
# By their names in a pod.
VOLUMES = {"claim": claims.claim("claim"), "inline": claims.inline()}
DEVICES = {"raw": claims.claim("raw")}
_CLAIMS = ("claim", "raw")


class Storage(Feature):
    def __init__(self, node):
        self._node, self._api, self._files = node, node.api, node.host.files
        self._root, self._name = node.settings.root_dir, node.settings.node_name
        self._driver = SimCsiDriver(claims.DRIVER, self._name, node.host)
        self._driver.around = self._around
        self._serving = None
        self._under_way, self._attached = set(), set()  # handles
        self._has_data = False
        spec = claims.USUAL_SPEC | {"attachRequired": True, "requiresRepublish": True}
        self._api.create(f"{STORAGE}/csidrivers", {"metadata": {"name": claims.DRIVER}, "spec": spec})
        secret = claims.add_secret(self._api, "csi", SECRET)
        secrets = {f"node{kind}SecretRef": secret for kind in ("Stage", "Publish", "Expand")}
        claims.add_claim(self._api, "claim", csi=secrets)
        claims.add_claim(self._api, "raw", volumeMode="Block")

    def boot(self):
        self.start_driver()

    def start_driver(self):
        self.stop_driver()
        self._serving = outside(self._keep_serving())

    def stop_driver(self):
        if self._serving:
            self._serving.cancel()

    def grow(self):
        size = self._api.get(f"{claims.VOLUMES}/pv-claim")["spec"]["capacity"]["storage"]
        claims.grow(self._api, "claim", grown := f"{int(size.removesuffix('Gi')) + 1}Gi")
        self._node.note("user", "grows the claim to", grown)

    async def attach_and_detach(self):
        """As the controller manager and the attacher."""
        while True:
            await asyncio.sleep(0.7)
            if node := self._api.get(f"/api/v1/nodes/{self._name}"):
                for handle in _CLAIMS:
                    self._reconcile(handle, node["status"])

    def check_start(self, run, pod):
        what = f"{self._node.describe(run.id)} is started, and its"
        for mount in run.config.mounts:
            if mount.container_path[1:] in VOLUMES and not self._node.host.mounts.is_on_volume(
                mount.host_path
            ):
                self._node.fail(f"{what} {mount.container_path} is on the node's disk")
            elif (
                mount.container_path == "/claim" and "subpaths" not in mount.host_path and not self._has_data
            ):
                self._files.write(f"{mount.host_path}/precious", b"data")
                self._has_data = True
        for device in run.config.devices:
            if not ((found := self._files.info(device.host_path)) and found.kind == "block"):
                self._node.fail(f"{what} {device.container_path} is no device")

    def look_over(self):
        for violation in self._driver.violations:
            self._node.fail(f"CSI forbids this: {violation}")
        if self._has_data and "precious" not in self._driver.disks["claim"].children:
            self._node.fail("a volume has lost its data")

    def unsettled(self):
        is_mounted = any(
            m.container_path == "/claim" for run in self._node.safety.running() for m in run.config.mounts
        )
        if is_mounted and self._api.get(f"{claims.CLAIMS}/claim")["status"].get("allocatedResourceStatuses"):
            yield "the claim has yet to grow"

    def leaked(self):
        yield from (f"the driver still has {handle} on the node" for handle in self._driver.volumes)
        yield from (
            f"the mount {path} is left" for path in self._node.host.mounts.under(f"{self._root}/plugins")
        )
        yield from (f"{handle} is still attached" for handle in self._attached)

    async def _keep_serving(self):
        while True:
            with contextlib.suppress(OSError):  # the disk is full, or read-only
                await self._driver.run(self._node.sockets, self._root)
            await asyncio.sleep(1)

    def _reconcile(self, handle, status):
        key = VolumeKey(claims.DRIVER, handle)
        attachment = f"{STORAGE}/volumeattachments/{key.attachment(self._name)}"
        listed = [each for each in status.get("volumesAttached", ()) if each["name"] != key.name_in_node]
        is_shown = len(listed) != len(status.get("volumesAttached", ()))
        pods = (
            pod
            for pod in self._api.items("/api/v1/pods")
            if pod["status"]["phase"] not in ("Succeeded", "Failed")
        )
        if any(volume["name"] == handle for pod in pods for volume in pod["spec"].get("volumes", ())):
            if not (is_shown and handle in self._attached):
                self._node.note("controller", "attaches", handle)
                self._attached.add(handle)
                claims.attach(self._api, handle, self._name)
        elif (is_shown or handle in self._attached) and key.name_in_node not in status.get(
            "volumesInUse", ()
        ):
            self._node.note("controller", "detaches", handle)
            if (volume := self._driver.volumes.get(handle)) and self._node.host.mounts.points_of(volume.top):
                self._fail_unless_restored(f"{handle} is detached while it is mounted")
            now = self._api.get(path := f"/api/v1/nodes/{self._name}")["status"].get("volumesAttached", ())
            others = [each for each in now if each["name"] != key.name_in_node]
            self._api.patch(f"{path}/status", {"status": {"volumesAttached": others}})
            if self._api.get(attachment):
                self._api.delete(attachment)
            self._attached.discard(handle)

    def _fail_unless_restored(self, message):
        """A restore of etcd takes back what the agent and the controller had agreed on."""
        if not self._node.injector.fired["etcd is restored"]:
            self._node.fail(message)

    async def _around(self, call, request, work):
        node, handle = self._node, request.volume_id
        if handle in self._under_way:
            node.fail(f"{call} overlaps another call for {handle}")
        self._under_way.add(handle)
        try:
            await asyncio.sleep(node.latency())
            fault = node.injector.strikes("csi", call, changes=True)
            if fault == "CSI call fails":
                raise PluginFailure(
                    f"it has failed, with {dict(getattr(request, 'secrets', {}))}", "Internal"
                )
            if fault != "CSI call hangs":
                self._judge(call, request)
                node.note("driver", call, handle[:12], getattr(request, "target_path", "")[:48])
                work()
            await asyncio.sleep(node.chance.uniform(1, 40) if fault else node.latency())
            if fault:
                raise PluginFailure("it took too long", "DeadlineExceeded")
        finally:
            self._under_way.discard(handle)

    def _judge(self, call, request):
        if call == "NodeStageVolume" and request.volume_id not in self._attached:
            self._fail_unless_restored(f"{request.volume_id} is staged while it is not attached")
        if call == "NodeUnpublishVolume":
            for run in self._node.safety.running():
                paths = [
                    self._files.without_links(each.host_path)
                    for each in (*run.config.mounts, *run.config.devices)
                ]
                if any(is_within(path, request.target_path) for path in paths):
                    self._node.fail(
                        f"{request.volume_id} is unpublished while {self._node.describe(run.id)} runs"
                    )
