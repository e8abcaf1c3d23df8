"""A device plugin that a test steers, served from the test's own process; and a pod-resources client.

    with ScriptedPlugin(root / "device-plugins/a.sock", ["a", "b"]) as plugin:
        plugin.register()                       raises grpc.RpcError if refused
        plugin.set_health(a=False)
        plugin.answer = {"envs": {"A": "b"}}    the fields of each Allocate answer; IDS is always in its env
        plugin.calls                            [("Allocate", ["a"]), ...]

A socket in plugins_registry/ needs no `register`: the answer arrives in `plugin.registrations`.
"""

import queue
from concurrent.futures import ThreadPoolExecutor

import grpc

from nodeagent.cri.connection import target
from nodeagent.plugins.stubs import deviceplugin_pb2 as pb
from nodeagent.plugins.stubs import deviceplugin_pb2_grpc as rpc
from nodeagent.plugins.stubs import pluginregistration_pb2, pluginregistration_pb2_grpc, podresources_pb2
from nodeagent.plugins.stubs.podresources_pb2_grpc import PodResourcesListerStub

RESOURCE = "example.com/widget"


def asking(count=1, resource=RESOURCE, **fields):
    """The fields of a container that asks for devices."""
    return {"resources": {"limits": {resource: count}}, **fields}


def _channel(path, *options):
    return grpc.insecure_channel(target(str(path)), [("grpc.use_local_subchannel_pool", 1), *options])


class ScriptedPlugin:
    """It prefers its last devices, wants PreStartContainer, and has device n on NUMA node n."""

    def __init__(self, path, devices, resource=RESOURCE, **info):
        self.path, self.resource = path, resource
        self.answer, self.calls, self.registrations, self.refusal = {}, [], [], ""
        self._info = {"type": "DevicePlugin", "name": resource, "supported_versions": ["v1beta1"]} | info
        self._health = dict.fromkeys(devices, True)
        self._streams = []
        self._server = grpc.server(ThreadPoolExecutor())
        rpc.add_DevicePluginServicer_to_server(self, self._server)
        pluginregistration_pb2_grpc.add_RegistrationServicer_to_server(self, self._server)

    def __enter__(self):
        self._server.add_insecure_port(target(str(self.path)))
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()

    def register(self, **fields):
        fields = {"version": "v1beta1", "endpoint": self.path.name, "resource_name": self.resource} | fields
        socket = self.path.parent / "kubelet.sock"
        # Plugins written in Go send the socket's path as the authority.
        with _channel(socket, ("grpc.default_authority", str(socket))) as channel:
            rpc.RegistrationStub(channel).Register(pb.RegisterRequest(**fields), 30, wait_for_ready=True)

    def set_health(self, **health):
        self._health |= health
        for stream in self._streams:
            stream.put(True)

    def GetInfo(self, request, context):
        return pluginregistration_pb2.PluginInfo(**self._info)

    def NotifyRegistrationStatus(self, request, context):
        self.registrations.append((request.plugin_registered, request.error))
        return pluginregistration_pb2.RegistrationStatusResponse()

    def GetDevicePluginOptions(self, request, context):
        return pb.DevicePluginOptions(pre_start_required=True, get_preferred_allocation_available=True)

    def ListAndWatch(self, request, context):
        self._streams.append(changes := queue.SimpleQueue())
        is_open = context.add_callback(lambda: changes.put(False))
        while is_open:
            listing = pb.ListAndWatchResponse()
            for number, (name, healthy) in enumerate(self._health.items()):
                health = "Healthy" if healthy else "Unhealthy"
                listing.devices.add(ID=name, health=health, topology={"nodes": [{"ID": number}]})
            yield listing
            is_open = changes.get()

    def GetPreferredAllocation(self, request, context):
        (asked,) = request.container_requests
        advice = sorted(asked.available_deviceIDs)[-asked.allocation_size :]
        return pb.PreferredAllocationResponse(container_responses=[{"deviceIDs": advice}])

    def Allocate(self, request, context):
        ids = sorted(request.container_requests[0].devices_ids)
        self.calls.append(("Allocate", ids))
        if self.refusal:
            context.abort(grpc.StatusCode.INTERNAL, self.refusal)
        envs = {"IDS": ",".join(ids)} | self.answer.get("envs", {})
        return pb.AllocateResponse(container_responses=[self.answer | {"envs": envs}])

    def PreStartContainer(self, request, context):
        self.calls.append(("PreStartContainer", sorted(request.devices_ids)))
        return pb.PreStartContainerResponse()


def pod_resources(root, method, **fields):
    """One call to the pod-resources socket below that --root-dir."""
    request = {
        "List": podresources_pb2.ListPodResourcesRequest,
        "Get": podresources_pb2.GetPodResourcesRequest,
        "GetAllocatableResources": podresources_pb2.AllocatableResourcesRequest,
    }[method](**fields)
    with _channel(root / "pod-resources/kubelet.sock") as channel:
        return getattr(PodResourcesListerStub(channel), method)(request, 30, wait_for_ready=True)


def device_ids(holder):
    return sorted(name for device in holder.devices for name in device.device_ids)
