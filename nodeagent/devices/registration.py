"""How a device plugin registers: by calling device-plugins/kubelet.sock, or through the plugin registry."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import NoReturn

from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.plugin import DevicePlugin
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.plugins.registry import PLUGIN_REFUSED, Follow, Unacceptable, confined, report_refusal
from nodeagent.plugins.seam import PluginFailure, PluginSockets, Rpc
from nodeagent.plugins.serving import SOCKET_NAME, SocketServer
from nodeagent.plugins.stubs import deviceplugin_pb2 as pb

REGISTER = Rpc("v1beta1.Registration", "Register", pb.RegisterRequest, pb.Empty)

DEVICE_PLUGIN = "DevicePlugin"  # its type, in the plugin registry
VERSION = "v1beta1"
FOLDER = "device-plugins"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# A quota puts "requests." in front, and the domain must still fit 253 characters.
_RESOURCE = rf"(?!requests\.)(?=[^/]{{1,244}}/){_LABEL}(\.{_LABEL})*(?<!kubernetes\.io)/"
_RESOURCE += r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def check_plugin(resource: str, versions: Sequence[str]) -> None:
    if VERSION not in versions:
        raise Unacceptable(
            f"it speaks API version {', '.join(versions)[:80]!r}, and this node only {VERSION}"
        )
    if not re.fullmatch(_RESOURCE, resource):
        raise Unacceptable(
            "the resource name is invalid; write it like example.com/gpu, outside kubernetes.io"
        )


class DevicePluginHandler:
    """The plugin registry's handler for device plugins."""

    refusal_reason, is_confined = PLUGIN_REFUSED, True

    def __init__(self, inventory: DeviceInventory, sockets: PluginSockets) -> None:
        self._inventory = inventory
        self._sockets = sockets

    def validate(self, name: str, versions: Sequence[str]) -> None:
        check_plugin(name, versions)

    @asynccontextmanager
    async def connect(self, name: str, endpoint: str, versions: Sequence[str]) -> AsyncIterator[Follow]:
        plugin = await DevicePlugin.connect(name, self._sockets.dial(endpoint))
        try:
            yield partial(self._inventory.follow, plugin)
        finally:
            await plugin.close()


class RegistrationServer:
    def __init__(
        self, root_dir: str, inventory: DeviceInventory, sockets: PluginSockets, host: Host, journal: Journal
    ) -> None:
        self._folder = os.path.join(root_dir, FOLDER)
        self._inventory = inventory
        self._sockets = sockets
        self._host = host
        self._journal = journal
        self._followers = asyncio.TaskGroup()
        self.server = SocketServer(
            self._folder, 0o755, "device plugins cannot register", sockets, host, journal
        )

    async def run(self) -> NoReturn:
        async with self._followers:
            await self.server.run([REGISTER.answered_by(self._register)])
        raise AssertionError("unreachable")

    async def _register(self, request: pb.RegisterRequest) -> pb.Empty:
        try:
            check_plugin(request.resource_name, [request.version])
            if "/" in request.endpoint or request.endpoint == SOCKET_NAME:
                raise Unacceptable(f"its endpoint must be the bare name of its own socket in {self._folder}")
            path = await confined(self._host, f"{self._folder}/{request.endpoint}", [self._folder])
            plugin = await DevicePlugin.connect(request.resource_name, self._sockets.dial(path))
        except PluginFailure as failure:
            raise PluginFailure(report_refusal(self._journal, request.resource_name, failure)) from None
        self._followers.create_task(self._inventory.follow(plugin), name=f"plugin-{plugin.resource}")
        return pb.Empty()
