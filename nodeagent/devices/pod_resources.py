"""pod-resources/kubelet.sock, which tells monitoring tools who holds which device."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NoReturn

import grpc

from nodeagent.config.settings import Settings
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory, PluginResource
from nodeagent.devices.serving import Context, SocketServer
from nodeagent.devices.stubs import podresources_pb2 as pb
from nodeagent.devices.stubs.podresources_pb2_grpc import add_PodResourcesListerServicer_to_server
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.waiting import Live

FOLDER = "pod-resources"
GET_GATE = "KubeletPodResourcesGet"
ACTIVE_ONLY_GATE = "KubeletPodResourcesListUseActivePods"


class PodResources:
    def __init__(
        self,
        pods: Callable[[], list[PodView]],
        inventory: DeviceInventory,
        checkpoint: DeviceCheckpoint,
        settings: Live[Settings],
        host: Host,
        journal: Journal,
    ) -> None:
        self._pods = pods
        self._inventory = inventory
        self._checkpoint = checkpoint
        self._settings = settings
        folder = os.path.join(settings.value.root_dir, FOLDER)
        self.server = SocketServer(folder, 0o750, "monitoring tools cannot list pods' devices", host, journal)

    async def run(self) -> NoReturn:
        await self.server.run(partial(add_PodResourcesListerServicer_to_server, self))

    async def List(self, _: object, context: Context) -> pb.ListPodResourcesResponse:
        lists_all = ACTIVE_ONLY_GATE not in self._settings.value.gates
        pods = [view.pod for view in self._pods() if lists_all or not view.status.finished]
        return pb.ListPodResourcesResponse(pod_resources=map(self._describe, pods))

    async def GetAllocatableResources(self, _: object, context: Context) -> pb.AllocatableResourcesResponse:
        offers = self._inventory.offers.value
        devices = [each for name, offer in offers.items() for each in self._devices(name, offer.healthy)]
        return pb.AllocatableResourcesResponse(devices=devices)

    async def Get(self, request: pb.GetPodResourcesRequest, context: Context) -> pb.GetPodResourcesResponse:
        if GET_GATE not in self._settings.value.gates:
            await context.abort(grpc.StatusCode.UNKNOWN, f"Get needs the feature gate {GET_GATE}")
        name, namespace = request.pod_name, request.pod_namespace
        pods = {(view.pod.metadata.name, view.pod.metadata.namespace): view.pod for view in self._pods()}
        if (name, namespace) not in pods:
            message = f"pod {name[:253]} in namespace {namespace[:63]} not found"
            await context.abort(grpc.StatusCode.UNKNOWN, message)
        return pb.GetPodResourcesResponse(pod_resources=self._describe(pods[name, namespace]))

    def _describe(self, pod: Pod) -> pb.PodResources:
        described = pb.PodResources(name=pod.metadata.name, namespace=pod.metadata.namespace)
        for container in (
            *(each for each in pod.spec.init_containers if each.is_sidecar),
            *pod.spec.containers,
        ):
            grants = self._checkpoint.grants(pod.uid, container.name)
            devices = [each for name, grant in grants.items() for each in self._devices(name, grant.ids)]
            described.containers.add(name=container.name, devices=devices)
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
