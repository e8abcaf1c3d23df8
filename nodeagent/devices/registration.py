"""Plugins that announce themselves on device-plugins/kubelet.sock, and the rules for every plugin."""

import asyncio
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import grpc

from nodeagent.devices.client import GrpcPlugin
from nodeagent.devices.inventory import DeviceInventory
from nodeagent.devices.plugin import PluginFailure
from nodeagent.devices.serving import SOCKET_NAME, Context, SocketServer
from nodeagent.devices.stubs import deviceplugin_pb2 as pb
from nodeagent.devices.stubs.deviceplugin_pb2_grpc import add_RegistrationServicer_to_server
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE

VERSION = "v1beta1"
FOLDER = "device-plugins"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# A quota puts "requests." in front, and the domain must still fit 253 characters.
_RESOURCE = rf"(?!requests\.)(?=[^/]{{1,244}}/){_LABEL}(\.{_LABEL})*(?<!kubernetes\.io)/"
_RESOURCE += r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


class Unacceptable(PluginFailure):
    """Trying again would change nothing."""


def check_plugin(resource: str, versions: Sequence[str]) -> None:
    if VERSION not in versions:
        raise Unacceptable(
            f"it speaks API version {', '.join(versions)[:80]!r}, and this node only {VERSION}"
        )
    if not re.fullmatch(_RESOURCE, resource):
        raise Unacceptable(
            "the resource name is invalid; write it like example.com/gpu, outside kubernetes.io"
        )


async def confined(host: Host, path: str, folders: Sequence[str]) -> str:
    """The path itself, provided that it stays within the folders when its links are followed."""

    def is_within() -> bool:
        real = os.path.realpath(path)
        return any(real.startswith(f"{os.path.realpath(folder)}/") for folder in folders)

    try:
        if "\0" not in path and os.path.isabs(path) and await host.offload_at(path, is_within):
            return path
    except OSError as error:
        raise PluginFailure(f"its endpoint {path[:200]!r} cannot be reached: {error.strerror}") from None
    raise Unacceptable(f"its endpoint {path[:200]!r} is not within {' or '.join(folders)}")


def report_refusal(journal: Journal, resource: str, failure: PluginFailure) -> str:
    message = f"The plugin for {resource[:320]!r} is refused: {failure}"
    journal.warning(NODE, "DevicePluginRefused", message)
    return message


class RegistrationServer:
    def __init__(self, root_dir: str, inventory: DeviceInventory, host: Host, journal: Journal) -> None:
        self._folder = os.path.join(root_dir, FOLDER)
        self._inventory = inventory
        self._host = host
        self._journal = journal
        self._followers = asyncio.TaskGroup()
        self.server = SocketServer(self._folder, 0o755, "device plugins cannot register", host, journal)

    async def run(self) -> NoReturn:
        async with self._followers:
            await self.server.run(partial(add_RegistrationServicer_to_server, self))
        raise AssertionError("unreachable")

    async def Register(self, request: pb.RegisterRequest, context: Context) -> pb.Empty:
        try:
            check_plugin(request.resource_name, [request.version])
            if "/" in request.endpoint or request.endpoint == SOCKET_NAME:
                raise Unacceptable(f"its endpoint must be the bare name of its own socket in {self._folder}")
            path = await confined(self._host, f"{self._folder}/{request.endpoint}", [self._folder])
            plugin = await GrpcPlugin.connect(request.resource_name, path)
        except PluginFailure as failure:
            message = report_refusal(self._journal, request.resource_name, failure)
            await context.abort(grpc.StatusCode.UNKNOWN, message)  # the kubelet's code for all of these
        self._followers.create_task(self._inventory.follow(plugin), name=f"plugin-{plugin.resource}")
        return pb.Empty()
