"""Measures the writable layers of containers, running or dead."""

import asyncio
from collections.abc import Collection

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeContainer
from nodeagent.cri.usage import FilesystemUsage
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.model.times import SECOND

CALL_SECONDS = 3.0
CALLS_AT_ONCE = 8
WALK_SECONDS = 10.0


class Layers(Struct, frozen=True):
    """Both are by container ID. One that is in neither has not been measured by the runtime yet."""

    measured: dict[str, FilesystemUsage] = {}
    failures: dict[str, str] = {}


class LayerMeter:
    """One sandbox at a time: that costs far less than a sample, and a frozen shim spoils only its own."""

    def __init__(self, runtime: RuntimeReader, layouts: LayoutFinder, host: Host, clock: Clock) -> None:
        self._runtime = runtime
        self._layouts = layouts
        self._host = host
        self._clock = clock
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)

    async def measure(
        self, containers: Collection[RuntimeContainer], timeout: float = CALL_SECONDS
    ) -> Layers:
        """Raises only Unavailable."""
        layers = Layers()
        for sandbox_id in dict.fromkeys(container.sandbox_id for container in containers):
            ids = [container.id for container in containers if container.sandbox_id == sandbox_id]
            try:
                async with self._calls:
                    usages = await self._runtime.container_usage(timeout, sandbox_id)
            except Unavailable:
                raise
            except RuntimeFailure as failure:
                layers.failures.update(dict.fromkeys(ids, str(failure)))
                continue
            reported = {usage.id: usage.writable_layer for usage in usages}
            for container_id in ids:
                layer = reported.get(container_id)
                if layer is None:
                    layers.failures[container_id] = "the runtime does not report it"
                elif layer.time and layer.used_bytes is not None:
                    layers.measured[container_id] = layer
        if layers.failures:
            await self._walk_failed(layers)
        return layers

    async def _walk_failed(self, layers: Layers) -> None:
        """A guess could cost the wrong pod its life, and the folders need no shim.

        CRI-O reports no dead container, so there this is the usual way for them.
        """
        folders = await self._layouts.writable_layers()
        for container_id in sorted(layers.failures.keys() & folders.keys()):
            folder, began = folders[container_id], int(self._clock.wall() * SECOND)
            try:
                async with asyncio.timeout(WALK_SECONDS):
                    usage = await self._host.offload_at(folder, self._host.files.tree_usage, folder)
            except OSError as error:
                layers.failures[container_id] += (
                    f"; {folder}: {error.strerror or 'measuring it takes too long'}"
                )
            else:
                layers.measured[container_id] = FilesystemUsage(began, folder, usage.bytes, usage.inodes)
                del layers.failures[container_id]
