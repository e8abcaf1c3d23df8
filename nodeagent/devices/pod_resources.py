"""pod-resources/kubelet.sock, which tells monitoring tools who holds which CPUs, memory and devices."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory, PluginResource
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import Container, Pod
from nodeagent.model.pod_view import PodView
from nodeagent.plugins.seam import PluginFailure, PluginSockets, Rpc
from nodeagent.plugins.serving import SocketServer
from nodeagent.plugins.stubs import podresources_pb2 as pb
from nodeagent.waiting import Live

_SERVICE = "v1.PodResourcesLister"
LIST = Rpc(_SERVICE, "List", pb.ListPodResourcesRequest, pb.ListPodResourcesResponse)
GET_ALLOCATABLE = Rpc(
    _SERVICE, "GetAllocatableResources", pb.AllocatableResourcesRequest, pb.AllocatableResourcesResponse
)
GET = Rpc(_SERVICE, "Get", pb.GetPodResourcesRequest, pb.GetPodResourcesResponse)

FOLDER = "pod-resources"
GET_GATE = "KubeletPodResourcesGet"
ACTIVE_ONLY_GATE = "KubeletPodResourcesListUseActivePods"

Describer = Callable[[Pod, Container, pb.ContainerResources], None]  # adds what the container holds
AllocatableDescriber = Callable[[pb.AllocatableResourcesResponse], None]


class PodResources:
    def __init__(
        self,
        pods: Callable[[], list[PodView]],
        inventory: DeviceInventory,
        checkpoint: DeviceCheckpoint,
        settings: Live[Settings],
        sockets: PluginSockets,
        host: Host,
        journal: Journal,
        describers: Sequence[Describer] = (),
        allocatable_describers: Sequence[AllocatableDescriber] = (),
    ) -> None:
        self._describers, self._allocatable_describers = describers, allocatable_describers
        self._pods = pods
        self._inventory = inventory
        self._checkpoint = checkpoint
        self._settings = settings
        folder = os.path.join(settings.value.root_dir, FOLDER)
        self.server = SocketServer(
            folder, 0o750, "monitoring tools cannot list pods' devices", sockets, host, journal
        )

    async def run(self) -> NoReturn:
        await self.server.run(
            [
                LIST.answered_by(self._list),
                GET_ALLOCATABLE.answered_by(self._allocatable),
                GET.answered_by(self._get),
            ]
        )

    async def _list(self, _: object) -> pb.ListPodResourcesResponse:
        lists_all = ACTIVE_ONLY_GATE not in self._settings.value.gates
        pods = [view.pod for view in self._pods() if lists_all or not view.status.finished]
        return pb.ListPodResourcesResponse(pod_resources=map(self._describe, pods))

    async def _allocatable(self, _: object) -> pb.AllocatableResourcesResponse:
        offers = self._inventory.offers.value
        devices = [each for name, offer in offers.items() for each in self._devices(name, offer.healthy)]
        answer = pb.AllocatableResourcesResponse(devices=devices)
        for describe in self._allocatable_describers:
            describe(answer)
        return answer

    async def _get(self, request: pb.GetPodResourcesRequest) -> pb.GetPodResourcesResponse:
        if GET_GATE not in self._settings.value.gates:
            raise PluginFailure(f"Get needs the feature gate {GET_GATE}")
        name, namespace = request.pod_name, request.pod_namespace
        pods = {(view.pod.metadata.name, view.pod.metadata.namespace): view.pod for view in self._pods()}
        if (name, namespace) not in pods:
            raise PluginFailure(f"pod {name[:253]} in namespace {namespace[:63]} not found")
        return pb.GetPodResourcesResponse(pod_resources=self._describe(pods[name, namespace]))

    def _describe(self, pod: Pod) -> pb.PodResources:
        described = pb.PodResources(name=pod.metadata.name, namespace=pod.metadata.namespace)
        for container in (
            *(each for each in pod.spec.init_containers if each.is_sidecar),
            *pod.spec.containers,
        ):
            grants = self._checkpoint.grants(pod.uid, container.name)
            devices = [each for name, grant in grants.items() for each in self._devices(name, grant.ids)]
            held = described.containers.add(name=container.name, devices=devices)
            for describe in self._describers:
                describe(pod, container, held)
        return described

    def _devices(self, resource: str, ids: Iterable[str]) -> Iterator[pb.ContainerDevices]:
        """As the kubelet has it: an entry for each device, and for each NUMA node of that device."""
        listed = self._inventory.offers.value.get(resource, PluginResource()).devices
        for name in ids:
            nodes = listed[name].numa_nodes if name in listed else ()
            for node in nodes:
                topology = pb.TopologyInfo(nodes=[pb.NUMANode(ID=node)])
                yield pb.ContainerDevices(resource_name=resource, device_ids=[name], topology=topology)
            if not nodes:
                yield pb.ContainerDevices(resource_name=resource, device_ids=[name])
