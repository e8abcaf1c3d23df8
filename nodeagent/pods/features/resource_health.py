"""allocatedResourcesStatus: the health of each container's devices, from device plugins and DRA drivers."""

from collections.abc import Iterator

from msgspec import structs

from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory, PluginResource
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import (
    ContainerStatus,
    DeviceHealth,
    PodStatus,
    ResourceHealth,
    ResourceStatus,
)
from nodeagent.pods.features.resource_claims import ResourceClaims
from nodeagent.pods.manager import PodManager

_WORST_LAST = ("Healthy", "Unknown", "Unhealthy")


class ResourceHealthReporter:
    def __init__(
        self,
        pods: PodManager,
        inventory: DeviceInventory,
        checkpoint: DeviceCheckpoint,
        claims: ResourceClaims | None,
    ) -> None:
        self._pods, self._offers, self._checkpoint, self._claims = pods, inventory.offers, checkpoint, claims
        self._offers.subscribe(self._offers_changed)

    def with_health(self, pod: Pod, status: PodStatus) -> PodStatus:
        """As in the kubelet, init containers get none."""

        def amended(container: ContainerStatus) -> ContainerStatus:
            found = dict(self._of_plugins(pod, container.name)) | dict(self._of_claims(pod, container.name))
            shown = tuple(
                ResourceStatus(name, tuple(ResourceHealth(*each) for each in sorted(devices.items())))
                for name, devices in sorted(found.items())
                if devices
            )
            return structs.replace(container, allocated_resources_status=shown)

        return structs.replace(status, container_statuses=tuple(map(amended, status.container_statuses)))

    def _of_plugins(self, pod: Pod, container: str) -> Iterator[tuple[str, dict[str, DeviceHealth]]]:
        for resource, grant in self._checkpoint.grants(pod.uid, container).items():
            # The plugin's last word holds, even if it has gone. What it does not list counts as healthy.
            listed = self._offers.value.get(resource, PluginResource()).devices
            ailing = {name for name, device in listed.items() if not device.healthy}
            yield resource, {name: "Unhealthy" if name in ailing else "Healthy" for name in grant.ids}

    def _of_claims(self, pod: Pod, container: str) -> Iterator[tuple[str, dict[str, DeviceHealth]]]:
        if not (self._claims and (manager := self._claims.loaded)):
            return
        for use, claim in manager.checkpoint.uses(pod.uid, container):
            if use.alias:
                devices: dict[str, DeviceHealth] = {}
                for driver, device in claim.devices(use.request):
                    name = next(iter(device.cdi_ids), f"{driver}/{device.pool}/{device.name}")
                    # Several may begin with one CDI name, and the API server takes each name once.
                    said = devices.get(name, "Healthy"), manager.health.of(driver, device)
                    devices[name] = max(said, key=_WORST_LAST.index)
                yield f"claim:{use.alias}/{use.request}".removesuffix("/"), devices

    def _offers_changed(self) -> None:
        for uid in self._checkpoint.holders:
            if worker := self._pods.workers.get(uid):
                worker.wake()
